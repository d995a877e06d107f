//! How a message travels in frames.
//!
//! The first has a [`Head`], and the arguments as its body. A short payload follows them there, and a
//! longer one goes in further frames that have no head.

use bytemuck::{Pod, Zeroable};
use oxmpi_transport::UNCUT;

use super::{Error, MAX_ARGUMENTS, MAX_MEDIUM, Result};
use crate::statistics::{Messages, Statistics};

pub const REQUEST: u8 = 0;
pub const REPLY: u8 = 1;
/// Acknowledges requests that got no reply. Its argument is their number.
pub const CREDIT: u8 = 2;
/// A request for credit at once.
pub const SETTLE: u8 = 3;
/// A request to end the job. Its arguments are the status and the sender's count of barriers.
pub const EXIT: u8 = 4;

pub const SHORT: u8 = 0;
pub const MEDIUM: u8 = 1;
pub const LONG: u8 = 2;

#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C, packed)]
pub struct Head {
    /// The payload's length.
    pub len: u64,
    /// Where a long one goes in the segment.
    pub offset: u64,
    pub kind: u8,
    pub category: u8,
    pub handler: u8,
    pub arguments: u8,
}

impl Head {
    /// Whether the lengths are within the limits, for a receiver with a segment of this length.
    pub fn is_sound(&self, segment: usize) -> bool {
        let fits = match self.category {
            SHORT => self.len == 0,
            MEDIUM => self.len <= MAX_MEDIUM as u64,
            LONG => self
                .offset
                .checked_add(self.len)
                .is_some_and(|end| end <= segment as u64),
            _ => false,
        };
        fits && self.kind <= EXIT && usize::from(self.arguments) <= MAX_ARGUMENTS
    }

    pub fn argument_bytes(&self) -> usize {
        usize::from(self.arguments) * size_of::<u32>()
    }

    /// The counters of its category, and its bytes of data.
    pub fn counters<'a>(&self, statistics: &'a mut Statistics) -> (&'a mut Messages, u64) {
        let counters = match self.category {
            SHORT => &mut statistics.short,
            MEDIUM => &mut statistics.medium,
            _ => &mut statistics.long,
        };
        (counters, self.len + self.argument_bytes() as u64)
    }
}

/// A message as its sender describes it.
#[derive(Clone, Copy)]
pub struct Draft<'a> {
    pub category: u8,
    pub handler: u8,
    pub arguments: &'a [u32],
    pub payload: &'a [u8],
    pub offset: usize,
}

impl<'a> Draft<'a> {
    pub fn short(handler: u8, arguments: &'a [u32]) -> Self {
        Self {
            category: SHORT,
            handler,
            arguments,
            payload: &[],
            offset: 0,
        }
    }

    pub fn medium(handler: u8, arguments: &'a [u32], payload: &'a [u8]) -> Self {
        Self {
            category: MEDIUM,
            payload,
            ..Self::short(handler, arguments)
        }
    }

    pub fn long(handler: u8, arguments: &'a [u32], payload: &'a [u8], offset: usize) -> Self {
        Self {
            category: LONG,
            payload,
            offset,
            ..Self::short(handler, arguments)
        }
    }

    /// Refuses a message that is past a limit. `segments` has the length of each rank's.
    pub fn check(&self, to: usize, segments: &[usize]) -> Result<()> {
        let (arguments, len, offset) = (self.arguments.len(), self.payload.len(), self.offset);
        let problem = match segments.get(to) {
            None => format!("the job has {} ranks", segments.len()),
            _ if arguments > MAX_ARGUMENTS => {
                format!("it has {arguments} arguments, and the limit is {MAX_ARGUMENTS}")
            }
            Some(&segment) if self.head(REQUEST).is_sound(segment) => return Ok(()),
            _ if self.category == MEDIUM => {
                format!("a medium payload has at most {MAX_MEDIUM} bytes, not {len}")
            }
            Some(segment) => {
                format!("{len} bytes at offset {offset} do not fit its segment of {segment} bytes")
            }
        };
        Err(Error::Invalid(format!(
            "cannot send a message to rank {to}: {problem}"
        )))
    }

    pub fn head(&self, kind: u8) -> Head {
        Head {
            len: self.payload.len() as u64,
            offset: self.offset as u64,
            kind,
            category: self.category,
            handler: self.handler,
            arguments: self.arguments.len() as u8,
        }
    }

    /// Adds the first frame's body to `body`, and returns the payload that is left for later frames.
    pub fn start(&self, body: &mut Vec<u8>) -> &'a [u8] {
        body.extend_from_slice(bytemuck::cast_slice(self.arguments));
        if body.len() + self.payload.len() > UNCUT {
            return self.payload;
        }
        body.extend_from_slice(self.payload);
        &[]
    }
}

/// A frame that waits for room in the link.
pub struct Waiting {
    pub head: Option<Head>,
    pub body: Vec<u8>,
    /// How much of the body has gone.
    pub sent: usize,
}
