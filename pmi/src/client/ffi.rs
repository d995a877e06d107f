//! Loading a C library, and keeping the strings that are lent to it.

use std::error::Error as _;
use std::ffi::{CString, OsStr, c_char};

use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_LAZY};

use crate::wire::excerpt;
use crate::{Error, Result};

/// A library that stays loaded, since it may have started threads.
#[derive(Clone, Copy)]
pub(super) struct Loaded(&'static Library);

impl Loaded {
    pub fn open(name: &OsStr) -> Result<Self, String> {
        // Its plug-ins may look for its symbols in the global scope.
        // SAFETY: the user or the launcher chose the library, and vouches for its initialisers.
        match unsafe { Library::open(Some(name), RTLD_LAZY | RTLD_GLOBAL) } {
            Ok(library) => Ok(Self(Box::leak(Box::new(library)))),
            Err(error) => Err(error.source().unwrap_or(&error).to_string()),
        }
    }

    /// # Safety
    /// `F` must be the type of the function `name`.
    pub unsafe fn function<F: Copy>(self, name: &str) -> Result<F> {
        // SAFETY: the caller vouches for the type, and the library is never unloaded.
        let symbol = unsafe { self.0.get::<F>(name.as_bytes()) };
        symbol
            .map(|symbol| *symbol)
            .map_err(|_| Error::Unreachable(format!("its library has no {name}")))
    }
}

/// Calls a function of a [`Loaded`] library. The caller vouches for the types and the arguments.
macro_rules! call {
    ($library:expr, $name:ident($($value:expr => $type:ty),* $(,)?) -> $result:ty) => {
        $library.function::<unsafe extern "C" fn($($type),*) -> $result>(stringify!($name))
            .map(|function| function($($value),*))
    };
}
pub(super) use call;

pub(super) fn c_string(bytes: impl AsRef<[u8]>) -> Result<CString> {
    let bytes = bytes.as_ref();
    CString::new(bytes).map_err(|_| Error::Invalid(format!("the zero byte in {}", excerpt(bytes))))
}

/// What precedes the first zero byte.
pub(super) fn until_zero(buffer: &[u8]) -> &[u8] {
    buffer.split(|&byte| byte == 0).next().unwrap_or_default()
}

/// Keeps strings and lists of strings alive, at fixed addresses, until it is dropped.
#[derive(Default)]
pub(super) struct Arena {
    strings: Vec<CString>,
    lists: Vec<Vec<*const c_char>>,
}

impl Arena {
    pub fn string(&mut self, bytes: impl AsRef<[u8]>) -> Result<*const c_char> {
        Ok(self.strings.push_mut(c_string(bytes)?).as_ptr())
    }

    /// The list ends in a null pointer.
    pub fn list(
        &mut self,
        items: impl IntoIterator<Item: AsRef<[u8]>>,
    ) -> Result<*const *const c_char> {
        let strings = items.into_iter().map(|item| self.string(item));
        let list = strings
            .chain([Ok(std::ptr::null())])
            .collect::<Result<_>>()?;
        Ok(self.lists.push_mut(list).as_ptr())
    }
}
