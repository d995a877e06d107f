//! Puts, gets and atomic accesses.
#![allow(unsafe_code)]

use std::marker::PhantomData;

use oxmpi_rma::{self as rma, Issued, Place, Reach, Run};
use oxmpi_runtime::layout::{self, Operation};
use oxmpi_runtime::{self as runtime, ensure, error, job};

use crate::buffer::Region;
use crate::element::zero;
use crate::op::{Integer, Predefined};
use crate::peer::destination;
use crate::request::success;
use crate::{Buffer, BufferMut, Element, Result, Selection, Single};

/// Where in a rank's part an access goes: an index, from which its elements follow each other, or a
/// `&`[`Selection`] of as many elements.
pub trait Location<T>: Copy {
    #[doc(hidden)]
    fn spot(&self) -> Spot<'_, T>;
}

pub enum Spot<'a, T> {
    From(usize),
    Selected(&'a Selection<T>),
}

impl<T> Location<T> for usize {
    #[inline(always)]
    fn spot(&self) -> Spot<'_, T> {
        Spot::From(*self)
    }
}

impl<T> Location<T> for &Selection<T> {
    #[inline(always)]
    fn spot(&self) -> Spot<'_, T> {
        Spot::Selected(self)
    }
}

/// The right to access other ranks' parts of a [`Window`](crate::Window).
///
/// Each access takes a rank and a [`Location`] in that rank's part. Its buffer is free again when it
/// returns, but for [`iput`](Self::iput) and [`iget`](Self::iget), which borrow theirs for `'env`,
/// until the epoch has ended. A write reaches its target by the end of the epoch.
///
/// Accumulates and the other atomic accesses may overlap each other. If a put overlaps any other
/// access, the elements have unspecified values.
pub struct Epoch<'window, 'env, T> {
    window: &'window rma::Window,
    /// `'env` must not be exchanged for a shorter one, and the epoch stays on its thread.
    invariant: PhantomData<(&'env mut &'env (), *mut T)>,
}

impl<'window, 'env, T: Element> Epoch<'window, 'env, T> {
    pub(super) fn new(window: &'window rma::Window) -> Self {
        Self {
            window,
            invariant: PhantomData,
        }
    }

    /// Writes `data`.
    #[inline]
    pub fn put<B: Buffer<Item = T> + ?Sized>(
        &self,
        data: &B,
        rank: usize,
        at: impl Location<T>,
    ) -> Result<()> {
        // SAFETY: the call waits until the buffer is free.
        let (data, spot) = (unsafe { Region::of(data) }, at.spot());
        call!("MPI_Put", self.finish(self.issue_put(data, rank, spot)?))
    }

    /// Starts a [`put`](Self::put), so that long ones to other hosts overlap.
    #[inline]
    pub fn iput<B: Buffer<Item = T> + ?Sized>(
        &self,
        data: &'env B,
        rank: usize,
        at: impl Location<T>,
    ) -> Result<()> {
        // SAFETY: the buffer is borrowed until the epoch has ended.
        let (data, spot) = (unsafe { Region::of(data) }, at.spot());
        call!("MPI_Put", self.issue_put(data, rank, spot).map(drop))
    }

    /// Fills `into`.
    #[inline]
    pub fn get<B: BufferMut<Item = T> + ?Sized>(
        &self,
        into: &mut B,
        rank: usize,
        at: impl Location<T>,
    ) -> Result<()> {
        // SAFETY: the call waits until the buffer is filled.
        let (into, spot) = (unsafe { Region::of_mut(into) }, at.spot());
        call!("MPI_Get", self.finish(self.issue_get(into, rank, spot)?))
    }

