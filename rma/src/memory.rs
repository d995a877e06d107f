//! The memory of a window that the library allocates: one mapping for the members on a host.
//!
//! It holds each of those members' locks, then the wait slots of each, and then their parts in the
//! order of their ranks.

use std::sync::Arc;

use oxmpi_sys::mapping::Mapping;
use oxmpi_sys::other_process::ProcessId;
use oxmpi_sys::shared_lock::{FairLock, WaitSlot};
use oxmpi_sys::update_lock::{Presence, UpdateLock};

/// Processors fetch cache lines in pairs.
const LINE_PAIR: usize = 128;
const PAGE: usize = 4096;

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

/// Where a member's part lies in its own process, which is on this host.
#[derive(Clone, Copy)]
pub(crate) struct ForeignPart {
    pub process: ProcessId,
    pub base: usize,
}

/// The locks on one member's part. Zeroed memory is a valid one.
#[derive(Default)]
#[repr(C, align(128))]
pub(crate) struct Control {
    /// Makes the accumulates atomic, whoever carries them out.
    pub updating: UpdateLock,
    /// The lock of `MPI_Win_lock`.
    pub epochs: FairLock,
    /// The member's own, as it updates any part.
    pub presence: Presence,
}

/// Keeps a window's locks and allocated parts alive.
#[expect(dead_code, reason = "members hold pointers into it")]
pub(crate) enum Memory {
    Private(Arc<Control>, Arc<[WaitSlot]>),
    Shared(Mapping),
}

/// Where the parts of one host's members lie in their mapping.
#[derive(Debug)]
pub(crate) struct MappingLayout {
    /// Where each part starts, before its owner aligns it.
    pub starts: Vec<usize>,
    pub len: usize,
}

impl MappingLayout {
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
            let mapping_layout = MappingLayout::new(&parts, 64, false).unwrap();
            let mut end = page * PAGE + parts.len() * (size_of::<Control>() + 64 * size_of::<WaitSlot>());
            for (start, (size, alignment)) in mapping_layout.starts.iter().zip(&parts) {
                let address = (page * PAGE + start).next_multiple_of(*alignment);
                prop_assert!(address >= end);
                end = address + size;
            }
            prop_assert!(end <= page * PAGE + mapping_layout.len);
        }
    }

    #[test]
    fn contiguous_parts_touch_and_huge_ones_are_refused() {
        let mapping_layout = MappingLayout::new(&[(3, 64), (0, 64), (5, 64)], 4, true).unwrap();
        assert_eq!(mapping_layout.starts, [PAGE, PAGE + 3, PAGE + 3]);
        assert!(MappingLayout::new(&[(1 << 62, 64); 2], 4, true).is_none());
    }
}
