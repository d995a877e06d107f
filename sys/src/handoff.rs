//! Passes a descriptor to other processes of the same user, over a socket that has no file.

use std::io::{self, ErrorKind, IoSlice, IoSliceMut, Read, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::sockopt::PeerCredentials;
use nix::sys::socket::{ControlMessage, ControlMessageOwned, MsgFlags};
use nix::sys::socket::{getsockopt, recvmsg, sendmsg};
use socket2::{Domain, SockAddr, Socket, Type};

/// A token is the socket's name, which anyone can list, followed by a secret.
const NAME_LEN: usize = 16;
const TOKEN_LEN: usize = 32;

/// How long a client may take to send its token.
const PATIENCE: Duration = Duration::from_secs(60);
const LINGERING: Duration = Duration::from_micros(50);

const UNREACHABLE: &str = "that process has ended, or is in another network namespace; \
    ranks in separate namespaces must be started by oxmpi's mpiexec";

/// A new token.
pub(crate) fn random() -> io::Result<[u8; TOKEN_LEN]> {
    let mut token = [0; TOKEN_LEN];
    getrandom::fill(&mut token)?;
    Ok(token)
}

/// The abstract address that a token names.
pub(crate) fn address(token: &[u8; TOKEN_LEN]) -> io::Result<SockAddr> {
    let name = u128::from_ne_bytes(std::array::from_fn::<_, NAME_LEN, _>(|i| token[i]));
    SockAddr::unix(format!("\0oxmpi-{name:032x}"))
}

fn unix_socket() -> io::Result<Socket> {
    crate::namespace::socket(Domain::UNIX, Type::STREAM)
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

/// Sends a short message on a socket. A Unix socket can carry a descriptor with it.
pub fn send(
    socket: BorrowedFd<'_>,
    bytes: &[u8],
    descriptor: Option<BorrowedFd<'_>>,
) -> io::Result<()> {
    let rights = descriptor.map(|it| [it.as_raw_fd()]);
    let rights = rights.as_ref().map(|it| ControlMessage::ScmRights(it));
    let (socket, flags) = (socket.as_raw_fd(), MsgFlags::MSG_NOSIGNAL);
    let message = [IoSlice::new(bytes)];
    let sent = uninterrupted(|| sendmsg::<()>(socket, &message, rights.as_slice(), flags, None))?;
    (sent == bytes.len())
        .then_some(())
        .ok_or(ErrorKind::WriteZero.into())
}

/// Reads once from a socket. Returns the number of bytes, and the descriptor that came with them.
pub fn receive(socket: BorrowedFd<'_>, buffer: &mut [u8]) -> io::Result<(usize, Option<OwnedFd>)> {
    let mut control = nix::cmsg_space!(RawFd);
    let (len, received) = uninterrupted(|| {
        let (mut buffer, flags) = ([IoSliceMut::new(buffer)], MsgFlags::MSG_CMSG_CLOEXEC);
        let message = recvmsg::<()>(socket.as_raw_fd(), &mut buffer, Some(&mut control), flags)?;
        // The kernel cuts the control data short if this process can open no more descriptors.
        let mut received = message.cmsgs().map_err(|_| Errno::EMFILE)?;
        Ok((message.bytes, received.next()))
    })?;
    let Some(ControlMessageOwned::ScmRights(rights)) = received else {
        return Ok((len, None));
    };
    // SAFETY: the kernel has just made these descriptors, and nothing else knows them.
    let own = |fd| unsafe { OwnedFd::from_raw_fd(fd) };
    Ok((len, Vec::from_iter(rights.into_iter().map(own)).pop()))
}

/// Polls for a moment, until `socket` is readable. The other side usually answers within that time,
/// and a sleep would take longer than the whole hand-off.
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
    token: [u8; TOKEN_LEN],
}

impl Offer {
    /// Starts to listen.
    pub fn new() -> io::Result<Self> {
        let (token, listener) = (random()?, unix_socket()?);
        listener.bind(&address(&token)?)?;
        listener.listen(i32::MAX)?;
        let listener = listener.into();
        Ok(Self { listener, token })
    }

    /// What a process needs in order to [`claim`] the descriptor.
    pub fn token(&self) -> &[u8] {
        &self.token
    }

    /// Gives `descriptor` to `takers` clients that have the token. Any other client is dropped.
    pub fn serve(self, descriptor: BorrowedFd<'_>, mut takers: usize) -> io::Result<()> {
        while takers > 0 {
            takers -= usize::from(self.serve_one(descriptor, None)?);
        }
        Ok(())
    }

    /// Waits up to `limit` for one caller, and says whether a token holder has got `descriptor`.
    pub fn serve_one(
        &self,
        descriptor: BorrowedFd<'_>,
        limit: Option<Duration>,
    ) -> io::Result<bool> {
        linger(&self.listener);
        if let Some(limit) = limit {
            let mut listener = [PollFd::new(self.listener.as_fd(), PollFlags::POLLIN)];
            let limit = PollTimeout::try_from(limit).unwrap_or(PollTimeout::MAX);
            if uninterrupted(|| poll(&mut listener, limit))? == 0 {
                return Ok(false);
            }
        }
        let (mut stream, _) = self.listener.accept()?;
        linger(&stream);
        stream.set_read_timeout(Some(PATIENCE))?;
        let mut shown = [0; TOKEN_LEN];
        let has_token =
            is_same_user(&stream)? && stream.read_exact(&mut shown).is_ok() && shown == self.token;
        if has_token {
            send(stream.as_fd(), &[0], Some(descriptor))?;
        }
        Ok(has_token)
    }
}

/// Fetches the descriptor of the [`Offer`] that issued `token`.
pub fn claim(token: &[u8]) -> io::Result<OwnedFd> {
    let token = token.try_into().map_err(io::Error::other)?;
    let (socket, address) = (unix_socket()?, address(token)?);
    while let Err(cause) = socket.connect(&address) {
        match cause.kind() {
            ErrorKind::Interrupted => {}
            ErrorKind::ConnectionRefused => return Err(io::Error::new(cause.kind(), UNREACHABLE)),
            _ => return Err(cause),
        }
    }
    let mut stream = UnixStream::from(socket);
    if !is_same_user(&stream)? {
        return Err(io::Error::other("that process belongs to another user"));
    }
    stream.write_all(token)?;
    linger(&stream);
    let (_, descriptor) = receive(stream.as_fd(), &mut [0])?;
    descriptor.ok_or_else(|| io::Error::other("that process closed the connection"))
}

#[cfg(test)]
mod tests {
    use std::os::fd::AsFd;

    use super::*;

    #[test]
    fn only_token_holders_get_the_descriptor() {
        let memory = crate::mapping::create("test", 123).unwrap();
        let offer = Offer::new().unwrap();
        let token = offer.token().to_vec();
        let server = std::thread::spawn(move || offer.serve(memory.as_fd(), 1));
        let mut forged = token.clone();
        forged[NAME_LEN] ^= 1;
        assert!(claim(&forged).is_err());
        let file = std::fs::File::from(claim(&token).unwrap());
        assert_eq!(file.metadata().unwrap().len(), 123);
        server.join().unwrap().unwrap();
    }
}
