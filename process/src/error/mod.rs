//! The error that every fallible call returns.

mod text;

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use oxmpi_datatype::Error as LayoutError;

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
    target: Option<Target>,
    code: Option<i32>,
}

/// The communicator whose handler gets an error. The crate that defines communicators resolves it.
#[derive(Clone)]
pub enum Target {
    /// The communicator itself. Its handle may have been freed since.
    Comm(Arc<dyn Any + Send + Sync>),
    /// The context of the message that failed.
    Context(u64),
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

/// Builds an error in a separate function, so that the caller does no work for it when it succeeds.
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
            target: None,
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
    pub fn on(self, comm: Arc<impl Any + Send + Sync>) -> Self {
        self.with_target(Target::Comm(comm))
    }

    /// Says whose handler gets the error.
    #[must_use]
    pub fn with_target(mut self, target: Target) -> Self {
        self.0.target = Some(target);
        self
    }

    /// Whose handler gets the error, if the code that failed knew.
    pub fn target(&self) -> Option<&Target> {
        self.0.target.as_ref()
    }

    /// Its class.
    pub fn class(&self) -> ErrorClass {
        self.0.class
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

impl From<LayoutError> for Error {
    fn from(error: LayoutError) -> Error {
        let class = match error {
            LayoutError::TooDeep => ErrorClass::Type,
            LayoutError::OutsideGrid { .. } => ErrorClass::Rank,
            _ => ErrorClass::Arg,
        };
        Error::new(class, error)
    }
}
