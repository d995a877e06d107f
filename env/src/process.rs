//! Changes to this process's own environment.
//!
//! Prefer giving a child its [`Environment`]. These calls are for libraries that read variables
//! when they start, and for a restarted process.
#![allow(unsafe_code)]

use std::ffi::OsStr;

use crate::environment::validate;
use crate::{Environment, Error, Overwrite};

/// Sets a variable of this process. An absent value is the empty string.
///
/// # Safety
/// No other thread may read or change the environment meanwhile, from Rust or from C.
pub unsafe fn put(
    name: impl AsRef<OsStr>,
    value: Option<impl AsRef<OsStr>>,
    overwrite: Overwrite,
) -> Result<(), Error> {
    let name = name.as_ref();
    let value = value.as_ref().map_or(OsStr::new(""), AsRef::as_ref);
    validate(name, value)?;
    if overwrite == Overwrite::Yes || std::env::var_os(name).is_none() {
        // SAFETY: the caller keeps other threads away from the environment.
        unsafe { std::env::set_var(name, value) };
    }
    Ok(())
}

/// Sets a variable of this process unless it is set already.
///
/// # Safety
/// As for [`put`].
pub unsafe fn set_default(name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Result<(), Error> {
    // SAFETY: the caller's promise is the one that `put` needs.
    unsafe { put(name, Some(value), Overwrite::No) }
}

/// Sets every variable of `env` in this process, replacing old values.
///
/// # Safety
/// As for [`put`].
pub unsafe fn apply(env: &Environment) -> Result<(), Error> {
    env.iter().try_for_each(|(name, value)| {
        // SAFETY: the caller's promise is the one that `put` needs.
        unsafe { put(name, Some(value), Overwrite::Yes) }
    })
}
