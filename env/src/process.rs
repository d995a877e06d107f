//! Changes to this process's own environment.
//!
//! Prefer giving a child its [`Environment`]. These calls are for libraries that read variables
//! when they start, and for a restarted process.
//!
//! Other threads may read the environment meanwhile, from Rust or from C. `setenv` would free the list
//! that they are reading, so each change makes a new list and leaks the old: 8 bytes a variable.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, OsStr, c_char};
use std::os::unix::ffi::OsStrExt;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{Mutex, PoisonError};

use crate::environment::validate;
use crate::{Environment, Error, Overwrite};

unsafe extern "C" {
    /// The C library's list of `NAME=value` strings, which ends with a null pointer.
    safe static environ: AtomicPtr<*mut c_char>;
}

/// Sets a variable of this process. An absent value is the empty string.
pub fn put(
    name: impl AsRef<OsStr>,
    value: Option<impl AsRef<OsStr>>,
    overwrite: Overwrite,
) -> Result<(), Error> {
    let value = value.as_ref().map_or(OsStr::new(""), AsRef::as_ref);
    change([(name.as_ref(), value)], overwrite)
}

/// Sets a variable of this process unless it is set already.
pub fn set_default(name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Result<(), Error> {
    put(name, Some(value), Overwrite::No)
}

/// Sets every variable of `env` in this process, replacing old values.
pub fn apply(env: &Environment) -> Result<(), Error> {
    change(env.iter(), Overwrite::Yes)
}

fn change<'a>(
    variables: impl IntoIterator<Item = (&'a OsStr, &'a OsStr)>,
    overwrite: Overwrite,
) -> Result<(), Error> {
    static WRITER: Mutex<()> = Mutex::new(());
    let _only_writer = WRITER.lock().unwrap_or_else(PoisonError::into_inner);
    let (mut entries, mut is_changed) = (current(), false);
    for (name, value) in variables {
        validate(name, value)?;
        let start = [name.as_bytes(), b"="].concat();
        let entry = CString::new([&start, value.as_bytes()].concat()).expect("it is valid");
        let old = (entries.iter()).position(|old| old.to_bytes().starts_with(&start));
        match old {
            Some(at) if overwrite == Overwrite::No || entries[at] == &*entry => continue,
            Some(at) => entries[at] = Box::leak(entry.into()),
            None => entries.push(Box::leak(entry.into())),
        }
        is_changed = true;
    }
    if is_changed {
        let pointers = entries.iter().map(|entry| entry.as_ptr().cast_mut());
        let list = Vec::from_iter(pointers.chain([null_mut()])).leak();
        environ.store(list.as_mut_ptr(), Ordering::Release);
    }
    Ok(())
}

fn current() -> Vec<&'static CStr> {
    let (list, mut entries) = (environ.load(Ordering::Acquire), Vec::new());
    // SAFETY: the list is null, or holds strings up to a null pointer. Code that changes or frees
    // them is unsafe, and must keep other users of the environment away.
    unsafe {
        while !list.is_null() && !list.add(entries.len()).read().is_null() {
            entries.push(CStr::from_ptr(list.add(entries.len()).read()));
        }
    }
    entries
}
