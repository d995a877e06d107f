//! Info objects.

use std::sync::Arc;

use oxmpi_runtime::info::{self, Bytes, Info, KEY_LIMIT};

use crate::prelude::*;

pub fn info_create<A: Abi>(info: Out<CInfo<A>>) -> Result<()> {
    info.set(Handle::new(Info::default())?);
    Ok(())
}

/// # Safety
/// `argv` must be null, or hold `argc` C strings.
pub unsafe fn info_create_env<A: Abi>(
    argc: c_int,
    argv: *mut *mut c_char,
    info: Out<CInfo<A>>,
) -> Result<()> {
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
    info.set(Handle::new(Info::environment(command_line))?);
    Ok(())
}

pub fn info_dup<A: Abi>(info: CInfo<A>, newinfo: Out<CInfo<A>>) -> Result<()> {
    newinfo.set(Handle::new(Info::clone(&*info.get()?))?);
    Ok(())
}

pub fn info_free<A: Abi>(info: Out<CInfo<A>>) -> Result<()> {
    info.get().handle()?.remove()?;
    info.set(CHandle::null());
    Ok(())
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
    flag: Out<c_int>,
) -> Result<()> {
    let capacity = non_negative("valuelen", valuelen)? + 1;
    if let Some(found) = look_up(info, key, flag)? {
        value.set(found, capacity)?;
    }
    Ok(())
}

pub fn info_get_string<A: Abi>(
    info: CInfo<A>,
    key: Text,
    buflen: Out<c_int>,
    value: OutText,
    flag: Out<c_int>,
) -> Result<()> {
    let capacity = non_negative("buflen", buflen.get())?;
    if let Some(found) = look_up(info, key, flag)? {
        value.set(&found, capacity)?;
        buflen.set(found.len() + 1);
    }
    Ok(())
}

pub fn info_get_valuelen<A: Abi>(
    info: CInfo<A>,
    key: Text,
    valuelen: Out<c_int>,
    flag: Out<c_int>,
) -> Result<()> {
    if let Some(found) = look_up(info, key, flag)? {
        valuelen.set(found.len());
    }
    Ok(())
}

pub fn info_get_nkeys<A: Abi>(info: CInfo<A>, nkeys: Out<c_int>) -> Result<()> {
    nkeys.set(info.get()?.key_count());
    Ok(())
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

fn look_up<A: Abi>(info: CInfo<A>, key: Text, flag: Out<c_int>) -> Result<Option<Bytes>> {
    let found = info.get()?.get(valid_key(&key)?);
    flag.set(found.is_some());
    Ok(found)
}

/// For lengths whose error class is `MPI_ERR_ARG`, not `MPI_ERR_COUNT`.
pub(super) fn non_negative(name: &str, value: c_int) -> Result<usize> {
    usize::try_from(value).map_err(|_| error!(Arg, "{name} is {value}, which is negative"))
}
