//! Attributes as Fortran has them (MPI 5.0, section 19.3.7). Only libmpifort calls these.
//!
//! The calls of MPI-1 have an `INTEGER` where the others have an address-sized one. One variable
//! serves as both, as its low half comes first.

use oxmpi_runtime::attribute::{Keyval, Value};

use super::attribute::{Caching, decode_key, encode_key, outcome};
use crate::prelude::*;

type Int = *mut c_int;
type Address = *mut isize;
type Copy = unsafe extern "C-unwind" fn(Int, Int, Address, Address, Address, Int, Int);
type Delete = unsafe extern "C-unwind" fn(Int, Int, Address, Address, Int);

/// # Safety
/// `copy` and `delete` must be null, or attribute procedures of Fortran.
pub unsafe fn create_keyval<A: Abi, T: Object + Kind<A>>(
    copy: *mut c_void,
    delete: *mut c_void,
    keyval: Out<c_int>,
    extra_state: Count,
    is_narrow: bool,
) -> Result<()> {
    let state = extra_state.raw() as isize;
    // SAFETY: the program gave these as procedures with these arguments.
    let (copy, delete) = unsafe {
        (
            std::mem::transmute::<*mut c_void, Option<Copy>>(copy),
            std::mem::transmute::<*mut c_void, Option<Delete>>(delete),
        )
    };
    let handle = |owner: Handle<T>| CHandle::<A, T>::from_index(owner.index()).to_int();
    let run_copy = move |owner, key, value: Value| {
        let Some(copy) = copy else { return Ok(None) };
        let (mut owner, mut key, mut state) = (handle(owner), encode_key(key), state);
        let (mut old, mut new, mut keep, mut code) = (value.integer(), 0, 0, A::SUCCESS);
        // SAFETY: the program gave this procedure for this use, and every argument is writable.
        unsafe {
            copy(
                &mut owner, &mut key, &mut state, &mut old, &mut new, &mut keep, &mut code,
            )
        };
        outcome::<A>("attribute copy", code)?;
        let new = if is_narrow {
            new as c_int as isize
        } else {
            new
        };
        Ok((keep != 0).then(|| match value {
            // A copy of C's pointer is still that pointer, even if only half of it was shown.
            Value::Address(_) if is_narrow && new as c_int == value.integer() as c_int => value,
            Value::Address(_) => Value::Address(new as usize),
            Value::Integer(_) => Value::of_integer(new),
        }))
    };
    let run_delete = move |owner, key, value: Value| {
        let Some(delete) = delete else { return Ok(()) };
        let (mut owner, mut key, mut state) = (handle(owner), encode_key(key), state);
        let (mut value, mut code) = (value.integer(), A::SUCCESS);
        // SAFETY: as for the copy.
        unsafe { delete(&mut owner, &mut key, &mut value, &mut state, &mut code) };
        outcome::<A>("attribute delete", code)
    };
    keyval.set(encode_key(Keyval::create(run_copy, run_delete)?));
    Ok(())
}

pub fn set_attr<A: Abi, T: Caching + Kind<A>>(
    owner: CHandle<A, T>,
    keyval: c_int,
    value: Count,
) -> Result<()> {
    let value = Value::of_integer(value.raw() as isize);
    (owner.get()?.attributes()).set(owner.handle()?, decode_key::<A>(keyval)?, value)
}

pub fn get_attr<A: Abi, T: Caching + Kind<A>>(
    owner: CHandle<A, T>,
    keyval: c_int,
    value: OutCount,
) -> Result<bool> {
    let Some(found) = owner.get()?.cached::<A>(keyval)? else {
        return Ok(false);
    };
    value.set(found.integer() as i64).map(|()| true)
}
