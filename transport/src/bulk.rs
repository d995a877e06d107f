//! Long bodies that go from one program's memory to the other's, with no frames between.

use crate::Peer;

/// What a receiver's link gives it for a body, and the sender's link needs.
pub type Cookie = u32;

/// The caller's own name for a body, which [`Sink::moved`](crate::Sink::moved) gives back.
pub type BodyId = u32;

/// Moves long bodies without copying them. The receiver goes first, and sends its cookie in a
/// frame. Bodies are in no order, among themselves or with frames. As with a frame, no further call
/// of the sender's is needed, and a failure is reported by the next poll.
#[expect(unsafe_code, reason = "it only declares what callers promise")]
pub trait Bulk {
    /// Makes ready for `len` bytes, above 0, from `from`. `None` means that they must come in frames.
    ///
    /// # Safety
    /// The memory is the link's to write until the body id comes back or the link is dropped.
    unsafe fn expect(
        &mut self,
        from: Peer,
        into: *mut u8,
        len: usize,
        body_id: BodyId,
    ) -> Option<Cookie>;

    /// Sends the body that `to` expects, of the same length.
    ///
    /// # Safety
    /// The memory stays valid and unchanged until the body id comes back or the link is dropped.
    unsafe fn supply(
        &mut self,
        to: Peer,
        cookie: Cookie,
        body: *const u8,
        len: usize,
        body_id: BodyId,
    );
}
