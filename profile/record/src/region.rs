//! The shared memory that holds a record.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileExt;

use oxmpi_sys::mapping::{self, Mapping};

use crate::Record;

/// A region starts with this. Its number changes with the layout.
const MARK: [u8; 16] = *b"oxmpi record 1\n\0";

/// Room for one rank's record. Only the pages that are used take memory.
pub struct Region {
    mapping: Mapping,
    ranks: usize,
}

impl Region {
    /// An empty region for a rank of a job of this size, and the descriptor to give that rank.
    pub fn create(ranks: usize) -> io::Result<(Self, OwnedFd)> {
        let file = File::from(mapping::create("oxmpi-profile", Self::size(ranks))?);
        file.write_all_at(&MARK, 0)?;
        let descriptor = OwnedFd::from(file);
        // SAFETY: nothing else has mapped it.
        let region = unsafe { Self::open(descriptor.as_fd(), ranks) }?;
        Ok((region, descriptor))
    }

    /// Maps a region. A descriptor of anything else is refused, and left as it is.
    ///
    /// # Safety
    /// No other mapping's [`record`](Self::record) may be in use while this one's is.
    pub unsafe fn open(descriptor: BorrowedFd, ranks: usize) -> io::Result<Self> {
        let mut mark = [0; MARK.len()];
        nix::sys::uio::pread(descriptor, &mut mark, 0)?;
        if mark != MARK {
            return Err(io::Error::other("it is not a record of this version"));
        }
        let mapping = Mapping::new(descriptor, Self::size(ranks))?;
        Ok(Self { mapping, ranks })
    }

    fn size(ranks: usize) -> usize {
        MARK.len() + Record::size(ranks)
    }

    /// Its record. The rank uses this while it lives, and the launcher after that.
    pub fn record(&mut self) -> Record<'_> {
        // SAFETY: the mapping is that long, and the two processes take turns as described.
        let all =
            unsafe { std::slice::from_raw_parts_mut(self.mapping.base(), Self::size(self.ranks)) };
        Record::new(&mut all[MARK.len()..], self.ranks)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn other_memory_and_another_jobs_region_are_refused() {
        // SAFETY: no record is used.
        let opens =
            |memory: &OwnedFd, ranks| unsafe { Region::open(memory.as_fd(), ranks).is_ok() };
        assert!(!opens(
            &mapping::create("test", Region::size(2)).unwrap(),
            2
        ));
        let (_, descriptor) = Region::create(2).unwrap();
        assert!(!opens(&descriptor, 3));
        assert!(opens(&descriptor, 2));
    }
}
