//! The memory that calls read and write, and the owners that keep it in place.
#![allow(unsafe_code)]

use std::sync::Arc;

use oxmpi_runtime::datatype::Datatype;
use oxmpi_runtime::p2p::Data;
use oxmpi_runtime::plan::Place;
use oxmpi_runtime::{Handle, layout};

use crate::{Element, Selection, Single, View};

/// Elements to send: a slice, an array, a `Vec`, a `str`, one number or struct, or a [`View`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a buffer of `Element`s, so a message's bytes might not be valid for it",
    note = "derive `Element` for a struct of numbers, or send this as a serde value with `send_value`"
)]
pub trait Buffer: Sealed {
    /// What it holds.
    type Item: Element;

    /// All its memory, selected or not.
    #[doc(hidden)]
    fn items(&self) -> &[Self::Item];

    /// The items that take part, if not all do. They lie within the memory.
    #[doc(hidden)]
    #[inline(always)]
    fn selection(&self) -> Option<&Selection<Self::Item>> {
        None
    }
}

/// A buffer that can be received into.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a writable buffer of `Element`s, so a message's bytes might not be valid for it",
    note = "derive `Element` for a struct of numbers, or receive a serde value with `recv_value`"
)]
pub trait BufferMut: Buffer {
    /// The same memory as [`Buffer::items`].
    #[doc(hidden)]
    fn items_mut(&mut self) -> &mut [Self::Item];
}

/// A buffer that is not a [`View`]. Reductions, and buffers with a block for each rank, need one.
pub trait Contiguous: Buffer {}

/// An owner or borrower of a buffer that can be moved without moving the buffer: a `Vec`, a `Box`,
/// an `Arc`, a reference, or a [`View`] of one. Nonblocking calls take one.
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not keep a buffer of `Element`s in place while it moves",
    note = "give a `Vec`, a `Box` or an `Arc`, or a reference inside `Comm::scope`"
)]
pub trait Hold: SealedHold + Send {
    /// What the buffer holds.
    type Item: Element;
    /// The buffer.
    type Buffer: Buffer<Item = Self::Item> + ?Sized;

    #[doc(hidden)]
    fn buffer(&self) -> &Self::Buffer;
}

/// A [`Hold`] with exclusive access to its buffer, which can therefore be received into.
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not keep a writable buffer of `Element`s in place while it moves",
    note = "give a `Vec` or a `Box`, or a `&mut` inside `Comm::scope`"
)]
pub trait HoldMut: Hold<Buffer: BufferMut> {
    /// Whether dropping this frees the buffer.
    #[doc(hidden)]
    const OWNS: bool;

    #[doc(hidden)]
    fn buffer_mut(&mut self) -> &mut Self::Buffer;
}

// Soundness rests on the list of implementations, so it is closed. They are here and beside `View`.
pub trait Sealed {}
pub trait SealedHold {}

macro_rules! contiguous {
    ($([$($generics:tt)+] $buffer:ty: |$it:ident| $items:expr, $items_mut:expr;)+) => {$(
        impl<$($generics)+> Sealed for $buffer {}
        impl<$($generics)+> Contiguous for $buffer {}

        impl<$($generics)+> Buffer for $buffer {
            type Item = T;

            #[inline(always)]
            fn items(&self) -> &[T] {
                let $it = self;
                $items
            }
        }

        impl<$($generics)+> BufferMut for $buffer {
            #[inline(always)]
            fn items_mut(&mut self) -> &mut [T] {
                let $it = self;
                $items_mut
            }
        }
    )+};
}

contiguous! {
    [T: Single] T: |it| std::slice::from_ref(it), std::slice::from_mut(it);
    [T: Element] [T]: |it| it, it;
    [T: Element, const N: usize] [T; N]: |it| it, it;
    [T: Element] Vec<T>: |it| it, it;
    [T: Element] Box<[T]>: |it| it, it;
}

impl Sealed for str {}
impl Contiguous for str {}

impl Buffer for str {
    type Item = u8;