    /// Starts a [`get`](Self::get), so that those from other hosts overlap.
    #[inline]
    pub fn iget<B: BufferMut<Item = T> + ?Sized>(
        &self,
        into: &'env mut B,
        rank: usize,
        at: impl Location<T>,
    ) -> Result<()> {
        // SAFETY: the buffer is borrowed until the epoch has ended.
        let (into, spot) = (unsafe { Region::of_mut(into) }, at.spot());
        call!("MPI_Get", self.issue_get(into, rank, spot).map(drop))
    }

    /// Combines `data` into the target, atomically for each element.
    #[inline]
    pub fn accumulate<B: Buffer<Item = T> + ?Sized, O: Predefined<T>>(
        &self,
        data: &B,
        rank: usize,
        at: impl Location<T>,
        _op: O,
    ) -> Result<()> {
        // SAFETY: the call waits until the buffer is free.
        let (data, spot) = (unsafe { Region::of(data) }, at.spot());
        call!("MPI_Accumulate", {
            // SAFETY: the run is as long as the data.
            let quickly = |run: Run| unsafe { run.update(data.base, None, O::OPERATION) };
            if self.run(data, rank, &spot).and_then(quickly).is_some() {
                return Ok(());
            }
            let place = Self::place(data, rank, spot)?;
            self.finish(
                self.window
                    .accumulate(&data.bytes()?, &place, O::OPERATION)?,
            )
        })
    }

    /// As [`accumulate`](Self::accumulate), and stores the old elements in `old`.
    pub fn get_accumulate<B: Buffer<Item = T> + ?Sized, O: Predefined<T>>(
        &self,
        data: &B,
        old: &mut (impl BufferMut<Item = T> + ?Sized),
        rank: usize,
        at: impl Location<T>,
        _op: O,
    ) -> Result<()> {
        // SAFETY: the call waits until it has finished with both buffers.
        let ((data, old), spot) = (
            unsafe { (Region::of(data), Region::of_mut(old)) },
            at.spot(),
        );
        call!(
            "MPI_Get_accumulate",
            self.update(data, old, rank, spot, O::OPERATION)
        )
    }

    /// Combines `value` into one element atomically, and gives the old one.
    #[inline]
    pub fn fetch_and_op<O: Predefined<T>>(
        &self,
        value: T,
        rank: usize,
        index: usize,
        _op: O,
    ) -> Result<T> {
        self.fetch(value, rank, index, O::OPERATION)
    }

    /// Reads one element atomically.
    #[inline]
    pub fn load(&self, rank: usize, index: usize) -> Result<T> {
        self.fetch(zero(), rank, index, Operation::NoOp)
    }

    /// Replaces one element atomically, and gives the old one.
    #[inline]
    pub fn swap(&self, value: T, rank: usize, index: usize) -> Result<T> {
        self.fetch(value, rank, index, Operation::Replace)
    }

    /// Replaces one element by `new` if it is `expected`, atomically, and gives the old one.
    pub fn compare_and_swap(&self, expected: T, new: T, rank: usize, index: usize) -> Result<T>
    where
        T: Integer + Single,
    {
        let mut old = zero::<T>();
        // SAFETY: the call waits until it has finished with all three.
        let (new, expected, into) = unsafe {
            (
                Region::of(&new),
                Region::of(&expected),
                Region::of_mut(&mut old),
            )
        };
        call!("MPI_Compare_and_swap", {
            let place = Self::place(new, rank, Spot::From(index))?;
            let (new, expected, into) = (new.bytes()?, expected.bytes()?, into.bytes()?);
            self.finish(
                self.window
                    .compare_and_swap(&new, &expected, &into, &place)?,
            )
        })?;
        Ok(old)
    }

    /// Waits until this rank's accesses so far have reached their targets. It needs a lock's epoch.
    pub fn flush(&self) -> Result<()> {
        call!("MPI_Win_flush_all", self.window.flush_all(Reach::Target))
    }

