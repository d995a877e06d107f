//! Sockets for a process that is in another network namespace than its launcher, as in a container.
//!
//! A socket stays in the namespace in which it was made, whoever holds it. So the launcher makes
//! sockets for such a process, which can then reach the launcher's other processes as usual.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::MetadataExt;

use parking_lot::Mutex;
use socket2::{Domain, SockRef, Socket, Type};

use crate::handoff::{self, receive, send};
use crate::interfaces::{self, Interface};

/// Identifies this process's namespace of a `kind`, such as `net`. It is 0 if that is unknown.
pub fn id(kind: &str) -> u64 {
    std::fs::metadata(format!("/proc/self/ns/{kind}")).map_or(0, |it| it.ino())
}

/// The sockets that a launcher makes. A request is one byte: an index here, or [`INTERFACES`].
/// Its reply is an error number, and then the socket or the list.
const KINDS: [(Domain, Type); 5] = [
    (Domain::UNIX, Type::STREAM),
    (Domain::IPV4, Type::STREAM),
    (Domain::IPV4, Type::DGRAM),
    (Domain::IPV6, Type::STREAM),
    (Domain::IPV6, Type::DGRAM),
];
const INTERFACES: u8 = u8::MAX;

/// Room for a thousand addresses.
const LONGEST_REPLY: usize = 64 << 10;

struct Launcher {
    channel: Socket,
    /// Whether this process's namespace has no network, so that IP sockets too must be the launcher's.
    provides_network: bool,
}

static LAUNCHER: Mutex<Option<Launcher>> = Mutex::new(None);

/// Whether the Unix stream socket `socket` was made in another network namespace than this thread's.
fn is_from_elsewhere(socket: SockRef<'_>) -> io::Result<bool> {
    // Each namespace has its own abstract names, so a second socket can bind the same name only in
    // another namespace.
    if socket.local_addr()?.is_unnamed() {
        socket.bind(&handoff::address(&handoff::random()?)?)?;
    }
    let name = socket.local_addr()?;
    let second = Socket::new(Domain::UNIX, Type::STREAM, None)?;
    Ok(name.as_abstract_namespace().is_some() && second.bind(&name).is_ok())
}

/// If `connection`, a socket that the launcher made, is from another namespace, this process gets
/// its sockets from the launcher from now on. The caller must pass the returned descriptor to the
/// launcher, for [`serve`]. If the launcher just closes it, this process goes on making its own
/// sockets.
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
    if receive(channel, &mut request)?.0 == 0 {
        return Err(ErrorKind::UnexpectedEof.into());
    }
    match answer(request[0]) {
        Ok((text, socket)) => {
            let reply = [&0_i32.to_ne_bytes(), text.as_bytes()].concat();
            send(channel, &reply, socket.as_ref().map(AsFd::as_fd))
        }
        Err(cause) => {
            let code = cause.raw_os_error().unwrap_or(libc::EINVAL);
            send(channel, &code.to_ne_bytes(), None)
        }
    }
}

fn answer(request: u8) -> io::Result<(String, Option<Socket>)> {
    if request == INTERFACES {
        let all = interfaces::of_this_namespace()?;
        return Ok((all.iter().map(encode).collect(), None));
    }
    let &(domain, kind) = (KINDS.get(usize::from(request))).ok_or(ErrorKind::InvalidInput)?;
    Ok((String::new(), Some(Socket::new(domain, kind, None)?)))
}

/// The launcher's reply, or `None` if this process should use its own namespace.
fn ask(request: u8, is_for_network: bool) -> io::Result<Option<(Vec<u8>, Option<OwnedFd>)>> {
    let launcher = LAUNCHER.lock();
    let channel = match &*launcher {
        Some(it) if it.provides_network || !is_for_network => it.channel.as_fd(),
        _ => return Ok(None),
    };
    let mut reply = vec![0; LONGEST_REPLY];
    let received = send(channel, &[request], None).and_then(|()| receive(channel, &mut reply));
    // Another launcher than ours has closed the channel, which shows in one of three ways.
    let closed = [ErrorKind::BrokenPipe, ErrorKind::ConnectionReset];
    let (len, socket) = match received {
        Err(cause) if closed.contains(&cause.kind()) => return Ok(None),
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

/// A Unix stream, TCP or UDP socket that can reach the launcher's other processes. The first shares
/// their abstract names, and the others are on the network that [`interfaces::list`] describes.
pub fn socket(domain: Domain, kind: Type) -> io::Result<Socket> {
    if let Some(index) = KINDS.iter().position(|&it| it == (domain, kind))
        && let Some((_, Some(socket))) = ask(index as u8, domain != Domain::UNIX)?
    {
        return Ok(socket.into());
    }
    Socket::new(domain, kind, None)
}

/// A nonblocking TCP [`socket`] for `address`.
pub fn tcp_socket(address: SocketAddr) -> io::Result<Socket> {
    let socket = socket(Domain::for_address(address), Type::STREAM)?;
    socket.set_nonblocking(true)?;
    Ok(socket)
}

/// The launcher's interfaces, if this process uses those.
pub(crate) fn launchers_interfaces() -> io::Result<Option<Vec<Interface>>> {
    let list = |text: &[u8]| {
        String::from_utf8_lossy(text)
            .lines()
            .filter_map(decode)
            .collect()
    };
    Ok(ask(INTERFACES, true)?.map(|(text, _)| list(&text)))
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
