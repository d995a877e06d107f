//! Reading and writing.
#![allow(unsafe_code)]

use oxmpi_io::Direction::{Read, Write};
use oxmpi_io::{self as io};
use oxmpi_runtime::{self as runtime, p2p};

use super::File;
use crate::buffer::Region;
use crate::{Buffer, BufferMut, Element, Hold, HoldMut, Level, Request, Result, Scope};

/// Where in a rank's view an access starts. A `u64` converts to [`At`](Self::At).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Position {
    /// After this many of the view's elements. No pointer moves.
    At(u64),
    /// At this rank's own pointer, which moves past the data.
    Own,
    /// At the pointer that the ranks share, which moves past the data. In a collective call, the
    /// ranks follow each other in order.
    Shared,
}

impl From<u64> for Position {
    fn from(position: u64) -> Self {
        Self::At(position)
    }
}

/// Runs `$body` as the call that MPI has for the position, which `$at` then names for the runtime.
macro_rules! positioned {
    ($at:ident, [$explicit:literal, $own:literal, $shared:literal], $body:expr) => {{
        let (asked, body) = ($at.into(), |$at| $body);
        match asked {
            // A position past `i64::MAX` is clamped and not refused here. The runtime then refuses
            // it, and does so on all ranks if the call is collective.
            Position::At(at) => call!(
                $explicit,
                body(io::Position::At(at.min(i64::MAX as u64) as i64))
            ),
            Position::Own => call!($own, body(io::Position::Individual)),
            Position::Shared => call!($shared, body(io::Position::Shared)),
        }
    }};
}

/// A file may end inside an element, which then does not count.
fn whole<T: Element>(status: p2p::Status) -> usize {
    status.bytes.checked_div(T::datatype().size).unwrap_or(0)
}

fn note<H: Hold>(held: &mut (H, usize), status: p2p::Status) -> runtime::Result<()> {
    held.1 = whole::<H::Item>(status);
    Ok(())
}

impl<L: Level> File<L> {
    /// Reads, and gives how many elements came. They are fewer than `into` holds only at the end of
    /// the file.
    pub fn read<B: BufferMut + ?Sized>(
        &self,
        into: &mut B,
        at: impl Into<Position>,
    ) -> Result<usize> {
        // SAFETY: the call blocks.
        let data = unsafe { Region::of_mut(into) }.data();
        positioned!(
            at,
            ["MPI_File_read_at", "MPI_File_read", "MPI_File_read_shared"],
            self.running()?.access(Read, at, data).map(whole::<B::Item>)
        )
    }

    /// Writes all of `data`.
    pub fn write<B: Buffer + ?Sized>(&self, data: &B, at: impl Into<Position>) -> Result<()> {
        // SAFETY: the call blocks, and only reads.
        let data = unsafe { Region::of(data) }.data();
        positioned!(
            at,
            [
                "MPI_File_write_at",
                "MPI_File_write",
                "MPI_File_write_shared"
            ],
            self.running()?.access(Write, at, data).map(drop)
        )
    }

    /// A collective [`read`](Self::read), which is faster where the ranks' elements interleave.
    pub fn read_all<B: BufferMut + ?Sized>(
        &mut self,
        into: &mut B,
        at: impl Into<Position>,
    ) -> Result<usize> {
        // SAFETY: the call blocks.
        let data = unsafe { Region::of_mut(into) }.data();
        positioned!(
            at,
            [
                "MPI_File_read_at_all",
                "MPI_File_read_all",
                "MPI_File_read_ordered"
            ],
            self.running()?
                .access_all(Read, at, Ok(data))
                .map(whole::<B::Item>)
        )
    }

    /// A collective [`write`](Self::write), which is faster where the ranks' elements interleave.
    pub fn write_all<B: Buffer + ?Sized>(
        &mut self,
        data: &B,
        at: impl Into<Position>,
    ) -> Result<()> {
        // SAFETY: the call blocks, and only reads.
        let data = unsafe { Region::of(data) }.data();
        positioned!(
            at,
            [
                "MPI_File_write_at_all",
                "MPI_File_write_all",
                "MPI_File_write_ordered"
            ],
            self.running()?.access_all(Write, at, Ok(data)).map(drop)
        )
    }
}

/// The nonblocking accesses of a [`File`], whichever communicator opened it.
impl<'scope, L: Level> Scope<'scope, '_, L> {
    /// Starts a [`File::read`]. Its request gives the buffer and how many elements came.
    pub fn iread<H: HoldMut + 'scope>(
        &self,
        file: &File<L>,
        mut into: H,
        at: impl Into<Position>,
    ) -> Result<Request<'scope, (H, usize), L>> {
        // SAFETY: the request keeps `into`.
        unsafe {
            let data = Region::of_mut(into.buffer_mut()).data();
            let raw = positioned!(
                at,
                [
                    "MPI_File_iread_at",
                    "MPI_File_iread",
                    "MPI_File_iread_shared"
                ],
                file.running()?.start(Read, at, data)
            )?;
            Ok(self.request(raw, (into, 0), Some(note::<H>)))
        }
    }

    /// Starts a [`File::write`].
    pub fn iwrite<H: Hold + 'scope>(
        &self,
        file: &File<L>,
        held: H,
        at: impl Into<Position>,
    ) -> Result<Request<'scope, H, L>> {
        // SAFETY: the request keeps `held`, which is only read.
        unsafe {
            let data = Region::of(held.buffer()).data();
            let raw = positioned!(
                at,
                [
                    "MPI_File_iwrite_at",
                    "MPI_File_iwrite",
                    "MPI_File_iwrite_shared"
                ],
                file.running()?.start(Write, at, data)
            )?;
            Ok(self.request(raw, held, None))
        }
    }

    /// Starts a [`File::read_all`], but not at [`Position::Shared`].
    pub fn iread_all<H: HoldMut + 'scope>(
        &self,
        file: &mut File<L>,
        mut into: H,
        at: impl Into<Position>,
    ) -> Result<Request<'scope, (H, usize), L>> {
        // SAFETY: the request keeps `into`.
        unsafe {
            let data = Region::of_mut(into.buffer_mut()).data();
            let raw = positioned!(
                at,
                [
                    "MPI_File_iread_at_all",
                    "MPI_File_iread_all",
                    "MPI_File_iread_all"
                ],
                file.running()?.start_all(Read, at, Ok(data))
            )?;
            Ok(self.request(raw, (into, 0), Some(note::<H>)))
        }
    }

    /// Starts a [`File::write_all`], but not at [`Position::Shared`].
    pub fn iwrite_all<H: Hold + 'scope>(
        &self,
        file: &mut File<L>,
        held: H,
        at: impl Into<Position>,
    ) -> Result<Request<'scope, H, L>> {
        // SAFETY: the request keeps `held`, which is only read.
        unsafe {
            let data = Region::of(held.buffer()).data();
            let raw = positioned!(
                at,
                [
                    "MPI_File_iwrite_at_all",
                    "MPI_File_iwrite_all",
                    "MPI_File_iwrite_all"
                ],
                file.running()?.start_all(Write, at, Ok(data))
            )?;
            Ok(self.request(raw, held, None))
        }
    }
}
