//! Puts, gets and the atomic accesses (MPI 5.0, section 12.3).

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use oxmpi_runtime::layout::{Buffer, Layout, Operation};
use oxmpi_runtime::request::service::remote_memory::Direction;
use oxmpi_runtime::request::{Request, service};
use oxmpi_runtime::{Result, check, ensure};

use crate::origin::Reach;
use crate::update::{self, Update};
use crate::{Place, Window};

/// An access that has begun. Its buffers are in use until a flush, the end of its epoch, or the end
/// of the request that [`Window::request`] makes of it.
#[derive(Clone, Copy, Debug)]
pub struct Issued {
    /// The target, if the buffers are still in use.
    pending_at: Option<usize>,
}

impl Issued {
    /// An access that was over at once.
    pub const DONE: Self = Self { pending_at: None };

    fn pending(rank: usize) -> Self {
        Self {
            pending_at: Some(rank),
        }
    }

    /// Whether its buffers are free already, and its result is there.
    pub fn is_done(self) -> bool {
        self.pending_at.is_none()
    }
}

#[inline(always)]
fn check_fits(from: &'static str, len: usize, to: &'static str, room: usize) -> Result<()> {
    ensure!(
        len <= room,
        Truncate,
        "the {from} has {len} bytes, and the {to} holds {room}"
    );
    Ok(())
}

impl Window {
    /// Copies `data` to a place.
    #[inline(always)]
    pub fn put(&self, data: &Buffer, place: &Place) -> Result<Issued> {
        let Some(spot) = self.locate(place)?.filter(|_| !data.is_empty()) else {
            return Ok(Issued::DONE);
        };
        check_fits("origin", data.len(), "target", spot.len())?;
        check::one_sided("origin", data, &place.layout, place.count)?;
        if spot.member.control.is_some() {
            spot.buffer().copy_from(data);
        } else if !self.try_copy_to(&spot, data) {
            let by_adapter = self.try_rdma(Direction::Put, &spot, data, data.len())?;
            if by_adapter.map_or_else(|| self.send_put(&spot, data), Ok)? {
                return Ok(Issued::pending(spot.rank));
            }
        }
        Ok(Issued::DONE)
    }

    /// Copies from a place.
    #[inline(always)]
    pub fn get(&self, into: &Buffer, place: &Place) -> Result<Issued> {
        let Some(spot) = self.locate(place)?.filter(|spot| spot.len() > 0) else {
            return Ok(Issued::DONE);
        };
        check_fits("target", spot.len(), "origin", into.len())?;
        check::one_sided("origin", into, &place.layout, place.count)?;
        if spot.member.control.is_some() {
            into.copy_from(&spot.buffer());
        } else if !self.try_copy_from(&spot, into) {
            if (self.try_rdma(Direction::Get, &spot, into, spot.len())?).is_none() {
                self.send_get(&spot, into)?;
            }
            return Ok(Issued::pending(spot.rank));
        }
        Ok(Issued::DONE)
    }

    /// Combines `data` into a place. Each element changes atomically.
    #[inline(always)]
    pub fn accumulate(&self, data: &Buffer, place: &Place, operation: Operation) -> Result<Issued> {
        ensure!(
            operation != Operation::NoOp,
            Op,
            "MPI_NO_OP is only for MPI_Get_accumulate, MPI_Rget_accumulate and MPI_Fetch_and_op"
        );
        let Some(spot) = self.locate(place)?.filter(|_| !data.is_empty()) else {
            return Ok(Issued::DONE);
        };
        check_fits("origin", data.len(), "target", spot.len())?;
        check::one_sided("origin", data, &place.layout, place.count)?;
        let update = Update::of(operation, spot.layout)?;
        let (given, element) = (data.len(), update.element_size());
        ensure!(
            given == spot.len() || given.is_multiple_of(element),
            Type,
            "the origin has {given} bytes, which is not a multiple of the {element} in the target's basic type"
        );
        match self.updater(spot.rank) {
            Some(updater) => update.apply(updater, &spot.buffer(), data, None),
            None => self.send_update(&spot, update, data, None)?,
        }
        Ok(Issued::DONE)
    }

    /// As [`Self::accumulate`], and gives the old elements. [`Operation::NoOp`] ignores `data`.
    #[inline(always)]
    pub fn get_accumulate(
        &self,
        data: &Buffer,
        result: &Buffer,
        place: &Place,
        operation: Operation,
    ) -> Result<Issued> {
        let Some(spot) = self.locate(place)?.filter(|spot| spot.len() > 0) else {
            return Ok(Issued::DONE);
        };
        let (update, len, given) = (Update::of(operation, spot.layout)?, spot.len(), data.len());
        ensure!(
            given == len || !update.writes(),
            Type,
            "the origin has {given} bytes, and the target has {len}"
        );
        check_fits("target", len, "result", result.len())?;
        check::one_sided("origin", data, &place.layout, place.count)?;
        check::one_sided("result", result, &place.layout, place.count)?;
        let Some(updater) = self.updater(spot.rank) else {
            self.send_update(&spot, update, data, Some(result))?;
            return Ok(Issued::pending(spot.rank));
        };
        update.apply(updater, &spot.buffer(), data, Some(result));
        Ok(Issued::DONE)
    }

    /// Atomically replaces one integer, logical or byte by `new` if it equals `expected`, and gives
    /// the old one.
    #[inline(always)]
    pub fn compare_and_swap(
        &self,
        new: &Buffer,
        expected: &Buffer,
        result: &Buffer,
        place: &Place,
    ) -> Result<Issued> {
        let len = place.layout.size();
        let is_one =
            |primitive| update::can_swap(primitive) && Layout::primitive(primitive).size() == len;
        ensure!(
            place.layout.uniform().is_some_and(is_one)
                && place.count == 1
                && [new, expected, result].iter().all(|it| it.len() == len),
            Type,
            "only one integer, logical or byte can be compared and swapped"
        );
        let Some(spot) = self.locate(place)? else {
            return Ok(Issued::DONE);
        };
        let Some(updater) = self.updater(spot.rank) else {
            self.send_swap(&spot, [new, expected], result)?;
            return Ok(Issued::pending(spot.rank));
        };
        update::swap(updater, &spot.buffer(), [new, expected], result);
        Ok(Issued::DONE)
    }

    /// A request that ends when the buffers of an access are free, and its result is there.
    #[inline]
    pub fn request(&self, issued: Issued) -> Result<Request> {
        let Some(rank) = issued.pending_at else {
            self.copies_since_flush.store(0, Relaxed);
            // A loop of these may be waiting for another rank.
            self.keep_moving(false)?;
            return Ok(service::FINISHED);
        };
        let outbox = Arc::clone(self.outbox(rank));
        let mark = self.dispatch(&outbox, None, Reach::Origin)?;
        service::flush()?;
        service::spawn(async move { outbox.ledger.reach(mark).await })
    }
}
