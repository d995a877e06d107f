//! Frames, and the two traits that they pass between.

use crate::{BodyId, Bulk, RemoteMemory};

/// A process, as this one numbers it: first the ranks of its own job, then any that it meets later.
pub type Peer = usize;

/// A failure that a link cannot recover from. Its text names the cause.
pub type Fault = Box<dyn std::error::Error + Send + Sync>;

/// The longest head of a frame.
pub const MAX_HEAD: usize = 40;

/// A link never cuts a body of up to this many bytes.
pub const UNCUT: usize = 1024;

/// A link cuts a longer body only at a positive multiple of this, so it never splits a number.
pub const CUT_UNIT: usize = 64;

/// A function that writes a whole body into the link's memory.
pub type Fill<'a> = &'a dyn Fn(&mut [u8]);

/// The outcome of [`Link::try_send`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Sent {
    /// A frame went out with the head and this many of the body's first bytes.
    Took(usize),
    /// Nothing went out. There will be room once the peer has polled.
    Busy,
}

/// Whether a poll should go on after a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    /// Deliver more frames, if there are any.
    Continue,
    /// The caller has what it was waiting for. A link may still deliver more.
    Pause,
}

/// Receives frames. It cannot call back into the link.
pub trait Sink {
    /// Takes one frame, whose bytes are lent for this call only.
    fn deliver(&mut self, from: Peer, head: &[u8], body: &[u8]) -> Flow;

    /// Takes more of the body of the last frame from `from`.
    ///
    /// A link may deliver a body of over [`UNCUT`] bytes in parts, as it arrives. Every part but the
    /// last is a multiple of [`CUT_UNIT`], perhaps none, unless the link has used [`Self::room`].
    fn extend(&mut self, from: Peer, part: &[u8]) -> Flow;

    /// Memory into which the link may write the next bytes of that body directly, instead of
    /// calling [`Self::extend`]. It may be shorter or longer than the missing part.
    fn room(&mut self, _from: Peer) -> &mut [u8] {
        &mut []
    }

    /// Says that the link wrote the first `len` bytes of [`Self::room`].
    fn filled(&mut self, _from: Peer, _len: usize) -> Flow {
        Flow::Continue
    }

    /// Says that a body given to [`Bulk`] has left the sender's memory, or is in the receiver's, or that
    /// an access to [`RemoteMemory`] is complete.
    ///
    /// # Safety
    /// The link that was given the body id must have finished with that memory, which may now be freed.
    #[expect(unsafe_code, reason = "it only declares what callers promise")]
    unsafe fn moved(&mut self, _body_id: BodyId) {}

    /// Whether a long frame, and so all that follows it from its sender, is better left for a later
    /// poll. A link asks only where waiting holds up no other sender, and need not ask at all.
    fn can_wait(&mut self, _head: &[u8]) -> bool {
        false
    }
}

/// The sink that drops every frame.
pub struct Discard;

impl Sink for Discard {
    fn deliver(&mut self, _: Peer, _: &[u8], _: &[u8]) -> Flow {
        Flow::Continue
    }

    fn extend(&mut self, _: Peer, _: &[u8]) -> Flow {
        Flow::Continue
    }
}

/// Carries frames reliably, and in order for each pair of ranks. No method blocks.
pub trait Link<S: Sink>: Send {
    /// Sends one frame with all of `head` and a prefix of `body`.
    fn try_send(&mut self, to: Peer, head: &[u8], body: &[u8]) -> Sent;

    /// Sends one frame whose body `fill` writes straight into the link's memory, if that is
    /// possible now and quicker than a copy. The body is delivered whole. If this returns false,
    /// `fill` has not run.
    #[inline(always)]
    fn try_fill(&mut self, _to: Peer, _head: &[u8], _len: usize, _fill: Fill<'_>) -> bool {
        false
    }

    /// The longest body that the link sends to `to` in one frame, and delivers in one part.
    #[inline(always)]
    fn uncut(&self, _to: Peer) -> usize {
        UNCUT
    }

    /// Whether a send of `len` bytes is likely to succeed, so that its body is worth preparing.
    /// After `false`, the link behaves as it does after [`Sent::Busy`]; after `true`, it may still
    /// be busy.
    fn has_room(&mut self, to: Peer, len: usize) -> bool;

    /// Whether the link holds bytes for `to` that cannot leave this process until `to` has polled.
    /// Until they leave, a send with a body of over [`UNCUT`] bytes is not complete.
    #[inline(always)]
    fn is_blocked(&mut self, _to: Peer) -> bool {
        false
    }

    /// Gives `sink` a bounded number of the frames that have arrived, and says if there were any.
    fn poll(&mut self, sink: &mut S) -> Result<bool, Fault>;

    /// The way to move long bodies to and from `peer`, if there is one. The answer never changes.
    #[inline(always)]
    fn bulk(&mut self, _peer: Peer) -> Option<&mut dyn Bulk> {
        None
    }

    /// The way to reach the memory of `peer`, if there is one.
    fn remote_memory(&mut self, _peer: Peer) -> Option<&mut dyn RemoteMemory> {
        None
    }
}
