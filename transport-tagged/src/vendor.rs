//! What a tag-matching library must offer.

use std::fmt::Display;

use oxmpi_transport::{Access, Peer, RegionId, RemoteId, Wake};

/// What a receive matches by, in all its bits and from any sender. It is below 2<sup>31</sup>.
pub type Tag = u32;

/// Names a send or a receive until its [`Event`]. It is never 0, and fits a pointer.
pub type Token = usize;

/// A failure that the library reported.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{call} failed: {error}")]
pub struct CallError {
    /// The function that failed, or that started the operation that failed.
    pub call: &'static str,
    /// The library's message for the error.
    pub error: String,
}

impl CallError {
    /// The failure of `call`.
    pub fn new(call: &'static str, error: impl Display) -> Self {
        let error = error.to_string();
        Self { call, error }
    }
}

/// What suits a library. The two lengths must be the same in every process.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The longest packet of frames, at least 2 KiB.
    pub packet: usize,
    /// The longest message that the library carries.
    pub message: usize,
    /// Whether a send costs so much, such as a system call, that frames had better share one.
    pub is_send_costly: bool,
}

/// The memory and the tag of a send or a receive.
#[derive(Clone, Copy, Debug)]
pub struct Message {
    /// Tag 0 carries packets. Any other is used once, for a piece of a long body.
    pub tag: Tag,
    /// A send only reads it.
    pub start: *mut u8,
    /// Above 0. No message is longer than the receive that matches it.
    pub len: usize,
    /// For the event that ends it.
    pub token: Token,
    /// Whether this send is the last to its peer. If the library can, it should end only once it
    /// has arrived, since the endpoint may be closed next.
    pub is_last: bool,
    /// If there is one, this is a put or a get, and the tag is unused.
    pub access: Option<Access>,
}

// SAFETY: it is only an address. Whoever uses it must guarantee the memory.
unsafe impl Send for Message {}

/// The outcome of a send or a receive that did not fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Posted {
    /// A later [`Vendor::progress`] gives exactly one event for it.
    Pending,
    /// For a send only: the memory is free already, and there will be no event.
    Done,
    /// Nothing happened. It will be tried again after some progress.
    Busy,
}

/// What progress found.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    /// A send or a receive has ended.
    Done {
        /// Which one.
        token: Token,
        /// How many bytes a receive got. It is ignored for a send.
        len: usize,
    },
    /// A send or a receive has failed.
    Failed {
        /// Which one.
        token: Token,
        /// Why.
        error: CallError,
    },
    /// Nothing has completed, but the library is at work, so it is too soon to sleep. Reporting
    /// this is optional.
    Working,
    /// A connection has broken. It is no fault if the peer has said goodbye.
    Lost {
        /// As given to [`Vendor::connect`].
        peer: Peer,
        /// Why.
        error: CallError,
    },
}

/// An open endpoint of a tag-matching library.
///
/// Its methods are called one at a time, **from more than one thread**. Messages may match and end
/// in any order. After any error, only [`Self::disconnect`] and [`Self::close`] need work.
///
/// # Safety
/// An operation must be reported as ended only once the library has finished with its memory, and a
/// receive must have written as many bytes as its event says.
pub unsafe trait Vendor: Send + 'static {
    /// The library's handle for a peer.
    type Connection: Send;

    /// The library's limits, which never change.
    fn limits(&self) -> Limits;

    /// What a peer needs in order to connect.
    fn address(&self) -> Vec<u8>;

    /// Called once for a peer, before the first send to it. Packets may have come from it already.
    /// It may block briefly: the peer's library is driven whatever its program does.
    fn connect(&mut self, peer: Peer, address: &[u8]) -> Result<Self::Connection, CallError>;

    /// Starts a send.
    ///
    /// # Safety
    /// The memory stays valid and unchanged until the send ends, or [`Self::close`] returns.
    unsafe fn send(
        &mut self,
        to: &mut Self::Connection,
        message: Message,
    ) -> Result<Posted, CallError>;

    /// Posts a receive. If it ends at once, its event is kept for [`Self::progress`].
    ///
    /// # Safety
    /// The memory stays valid and unused until the receive ends, or [`Self::close`] returns.
    unsafe fn receive(&mut self, message: Message) -> Result<Posted, CallError>;

    /// The library's puts and gets, if they are to be used. The answer never changes.
    fn rdma(&mut self) -> Option<&mut dyn Rdma<Self::Connection>> {
        None
    }

    /// Drives the library a bounded amount, without blocking, and appends what has happened.
    fn progress(&mut self, events: &mut Vec<Event>) -> Result<(), CallError>;

    /// Says what will announce that [`Self::progress`] has work. Kept events mean [`Wake::Now`].
    fn arm(&mut self) -> Result<Wake, CallError>;

    /// Called once for each connection. If `is_orderly`, both ends have said goodbye and no send is
    /// pending; the peer is disconnecting at about the same time, and may even be gone. Otherwise
    /// the peer may be dead, so this must not wait for it.
    fn disconnect(
        &mut self,
        connection: Self::Connection,
        is_orderly: bool,
    ) -> Result<(), CallError>;

    /// Called once, last, even when the network is just dropped. It cancels what is pending and
    /// releases the endpoint. Even if it fails, the library touches no message's memory afterwards.
    fn close(&mut self) -> Result<(), CallError>;
}

/// The part of a [`Vendor`] that serves [`RemoteMemory`](oxmpi_transport::RemoteMemory). `C` is its
/// connection. An id that is not in use is ignored or refused, and closing ends them all.
pub trait Rdma<C> {
    /// Registers memory, and gives its key.
    ///
    /// # Safety
    /// The memory stays valid until it is deregistered, or [`Vendor::close`] returns.
    unsafe fn register(
        &mut self,
        start: *mut u8,
        len: usize,
    ) -> Result<(RegionId, Vec<u8>), CallError>;

    /// Undoes [`Self::register`].
    fn deregister(&mut self, region: RegionId) -> Result<(), CallError>;

    /// Prepares to access a peer's region.
    ///
    /// # Safety
    /// The key must be one that `register` gave that peer.
    unsafe fn attach(&mut self, to: &mut C, key: &[u8]) -> Result<RemoteId, CallError>;

    /// Undoes [`Self::attach`].
    fn detach(&mut self, remote: RemoteId);

    /// Starts a put or a get, which ends as a send does, but only once it is complete at both ends.
    ///
    /// # Safety
    /// The region is attached for `to`. The memory stays valid until the access ends, or
    /// [`Vendor::close`] returns.
    unsafe fn access(
        &mut self,
        to: &mut C,
        access: Access,
        message: Message,
    ) -> Result<Posted, CallError>;
}
