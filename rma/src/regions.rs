//! The memory that is attached to a dynamic window.

use std::collections::BTreeMap;
use std::ops::Range;

use oxmpi_runtime::{Error, Result, ensure, error};
use parking_lot::RwLock;

#[derive(Default)]
pub(crate) struct Regions(RwLock<Attached>);

#[derive(Default)]
struct Attached {
    /// The end of each region, by its start.
    ends: BTreeMap<usize, usize>,
    /// How many regions of no bytes there are at each address. They overlap nothing.
    empty: BTreeMap<usize, usize>,
}

impl Attached {
    /// The region that holds a byte of `bytes`, if any does.
    fn meeting(&self, bytes: Range<usize>) -> Option<Range<usize>> {
        let (&start, &end) = self.ends.range(..bytes.end).next_back()?;
        (end > bytes.start).then_some(start..end)
    }
}

impl Regions {
    /// # Safety
    /// The memory must stay readable and writable until it is detached or this is dropped.
    pub unsafe fn attach(&self, base: *mut u8, size: i64) -> Result<()> {
        let start = base.expose_provenance();
        let end = (usize::try_from(size).ok()).and_then(|size| start.checked_add(size));
        let end =
            end.ok_or_else(|| error!(Size, "the size is {size}, which is negative or too large"))?;
        let mut attached = self.0.write();
        if size == 0 {
            *attached.empty.entry(start).or_default() += 1;
        } else if let Some(other) = attached.meeting(start..end) {
            return Err(error!(
                RmaAttach,
                "the {size} bytes at {start:#x} overlap the {} bytes that are already attached at {:#x}",
                other.len(),
                other.start
            ));
        } else {
            attached.ends.insert(start, end);
        }
        Ok(())
    }

    pub fn detach(&self, base: *const u8) -> Result<()> {
        let (start, mut attached) = (base.addr(), self.0.write());
        match attached.empty.remove(&start) {
            Some(1) => {}
            Some(count) => drop(attached.empty.insert(start, count - 1)),
            None => ensure!(
                attached.ends.remove(&start).is_some(),
                Base,
                "no memory is attached at {start:#x}"
            ),
        }
        Ok(())
    }

    /// Whether the first and last of `bytes` are attached. A scattered access may span regions.
    pub fn hold_ends_of(&self, bytes: Range<usize>) -> bool {
        let attached = self.0.read();
        let holder = |byte: usize| attached.meeting(byte..byte + 1);
        holder(bytes.start)
            .is_some_and(|first| first.end >= bytes.end || holder(bytes.end - 1).is_some())
    }
}

#[cold]
pub(crate) fn unattached(rank: usize, bytes: Range<usize>) -> Error {
    error!(
        RmaRange,
        "rank {rank} has not attached the {} bytes at {:#x}",
        bytes.len(),
        bytes.start
    )
}
