//! Attribute keys, and the attributes of communicators, datatypes and windows.

use std::ptr::{self, with_exposed_provenance_mut as pointer};
use std::sync::atomic::{AtomicI32, Ordering};

use oxmpi_runtime::attribute::{Attributes, Keyval, Value};
use oxmpi_runtime::handle::INDEX_LIMIT;
use oxmpi_runtime::{job, p2p};

use crate::prelude::*;

/// A key is this plus its index, which keeps clear of the predefined keys of both ABIs.
const KEY_TAG: u32 = 0x1000_0000;

type DeleteAttr<H> = unsafe extern "C-unwind" fn(H, c_int, *mut c_void, *mut c_void) -> c_int;

/// A kind of object that has attributes.
pub trait Caching: Object {
    fn attributes(&self) -> &Attributes;

    /// The value under a key, which may be one that MPI predefines for this kind.
    fn attribute<A: Abi>(&self, keyval: c_int) -> Result<Option<Value>> {
        self.cached::<A>(keyval)
    }

    /// The value under a key that the program made.
    fn cached<A: Abi>(&self, keyval: c_int) -> Result<Option<Value>> {
        self.attributes().get::<Self>(decode_key::<A>(keyval)?)
    }
}

impl Caching for Comm {
    fn attributes(&self) -> &Attributes {
        &self.attributes
    }

    fn attribute<A: Abi>(&self, keyval: c_int) -> Result<Option<Value>> {
        match predefined::<A>(keyval) {
            Some(attribute) => Ok(attribute.address()),
            None => self.cached::<A>(keyval),
        }
    }
}

impl Caching for Datatype {
    fn attributes(&self) -> &Attributes {
        Datatype::attributes(self)
    }
}

pub fn set_attr<A: Abi, T: Caching + Kind<A>>(
    owner: CHandle<A, T>,
    keyval: c_int,
    value: *mut c_void,
) -> Result<()> {
    let value = Value::Address(value.expose_provenance());
    (owner.get()?.attributes()).set(owner.handle()?, decode_key::<A>(keyval)?, value)
}

pub fn get_attr<A: Abi, T: Caching + Kind<A>>(
    owner: CHandle<A, T>,
    keyval: c_int,
    value: Out<*mut c_void>,
) -> Result<bool> {
    let found = owner.get()?.attribute::<A>(keyval)?;
    if let Some(found) = &found {
        value.set(pointer::<c_void>(found.address()));
    }
    Ok(found.is_some())
}

pub fn delete_attr<A: Abi, T: Caching + Kind<A>>(
    owner: CHandle<A, T>,
    keyval: c_int,
) -> Result<()> {
    (owner.get()?.attributes()).delete(owner.handle()?, decode_key::<A>(keyval)?)
}

/// A null function stands for `MPI_COMM_NULL_COPY_FN`, `MPI_COMM_NULL_DELETE_FN` and their like.
pub fn create_keyval<A: Abi, T: Object + Kind<A>>(
    copy: Option<CopyAttr<CHandle<A, T>>>,
    delete: Option<DeleteAttr<CHandle<A, T>>>,
    keyval: Out<c_int>,
    extra_state: *mut c_void,
) -> Result<()> {
    let state = extra_state.expose_provenance();
    let copy = copy.map(callable_copy::<A, _>);
    let run_copy = move |owner: Handle<T>, key, value: Value| {
        let (mut out, mut keep) = (ptr::null_mut(), 0);
        if let Some(copy) = copy {
            let (owner, key) = (CHandle::from_index(owner.index()), encode_key(key));
            // SAFETY: the program gave this function for this use, and both outputs are writable.
            let code = unsafe {
                copy(
                    owner,
                    key,
                    pointer(state),
                    pointer(value.address()),
                    &mut out,
                    &mut keep,
                )
            };
            outcome::<A>("attribute copy", code)?;
        }
        // The address of Fortran's integer would not outlast the original.
        Ok((keep != 0).then(|| match value {
            Value::Integer(_) if out.addr() == value.address() => {
                Value::of_integer(value.integer())
            }
            _ => Value::Address(out.expose_provenance()),
        }))
    };
    let run_delete = move |owner: Handle<T>, key, value: Value| {
        let Some(delete) = delete else { return Ok(()) };
        let (owner, key) = (CHandle::from_index(owner.index()), encode_key(key));
        // SAFETY: the program gave this function for this use.
        let code = unsafe { delete(owner, key, pointer(value.address()), pointer(state)) };
        outcome::<A>("attribute delete", code)
    };
    keyval.set(encode_key(Keyval::create(run_copy, run_delete)?));
    Ok(())
}

pub(super) fn outcome<A: Abi>(callback: &str, code: c_int) -> Result<()> {
    match code == A::SUCCESS {
        true => Ok(()),
        false => Err(Error::from_callback(callback, code)),
    }
}

pub fn free_keyval<A: Abi, T: Object>(keyval: Out<c_int>) -> Result<()> {
    Keyval::free::<T>(decode_key::<A>(keyval.get())?)?;
    keyval.set(A::KEYVAL_INVALID);
    Ok(())
}

pub(super) fn encode_key(key: Handle<Keyval>) -> c_int {
    (KEY_TAG | key.index()) as c_int
}

/// Accepts only keys that the program made.
pub(super) fn decode_key<A: Abi>(keyval: c_int) -> Result<Handle<Keyval>> {
    let index = keyval as u32 ^ KEY_TAG;
    if index < INDEX_LIMIT {
        return Ok(Handle::from_index(index));
    }
    Err(match predefined::<A>(keyval) {
        Some(Predefined { name, .. }) => error!(
            Keyval,
            "{name} can only be read, and only from a communicator"
        ),
        None if keyval == A::KEYVAL_INVALID => error!(Keyval, "the key is MPI_KEYVAL_INVALID"),
        None => error!(Keyval, "{keyval:#x} is not an attribute key"),
    })
}

/// An attribute that MPI sets. As in MPICH, every communicator has it, not only the world.
struct Predefined {
    name: &'static str,
    value: Option<c_int>,
    /// C gets the address of an `int`, and may keep it.
    cell: &'static AtomicI32,
}

impl Predefined {
    fn address(&self) -> Option<Value> {
        let value = self.value?;
        // Threads may be reading it through addresses that they got earlier.
        if self.cell.load(Ordering::Acquire) != value {
            self.cell.store(value, Ordering::Release);
        }
        Some(Value::Address(self.cell.as_ptr().expose_provenance()))
    }
}

fn predefined<A: Abi>(keyval: c_int) -> Option<Predefined> {
    macro_rules! attributes {
        ($($key:ident = $value:expr,)+) => {
            $(if keyval == A::$key {
                static CELL: AtomicI32 = AtomicI32::new(0);
                let name = concat!("MPI_", stringify!($key));
                return Some(Predefined { name, value: $value, cell: &CELL });
            })+
        };
    }
    attributes! {
        TAG_UB = Some(p2p::MAX_TAG),
        HOST = Some(A::PROC_NULL),
        IO = Some(A::ANY_SOURCE),
        WTIME_IS_GLOBAL = Some(0),
        LASTUSEDCODE = Some(last_used_code::<A>()),
        APPNUM = job::current().and_then(|job| job.appnum?.try_into().ok()),
        UNIVERSE_SIZE = job::current().and_then(|job| job.universe_size()?.try_into().ok()),
    }
    None
}
