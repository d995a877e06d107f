//! Info objects.

use std::sync::Arc;

use oxmpi_runtime::info::{self, KEY_LIMIT};

use crate::prelude::*;

pub fn info_create<A: Abi>() -> Result<Handle<Info>> {
    Handle::new(Info::default())
}

/// # Safety
/// `argv` must be null, or hold `argc` C strings.
pub unsafe fn info_create_env<A: Abi>(argc: c_int, argv: *mut *mut c_char) -> Result<Handle<Info>> {
    let argc = non_negative("argc", argc)?;
    // SAFETY: the caller guarantees the array.
    let words = unsafe { Array::new(argv.cast_const(), "argv") };
    let read = |&word: &*mut c_char| {
        // SAFETY: the caller guarantees its strings.
        let word = unsafe { Text::new(word, "an element of argv") };
        word.get().map(<[u8]>::to_vec)
    };
    let command_line = match argc == 0 || argv.is_null() {
        true => None,
        false => Some(words.get(argc)?.iter().map(read).collect::<Result<_>>()?),
    };
    Handle::new(Info::environment(command_line))
}

pub fn info_dup<A: Abi>(info: CInfo<A>) -> Result<Handle<Info>> {
    Handle::new(Info::clone(&*info.get()?))
}

pub fn info_free<A: Abi>(info: CInfo<A>) -> Result<()> {
    info.handle()?.remove().map(drop)
}

pub fn info_set<A: Abi>(info: CInfo<A>, key: Text, value: Text) -> Result<()> {
    writable(info)?.set(valid_key(&key)?, value.get()?)
}

pub fn info_delete<A: Abi>(info: CInfo<A>, key: Text) -> Result<()> {
    writable(info)?.delete(valid_key(&key)?)
}

/// `valuelen` leaves out the terminator, unlike the `buflen` of [`info_get_string`].
pub fn info_get<A: Abi>(
    info: CInfo<A>,
    key: Text,
    valuelen: c_int,
    value: OutText,
) -> Result<bool> {
    let capacity = non_negative("valuelen", valuelen)? + 1;
    let found = info.get()?.get(valid_key(&key)?);
    if let Some(found) = &found {
        value.set(found, capacity)?;
    }
    Ok(found.is_some())
}

pub fn info_get_string<A: Abi>(
    info: CInfo<A>,
    key: Text,
    buflen: Out<c_int>,
    value: OutText,
) -> Result<bool> {
    let capacity = non_negative("buflen", buflen.get())?;
    let found = info.get()?.get(valid_key(&key)?);
    if let Some(found) = &found {
        value.set(found, capacity)?;
        buflen.set(found.len() + 1);
    }
    Ok(found.is_some())
}

pub fn info_get_valuelen<A: Abi>(info: CInfo<A>, key: Text, valuelen: Out<c_int>) -> Result<bool> {
    let found = info.get()?.get(valid_key(&key)?);
    Ok(found.inspect(|found| valuelen.set(found.len())).is_some())
}

pub fn info_get_nkeys<A: Abi>(info: CInfo<A>) -> Result<usize> {
    Ok(info.get()?.key_count())
}

pub fn info_get_nthkey<A: Abi>(info: CInfo<A>, n: c_int, key: OutText) -> Result<()> {
    let info = info.get()?;
    let found = info.nth_key(non_negative("n", n)?).ok_or_else(|| {
        let count = info.key_count();
        error!(Arg, "n is {n}, and the info object has {count} keys")
    })?;
    key.set(found, KEY_LIMIT + 1).map(drop)
}

fn writable<A: Abi>(info: CInfo<A>) -> Result<Arc<Info>> {
    let handle = info.handle()?;
    ensure!(handle != info::ENV, Info, "MPI_INFO_ENV cannot be changed");
    handle.get()
}

fn valid_key(key: &Text) -> Result<&[u8]> {
    info::check_key(key.get().map_err(|e| Error::new(ErrorClass::InfoKey, e))?)
}

/// For lengths whose error class is `MPI_ERR_ARG`, not `MPI_ERR_COUNT`.
pub(super) fn non_negative(name: &str, value: c_int) -> Result<usize> {
    usize::try_from(value).map_err(|_| error!(Arg, "{name} is {value}, which is negative"))
}
