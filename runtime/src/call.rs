//! What surrounds every MPI call, whichever interface it came through.

/// A call of the API. Each interface has one static for each of its calls.
pub struct Call {
    /// The name by which reports know it, such as `MPI_Send`.
    pub name: &'static str,
}

/// Runs the body of `call`.
#[inline(always)]
pub fn run<R>(_call: &'static Call, body: impl FnOnce() -> R) -> R {
    body()
}
