//! Hearing a doorbell on a socket.
//!
//! The progress thread sleeps on descriptors, and Linux cannot add a futex to such a sleep. So the
//! thread binds a datagram socket that has no file, and writes its name into the doorbell.

use std::io::{self, ErrorKind};
use std::os::fd::{AsRawFd, RawFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::time::Duration;

use super::{Armed, Doorbell, MISSED_RING_NAP};
use crate::atomic::Ordering::Relaxed;

/// The parts of [`Doorbell::listener`]. The name is 0 if there is no listener.
const NAME: u32 = (1 << 30) - 1;
pub(super) const WANTS_RINGS: u32 = 1 << 30;
/// Some process could not reach the socket, as happens from another network namespace.
pub(super) const HAS_MISSED_RING: u32 = 1 << 31;

fn address(name: u32) -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(format!("oxmpi-progress-{name:08x}"))
}

/// A doorbell's socket.
pub struct Listener<'a> {
    bell: &'a Doorbell,
    socket: UnixDatagram,
    armed: Option<Armed<'a>>,
}

impl Doorbell {
    /// Gives this bell a socket, in place of any other.
    pub fn listen(&self) -> io::Result<Listener<'_>> {
        let (name, socket) = loop {
            let name = (getrandom::u32()? & NAME).max(1);
            match UnixDatagram::bind_addr(&address(name)?) {
                Err(error) if error.kind() == ErrorKind::AddrInUse => {}
                socket => break (name, socket?),
            }
        };
        socket.set_nonblocking(true)?;
        self.listener.store(name, Relaxed);
        Ok(Listener {
            bell: self,
            socket,
            armed: None,
        })
    }

    /// Makes the listener's socket readable, even if it is not armed. Returns false if there is no
    /// listener, or it is out of reach.
    pub fn wake_listener(&self) -> bool {
        let send = |name| {
            let socket = UnixDatagram::unbound()?;
            socket.set_nonblocking(true)?;
            socket.send_to_addr(&[0], &address(name)?)
        };
        let name = self.listener.load(Relaxed) & NAME;
        // A socket that is full is readable.
        name != 0 && (send(name).err()).is_none_or(|error| error.kind() == ErrorKind::WouldBlock)
    }

    /// Passes a ring on to a listener that is armed.
    pub(super) fn ring_listener(&self) {
        if self.listener.load(Relaxed) & WANTS_RINGS != 0 && !self.wake_listener() {
            self.listener.fetch_or(HAS_MISSED_RING, Relaxed);
        }
    }
}

impl Listener<'_> {
    /// As [`Doorbell::arm`]. The next ring makes the socket readable.
    pub fn arm(&mut self) {
        self.bell.listener.fetch_or(WANTS_RINGS, Relaxed);
        self.armed = Some(self.bell.arm());
    }

    /// Spares later rings the datagram.
    pub fn disarm(&mut self) {
        if self.armed.take().is_some() {
            self.bell.listener.fetch_and(!WANTS_RINGS, Relaxed);
        }
    }

    /// Whether it has been armed, and the bell has not rung since.
    pub fn is_armed(&self) -> bool {
        self.armed.is_some_and(|armed| !armed.has_rung())
    }

    /// How long a sleep on the socket may last, if a ring may fail to end it.
    pub fn longest_sleep(&self) -> Option<Duration> {
        let has_missed_ring = self.bell.listener.load(Relaxed) & HAS_MISSED_RING != 0;
        (has_missed_ring || self.armed.is_some_and(|it| !it.fenced)).then_some(MISSED_RING_NAP)
    }

    /// Takes one wake-up off the socket, if there is one.
    pub fn take_wake_up(&self) -> bool {
        self.socket.recv(&mut [0]).is_ok()
    }
}

impl AsRawFd for Listener<'_> {
    fn as_raw_fd(&self) -> RawFd {
        self.socket.as_raw_fd()
    }
}

impl Drop for Listener<'_> {
    fn drop(&mut self) {
        self.bell.listener.store(0, Relaxed);
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn only_the_first_ring_after_arming_reaches_the_socket() {
        crate::fence::enroll();
        let bell = Doorbell::default();
        assert!(!bell.wake_listener());
        let mut listener = bell.listen().unwrap();
        bell.arm();
        bell.ring();
        assert!(!listener.take_wake_up());

        listener.arm();
        assert!(listener.is_armed());
        bell.ring();
        bell.ring();
        assert!(!listener.is_armed() && listener.take_wake_up() && !listener.take_wake_up());

        listener.arm();
        listener.disarm();
        bell.ring();
        assert!(!listener.take_wake_up());
        assert!((0..1000).all(|_| bell.wake_listener()) && listener.take_wake_up());
    }

    #[test]
    fn a_listener_that_a_ring_could_not_reach_limits_its_sleeps() {
        let bell = Doorbell::default();
        let mut listener = bell.listen().unwrap();
        // The name is now bound to nothing, which is what another network namespace sees.
        listener.socket = UnixDatagram::unbound().unwrap();
        listener.arm();
        bell.ring();
        listener.disarm();
        assert_eq!(listener.longest_sleep(), Some(MISSED_RING_NAP));
    }
}
