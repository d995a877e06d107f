//! Error handlers, codes and strings (MPI 5.0, sections 9.3 to 9.5).

mod code;

use std::sync::Arc;

use oxmpi_process::{Error, ErrorClass, Result, abort, ensure, member};
use oxmpi_sys::mutex::Mutex;

use crate::{Handle, Object};

pub use code::Code;

/// `MPI_ERRORS_ARE_FATAL`.
pub const FATAL: Handle<Errhandler> = Handle::from_index(0);
/// `MPI_ERRORS_RETURN`.
pub const RETURN: Handle<Errhandler> = Handle::from_index(1);
/// `MPI_ERRORS_ABORT`. The job cannot outlive some of its processes, so this ends it all too.
pub const ABORT: Handle<Errhandler> = Handle::from_index(2);

/// A user's handler. It gets the index of its object, if there is one, and the code as the
/// program knows it. It gives the code for the call to return.
type Function = dyn Fn(Option<u32>, i32) -> i32 + Send + Sync;

/// What happens when a call fails.
pub struct Errhandler(Action);

enum Action {
    /// `MPI_ERRORS_ARE_FATAL`, as the default that the program has left alone.
    Unchosen,
    Predefined(Handle<Errhandler>),
    User {
        function: Box<Function>,
        /// The [`Object::KIND`] that the function expects.
        kind: &'static str,
        /// Its one handle, and how many times the program has yet to free that.
        held: Mutex<Option<(Handle<Errhandler>, usize)>>,
    },
}

crate::stored!(Errhandler);

impl Object for Errhandler {
    const KIND: &'static str = "error handler";
    const CLASS: ErrorClass = ErrorClass::Errhandler;
    const PREDEFINED: u32 = 3;

    fn predefined(index: u32) -> Option<Arc<Self>> {
        let handle = Handle::from_index(index);
        Some(Arc::new(Self(Action::Predefined(handle))))
    }
}

impl Errhandler {
    /// The handler that communicators and windows start with.
    pub fn unchosen() -> Arc<Self> {
        Arc::new(Self(Action::Unchosen))
    }

    /// Whether the program set it, on its object or on one that this inherits from.
    pub fn is_chosen(&self) -> bool {
        !matches!(self.0, Action::Unchosen)
    }

    /// A handler for objects of kind `T` that calls a user's function.
    pub fn create<T: Object>(
        function: impl Fn(Option<Handle<T>>, i32) -> i32 + Send + Sync + 'static,
    ) -> Result<Handle<Self>> {
        let function =
            move |index: Option<u32>, code| function(index.map(Handle::from_index), code);
        let action = Action::User {
            function: Box::new(function),
            kind: T::KIND,
            held: Mutex::new(None),
        };
        Arc::new(Self(action)).hold()
    }

    /// Itself, unless it was made for another kind of object than `T`.
    pub fn suited_to<T: Object>(self: Arc<Self>) -> Result<Arc<Self>> {
        if let Action::User { kind, .. } = self.0 {
            let wanted = T::KIND;
            ensure!(
                kind == wanted,
                Arg,
                "the error handler is for a {kind}, not a {wanted}"
            );
        }
        Ok(self)
    }

    /// Its handle, for the program to free. Programs compare these, so it is the same each time.
    pub fn hold(self: &Arc<Self>) -> Result<Handle<Self>> {
        match &self.0 {
            Action::Unchosen => Ok(FATAL),
            Action::Predefined(handle) => Ok(*handle),
            Action::User { held, .. } => {
                let mut held = held.lock();
                let (handle, count) = match *held {
                    Some(held) => held,
                    None => (Handle::new(self.clone())?, 0),
                };
                *held = Some((handle, count + 1));
                Ok(handle)
            }
        }
    }

    /// Does what the handler is for, and gives the code for the call to return.
    pub fn invoke<T>(&self, object: Option<Handle<T>>, code: i32, message: &str) -> i32 {
        match &self.0 {
            Action::Predefined(handle) if *handle == RETURN => code,
            Action::Predefined(_) | Action::Unchosen => fatal(code, message),
            Action::User { function, .. } => function(object.map(Handle::index), code),
        }
    }

    /// Undoes one [`Self::hold`]. Communicators that have the handler keep it.
    pub fn release(&self) -> Result<()> {
        if let Action::User { held, .. } = &self.0 {
            let mut held = held.lock();
            match held.take() {
                Some((handle, 1)) => drop(handle.remove()?),
                other => *held = other.map(|(handle, count)| (handle, count - 1)),
            }
        }
        Ok(())
    }
}

/// The message for a failure of `call`: the call, the rank, the class and the cause.
pub fn describe(call: &str, error: &Error) -> String {
    let class = error.class().text();
    format!("{call} failed{}: {class}: {error}", place())
}

/// The message for a code that the program itself gives to a handler.
pub fn describe_code(call: &str, code: i32, string: &[u8]) -> String {
    let string = String::from_utf8_lossy(string);
    let separator = if string.is_empty() { "" } else { ": " };
    format!("{call}{} was given code {code}{separator}{string}", place())
}

fn place() -> String {
    member::current().map_or(String::new(), |job| format!(" on rank {}", job.rank))
}

/// Ends the job as `MPI_ERRORS_ARE_FATAL` does.
pub fn fatal(code: i32, message: &str) -> ! {
    // The low bits of a code are its class; those of a user's code may be zero.
    abort::abort((code & 0x7f).max(1), &format!("oxmpi: {message}"))
}
