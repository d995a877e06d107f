//! Files that the ranks of a communicator open together.

mod access;
mod options;

use std::fmt;
use std::io::SeekFrom;
use std::marker::PhantomData;
use std::path::Path;
use std::sync::Arc;

use oxmpi_io::{self as io, Displacement, ViewRequest, Whence};
use oxmpi_runtime::datatype::{Datatype, Recipe};
use oxmpi_runtime::handle::Reserved;
use oxmpi_runtime::{self as runtime, Handle, error, job};

pub use access::Position;
pub use options::OpenOptions;

use crate::deferred_free::DeferredFree;
use crate::{Comm, Element, Funneled, Level, Result, Selection};

/// A file that every rank of a communicator has open.
///
/// Each rank sees it through a *view*, and positions count that view's elements. At first the view
/// is the whole file, as bytes. Calls that take `&mut self` are collective.
///
/// ```
/// oxmpi::launch(3, |world| {
///     # let path = std::env::temp_dir().join(format!("oxmpi-{}", std::os::unix::process::parent_id()));
///     let mut file = oxmpi::File::create(world, &path)?;
///     file.set_element_view::<f64>(0)?;
///     file.write_all(&[world.rank() as f64; 2], 2 * world.rank() as u64)?;
///     file.close()?;
///
///     let mut all = [0.0; 6];
///     oxmpi::File::open(world, &path)?.read(&mut all, 0)?;
///     assert_eq!(all, [0.0, 0.0, 1.0, 1.0, 2.0, 2.0]);
///     # if world.rank() == 0 { std::fs::remove_file(path)?; }
///     Ok(())
/// });
/// ```
///
/// Dropping it closes it, but reports no error, and does not wait for what other ranks still have to
/// write. [`close`](Self::close) does both.
pub struct File<L: Level = Funneled> {
    object: Arc<io::File>,
    /// `None` once this rank has begun to close it.
    handle: Option<Handle<io::File>>,
    level: PhantomData<L>,
}

/// A length or a position as the runtime takes it.
fn offset(value: u64) -> runtime::Result<i64> {
    (value.try_into()).map_err(|_| {
        error!(
            Arg,
            "the position or size {value} is more than a file can have"
        )
    })
}

fn seeking(from: SeekFrom) -> runtime::Result<(i64, Whence)> {
    Ok(match from {
        SeekFrom::Start(position) => (offset(position)?, Whence::Start),
        SeekFrom::Current(distance) => (distance, Whence::Current),
        SeekFrom::End(distance) => (distance, Whence::End),
    })
}

impl<L: Level> File<L> {
    /// Opens a file for reading. Collective. [`OpenOptions`] has the other ways.
    pub fn open(comm: &Comm<L>, path: impl AsRef<Path>) -> Result<Self> {
        OpenOptions::new().read(true).open(comm, path)
    }

    /// Makes a file, or empties the one that is there, for reading and writing. Collective.
    pub fn create(comm: &Comm<L>, path: impl AsRef<Path>) -> Result<Self> {
        let mut options = OpenOptions::new();
        let mut file = options
            .read(true)
            .write(true)
            .create(true)
            .open(comm, path)?;
        file.set_size(0)?;
        Ok(file)
    }

    /// The file, while MPI runs.
    fn running(&self) -> runtime::Result<&Arc<io::File>> {
        job::running().map(|_| &self.object)
    }

    /// Its length in bytes.
    pub fn size(&self) -> Result<u64> {
        call!("MPI_File_get_size", self.running()?.size())
    }

    /// Cuts or extends it.
    pub fn set_size(&mut self, bytes: u64) -> Result<()> {
        call!(
            "MPI_File_set_size",
            self.running()?.set_size(offset(bytes)?)
        )
    }

    /// Reserves space for its first `bytes`.
    pub fn preallocate(&mut self, bytes: u64) -> Result<()> {
        call!(
            "MPI_File_preallocate",
            self.running()?.preallocate(offset(bytes)?)
        )
    }

    /// Waits until this rank's writes are on the device.
    pub fn sync(&mut self) -> Result<()> {
        call!("MPI_File_sync", self.running()?.sync())
    }

    /// Sets whether accesses that overlap happen one after another.
    pub fn set_atomic(&mut self, is_atomic: bool) -> Result<()> {
        call!(
            "MPI_File_set_atomicity",
            self.running()?.set_atomic(is_atomic)
        )
    }

    /// Views the file from the byte `start` on as an array of `T`, laid out as in memory. The
    /// pointers go to 0.
    pub fn set_element_view<T: Element>(&mut self, start: u64) -> Result<()> {
        call!(
            "MPI_File_set_view",
            self.view::<T>(start, Ok(T::datatype().handle))
        )
    }

    /// As [`set_element_view`](Self::set_element_view), but this rank sees only the `selection` of
    /// every `period` elements. Its positions must ascend.
    ///
    /// With [`Selection::subarray`] and the size of the whole array, each rank sees its own block.
    pub fn set_view<T: Element>(
        &mut self,
        start: u64,
        selection: &Selection<T>,
        period: usize,
    ) -> Result<()> {
        call!("MPI_File_set_view", {
            let tile = selection.check_within(period).and_then(|()| {
                let extent =
                    offset((period as u64).saturating_mul(size_of::<T>() as u64))? as isize;
                Datatype::reserve(Recipe::Resized { lb: 0, extent }, &[selection.datatype()])
            });
            self.view::<T>(
                start,
                tile.as_ref().map(Reserved::handle).map_err(Clone::clone),
            )
        })
    }

    fn view<T: Element>(
        &self,
        start: u64,
        tile: runtime::Result<Handle<Datatype>>,
    ) -> runtime::Result<()> {
        let request = tile.and_then(|filetype| {
            Ok(ViewRequest {
                displacement: Displacement::Bytes(offset(start)?),
                etype: T::datatype().handle,
                filetype,
                representation: b"native",
            })
        });
        self.running()?.set_view(request, None)
    }

    /// Where [`Position::Own`] is.
    pub fn position(&self) -> Result<u64> {
        call!("MPI_File_get_position", self.running()?.position())
    }

    /// Where [`Position::Shared`] is.
    pub fn shared_position(&self) -> Result<u64> {
        call!(
            "MPI_File_get_position_shared",
            self.running()?.shared_position()
        )
    }

    /// Moves [`Position::Own`].
    pub fn seek(&self, from: SeekFrom) -> Result<()> {
        call!("MPI_File_seek", {
            let (offset, whence) = seeking(from)?;
            self.running()?.seek(offset, whence)
        })
    }

    /// Moves [`Position::Shared`].
    pub fn seek_shared(&mut self, from: SeekFrom) -> Result<()> {
        call!("MPI_File_seek_shared", {
            let (offset, whence) = seeking(from)?;
            self.running()?.seek_shared(offset, Ok(whence))
        })
    }

    /// Closes it, and waits until every rank has closed or dropped it. Other programs then see all
    /// that was written.
    pub fn close(mut self) -> Result<()> {
        call!("MPI_File_close", self.part()?.wait())
    }

    fn part(&mut self) -> runtime::Result<DeferredFree<io::File>> {
        Ok(DeferredFree {
            handle: self.handle.take().expect("a file is closed once"),
            request: self.running()?.begin_close()?,
            end: io::File::end_close,
        })
    }
}

impl<L: Level> Drop for File<L> {
    fn drop(&mut self) {
        if self.handle.is_some() {
            let _ = call!("MPI_File_close", self.part()?.detach());
        }
    }
}

impl<L: Level> fmt::Debug for File<L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "File({:?})", self.object.mode())
    }
}
