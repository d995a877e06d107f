//! The connections, which the program's thread and the progress thread share.

use std::io;
use std::net::TcpStream;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use nix::sys::eventfd::EventFd;
use oxmpi_sys::progress::Waker;
use oxmpi_transport::{Bursts, Fault, Peer, Peers};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use socket2::SockRef;

use crate::outbox::{Outbox, Spares};
use crate::reader::Reader;
use crate::wire::Address;

#[derive(Default)]
pub enum SocketState {
    /// One end or the other is connecting.
    #[default]
    Pending,
    Open(TcpStream),
    /// A write failed. Reading will show whether the peer said goodbye before that.
    Unwritable(TcpStream, io::Error),
    /// The peer has left, or has been reported lost. Frames for it are dropped.
    Closed,
}

impl SocketState {
    #[inline]
    pub fn stream(&self) -> Option<&TcpStream> {
        match self {
            Self::Open(stream) | Self::Unwritable(stream, _) => Some(stream),
            Self::Pending | Self::Closed => None,
        }
    }
}

#[derive(Default)]
pub struct Connection {
    pub line: SocketState,
    pub reader: Reader,
    pub outbox: Outbox,
    pub bursts: Bursts,
    /// Whether it is in [`State::unsent`].
    pub is_listed: bool,
    /// Whether the last write left bytes behind.
    pub is_blocked: bool,
    /// How many bytes at the end of the outbox are of a long frame that filled the socket.
    pub blocked_frame: usize,
    pub has_said_goodbye: bool,
    /// The bytes accepted since the last flush. They are counted only until
    /// [`Self::expect_long_bursts`] has run.
    pub burst: usize,
    pub is_unpaced: bool,
    /// Whether the connection has closed, and the progress thread has dropped all its state for the
    /// peer.
    pub is_released: bool,
    /// How many bytes had been written when the peer last had acknowledged them all.
    pub settled: Option<u64>,
    /// If the peer is behind: how many it has acknowledged, and since when.
    pub acknowledged: Option<(u64, Instant)>,
}

impl Connection {
    /// Replaces the congestion control BBR, whose pacing halves the speed of long bursts. BBR is
    /// kept until there is such a burst, because it opens the window at once, where the others keep
    /// splitting shorter writes.
    #[cold]
    pub fn expect_long_bursts(&mut self) {
        let SocketState::Open(stream) = &self.line else {
            return;
        };
        let socket = SockRef::from(stream);
        if socket
            .tcp_congestion()
            .is_ok_and(|name| name.starts_with(b"bbr"))
        {
            // CUBIC may be restricted to root. Reno never is.
            let _ = (socket.set_tcp_congestion(b"cubic"))
                .or_else(|_| socket.set_tcp_congestion(b"reno"));
        }
        self.is_unpaced = true;
    }

    /// Writes the outbox and `body`, if the connection is open.
    pub fn write(&mut self, body: &[u8], spares: &mut Spares) {
        let SocketState::Open(stream) = &self.line else {
            return;
        };
        if let Err(error) = self.outbox.write(stream, body, spares)
            && let SocketState::Open(stream) = std::mem::take(&mut self.line)
        {
            self.line = SocketState::Unwritable(stream, error);
            self.outbox.clear(spares);
        }
        self.is_blocked = !self.outbox.is_empty();
    }
}

#[derive(Default)]
pub struct State {
    pub connections: FxHashMap<Peer, Connection>,
    pub spares: Spares,
    /// The peers whose outboxes may hold something.
    pub unsent: Vec<Peer>,
    /// For the progress thread: peers to connect to.
    pub to_call: Vec<(Peer, Address)>,
    /// For the progress thread: peers whose closed connections are to be forgotten.
    pub to_release: Vec<Peer>,
    /// For the program's thread: peers whose connections have opened.
    pub opened: Vec<Peer>,
    pub fault: Option<Fault>,
    /// Whether the progress thread has a timer running to check for stuck data.
    pub is_looking: bool,
}

impl State {
    /// The socket for `peer`, if it has one.
    pub fn stream(&self, peer: Peer) -> Option<&TcpStream> {
        self.connections[&peer].line.stream()
    }

    /// Writes from each outbox, and says whether that made room where there was none.
    pub fn flush(&mut self) -> bool {
        let mut has_made_room = false;
        self.unsent.retain(|peer| {
            let Some(connection) = self.connections.get_mut(peer) else {
                return false;
            };
            let (was_blocked, len) = (connection.is_blocked, connection.outbox.len());
            if len > 0 {
                if !was_blocked {
                    connection.bursts.note_flush(Instant::now());
                }
                connection.write(&[], &mut self.spares);
            }
            has_made_room |= was_blocked && connection.outbox.len() < len;
            connection.is_listed = !connection.outbox.is_empty();
            connection.is_listed
        });
        has_made_room
    }

    pub fn close_line(&mut self, peer: Peer) {
        if let Some(connection) = self.connections.get_mut(&peer) {
            connection.outbox.clear(&mut self.spares);
            (connection.line, connection.is_blocked) = (SocketState::Closed, false);
            connection.reader = Reader::default();
        }
    }
}

pub struct Shared {
    pub state: Mutex<State>,
    pub peers: Peers,
    pub address: Address,
    pub timeout: Duration,
    /// Wakes the progress thread.
    pub waker: Waker,
    /// Whether bytes have been left in an outbox for too long.
    pub is_flush_due: AtomicBool,
    /// Readable once the progress thread has done something that a sleeping caller may be waiting for.
    pub news: EventFd,
}

impl Shared {
    pub fn announce(&self) {
        // It can fail only by overflowing, and is readable then.
        let _ = self.news.write(1);
    }

    /// Records a fault for the next poll. The lock must not be held.
    pub fn report(&self, fault: Fault) {
        self.state.lock().fault.get_or_insert(fault);
        self.announce();
    }
}
