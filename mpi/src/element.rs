//! The types that messages are made of.
#![allow(unsafe_code)]

use std::any::TypeId;
use std::mem::offset_of;
use std::sync::OnceLock;

use oxmpi_runtime::datatype::{self, Named, Recipe};
use oxmpi_runtime::handle::Reserved;
use oxmpi_runtime::{self as runtime, Handle, ensure, error, job};
use parking_lot::RwLock;
use rustc_hash::{FxBuildHasher, FxHashMap};

/// A type that is valid whatever bytes arrive for it: a number, or an array, a tuple or a
/// [derived](macro@crate::Element) struct of such types. Padding is neither sent nor written.
///
/// `bool`, `char`, enums and references are not elements. Send them as serde values.
///
/// # Safety
/// Derive it. Its hidden method must describe every field, and any bytes must be valid in each.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an `Element`, so a message's bytes might not be valid for it",
    note = "derive `Element` for a struct of numbers, or send this as a serde value with `send_value`"
)]
pub unsafe trait Element: Copy + Send + Sync + 'static {
    #[doc(hidden)]
    fn datatype() -> Datatype;
}

/// An element that is not an array. On its own it is a [`Buffer`](crate::Buffer) of one, where an
/// array is a buffer of its items.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an `Element`, so a message's bytes might not be valid for it",
    note = "derive `Element` for a struct of numbers, or send this as a serde value with `send_value`"
)]
pub trait Single: Element {}

/// An element's committed datatype, whose extent is the type's size. It is never freed.
#[derive(Clone, Copy)]
pub struct Datatype {
    pub(crate) handle: Handle<datatype::Datatype>,
    /// The bytes that travel.
    pub(crate) size: usize,
    /// The offset after the last of them. Only padding follows.
    pub(crate) end: usize,
}

/// A field's offset and datatype.
pub struct Field(usize, Datatype);

/// The field that `_get` reads.
pub fn field<S, F: Element>(offset: usize, _get: fn(S) -> F) -> Field {
    Field(offset, F::datatype())
}

/// The datatype of a `T` that has these fields.
pub fn structure<T>(fields: &[Field]) -> Datatype {
    let recipe = Recipe::Struct {
        blocks: vec![1; fields.len()],
        offsets: fields.iter().map(|field| field.0 as isize).collect(),
    };
    let parts: Vec<_> = fields.iter().map(|field| field.1.handle).collect();
    of_size(size_of::<T>(), recipe, &parts)
}

fn of_size(size: usize, recipe: Recipe, parts: &[Handle<datatype::Datatype>]) -> Datatype {
    let extent = size as isize;
    kept(
        datatype::Datatype::reserve(recipe, parts).and_then(|inner| {
            datatype::Datatype::reserve(Recipe::Resized { lb: 0, extent }, &[inner.handle()])
        }),
    )
}

fn kept(made: runtime::Result<Reserved<datatype::Datatype>>) -> Datatype {
    let described = made.map(Reserved::keep).and_then(|handle| {
        handle.with(|datatype| {
            let layout = datatype.layout();
            Datatype {
                handle,
                size: layout.size(),
                end: (layout.true_lb() + layout.true_extent()) as usize,
            }
        })
    });
    described.unwrap_or_else(|cause| {
        job::fail(&format_args!(
            "cannot make the MPI datatype of a Rust type: {cause}"
        ))
    })
}

/// The datatype of a generic type, which `describe` gives the first time.
///
/// # Safety
/// `describe` must give the datatype of `T`, since later calls get it too.
pub unsafe fn cached<T: 'static>(describe: fn() -> Datatype) -> Datatype {
    static KNOWN: RwLock<FxHashMap<TypeId, Datatype>> =
        RwLock::new(FxHashMap::with_hasher(FxBuildHasher));
    let known = KNOWN.read().get(&TypeId::of::<T>()).copied();
    known.unwrap_or_else(|| {
        // The lock is not held here, because describing a struct looks up the types of its fields.
        let datatype = describe();
        *KNOWN.write().entry(TypeId::of::<T>()).or_insert(datatype)
    })
}

