//! The traits that a network transport implements.

use std::os::fd::RawFd;
use std::time::Duration;

use crate::{Bulk, Fault, Peer, Peers, RemoteMemory, Sent, Sink};

/// Which threads will call a network. They never call it at the same time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Threads {
    /// More than one of the program's threads may.
    pub of_program: bool,
    /// A progress thread of the library may.
    pub of_library: bool,
}

/// What a component is told when it is opened.
#[derive(Clone)]
pub struct Setup {
    /// This process and the others.
    pub peers: Peers,
    /// How many ranks the job has. Later peers have higher numbers.
    pub ranks: usize,
    /// How many of them are on this host and have lower ranks than this process.
    pub host_rank: usize,
    /// The job's thread needs.
    pub threads: Threads,
    /// Whether the user asked for this transport by name.
    pub is_named: bool,
    /// Whether all peers, including any that join later, are on this host.
    pub is_confined: bool,
    /// The only interface to use, if the user named one.
    pub interface: Option<String>,
    /// The longest that the transport may take to report a dead peer or a cut link.
    pub timeout: Duration,
}

/// A kind of transport.
pub trait Component: Send + Sync {
    /// The name that users select it by, in lower case.
    fn name(&self) -> &'static str;

    /// Of the components that both ends have, the one with the highest number carries their frames.
    fn priority(&self) -> u32;

    /// Opens a network for each interface that is to be used, best first. A component declines by
    /// returning an error that says why. It must then hold nothing, and have unloaded any library.
    fn open(&self, setup: &Setup) -> Result<Vec<Box<dyn Network>>, Fault>;

    /// Whether this host has an adapter that is meant for it, so that users should hear if none opens.
    fn has_adapter(&self, _setup: &Setup) -> bool {
        false
    }

    /// Whether its networks can still be closed after the process's exit handlers have run. They
    /// cannot if a vendor's library shuts itself down in such a handler.
    fn outlives_exit_handlers(&self) -> bool {
        true
    }
}

/// When a sleeping process must poll again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wake {
    /// There is work already, so it must not sleep.
    Now,
    /// When the descriptor is readable, or the time has passed. The descriptor is always the same.
    When {
        /// It stays open as long as the network does.
        readable: Option<RawFd>,
        /// For a library that has no descriptor, or has timers.
        within: Option<Duration>,
    },
}

/// A [`Link`](crate::Link) to other processes, chosen at run time. It is never asked to reach its
/// own process. Only [`Self::start`] and [`Self::close`] block, and the first send to a peer, which
/// reads its card.
pub trait Network: Send {
    /// Distinguishes it from the other networks of its component. Both ends must have the same
    /// label.
    fn label(&self) -> &str {
        ""
    }

    /// What another process needs in order to reach this one.
    fn address(&self) -> Vec<u8>;

    /// Called once, when the peers' addresses can be read, and before any send or poll.
    fn start(&mut self) -> Result<(), Fault> {
        Ok(())
    }

    /// Called once for a peer, before this network is chosen for it. An error says why it cannot reach
    /// that peer, and the next network is then tried.
    fn connect(&mut self, _to: Peer) -> Result<(), Fault> {
        Ok(())
    }

    /// As [`Link::try_send`](crate::Link::try_send). A frame that it takes arrives with no further
    /// call here. After a failure it gives [`Sent::Busy`], and the next poll gives the fault.
    fn try_send(&mut self, to: Peer, head: &[u8], body: &[u8]) -> Sent;

    /// As [`Link::has_room`](crate::Link::has_room).
    fn has_room(&mut self, to: Peer, len: usize) -> bool;

    /// As [`Link::is_blocked`](crate::Link::is_blocked).
    fn is_blocked(&mut self, _to: Peer) -> bool {
        false
    }

    /// Sends at once any frames that it has held back in order to batch them. A poll does so too.
    fn flush(&mut self) {}

    /// Whether the frames for `to` have left this process, so that they arrive even if it stops
    /// now. A last frame of over [`UNCUT`](crate::UNCUT) bytes is ignored if the network has been
    /// blocked ever since it took that frame: its send is not complete, so nobody relies on it yet.
    fn is_flushed(&mut self, _to: Peer) -> bool {
        true
    }

    /// As [`Link::poll`](crate::Link::poll).
    fn poll(&mut self, sink: &mut dyn Sink) -> Result<bool, Fault>;

    /// As [`Link::bulk`](crate::Link::bulk), for every peer.
    fn bulk(&mut self) -> Option<&mut dyn Bulk> {
        None
    }

    /// As [`Link::remote_memory`](crate::Link::remote_memory), for every peer. The answer never changes.
    fn remote_memory(&mut self) -> Option<&mut dyn RemoteMemory> {
        None
    }

    /// Whether the link to `peer` was never used, or has closed and has nothing left to deliver.
    /// The call may start a clean-up, after which a later call returns true. It is made only for a
    /// process of another job to which nothing more will be sent.
    fn can_forget(&mut self, _peer: Peer) -> bool {
        false
    }

    /// Drops all state for `peer`, right after [`Self::can_forget`] has returned true. By now the
    /// directory has given that number to another process.
    fn forget(&mut self, _peer: Peer) {}

    /// Prepares for a sleep, and says what must end it. That must cover a frame, a body that has
    /// moved, a fault, room after [`Sent::Busy`], and a change in [`Self::is_blocked`] or
    /// [`Self::is_flushed`] that the caller is waiting for.
    fn arm(&mut self) -> Result<Wake, Fault>;

    /// Returns once the frames sent can no longer be lost, and tells the peers that this end has
    /// not died. It drops what arrives. The peers may have closed already, or may do so much later.
    fn close(&mut self) -> Result<(), Fault>;
}
