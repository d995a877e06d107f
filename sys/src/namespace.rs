//! Sockets for a process that is in another network namespace than its launcher, as in a container.
//!
//! A socket stays in the namespace in which it was made, whoever holds it. So the launcher makes
//! sockets for such a process, which can then reach the launcher's other processes as usual.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use parking_lot::Mutex;
use socket2::{Domain, SockRef, Socket, Type};

use crate::handoff::{self, receive, send};
use crate::interfaces::{self, Interface};

/// A request is one of these bytes. Its reply is an error number, and then the socket or the list.
const UNIX: u8 = b'u';
const IPV4: u8 = b'4';
const IPV6: u8 = b'6';
const INTERFACES: u8 = b'i';

/// Room for a thousand addresses.
const LONGEST_REPLY: usize = 64 << 10;

struct Launcher {
    channel: Socket,
    /// Whether this process's namespace has no network, so that TCP too must use the launcher's.
    provides_network: bool,
}

static LAUNCHER: Mutex<Option<Launcher>> = Mutex::new(None);

/// Whether the Unix stream socket `socket` was made in another network namespace than this thread's.
fn is_from_elsewhere(socket: SockRef<'_>) -> io::Result<bool> {
    // Each namespace has its own abstract names, so only there can a second socket take the same one.
    if socket.local_addr()?.is_unnamed() {
        socket.bind(&handoff::address(&handoff::random()?)?)?;
    }
    let name = socket.local_addr()?;
    Ok(name.as_abstract_namespace().is_some() && make(UNIX)?.bind(&name).is_ok())
}

/// If `connection`, a socket that the launcher made, is from another namespace, starts to get
/// sockets from the launcher. The caller must pass it the result, for [`serve`]. If the launcher
/// just closes that, this process goes on making its own.
pub fn open_channel(connection: BorrowedFd<'_>) -> io::Result<Option<OwnedFd>> {
    if !is_from_elsewhere(SockRef::from(&connection)).unwrap_or(false) {
        return Ok(None);
    }
    let (channel, theirs) = Socket::pair(Domain::UNIX, Type::SEQPACKET, None)?;
    let own = interfaces::of_this_namespace()?;
    *LAUNCHER.lock() = Some(Launcher {
        channel,
        provides_network: own.iter().all(|it| it.address.is_loopback()),
    });
    Ok(Some(theirs.into()))
}

/// The launcher's side: answers the next request on a channel. It fails once that is closed.
pub fn serve(channel: BorrowedFd<'_>) -> io::Result<()> {
    let mut request = [0];
    let answer = match (receive(channel, &mut request)?.0, request) {
        (0, _) => return Err(ErrorKind::UnexpectedEof.into()),
        (_, [INTERFACES]) => interfaces::of_this_namespace()
            .map(|all| (all.iter().map(encode).collect::<String>(), None)),
        (_, [kind]) => make(kind).map(|socket| (String::new(), Some(socket))),
    };
    let (code, (text, socket)) = match answer {
        Ok(answer) => (0, answer),
        Err(cause) => (
            cause.raw_os_error().unwrap_or(libc::EIO),
            Default::default(),
        ),
    };
    let reply = [&code.to_ne_bytes(), text.as_bytes()].concat();
    send(channel, &reply, socket.as_ref().map(AsFd::as_fd))
}

fn make(kind: u8) -> io::Result<Socket> {
    match kind {
        UNIX => Socket::new(Domain::UNIX, Type::STREAM, None),
        IPV4 => Socket::new(Domain::IPV4, Type::STREAM.nonblocking(), None),
        IPV6 => Socket::new(Domain::IPV6, Type::STREAM.nonblocking(), None),
        _ => Err(ErrorKind::InvalidInput.into()),
    }
}

/// The launcher's reply, or `None` if this process should use its own namespace.
fn ask(request: u8) -> io::Result<Option<(Vec<u8>, Option<OwnedFd>)>> {
    let launcher = LAUNCHER.lock();
    let Some(launcher) = (launcher.as_ref()).filter(|it| request == UNIX || it.provides_network)
    else {
        return Ok(None);
    };
    let (channel, mut reply) = (launcher.channel.as_fd(), vec![0; LONGEST_REPLY]);
    let is_closed = |it: &io::Error| {
        matches!(
            it.kind(),
            ErrorKind::BrokenPipe | ErrorKind::ConnectionReset
        )
    };
    let (len, socket) =
        match send(channel, &[request], None).and_then(|()| receive(channel, &mut reply)) {
            Err(cause) if is_closed(&cause) => return Ok(None),
            received => received?,
        };
    let Some((&code, text)) = reply[..len].split_first_chunk() else {
        return Ok(None);
    };
    match i32::from_ne_bytes(code) {
        0 => Ok(Some((text.into(), socket))),
        code => Err(io::Error::from_raw_os_error(code)),
    }
}

fn socket(kind: u8) -> io::Result<Socket> {
    match ask(kind)? {
        Some((_, Some(socket))) => Ok(socket.into()),
        _ => make(kind),
    }
}

/// A Unix stream socket whose abstract names are those of the launcher's other processes.
pub(crate) fn unix_socket() -> io::Result<Socket> {
    socket(UNIX)
}

/// A nonblocking TCP socket for `address`, on the network that [`interfaces::list`] describes.
pub fn tcp_socket(address: SocketAddr) -> io::Result<Socket> {
    socket(if address.is_ipv4() { IPV4 } else { IPV6 })
}

/// The launcher's interfaces, if this process uses those.
pub(crate) fn launchers_interfaces() -> io::Result<Option<Vec<Interface>>> {
    let list = |text: &[u8]| {
        String::from_utf8_lossy(text)
            .lines()
            .filter_map(decode)
            .collect()
    };
    Ok(ask(INTERFACES)?.map(|(text, _)| list(&text)))
}

fn encode(it: &Interface) -> String {
    format!("{} {} {} {}\n", it.name, it.address, it.prefix, it.speed)
}

fn decode(line: &str) -> Option<Interface> {
    let mut words = line.split(' ');
    Some(Interface {
        name: words.next()?.into(),
        address: words.next()?.parse().ok()?,
        prefix: words.next()?.parse().ok()?,
        speed: words.next()?.parse().ok()?,
    })
}
