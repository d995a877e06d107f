//! Users' buffers.

use std::ffi::c_void;
use std::marker::PhantomData;

use oxmpi_runtime::datatype::Named;
use oxmpi_runtime::p2p::Data;
use oxmpi_runtime::{Result, ensure};

use crate::{Abi, CDatatype, Count, OutArray, Text};

/// The address of a user's data, or a constant such as `MPI_IN_PLACE`.
#[derive(Clone, Copy)]
pub struct Buffer<A> {
    address: *mut c_void,
    name: &'static str,
    abi: PhantomData<A>,
}

impl<A: Abi> Buffer<A> {
    /// # Safety
    /// The memory must hold what [`Self::data`] is asked for, while the operation lasts.
    #[inline(always)]
    pub unsafe fn new(address: *mut c_void, name: &'static str) -> Self {
        Self {
            address,
            name,
            abi: PhantomData,
        }
    }

    /// The address as it was given. `MPI_BOTTOM` is null.
    #[inline(always)]
    pub fn raw(self) -> *mut u8 {
        self.address.cast()
    }

    /// As plain bytes, in a call that has no datatype.
    pub fn bytes(self) -> OutArray<u8> {
        // SAFETY: `new`'s caller guaranteed the memory.
        unsafe { OutArray::new(self.raw(), self.name) }
    }

    /// As a string, in a call that has no datatype.
    pub fn text(self) -> Text {
        // SAFETY: `new`'s caller guaranteed the memory.
        unsafe { Text::new(self.address.cast(), self.name) }
    }

    /// Whether it is `MPI_IN_PLACE`.
    #[inline(always)]
    pub fn is_in_place(self) -> bool {
        self.address as isize == A::IN_PLACE
    }

    /// Whether it is `MPI_BUFFER_AUTOMATIC`.
    pub fn is_automatic(self) -> bool {
        self.address as isize == A::BUFFER_AUTOMATIC
    }

    /// The address, or `MPI_ERR_BUFFER` if it is `MPI_IN_PLACE`.
    #[inline(always)]
    pub fn address(self) -> Result<*mut u8> {
        let name = self.name;
        ensure!(
            !self.is_in_place(),
            Buffer,
            "{name} cannot be MPI_IN_PLACE here"
        );
        Ok(self.raw())
    }

    /// `count` elements of `datatype` here. `MPI_IN_PLACE` is refused. As in MPICH, no elements
    /// need no datatype.
    #[inline(always)]
    pub fn data(self, count: Count, datatype: CDatatype<A>) -> Result<Data> {
        let address = self.address()?;
        let datatype = match datatype.handle() {
            Err(_) if count.raw() == 0 && datatype.is_null() => Named::Byte.handle(),
            handle => handle?,
        };
        // SAFETY: `new`'s caller guaranteed the memory.
        Ok(unsafe { Data::new(address, count.raw(), datatype) })
    }
}