    #[inline(always)]
    fn fetch(&self, value: T, rank: usize, index: usize, operation: Operation) -> Result<T> {
        let (value, mut old) = ([value], [zero()]);
        // SAFETY: the call waits until it has finished with both.
        let (data, into) = unsafe { (Region::of(&value), Region::of_mut(&mut old)) };
        call!(
            "MPI_Fetch_and_op",
            self.update(data, into, rank, Spot::From(index), operation)
        )?;
        Ok(old[0])
    }

    #[inline(always)]
    fn update(
        &self,
        data: Region,
        old: Region,
        rank: usize,
        spot: Spot<T>,
        operation: Operation,
    ) -> runtime::Result<()> {
        let (given, room) = (data.len, old.len);
        ensure!(
            given == room,
            Count,
            "`data` has {given} elements, and `old` has {room}; they must be equally long"
        );
        // SAFETY: the run is as long as both buffers, and has their datatype.
        let quickly = |run: Run| unsafe { run.update(data.base, Some(old.base), operation) };
        let run = self.run(data, rank, &spot);
        if (run.filter(|_| old.datatype == data.datatype))
            .and_then(quickly)
            .is_some()
        {
            return self.finish(Issued::DONE);
        }
        let (place, old) = (Self::place(data, rank, spot)?, old.bytes()?);
        let data = match operation {
            Operation::NoOp => layout::Buffer::empty(),
            _ => data.bytes()?,
        };
        self.finish(self.window.get_accumulate(&data, &old, &place, operation)?)
    }

    #[inline(always)]
    fn issue_put(&self, data: Region, rank: usize, spot: Spot<T>) -> runtime::Result<Issued> {
        let Some(run) = self.run(data, rank, &spot) else {
            return self
                .window
                .put(&data.bytes()?, &Self::place(data, rank, spot)?);
        };
        // SAFETY: the run is as long as the data.
        unsafe { run.put(data.base) };
        Ok(Issued::DONE)
    }

    #[inline(always)]
    fn issue_get(&self, into: Region, rank: usize, spot: Spot<T>) -> runtime::Result<Issued> {
        let Some(run) = self.run(into, rank, &spot) else {
            return self
                .window
                .get(&into.bytes()?, &Self::place(into, rank, spot)?);
        };
        // SAFETY: the run is as long as the buffer.
        unsafe { run.get(into.base) };
        Ok(Issued::DONE)
    }

    /// The target, if both sides are plain arrays of numbers that this process can address.
    #[inline(always)]
    fn run(&self, origin: Region, rank: usize, spot: &Spot<T>) -> Option<Run<'window>> {
        let Spot::From(index) = *spot else {
            return None;
        };
        let (rank, index) = (rank.try_into().ok()?, index.try_into().ok()?);
        (self.window).run(rank, index, origin.len as i64, origin.datatype)
    }

    fn place(origin: Region, rank: usize, spot: Spot<T>) -> runtime::Result<Place> {
        let (rank, len) = (destination(rank)?, origin.len);
        match spot {
            Spot::From(index) => {
                let index = index.try_into().map_err(|_| {
                    error!(
                        RmaRange,
                        "the index is {index}, which is outside any window"
                    )
                })?;
                Place::new(rank, index, len, T::datatype().handle)
            }
            Spot::Selected(selection) => {
                let selected = selection.len();
                ensure!(
                    selected == len,
                    Count,
                    "the buffer has {len} elements, and the target's selection has {selected}"
                );
                Place::new(rank, 0, 1, selection.datatype())
            }
        }
    }

    /// Waits until an access has finished with its buffers. It also serves other ranks now and then,
    /// since a loop of accesses may be waiting for one of them.
    #[inline(always)]
    fn finish(&self, issued: Issued) -> runtime::Result<()> {
        let request = self.window.request(issued);
        if issued.is_done() {
            return request.map(drop);
        }
        // The buffers cannot be given back while a transfer may still use them.
        let ended = request.and_then(|request| request.wait());
        success(ended.unwrap_or_else(|cause| job::fail(&cause))).map(drop)
    }
}