    #[inline(always)]
    fn items(&self) -> &[u8] {
        self.as_bytes()
    }
}

macro_rules! holds {
    ($([$($generics:tt)+] $holder:ty => $buffer:ty;)+) => {$(
        impl<$($generics)+> SealedHold for $holder {}

        impl<$($generics)+> Hold for $holder {
            type Item = <$buffer as Buffer>::Item;
            type Buffer = $buffer;

            #[inline(always)]
            fn buffer(&self) -> &$buffer {
                self
            }
        }
    )+};
}

holds! {
    [B: Buffer + Sync + ?Sized] &B => B;
    [B: Buffer + Send + ?Sized] &mut B => B;
    [B: Buffer + Send + ?Sized] Box<B> => B;
    [B: Buffer + Send + Sync + ?Sized] Arc<B> => B;
    [T: Element] Vec<T> => [T];
    [H: Hold] View<H> => Self;
}

macro_rules! holds_alone {
    ($([$($generics:tt)+] $holder:ty, owns: $owns:expr;)+) => {$(
        impl<$($generics)+> HoldMut for $holder {
            const OWNS: bool = $owns;

            #[inline(always)]
            fn buffer_mut(&mut self) -> &mut Self::Buffer {
                self
            }
        }
    )+};
}

holds_alone! {
    [B: BufferMut + Send + ?Sized] &mut B, owns: false;
    [B: BufferMut + Send + ?Sized] Box<B>, owns: true;
    [T: Element] Vec<T>, owns: true;
    [H: HoldMut] View<H>, owns: H::OWNS;
}

/// A buffer as the runtime describes it. It does not borrow the buffer.
#[derive(Clone, Copy)]
pub(crate) struct Region {
    pub base: *mut u8,
    /// How many elements take part.
    pub len: usize,
    /// How many of `datatype`: the length of a [`Contiguous`] buffer.
    pub count: usize,
    pub datatype: Handle<Datatype>,
}

impl Region {
    /// # Safety
    /// While an operation uses the result, the buffer must stay in place and unchanged. The
    /// operation must only read it.
    #[inline(always)]
    pub unsafe fn of<B: Buffer + ?Sized>(buffer: &B) -> Self {
        let items = buffer.items();
        let (len, count, datatype) = match buffer.selection() {
            Some(selection) => (selection.len(), 1, selection.datatype()),
            None => (items.len(), items.len(), B::Item::datatype().handle),
        };
        Self {
            base: items.as_ptr().cast_mut().cast(),
            len,
            count,
            datatype,
        }
    }

    /// # Safety
    /// While an operation uses the result, the buffer must stay in place and nothing else touch it.
    #[inline(always)]
    pub unsafe fn of_mut<B: BufferMut + ?Sized>(buffer: &mut B) -> Self {
        // SAFETY: its base, which allows only reading, is replaced.
        let shape = unsafe { Self::of(buffer) };
        let base = buffer.items_mut().as_mut_ptr().cast();
        Self { base, ..shape }
    }

    /// The first `count` places of a vector's capacity.
    ///
    /// # Safety
    /// It must have as many. Otherwise as for [`Self::of_mut`].
    #[inline(always)]
    pub unsafe fn of_room<T: Element>(room: &mut Vec<T>, count: usize) -> Self {
        Self {
            base: room.as_mut_ptr().cast(),
            len: count,
            count,
            datatype: T::datatype().handle,
        }
    }

    #[inline(always)]
    pub fn data(self) -> Data {
        // SAFETY: the region's maker vouched for the memory.
        unsafe { Data::new(self.base, self.count as i64, self.datatype) }
    }

    /// Its packed bytes.
    #[inline(always)]
    pub fn bytes(self) -> oxmpi_runtime::Result<layout::Buffer> {
        self.data().buffer()
    }

    /// # Safety
    /// What is described from the place must lie within the region.
    #[inline(always)]
    pub unsafe fn place(self) -> Place {
        // SAFETY: the region's maker vouched for the memory, and the caller for the bounds.
        unsafe { Place::new(self.base) }
    }
}
