//! The error type, and the wrapper that every call into the runtime goes through.

use std::fmt;

pub use oxmpi_runtime::ErrorClass;
use oxmpi_runtime::call::{self, Call};
use oxmpi_runtime::{self as runtime, errhandler, job};

/// The result of a call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failed call. Its message names the call, the rank and the cause.
#[derive(Clone)]
pub struct Error(Box<(&'static str, runtime::Error)>);

impl Error {
    #[cold]
    #[inline(never)]
    pub(crate) fn new(call: &'static str, cause: runtime::Error) -> Self {
        Self(Box::new((call, cause)))
    }

    /// The call's name in the standard, such as `MPI_Recv`.
    pub fn call(&self) -> &'static str {
        self.0.0
    }

    /// The kind of failure.
    pub fn class(&self) -> ErrorClass {
        self.0.1.class()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&errhandler::describe(self.0.0, &self.0.1))
    }
}

/// The same as the message, since this is what `main` and `unwrap` print.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}

/// Runs a body that gives the runtime's `Result` as the MPI call with this name. The body must not
/// run the program's code, since a panic in it ends the job.
macro_rules! call {
    (@named $name:expr) => {{
        static CALL: oxmpi_runtime::call::Call = oxmpi_runtime::call::Call { name: $name };
        &CALL
    }};
    // Moving keeps the arguments of a hot call in registers.
    (move $name:literal, $body:expr) => {
        $crate::error::enter(call!(@named $name), #[inline(always)] move || $body)
    };
    ($name:expr, $body:expr) => {
        $crate::error::enter(call!(@named $name), #[inline(always)] || $body)
    };
}

#[inline(always)]
pub(crate) fn enter<T>(
    call: &'static Call,
    body: impl FnOnce() -> runtime::Result<T>,
) -> Result<T> {
    let no_unwinding = NoUnwinding(call);
    let result = call::run(call, body);
    std::mem::forget(no_unwinding);
    result.map_err(|cause| Error::new(call.name, cause))
}

/// Ends the job if a panic drops it. Unwinding out of a call would free buffers that its transfers
/// still use.
struct NoUnwinding(&'static Call);

impl Drop for NoUnwinding {
    #[cold]
    fn drop(&mut self) {
        job::fail(&format_args!(
            "a panic happened inside {}, which cannot unwind",
            self.0.name
        ));
    }
}

/// A rank or a coordinate as the runtime takes it.
#[inline(always)]
pub(crate) fn int(value: usize, class: ErrorClass, what: &str) -> runtime::Result<i32> {
    #[cold]
    #[inline(never)]
    fn too_large(value: usize, class: ErrorClass, what: &str) -> runtime::Error {
        runtime::Error::new(
            class,
            format_args!("the {what} is {value}, which is too large"),
        )
    }
    i32::try_from(value).map_err(|_| too_large(value, class, what))
}

/// What a Rust program exits with after a panic.
pub(crate) const PANICKED: i32 = 101;

/// The message of a panic that was caught.
pub(crate) fn panic_text(panic: &dyn std::any::Any) -> &str {
    (panic.downcast_ref::<&str>().copied())
        .or_else(|| panic.downcast_ref::<String>().map(String::as_str))
        .unwrap_or("no message")
}
