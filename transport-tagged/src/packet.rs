//! What travels under tag 0: a header, then frames.

use bytemuck::{Pod, Zeroable, bytes_of, try_pod_read_unaligned};
use oxmpi_transport::{MAX_HEAD, Name};

use crate::Tag;

pub const TAG: Tag = 0;

/// What a packet takes in its receiver besides its bytes.
const BOOKKEEPING: usize = 192;

/// How much of the window a packet of frames takes.
pub fn cost(len: usize) -> u32 {
    (len + BOOKKEEPING) as u32
}

/// The values of [`Header::kind`]. Packets of the first four kinds have sequence numbers, and are
/// handled in sequence.
pub mod kind {
    pub const FRAMES: u32 = 1;
    /// Frames whose sender wants an acknowledgement when they have been consumed.
    pub const FRAMES_FOR_ACK: u32 = 2;
    /// The sender will send nothing more, and needs nothing but a goodbye in return.
    pub const GOODBYE: u32 = 3;
    /// The sender is exiting, and may vanish with no goodbye.
    pub const NOTICE: u32 = 4;
    /// An acknowledgement, which is just the header.
    pub const ACK: u32 = 5;
    /// Asks for an acknowledgement at once, as a sign of life.
    pub const PROBE: u32 = 6;
    /// Acknowledges a `NOTICE`, and so everything that was sent before it.
    pub const NOTICE_ACK: u32 = 7;
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Header {
    pub job: u64,
    pub rank: u32,
    pub kind: u32,
    pub number: u32,
    /// The total cost of the receiver's packets that the sender has consumed. It wraps.
    pub consumed: u32,
}

pub const HEADER: usize = size_of::<Header>();

impl Header {
    pub fn read(packet: &[u8]) -> Option<Self> {
        try_pod_read_unaligned(packet.get(..HEADER)?).ok()
    }

    pub fn sender(&self) -> Name {
        let (job, rank) = (self.job, self.rank);
        Name { job, rank }
    }
}

/// Before each frame: the length of its head in the low byte, and that of its body above.
type Lengths = u32;

/// The most that a frame takes besides its body.
pub const FRAMING: usize = size_of::<Lengths>() + MAX_HEAD;

pub fn append_frame(packet: &mut Vec<u8>, head: &[u8], body: &[u8]) {
    let lengths = (body.len() << 8 | head.len()) as Lengths;
    packet.reserve(size_of::<Lengths>() + head.len() + body.len());
    packet.extend_from_slice(bytes_of(&lengths));
    packet.extend_from_slice(head);
    packet.extend_from_slice(body);
}

/// Takes the head and the body of the first frame off `frames`.
pub fn next_frame<'a>(frames: &mut &'a [u8]) -> Option<(&'a [u8], &'a [u8])> {
    let (lengths, rest) = frames.split_first_chunk()?;
    let lengths = Lengths::from_ne_bytes(*lengths) as usize;
    let (head, rest) = rest.split_at_checked(lengths & 0xff)?;
    let (body, rest) = rest.split_at_checked(lengths >> 8)?;
    *frames = rest;
    Some((head, body))
}
