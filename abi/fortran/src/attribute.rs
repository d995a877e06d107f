//! Attributes, whose values are integers in Fortran (MPI 5.0, section 19.3.7).

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;

use crate::procedures::c;
use crate::{Address, Constants, Int, Mpich, SUCCESS, finish};

type Procedure = *mut c_void;
type Get = unsafe extern "C-unwind" fn(c_int, c_int, Address, Int) -> c_int;
type GetInC = unsafe extern "C-unwind" fn(c_int, c_int, *mut *mut c_void, Int) -> c_int;

/// C's key for a predefined attribute. Those are odd, and Fortran's are one more.
fn predefined(keyval: c_int) -> Option<c_int> {
    let keys = [
        Mpich::TAG_UB..=Mpich::APPNUM,
        Mpich::WIN_BASE..=Mpich::WIN_MODEL,
    ];
    let key = keyval.wrapping_sub(1) | 1;
    keys.iter().any(|keys| keys.contains(&key)).then_some(key)
}

/// Reads an attribute with `get`, or a predefined one, of which C gets the address, with `get_in_c`.
unsafe fn get(
    get: Get,
    get_in_c: GetInC,
    owner: c_int,
    keyval: c_int,
    value: Address,
    flag: Int,
) -> c_int {
    // SAFETY: the program's arguments, and the types that the standard gives these attributes.
    unsafe {
        let Some(key) = predefined(keyval) else {
            return get(owner, keyval, value, flag);
        };
        let mut found = null_mut();
        let code = get_in_c(owner, key, &mut found, flag);
        if code == SUCCESS && *flag != 0 {
            *value = match key {
                Mpich::WIN_BASE => found as i64,
                Mpich::WIN_SIZE => *found.cast::<i64>(),
                _ => (*found.cast::<c_int>()).into(),
            };
        }
        code
    }
}

macro_rules! attribute_calls {
    ($($create:ident = $c_create:ident, $set:ident = $c_set:ident, $get:ident = $c_get:ident or $in_c:ident;)+) => {
        $(pub unsafe extern "C-unwind" fn $create(
            copy: Procedure,
            delete: Procedure,
            keyval: Int,
            extra_state: Address,
            ierror: Int,
        ) {
            // SAFETY: the program's arguments.
            unsafe { finish(ierror, c::$c_create(copy, delete, keyval, *extra_state, 0)) }
        }

        pub unsafe extern "C-unwind" fn $set(owner: Int, keyval: Int, value: Address, ierror: Int) {
            // SAFETY: the program's arguments.
            unsafe { finish(ierror, c::$c_set(*owner, *keyval, *value)) }
        }

        pub unsafe extern "C-unwind" fn $get(owner: Int, keyval: Int, value: Address, flag: Int, ierror: Int) {
            // SAFETY: the program's arguments.
            unsafe { finish(ierror, get(c::$c_get, c::$in_c, *owner, *keyval, value, flag)) }
        })+
    };
}

attribute_calls! {
    comm_create_keyval = MPII_F_Comm_create_keyval, comm_set_attr = MPII_F_Comm_set_attr,
        comm_get_attr = MPII_F_Comm_get_attr or MPI_Comm_get_attr;
    type_create_keyval = MPII_F_Type_create_keyval, type_set_attr = MPII_F_Type_set_attr,
        type_get_attr = MPII_F_Type_get_attr or MPI_Type_get_attr;
    win_create_keyval = MPII_F_Win_create_keyval, win_set_attr = MPII_F_Win_set_attr,
        win_get_attr = MPII_F_Win_get_attr or MPI_Win_get_attr;
}

// The attribute calls of MPI-1 sign-extend the value that they store, and return the low half of a
// stored one.

pub unsafe extern "C-unwind" fn keyval_create(
    copy: Procedure,
    delete: Procedure,
    keyval: Int,
    extra_state: Int,
    ierror: Int,
) {
    // SAFETY: the program's arguments.
    unsafe {
        let state = (*extra_state).into();
        let code = c::MPII_F_Keyval_create(copy, delete, keyval, state, 1);
        finish(ierror, code);
    }
}

pub unsafe extern "C-unwind" fn attr_put(comm: Int, keyval: Int, value: Int, ierror: Int) {
    // SAFETY: the program's arguments.
    unsafe { finish(ierror, c::MPII_F_Attr_put(*comm, *keyval, (*value).into())) }
}

pub unsafe extern "C-unwind" fn attr_get(
    comm: Int,
    keyval: Int,
    value: Int,
    flag: Int,
    ierror: Int,
) {
    // SAFETY: the program's arguments.
    unsafe {
        let mut wide = i64::from(*value);
        let (in_fortran, in_c) = (c::MPII_F_Attr_get, c::MPI_Attr_get);
        let code = get(in_fortran, in_c, *comm, *keyval, &mut wide, flag);
        *value = wide as c_int;
        finish(ierror, code);
    }
}
