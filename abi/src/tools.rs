//! What the calls of the tools interface share.

use std::ffi::c_int;

use oxmpi_runtime::tools::control::{self, Form};
use oxmpi_runtime::tools::{Refusal, Result, event};

use crate::{Abi, IntoC, Out, OutText, Text};

/// Defines the code and the string of each refusal, and of the codes that we never return.
macro_rules! codes {
    ($($($refusal:ident)? = $constant:ident $text:literal,)+) => {
        fn code<A: Abi>(refusal: Refusal) -> c_int {
            match refusal {
                $($(Refusal::$refusal => A::$constant,)?)+
            }
        }

        /// What `MPI_Error_string` gives for `code`, if that is one of the `MPI_T_ERR_` codes.
        pub fn error_string<A: Abi>(code: c_int) -> Option<&'static str> {
            let codes = [$((A::$constant, $text)),+];
            codes.into_iter().find(|entry| entry.0 == code).map(|entry| entry.1)
        }
    };
}

codes! {
    NotInitialized = T_ERR_NOT_INITIALIZED "the tools interface is not initialized",
    Memory = T_ERR_MEMORY "the tools interface is out of memory",
    Invalid = T_ERR_INVALID "invalid argument to the tools interface",
    InvalidIndex = T_ERR_INVALID_INDEX "no such index in the tools interface",
    InvalidName = T_ERR_INVALID_NAME "no such name in the tools interface",
    InvalidHandle = T_ERR_INVALID_HANDLE "invalid handle of the tools interface",
    InvalidSession = T_ERR_INVALID_SESSION "invalid session of performance variables",
    OutOfHandles = T_ERR_OUT_OF_HANDLES "too many handles of the tools interface",
    OutOfSessions = T_ERR_OUT_OF_SESSIONS "too many sessions of performance variables",
    SetNotNow = T_ERR_CVAR_SET_NOT_NOW "the control variable cannot be set now",
    SetNever = T_ERR_CVAR_SET_NEVER "the control variable can never be set",
    NoStartStop = T_ERR_PVAR_NO_STARTSTOP "the performance variable cannot be started or stopped",
    NoWrite = T_ERR_PVAR_NO_WRITE "the performance variable cannot be written or reset",
    = T_ERR_PVAR_NO_ATOMIC "the performance variable cannot be read and reset at once",
    = T_ERR_CANNOT_INIT "the tools interface cannot be initialized",
    = T_ERR_NOT_ACCESSIBLE "that part of the tools interface is not accessible",
    = T_ERR_NOT_SUPPORTED "that part of the tools interface is not supported",
    = T_ERR_INVALID_ITEM "no such item in the enumeration",
}

/// Runs a body of the tools interface, whose failures go to no handler.
pub fn enter_tools<A: Abi>(body: impl FnOnce() -> Result<()>) -> c_int {
    body().map_or_else(code::<A>, |()| A::SUCCESS)
}

/// Fails unless the interface is open.
pub fn check_open() -> Result<()> {
    oxmpi_runtime::tools::lock().map(drop)
}

/// Stores a result that the caller may not want.
pub fn give<T: Copy>(out: Option<Out<T>>, value: impl IntoC<T>) {
    if let Some(out) = out {
        out.set(value);
    }
}

/// A caller's space for a string, and its variable for the length.
pub type TextSpace = (OutText, Option<Out<c_int>>);

/// Returns a string as section 15.3.3 says: `len` holds the capacity on entry. On return it holds
/// the size stored or, if there was no room at all, the size needed.
pub fn give_text((out, len): TextSpace, text: &str) -> Result<()> {
    let Some(len) = len else { return Ok(()) };
    let stored = match len.get() {
        capacity if capacity > 0 && !out.is_null() => out.set(text, capacity as usize)?,
        _ => text.len(),
    };
    len.set(stored + 1);
    Ok(())
}

/// The index of `name` among `names`.
pub fn index_of<'a>(name: Text, mut names: impl Iterator<Item = &'a str>) -> Result<usize> {
    check_open()?;
    let name = name.get()?;
    (names.position(|other| other.as_bytes() == name)).ok_or(Refusal::InvalidName)
}

/// The words of a control variable, or the names of an event's elements. Each word's value is its
/// position.
pub struct Enumeration {
    /// That of its variable or event.
    pub name: &'static str,
    /// Its words.
    pub words: &'static [&'static str],
}

impl Enumeration {
    /// A handle is a position here, counted from 1.
    fn all() -> impl Iterator<Item = Self> {
        let controls = control::all()
            .iter()
            .filter_map(|variable| match variable.form() {
                Form::Words(words) => Some((&variable.label, words)),
                _ => None,
            });
        let events = event::all()
            .iter()
            .map(|event| (&event.label, event.elements));
        controls.chain(events).map(|(label, words)| Self {
            name: &label.name,
            words,
        })
    }

    /// The handle of the one that belongs to the named variable or event, or else the null handle.
    pub fn handle_of(name: &str) -> usize {
        Self::all()
            .position(|it| it.name == name)
            .map_or(0, |at| at + 1)
    }

    /// The one with this handle.
    pub fn get(handle: usize) -> Result<Self> {
        check_open()?;
        (handle.checked_sub(1).and_then(|at| Self::all().nth(at))).ok_or(Refusal::InvalidHandle)
    }
}
