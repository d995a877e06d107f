//! Zero-copy transfers: long bodies that go from one program's memory to the other's, without
//! frames.

use crate::Peer;

/// Identifies a receive to the link. The receiver gets it from its link, and the sender passes it
/// to its own.
pub type Cookie = u32;

/// The caller's own number for a body, which [`Sink::moved`](crate::Sink::moved) returns when the
/// body has moved.
pub type BodyId = u32;

/// Moves long bodies without copying them. The receiver calls `expect` first, and sends the cookie
/// to the sender in a frame. Bodies are not ordered, among themselves or with frames. As with a
/// frame, the sender need make no further call, and the next poll reports any failure.
#[expect(unsafe_code, reason = "it only declares what callers promise")]
pub trait Bulk {
    /// Prepares to receive `len` bytes, which must be above 0, from `from`. `None` means that they
    /// must come in frames.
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
