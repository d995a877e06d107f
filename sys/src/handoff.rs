//! Passes a descriptor to other processes of the same user, over a socket that has no file.

use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::sockopt::PeerCredentials;
use nix::sys::socket::{ControlMessage, ControlMessageOwned, MsgFlags};
use nix::sys::socket::{getsockopt, recvmsg, sendmsg};

/// A ticket is the socket's name, which anyone can list, followed by a secret.
const NAME_LEN: usize = 16;
const TICKET_LEN: usize = 32;

/// How long a caller may take to show its ticket.
const PATIENCE: Duration = Duration::from_secs(60);
const LINGERING: Duration = Duration::from_micros(50);

fn address(ticket: &[u8; TICKET_LEN]) -> io::Result<SocketAddr> {
    let name = u128::from_ne_bytes(std::array::from_fn::<_, NAME_LEN, _>(|i| ticket[i]));
    SocketAddr::from_abstract_name(format!("oxmpi-{name:032x}"))
}

fn is_same_user(stream: &UnixStream) -> io::Result<bool> {
    Ok(getsockopt(stream, PeerCredentials)?.uid() == nix::unistd::geteuid().as_raw())
}

fn uninterrupted<T>(mut call: impl FnMut() -> nix::Result<T>) -> io::Result<T> {
    loop {
        match call() {
            Err(Errno::EINTR) => {}
            result => return Ok(result?),
        }
    }
}

/// Stays awake for a moment, until `socket` is readable. The other side is usually that near, and
/// waking up would take longer than the whole hand-off.
fn linger(socket: impl AsFd) {
    let start = Instant::now();
    let mut socket = [PollFd::new(socket.as_fd(), PollFlags::POLLIN)];
    while poll(&mut socket, PollTimeout::ZERO) == Ok(0) && start.elapsed() < LINGERING {
        std::thread::yield_now();
    }
}

/// The giving side.
pub struct Offer {
    listener: UnixListener,
    ticket: [u8; TICKET_LEN],
}

impl Offer {
    /// Starts to listen.
    pub fn new() -> io::Result<Self> {
        let mut ticket = [0; TICKET_LEN];
        getrandom::fill(&mut ticket)?;
        let listener = UnixListener::bind_addr(&address(&ticket)?)?;
        Ok(Self { listener, ticket })
    }

    /// What a process needs in order to [`claim`] the descriptor.
    pub fn ticket(&self) -> &[u8] {
        &self.ticket
    }

    /// Gives `descriptor` to `takers` ticket holders. Anyone else is dropped.
    pub fn serve(self, descriptor: BorrowedFd<'_>, mut takers: usize) -> io::Result<()> {
        let rights = [descriptor.as_raw_fd()];
        let rights = [ControlMessage::ScmRights(&rights)];
        while takers > 0 {
            linger(&self.listener);
            let (mut stream, _) = self.listener.accept()?;
            linger(&stream);
            stream.set_read_timeout(Some(PATIENCE))?;
            let mut shown = [0; TICKET_LEN];
            if is_same_user(&stream)?
                && stream.read_exact(&mut shown).is_ok()
                && shown == self.ticket
            {
                let (socket, byte) = (stream.as_raw_fd(), [IoSlice::new(&[0])]);
                uninterrupted(|| {
                    sendmsg::<()>(socket, &byte, &rights, MsgFlags::MSG_NOSIGNAL, None)
                })?;
                takers -= 1;
            }
        }
        Ok(())
    }
}

/// Fetches the descriptor of the [`Offer`] that issued `ticket`.
pub fn claim(ticket: &[u8]) -> io::Result<OwnedFd> {
    let ticket = ticket.try_into().map_err(io::Error::other)?;
    let mut stream = UnixStream::connect_addr(&address(ticket)?)?;
    if !is_same_user(&stream)? {
        return Err(io::Error::other("another user is offering it"));
    }
    stream.write_all(ticket)?;
    linger(&stream);
    let mut control = nix::cmsg_space!(RawFd);
    let received = uninterrupted(|| {
        let mut byte = [0];
        let mut byte = [IoSliceMut::new(&mut byte)];
        let flags = MsgFlags::MSG_CMSG_CLOEXEC;
        let message = recvmsg::<()>(stream.as_raw_fd(), &mut byte, Some(&mut control), flags)?;
        Ok(message.cmsgs()?.next())
    })?;
    match received {
        // SAFETY: the kernel has just made this descriptor, and nothing else knows it.
        Some(ControlMessageOwned::ScmRights(rights)) if rights.len() == 1 => unsafe {
            Ok(OwnedFd::from_raw_fd(rights[0]))
        },
        _ => Err(io::Error::other("the offer ended without a descriptor")),
    }
}

#[cfg(test)]
mod tests {
    use std::os::fd::AsFd;

    use super::*;

    #[test]
    fn only_ticket_holders_get_the_descriptor() {
        let memory = crate::mapping::create("test", 123).unwrap();
        let offer = Offer::new().unwrap();
        let ticket = offer.ticket().to_vec();
        let server = std::thread::spawn(move || offer.serve(memory.as_fd(), 1));
        let mut forged = ticket.clone();
        forged[NAME_LEN] ^= 1;
        assert!(claim(&forged).is_err());
        let file = std::fs::File::from(claim(&ticket).unwrap());
        assert_eq!(file.metadata().unwrap().len(), 123);
        server.join().unwrap().unwrap();
    }
}
