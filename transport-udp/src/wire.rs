//! The layout of a datagram. Like the frames inside, it is in the host's byte order.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use oxmpi_transport::Name;

/// The unit of [`Header::window`].
pub const WINDOW_UNIT: usize = 16 << 10;

/// The most ranges that one selective acknowledgement lists.
pub const MAX_SACK_RANGES: usize = 64;

/// The sender wants an acknowledgement at once.
pub const URGENT: u8 = 1;
/// The payload is a list of [`SackRange`]s, in place of data.
pub const SACK: u8 = 2;
/// The sender has received more ranges than it lists.
pub const UNLISTED: u8 = 4;
/// The sender has closed, and all that it sent was acknowledged.
pub const FIN: u8 = 8;
/// The sender has received our FIN.
pub const FIN_ACK: u8 = 16;

const KNOWN_FLAGS: u8 = URGENT | SACK | UNLISTED | FIN | FIN_ACK;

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
    /// The highest `number` that has arrived.
    pub seen: u32,
    /// Microseconds since that one arrived.
    pub delay: u16,
    /// The receive window: how much may follow `received`, in units of [`WINDOW_UNIT`].
    pub window: u8,
    pub flags: u8,
}

impl Header {
    pub const LEN: usize = size_of::<Self>();

    pub fn has(&self, flag: u8) -> bool {
        self.flags & flag != 0
    }

    /// Whether this is what follows `last`, with its `len` bytes of data, in one burst.
    fn continues(&self, last: &Self, len: usize) -> bool {
        *self
            == Self {
                offset: last.offset + len as u64,
                number: last.number.wrapping_add(1),
                flags: last.flags & !URGENT | self.flags & URGENT,
                ..*last
            }
    }

    pub fn sender(&self) -> Name {
        Name {
            job: self.job,
            rank: self.rank,
        }
    }
}

/// The start and end of bytes that arrived after a gap, counted from [`Header::received`].
pub type SackRange = [u32; 2];

/// A datagram whose lengths have been checked, or several that have been joined.
#[derive(Clone, Copy, Debug)]
pub struct Datagram<'a> {
    pub header: Header,
    pub data: &'a [u8],
    /// How many datagrams it stands for.
    pub count: u64,
    sack_ranges: &'a [u8],
}

impl<'a> Datagram<'a> {
    pub fn decode(bytes: &'a [u8]) -> Option<Self> {
        let (header, payload) = bytes.split_at_checked(Header::LEN)?;
        let header: Header = bytemuck::pod_read_unaligned(header);
        let (sack_ranges, data) =
            payload.split_at(if header.has(SACK) { payload.len() } else { 0 });
        // No stream gets this long, and so no sum of an offset and a length can overflow.
        let is_sound = (header.offset | header.received) < 1 << 63
            && header.flags & !KNOWN_FLAGS == 0
            && sack_ranges.len().is_multiple_of(size_of::<SackRange>())
            && sack_ranges.len() <= size_of::<[SackRange; MAX_SACK_RANGES]>();
        is_sound.then_some(Self {
            header,
            data,
            count: 1,
            sack_ranges,
        })
    }

    /// Takes the first datagram off a train whose segments have this length. The data of the
    /// datagrams that merely continue it is joined to its own, which is quicker than handling each.
    pub fn take(train: &mut &'a mut [u8], segment: usize) -> Option<Self> {
        let bytes = std::mem::take(train);
        let (mut taken, mut count) = (segment.min(bytes.len()), 1);
        let first = Datagram::decode(&bytes[..taken]).map(|it| (it.header, it.data.len()));
        let mut joined = taken;
        if let Some((mut last, mut len)) = first.filter(|&(_, len)| len > 0) {
            let mut flags = last.flags;
            let offset = last.offset;
            while let Some(next) = Datagram::decode(&bytes[taken..bytes.len().min(taken + segment)])
                && !next.data.is_empty()
                && next.header.continues(&last, len)
            {
                (last, len) = (next.header, next.data.len());
                flags |= last.flags;
                bytes.copy_within(taken + Header::LEN..taken + Header::LEN + len, joined);
                (taken, joined, count) = (taken + Header::LEN + len, joined + len, count + 1);
            }
            bytes[..Header::LEN].copy_from_slice(bytemuck::bytes_of(&Header {
                offset,
                flags,
                ..last
            }));
        }
        let (used, rest) = bytes.split_at_mut(taken);
        *train = rest;
        Self::decode(&used[..joined]).map(|it| Self { count, ..it })
    }

    pub fn sack_ranges(&self) -> impl Iterator<Item = Range<u64>> {
        self.sack_ranges
            .chunks_exact(size_of::<SackRange>())
            .map(|bytes| {
                let range: SackRange = bytemuck::pod_read_unaligned(bytes);
                let [start, end] = range.map(|at| self.header.received + u64::from(at));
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
        fn joining_a_train_keeps_each_byte_with_its_key_and_offset(
            // A datagram may have another key, follow a gap, be urgent, or be malformed.
            oddities in vec(0..12u8, 1..20),
            cut in 0..Header::LEN + 5,
        ) {
            let (mut train, mut header) = (Vec::new(), Header::default());
            for (index, oddity) in oddities.into_iter().enumerate() {
                header.key = (oddity == 0).into();
                header.offset += 5 + u64::from(oddity == 1);
                header.number += 1;
                header.flags = match oddity { 2 => URGENT, 3 => !KNOWN_FLAGS, _ => 0 };
                train.extend([bytemuck::bytes_of(&header), &[0, 1, 2, 3, index as u8]].concat());
            }
            train.truncate(train.len() - cut);
            let facts = |datagrams: &[Datagram<'_>]| {
                let bytes = datagrams.iter().flat_map(|it| {
                    (it.header.offset..).zip(it.data).map(|(at, &byte)| (it.header.key, at, byte))
                });
                let count: u64 = datagrams.iter().map(|it| it.count).sum();
                let number = datagrams.last().map(|it| it.header.number);
                (bytes.collect::<Vec<_>>(), count, number, datagrams.iter().any(|it| it.header.has(URGENT)))
            };
            let singly: Vec<_> = train.chunks(Header::LEN + 5).filter_map(Datagram::decode).collect();
            let expected = facts(&singly);
            let (mut rest, mut joined) = (&mut train[..], Vec::new());
            while !rest.is_empty() {
                joined.extend(Datagram::take(&mut rest, Header::LEN + 5));
            }
            prop_assert_eq!(facts(&joined), expected);
        }

        #[test]
        fn any_bytes_are_refused_or_wholly_accounted_for(
            mut bytes in vec(any::<u8>(), 0..700),
            flags in 0..=KNOWN_FLAGS,
        ) {
            if let Some(last) = bytes.get_mut(Header::LEN - 1) {
                *last = flags;
            }
            if let Some(datagram) = Datagram::decode(&bytes) {
                let sack_ranges = datagram.sack_ranges().count();
                prop_assert!(sack_ranges <= MAX_SACK_RANGES);
                let len = Header::LEN + datagram.data.len() + sack_ranges * size_of::<SackRange>();
                prop_assert_eq!(len, bytes.len());
                prop_assert_eq!(bytemuck::bytes_of(&datagram.header), &bytes[..Header::LEN]);
            }
        }
    }
}
