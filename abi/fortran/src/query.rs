//! The calls that give a string only sometimes, or count its length as C does not.

use std::ffi::{c_char, c_int};

use crate::procedures::c;
use crate::text::{Input, Length, Output};
use crate::{Int, SUCCESS, finish};

pub unsafe extern "C-unwind" fn info_get(
    info: Int,
    key: *mut c_char,
    valuelen: Int,
    value: *mut c_char,
    flag: Int,
    ierror: Int,
    key_length: Length,
    value_length: Length,
) {
    // SAFETY: the program's arguments. C writes no more than the variable holds.
    unsafe {
        let key = Input::trimmed(key, key_length);
        let mut value = Output::new(value, value_length);
        let most = value_length.min(*valuelen);
        let code = c::MPI_Info_get(*info, key.pointer(), most, value.pointer(), flag);
        if code == SUCCESS && *flag != 0 {
            value.store();
        }
        finish(ierror, code);
    }
}

/// Runs a call that takes the room for a string and gives its length, both with the terminator.
/// `call` says whether there was a string.
unsafe fn measured(
    len: Int,
    text: *mut c_char,
    text_length: Length,
    call: impl FnOnce(Int, *mut c_char) -> (c_int, bool),
) -> c_int {
    let mut text = Output::new(text, text_length);
    // SAFETY: the program's arguments. C writes no more than the variable holds.
    unsafe {
        let is_wanted = *len > 0;
        let mut room = (*len).min(text_length).saturating_add(is_wanted.into());
        let (code, is_found) = call(&mut room, text.pointer());
        if code == SUCCESS && is_found {
            *len = room - 1;
            if is_wanted {
                text.store();
            }
        }
        code
    }
}

pub unsafe extern "C-unwind" fn info_get_string(
    info: Int,
    key: *mut c_char,
    buflen: Int,
    value: *mut c_char,
    flag: Int,
    ierror: Int,
    key_length: Length,
    value_length: Length,
) {
    // SAFETY: the program's arguments.
    unsafe {
        let key = Input::trimmed(key, key_length);
        let code = measured(buflen, value, value_length, |room, value| {
            let code = c::MPI_Info_get_string(*info, key.pointer(), room, value, flag);
            (code, *flag != 0)
        });
        finish(ierror, code);
    }
}

pub unsafe extern "C-unwind" fn session_get_nth_pset(
    session: Int,
    info: Int,
    n: Int,
    pset_len: Int,
    name: *mut c_char,
    ierror: Int,
    name_length: Length,
) {
    // SAFETY: the program's arguments.
    unsafe {
        let code = measured(pset_len, name, name_length, |room, name| {
            let code = c::MPI_Session_get_nth_pset(*session, *info, *n, room, name);
            (code, true)
        });
        finish(ierror, code);
    }
}
