//! The error that every fallible call returns.

use std::fmt;
use std::sync::Arc;

use crate::comm::Comm;

/// The result of an MPI call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The standard's error classes (MPI 5.0, section 9.4), less `MPI_SUCCESS`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
#[rustfmt::skip]
pub enum ErrorClass {
    Buffer, Count, Type, Tag, Comm, Rank, Request, Root, Group, Op, Topology, Dims, Arg, Unknown,
    Truncate, Other, Intern, Pending, InStatus, Access, Amode, Assert, BadFile, Base, Conversion,
    Disp, DupDatarep, FileExists, FileInUse, File, InfoKey, InfoNokey, InfoValue, Info, Io, Keyval,
    Locktype, Name, NoMem, NotSame, NoSpace, NoSuchFile, Port, Quota, ReadOnly, RmaAttach,
    RmaConflict, RmaRange, RmaShared, RmaSync, Service, Size, Spawn, UnsupportedDatarep,
    UnsupportedOperation, Win, RmaFlavor, ProcAborted, ValueTooLarge, Session, Errhandler, Abi,
}

/// A failed call. It is one pointer wide, so that success costs nothing.
#[derive(Clone)]
pub struct Error(Box<Details>);

#[derive(Clone)]
struct Details {
    class: ErrorClass,
    message: String,
    comm: Option<Arc<Comm>>,
    code: Option<i32>,
}

/// Makes an [`Error`] from a class and a format string that gives the offending value.
#[macro_export]
macro_rules! error {
    ($class:ident, $($message:tt)+) => {
        $crate::Error::new($crate::ErrorClass::$class, format_args!($($message)+))
    };
}

/// Returns an [`error!`] unless the condition holds.
#[macro_export]
macro_rules! ensure {
    ($holds:expr, $class:ident, $($message:tt)+) => {
        if !$holds {
            return Err($crate::error::out_of_line(move || $crate::error!($class, $($message)+)));
        }
    };
}

/// Keeps the making of a message, and the stores of its values, off the path that succeeds.
#[doc(hidden)]
#[cold]
#[inline(never)]
pub fn out_of_line(make: impl FnOnce() -> Error) -> Error {
    make()
}

impl Error {
    /// An error whose message gives the cause. The call and the rank are added when it is raised.
    #[cold]
    #[inline(never)]
    pub fn new(class: ErrorClass, message: impl fmt::Display) -> Self {
        Self(Box::new(Details {
            class,
            message: oxmpi_sys::limits::explain_descriptors(message.to_string()),
            comm: None,
            code: None,
        }))
    }

    /// The failure of a user's callback, whose own code the call passes on.
    pub fn from_callback(callback: &str, code: i32) -> Self {
        let mut error = error!(Other, "the {callback} function returned {code}");
        error.0.code = Some(code);
        error
    }

    /// Names the communicator whose handler gets the error, for calls that take none.
    #[must_use]
    pub fn on(mut self, comm: Arc<Comm>) -> Self {
        self.0.comm = Some(comm);
        self
    }

    /// Its class.
    pub fn class(&self) -> ErrorClass {
        self.0.class
    }

    /// The communicator named by [`Self::on`]. It may have been freed since.
    pub fn comm(&self) -> Option<&Arc<Comm>> {
        self.0.comm.as_ref()
    }

    /// The code given to [`Self::from_callback`].
    pub fn callback_code(&self) -> Option<i32> {
        self.0.code
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.0.class)
    }
}

impl std::error::Error for Error {}
