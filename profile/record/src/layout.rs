//! The layout of a rank's record in memory. It starts as zeros, and times are in nanoseconds.

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

use crate::{Sample, Span};

/// The place of a call or a communicator in its table.
pub type Slot = u16;
/// Stands for a communicator that is not known, or that found the table full.
pub const UNKNOWN: Slot = Slot::MAX;
/// Stands for no rank.
pub const NOBODY: u32 = u32::MAX;

/// A row of a rank's timeline, on which calls never overlap. A thread keeps to one while it can.
pub type Lane = u16;
pub(crate) const LANES: usize = 32;

/// More than the API has.
const CALLS: usize = 2048;
const COMMUNICATORS: usize = 256;

/// How much detail each rank keeps, so that a whole job's is bounded too.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Spans of the timeline.
    pub spans: usize,
    /// Arrivals at collectives.
    pub samples: usize,
}

impl Limits {
    /// The limits in a job of this size.
    pub fn of_job(ranks: usize) -> Self {
        Self {
            spans: (400_000 / ranks.max(1)).clamp(2 * LANES, 32_768),
            samples: (1_000_000 / ranks.max(1)).clamp(128, 8192),
        }
    }
}

/// The kind of call that moved some data. It is also an index.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// Sends and receives.
    PointToPoint,
    /// Collectives.
    Collective,
    /// Windows.
    OneSided,
}

impl Kind {
    /// Each of them, by index.
    pub const ALL: [Self; 3] = [Self::PointToPoint, Self::Collective, Self::OneSided];
}

/// Messages or accesses, and their bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable, Serialize, Deserialize)]
#[repr(C)]
#[allow(missing_docs)]
pub struct Amount {
    pub count: u64,
    pub bytes: u64,
}

/// A rank's traffic with another, and its waits for it, by [`Kind`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable, Serialize, Deserialize)]
#[repr(C)]
pub struct Peer {
    /// What it sent to the other, or accessed there.
    pub sent: [Amount; 3],
    /// How long it waited for the other to send.
    pub waited_for_send: [u64; 3],
    /// How long it waited for the other to receive.
    pub waited_for_receive: [u64; 3],
}

/// Text that is cut to `N` bytes, and padded with zeros.
#[derive(Clone, Copy, PartialEq, Pod, Zeroable)]
#[repr(transparent)]
pub(crate) struct Name<const N: usize>([u8; N]);

impl<const N: usize> Name<N> {
    pub fn new(text: &[u8]) -> Self {
        Self(std::array::from_fn(|at| {
            text.get(at).map_or(0, |&byte| byte)
        }))
    }

    pub fn text(&self) -> String {
        let bytes = self.0.split(|&byte| byte == 0).next();
        String::from_utf8_lossy(bytes.unwrap_or_default()).into_owned()
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct CallRow {
    pub name: Name<64>,
    pub count: u64,
    pub time: u64,
    pub bytes: u64,
}

#[derive(Clone, Copy, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct CommRow {
    pub name: Name<128>,
    pub size: u64,
}

/// The call that a lane is in.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct OpenCall {
    /// Zero while there is none.
    pub start: u64,
    pub call: u64,
}

/// Adds up stretches of time.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Stopwatch {
    total: u64,
    /// Zero while it is stopped.
    since: u64,
}

impl Stopwatch {
    pub fn set_running(&mut self, is_running: bool, now: u64) {
        (self.total, self.since) = (self.read(now), if is_running { now } else { 0 });
    }

    pub fn read(&self, now: u64) -> u64 {
        match self.since {
            0 => self.total,
            since => self.total + now.saturating_sub(since),
        }
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Head {
    /// Zero until the rank starts to record.
    pub began: u64,
    /// When a call last ended, or recording was last switched.
    pub latest: u64,
    pub recorded: Stopwatch,
    /// Runs while any thread is in a call.
    pub inside: Stopwatch,
    /// How much of each table is in use.
    pub calls: usize,
    pub comms: usize,
    pub spans: usize,
    pub samples: usize,
    /// Every collective whose priority was above this has a sample.
    pub threshold: f64,
    pub open: [OpenCall; LANES],
}

/// One rank's record.
pub struct Record<'a> {
    pub(crate) head: &'a mut Head,
    pub(crate) calls: &'a mut [CallRow],
    pub(crate) comms: &'a mut [CommRow],
    /// One for each rank of the job, and a last one for all processes of other jobs.
    pub(crate) peers: &'a mut [Peer],
    pub(crate) spans: &'a mut [Span],
    pub(crate) samples: &'a mut [Sample],
}

impl<'a> Record<'a> {
    /// The bytes that it takes in a job of this size.
    pub(crate) fn size(ranks: usize) -> usize {
        let limits = Limits::of_job(ranks);
        size_of::<Head>()
            + CALLS * size_of::<CallRow>()
            + COMMUNICATORS * size_of::<CommRow>()
            + (ranks + 1) * size_of::<Peer>()
            + limits.spans * size_of::<Span>()
            + limits.samples * size_of::<Sample>()
    }

    pub(crate) fn new(mut bytes: &'a mut [u8], ranks: usize) -> Self {
        fn take<'a, T: Pod>(bytes: &mut &'a mut [u8], count: usize) -> &'a mut [T] {
            let part = bytes.split_off_mut(..count * size_of::<T>());
            bytemuck::cast_slice_mut(part.expect("there is room for every table"))
        }

        let limits = Limits::of_job(ranks);
        Self {
            head: &mut take(&mut bytes, 1)[0],
            calls: take(&mut bytes, CALLS),
            comms: take(&mut bytes, COMMUNICATORS),
            peers: take(&mut bytes, ranks + 1),
            spans: take(&mut bytes, limits.spans),
            samples: take(&mut bytes, limits.samples),
        }
    }
}