/// How many elements make up `bytes` of a message.
#[inline(always)]
pub(crate) fn count_in<T: Element>(bytes: usize) -> runtime::Result<usize> {
    let (size, name) = (T::datatype().size, std::any::type_name::<T>);
    ensure!(
        bytes.is_multiple_of(size),
        Type,
        "the message has {bytes} bytes, which is not a whole number of `{}`, each of {size} bytes",
        name()
    );
    Ok(bytes.checked_div(size).unwrap_or(0))
}

/// An empty vector with room for `len` elements. A peer chose `len`, so a failed allocation is an
/// error and not an abort.
pub(crate) fn room_for<T: Element>(len: usize) -> runtime::Result<Vec<T>> {
    let mut room = Vec::new();
    (room.try_reserve_exact(len)).map_err(|_| error!(NoMem, "no memory for {len} elements"))?;
    Ok(room)
}

/// An element whose bytes are all zero.
#[inline(always)]
pub(crate) fn zero<T: Element>() -> T {
    // SAFETY: any bytes are valid for an element.
    unsafe { std::mem::zeroed() }
}

/// `len` such elements.
pub(crate) fn zeros<T: Element>(len: usize) -> runtime::Result<Vec<T>> {
    let mut zeros = room_for(len)?;
    zeros.resize(len, zero());
    Ok(zeros)
}

macro_rules! numbers {
    ($($number:ty: $named:ident,)+) => {$(
        // SAFETY: any bytes are valid for a number, and the named type has its size.
        unsafe impl Element for $number {
            #[inline(always)]
            fn datatype() -> Datatype {
                const { assert!(Named::$named.primitive().unwrap().size() == size_of::<Self>()) };
                Datatype { handle: Named::$named.handle(), size: size_of::<Self>(), end: size_of::<Self>() }
            }
        }

        impl Single for $number {}
    )+};
}

numbers! {
    u8: Uint8, u16: Uint16, u32: Uint32, u64: Uint64, usize: Uint64,
    i8: Int8, i16: Int16, i32: Int32, i64: Int64, isize: Int64,
    i128: Integer16, f32: Float, f64: Double,
}

// SAFETY: any bytes are valid for a number, and the datatype has its size.
unsafe impl Element for u128 {
    #[inline]
    fn datatype() -> Datatype {
        static DATATYPE: OnceLock<Datatype> = OnceLock::new();
        *DATATYPE.get_or_init(|| kept(datatype::Datatype::reserve_u128()))
    }
}

impl Single for u128 {}

// SAFETY: an array holds nothing but its items, one size apart.
unsafe impl<T: Element, const N: usize> Element for [T; N] {
    fn datatype() -> Datatype {
        let describe = || {
            let recipe = Recipe::Contiguous { count: N };
            of_size(size_of::<Self>(), recipe, &[T::datatype().handle])
        };
        // SAFETY: that is this array's datatype.
        unsafe { cached::<Self>(describe) }
    }
}

macro_rules! tuples {
    ($(($($position:tt: $field:ident),+))+) => {$(
        // SAFETY: every field is listed, and is an element.
        unsafe impl<$($field: Element),+> Element for ($($field,)+) {
            fn datatype() -> Datatype {
                let describe = || {
                    structure::<Self>(&[$(Field(offset_of!(Self, $position), $field::datatype())),+])
                };
                // SAFETY: that is this tuple's datatype.
                unsafe { cached::<Self>(describe) }
            }
        }

        impl<$($field: Element),+> Single for ($($field,)+) {}
    )+};
}

tuples! {
    (0: A, 1: B)
    (0: A, 1: B, 2: C)
    (0: A, 1: B, 2: C, 3: D)
}
