//! What surrounds every MPI call, whichever interface it came through.

/// A call of the API. Each interface has one static for each of its calls.
pub struct Call {
    /// The name by which reports know it, such as `MPI_Send`.
    pub name: &'static str,
}

/// Runs the body of `call`.
#[inline(always)]
pub fn run<R>(call: &'static Call, body: impl FnOnce() -> R) -> R {
    if crate::observer::is_on() {
        // The wrapping keeps the stores that pass the body's arguments on this side of the branch.
        return crate::observer::run(call, Some(body));
    }
    body()
}
