//! The layout of a datagram. Like the frames inside, it is in the host's byte order.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use oxmpi_transport::Name;

/// The unit of [`Header::window`].
pub const WINDOW_UNIT: usize = 16 << 10;

/// The most islands that one acknowledgement lists.
pub const MAX_ISLANDS: usize = 64;

/// The sender wants an acknowledgement at once.
pub const URGENT: u8 = 1;
/// The payload is a list of [`Island`]s, in place of data.
pub const ISLANDS: u8 = 2;
/// The sender has received islands beyond any that it lists.
pub const UNLISTED: u8 = 4;
/// The sender has closed, and all that it sent was acknowledged.
pub const FAREWELL: u8 = 8;
/// The sender has had our farewell.
pub const DISMISSAL: u8 = 16;

const KNOWN_FLAGS: u8 = URGENT | ISLANDS | UNLISTED | FAREWELL | DISMISSAL;

/// The start of every datagram.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Header {
    /// The secret from the address of one of the two ends.
    pub key: u64,
    /// With `rank`, the sender's name.
    pub job: u64,
    /// Where the data lies in the sender's stream.
    pub offset: u64,
    /// How much of the opposite stream has arrived without a gap.
    pub received: u64,
    pub rank: u32,
    /// Counts the datagrams that want an acknowledgement. Data sent again gets a new number.
    pub number: u32,
    /// The highest number that has arrived.
    pub seen: u32,
    /// Microseconds since that one arrived.
    pub delay: u16,
    /// How much may follow `received`.
    pub window: u8,
    pub flags: u8,
}

impl Header {
    pub const LEN: usize = size_of::<Self>();

    pub fn has(&self, flag: u8) -> bool {
        self.flags & flag != 0
    }

    pub fn sender(&self) -> Name {
        Name {
            job: self.job,
            rank: self.rank,
        }
    }
}

/// The start and end of bytes that arrived after a gap, counted from [`Header::received`].
pub type Island = [u32; 2];

/// A datagram whose lengths have been checked.
#[derive(Clone, Copy, Debug)]
pub struct Datagram<'a> {
    pub header: Header,
    pub data: &'a [u8],
    islands: &'a [u8],
}

impl<'a> Datagram<'a> {
    pub fn decode(bytes: &'a [u8]) -> Option<Self> {
        let (header, payload) = bytes.split_at_checked(Header::LEN)?;
        let header: Header = bytemuck::pod_read_unaligned(header);
        let (islands, data) = payload.split_at(if header.has(ISLANDS) {
            payload.len()
        } else {
            0
        });
        // No stream gets this long, and so no sum of an offset and a length can overflow.
        let is_sound = (header.offset | header.received) < 1 << 63
            && header.flags & !KNOWN_FLAGS == 0
            && islands.len().is_multiple_of(size_of::<Island>())
            && islands.len() <= size_of::<[Island; MAX_ISLANDS]>();
        is_sound.then_some(Self {
            header,
            data,
            islands,
        })
    }

    pub fn islands(&self) -> impl Iterator<Item = Range<u64>> {
        self.islands.chunks_exact(size_of::<Island>()).map(|bytes| {
            let island: Island = bytemuck::pod_read_unaligned(bytes);
            let [start, end] = island.map(|at| self.header.received + u64::from(at));
            start..end
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn any_bytes_are_refused_or_wholly_accounted_for(
            mut bytes in vec(any::<u8>(), 0..700),
            flags in 0..=KNOWN_FLAGS,
        ) {
            if let Some(last) = bytes.get_mut(Header::LEN - 1) {
                *last = flags;
            }
            if let Some(datagram) = Datagram::decode(&bytes) {
                let islands = datagram.islands().count();
                prop_assert!(islands <= MAX_ISLANDS);
                let len = Header::LEN + datagram.data.len() + islands * size_of::<Island>();
                prop_assert_eq!(len, bytes.len());
                prop_assert_eq!(bytemuck::bytes_of(&datagram.header), &bytes[..Header::LEN]);
            }
        }
    }
}
