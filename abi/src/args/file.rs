//! Files as C has them.

use std::ffi::c_int;
use std::marker::PhantomData;
use std::sync::Arc;

use oxmpi_io::File;
use oxmpi_runtime::{ErrorClass, Handle, Result, error};

use crate::{Abi, CHandle, IntoC, Kind};

impl<A: Abi> Kind<A> for File {
    const NAME: &'static str = "MPI_File";
    const CLASS: ErrorClass = ErrorClass::File;
    const TAG: u32 = 0x9000_0000;
    const NULL: u32 = A::FILE_NULL;
    const PREDEFINED: &'static [u32] = &[];
}

/// An `MPI_File`. It is as wide as a pointer even in MPICH's ABI, and holds what a [`CHandle`] would.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct CFile<A>(usize, PhantomData<A>);

impl<A: Abi> CFile<A> {
    /// `MPI_FILE_NULL`.
    pub fn null() -> Self {
        None.into_c()
    }

    /// The handle that Fortran knows as `value`.
    pub fn from_int(value: c_int) -> Self {
        Self(value as u32 as usize, PhantomData)
    }

    /// The handle as Fortran knows it.
    pub fn to_int(self) -> c_int {
        self.0 as c_int
    }

    fn narrow(self) -> Result<CHandle<A, File>> {
        let value = self.0;
        let narrow = u32::try_from(value).map(|value| CHandle::from_int(value as c_int));
        narrow.map_err(|_| error!(File, "{value:#x} is not an MPI_File"))
    }

    /// The runtime's handle. Null and other kinds are refused.
    pub fn handle(self) -> Result<Handle<File>> {
        self.narrow()?.handle()
    }

    /// The file.
    pub fn get(self) -> Result<Arc<File>> {
        self.narrow()?.get()
    }

    /// The file, or `None` for the null handle.
    pub fn optional(self) -> Result<Option<Arc<File>>> {
        self.narrow()?.optional()
    }
}

impl<A: Abi> IntoC<CFile<A>> for Option<Handle<File>> {
    fn into_c(self) -> CFile<A> {
        CFile::from_int(IntoC::<CHandle<A, File>>::into_c(self).to_int())
    }
}
