//! Sharing the world with C libraries.
#![allow(unsafe_code)]

use oxmpi_runtime::job::rival::{Mark, RUST_API};

/// Lets a C library's copy of MPI see that it is not alone.
#[used]
#[unsafe(link_section = ".note.oxmpi")]
static MARK: Mark = RUST_API;

#[cfg(feature = "c-api")]
pub use handles::RawComm;

#[cfg(feature = "c-api")]
mod handles {
    use oxmpi_abi_embedded::CComm;

    use crate::{Comm, Level, Result, World};

    /// C's `MPI_Comm`, as `libmpi.so.12` has it. It is Fortran's handle too.
    pub type RawComm = std::ffi::c_int;

    impl<L: Level> Comm<L> {
        /// The handle to give to C, which is valid until this is dropped. C must not free it.
        pub fn as_raw(&self) -> RawComm {
            CComm::from_index(self.handle().index()).to_int()
        }
    }

    impl<L: Level> World<L> {
        /// The world of an MPI that a C library has started, and will end.
        ///
        /// # Safety
        /// The process must have no other `World`, and C must have asked for the thread level `L`.
        pub unsafe fn from_c() -> Result<Self> {
            call!("MPI_Initialized", Self::of_running_job())
        }

        /// Takes over a communicator that C made, and frees it when it is dropped.
        ///
        /// # Safety
        /// Nothing else may use or free it afterwards.
        pub unsafe fn own_raw(&self, raw: RawComm) -> Result<Comm<L>> {
            call!(
                "MPI_Comm_fromint",
                Comm::owned(CComm::from_int(raw).handle()?)
            )
        }

        /// A communicator that stays C's to free.
        ///
        /// # Safety
        /// It must not be freed while the result lives, nor have two collective calls made on it at once.
        pub unsafe fn borrow_raw(&self, raw: RawComm) -> Result<Comm<L>> {
            call!(
                "MPI_Comm_fromint",
                Comm::borrowed(CComm::from_int(raw).handle()?)
            )
        }
    }
}
