//! The messages on a window's communicator.
//!
//! A batch is a row of entries. An entry is a signal of one byte, or a record followed by its bytes.

use bytemuck::{Pod, Zeroable};
use oxmpi_runtime::layout::Buffer;

/// The most bytes in a batch, and the most that one batch fetches.
pub const BATCH_BYTES: usize = (64 << 10) + 256;
/// The most bytes after a record. A batch holds that, with its record and every signal.
pub const LONGEST_INLINE: usize = 64 << 10;
/// A batch always has room for the signals that end it.
pub const SIGNAL_ROOM: usize = 8;
/// How many of an origin's layouts a server remembers.
pub const SLOTS: usize = 8;

pub mod tag {
    /// The tags of batches: one after an even number of fences by message, and one after an odd
    /// number. A batch from an origin that is already past a fence thus waits until the server is
    /// too.
    pub const BATCH: [i32; 2] = [0, 1];
    /// What a batch fetched, and then perhaps a [`super::Fault`].
    pub const REPLY: i32 = 2;
    pub const LONG_PUT: i32 = 3;
    pub const LONG_GET: i32 = 4;
    pub const LOCKED: i32 = 5;
    pub const POSTED: i32 = 6;
    /// From an origin that reaches the target directly.
    pub const COMPLETED: i32 = 7;
    pub const HANDOFF: i32 = 8;
}

macro_rules! codes {
    ($(#[$doc:meta])* $name:ident from $first:literal { $($(#[$variant_doc:meta])* $variant:ident,)+ }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $name {
            $($(#[$variant_doc])* $variant,)+
        }

        impl $name {
            #[inline(always)]
            pub fn code(self) -> u8 {
                $first + self as u8
            }

            #[inline(always)]
            fn decode(code: u8) -> Option<Self> {
                [$(Self::$variant),+].get(usize::from(code.wrapping_sub($first))).copied()
            }
        }
    };
}

codes! {
    /// What a record asks for.
    Action from 0 {
        Put,
        Get,
        /// Its bytes come in a message of their own.
        LongPut,
        LongGet,
        Update,
        FetchAndUpdate,
        /// Followed by the new element and the expected one.
        Swap,
        /// Followed by more of a layout's description.
        Describe,
        /// Followed by the last of the description, which then fills the record's slot.
        Define,
    }
}

codes! {
    /// What an origin says of its epoch.
    Signal from 128 {
        LockShared,
        LockExclusive,
        UnlockShared,
        UnlockExclusive,
        /// From a direct origin that has released the lock to an origin on whose behalf the server
        /// is waiting.
        LockPassed,
        /// Asks for a reply to the batch.
        Confirm,
        Fence,
        Complete,
        /// From the server's own process.
        Stop,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Record {
    pub action: u8,
    /// The slot of the target's layout, or [`Record::ONE_RUN`].
    pub slot: u8,
    pub operation: u8,
    pub primitive: u8,
    /// How many packed bytes it covers.
    pub len: u32,
    /// From the target's base to the run, or to the first element of the layout.
    pub offset: i64,
}

impl Record {
    pub const ONE_RUN: u8 = u8::MAX;

    pub fn new(action: Action, len: usize) -> Self {
        Self {
            action: action.code(),
            slot: Self::ONE_RUN,
            len: len as u32,
            ..Self::zeroed()
        }
    }

    /// The bytes of a record with a slot, and of the packed offset at which it starts.
    pub const LONGEST: usize = size_of::<Self>() + size_of::<usize>();

    #[inline(always)]
    pub fn write(self, skip: usize, batch: &mut Vec<u8>) {
        batch.extend_from_slice(bytemuck::bytes_of(&self));
        if self.slot != Self::ONE_RUN {
            batch.extend_from_slice(&skip.to_ne_bytes());
        }
    }
}

/// An access to memory that is not attached, which the server skipped.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Fault {
    pub start: usize,
    pub end: usize,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Entry {
    Signal(Signal),
    /// With the packed bytes of its layout that it skips.
    Record(Action, Record, usize),
}

/// The unread part of a batch. `None` from a method means that the batch is malformed.
pub struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    #[inline(always)]
    pub fn take(&mut self, len: usize) -> Option<&'a [u8]> {
        self.0.split_off(..len)
    }

    #[inline(always)]
    fn value<T: Pod>(&mut self) -> Option<T> {
        self.take(size_of::<T>()).map(bytemuck::pod_read_unaligned)
    }

    #[inline(always)]
    pub fn entry(&mut self) -> Option<Entry> {
        let Some(action) = Action::decode(*self.0.first()?) else {
            return Signal::decode(self.value()?).map(Entry::Signal);
        };
        let record: Record = self.value()?;
        let skip = match record.slot {
            Record::ONE_RUN => 0,
            _ => self.value()?,
        };
        Some(Entry::Record(action, record, skip))
    }
}

/// Lends bytes to a reader.
///
/// # Safety
/// The buffer must only be read, and only while the bytes stay where they are.
#[inline(always)]
pub unsafe fn bytes_of(bytes: &[u8]) -> Buffer {
    // SAFETY: the caller keeps the bytes, and writes none.
    unsafe { Buffer::from_bytes(bytes.as_ptr().cast_mut(), bytes.len()) }
}

/// Appends the packed bytes of `data`.
#[inline(always)]
pub fn append(bytes: &mut Vec<u8>, data: &Buffer) {
    bytes.reserve(data.len());
    data.read_uninit(0, &mut bytes.spare_capacity_mut()[..data.len()]);
    // SAFETY: those bytes have just been written.
    unsafe { bytes.set_len(bytes.len() + data.len()) };
}

#[cfg(test)]
pub(crate) mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    pub fn seeded() -> ProptestConfig {
        ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn an_entry_reads_back_and_a_cut_one_does_not(
            code in 0..=Action::Define.code(),
            slot in prop_oneof![0..SLOTS as u8, Just(Record::ONE_RUN)],
            (len, offset, skip) in any::<(u32, i64, usize)>(),
        ) {
            let action = Action::decode(code).unwrap();
            let record = Record { slot, offset, ..Record::new(action, len as usize) };
            let mut batch = Vec::new();
            record.write(skip, &mut batch);
            for cut in 0..batch.len() {
                prop_assert_eq!(Reader(&batch[..cut]).entry(), None);
            }
            batch.push(Signal::Fence.code());
            let mut reader = Reader(&batch);
            let skip = if slot == Record::ONE_RUN { 0 } else { skip };
            prop_assert_eq!(reader.entry(), Some(Entry::Record(action, record, skip)));
            prop_assert_eq!(reader.entry(), Some(Entry::Signal(Signal::Fence)));
            prop_assert!(reader.0.is_empty());
        }
    }
}
