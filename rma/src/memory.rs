//! The memory of a window that the library allocates: one mapping for the members on a host.
//!
//! It holds each of those members' locks, then the wait slots of each, and then their parts in the order of their ranks.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

use oxmpi_runtime::comm::Comm;
use oxmpi_runtime::layout::Buffer;
use oxmpi_runtime::request::service;
use oxmpi_runtime::{Result, job};
use oxmpi_sys::handoff::{self, Offer};
use oxmpi_sys::mapping::{self, Mapping};
use oxmpi_sys::shared_lock::{FairLock, SpinLock, WaitSlot};

use crate::wire::{bytes_of, tag};

/// Processors fetch cache lines in pairs.
const LINE_PAIR: usize = 128;
const PAGE: usize = 4096;
const LONGEST_TICKET: usize = 64;

/// What one member brings to a window.
#[derive(Clone, Copy, Debug)]
pub struct Part {
    /// Its length in bytes.
    pub size: i64,
    /// The bytes in a unit of displacement.
    pub unit: i64,
    /// A power of two that its address is to be a multiple of, if the library allocates it.
    pub alignment: usize,
}

/// The locks on one member's part. Zeroed memory is a valid one.
#[derive(Default)]
#[repr(C, align(128))]
pub(crate) struct Control {
    /// Held during each accumulate, which makes them atomic whoever carries them out.
    pub updating: SpinLock,
    /// The lock of `MPI_Win_lock`.
    pub epochs: FairLock,
}

/// Keeps a window's locks and allocated parts alive.
#[expect(dead_code, reason = "members hold pointers into it")]
pub(crate) enum Memory {
    Private(Arc<Control>, Arc<[WaitSlot]>),
    Shared(Mapping),
}

/// Where the parts of one host's members lie in their mapping.
#[derive(Debug)]
pub(crate) struct Floor {
    /// Where each part starts, before its owner aligns it.
    pub starts: Vec<usize>,
    pub len: usize,
}

impl Floor {
    /// Takes each part's size and alignment, and how many wait slots its lock has. `None` if no
    /// address space holds them.
    pub fn new(parts: &[(usize, usize)], slots: usize, is_contiguous: bool) -> Option<Self> {
        let locks = size_of::<Control>() + slots * size_of::<WaitSlot>();
        let mut end = (parts.len() * locks).next_multiple_of(PAGE);
        let (mut starts, mut slack) = (Vec::new(), 0);
        for &(size, alignment) in parts {
            // Processes map the memory at different addresses, which agree only within a page.
            let own_slack = alignment.saturating_sub(PAGE);
            if is_contiguous {
                slack = slack.max(own_slack);
                starts.push(end);
                end = end.checked_add(size)?;
            } else {
                let usual = if size < PAGE { LINE_PAIR } else { PAGE };
                end = end.checked_next_multiple_of(alignment.clamp(usual, PAGE))?;
                starts.push(end);
                end = end.checked_add(size)?.checked_add(own_slack)?;
            }
        }
        let len = end.checked_add(slack)?;
        isize::try_from(len).is_ok().then_some(Self { starts, len })
    }
}

/// Maps `len` bytes that the ranks `near` share. They all call this. The inner error is a lack of
/// memory, which other ranks may not have met.
pub(crate) fn share(comm: &Comm, near: &[usize], len: usize) -> Result<io::Result<Mapping>> {
    let memory = if near[0] == comm.rank() {
        give(comm, &near[1..], len)?
    } else {
        take(comm, near[0])?
    };
    Ok(memory.and_then(|memory| Mapping::new(memory, len)))
}

fn give(comm: &Comm, takers: &[usize], len: usize) -> Result<io::Result<OwnedFd>> {
    let memory = mapping::create("oxmpi-window", len);
    if takers.is_empty() {
        return Ok(memory);
    }
    // The hand-off makes no progress, so it must not start while a taker may need some from us.
    for &taker in takers {
        service::receive(comm, Some(taker), tag::HANDOFF, Buffer::empty())?.wait()?;
    }
    let offered = memory.and_then(|memory| Ok((memory, Offer::new()?)));
    let ticket = (offered.as_ref()).map_or(&[][..], |(_, offer)| offer.ticket());
    for &taker in takers {
        // SAFETY: the send only reads the ticket, and ends here.
        service::send(comm, taker, tag::HANDOFF, unsafe { bytes_of(ticket) })?.wait()?;
    }
    Ok(offered.map(|(memory, offer)| {
        or_abort(offer.serve(memory.as_fd(), takers.len()));
        memory
    }))
}

fn take(comm: &Comm, giver: usize) -> Result<io::Result<OwnedFd>> {
    service::send(comm, giver, tag::HANDOFF, Buffer::empty())?.wait()?;
    let mut ticket = [0; LONGEST_TICKET];
    // SAFETY: the receive ends before the array is read.
    let into = unsafe { Buffer::from_bytes(ticket.as_mut_ptr(), LONGEST_TICKET) };
    let received = service::receive(comm, Some(giver), tag::HANDOFF, into)?.wait()?;
    Ok(match received.status.bytes {
        0 => Err(io::Error::other(format!("rank {giver} has none to share"))),
        len => Ok(or_abort(handoff::claim(&ticket[..len]))),
    })
}

/// The other side of a hand-off cannot be told of a failure, and would wait for ever.
fn or_abort<T>(result: io::Result<T>) -> T {
    result.unwrap_or_else(|cause| {
        job::fail(&format_args!("cannot pass on a window's memory: {cause}"))
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::wire::tests::seeded())]

        #[test]
        fn parts_can_be_aligned_without_meeting(
            parts in prop::collection::vec((0..20_000_usize, (0..18_u32).prop_map(|bits| 1_usize << bits)), 1..40),
            page in 1..1000_usize,
        ) {
            let floor = Floor::new(&parts, 64, false).unwrap();
            let mut end = page * PAGE + parts.len() * (size_of::<Control>() + 64 * size_of::<WaitSlot>());
            for (start, (size, alignment)) in floor.starts.iter().zip(&parts) {
                let address = (page * PAGE + start).next_multiple_of(*alignment);
                prop_assert!(address >= end);
                end = address + size;
            }
            prop_assert!(end <= page * PAGE + floor.len);
        }
    }

    #[test]
    fn contiguous_parts_touch_and_huge_ones_are_refused() {
        let floor = Floor::new(&[(3, 64), (0, 64), (5, 64)], 4, true).unwrap();
        assert_eq!(floor.starts, [PAGE, PAGE + 3, PAGE + 3]);
        assert!(Floor::new(&[(1 << 62, 64); 2], 4, true).is_none());
    }
}
