//! The system calls that move datagrams, many at a time.
#![allow(unsafe_code)]

use std::io;
use std::net::{IpAddr, Ipv6Addr, SocketAddr, UdpSocket};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};

use libc::{IPPROTO_IP, IPPROTO_IPV6, c_int};
use nix::errno::Errno;
use nix::sys::socket::{getsockopt, setsockopt, sockopt};
use nix::{getsockopt_impl, setsockopt_impl, sockopt_impl};
use oxmpi_sys::namespace;
use socket2::{Domain, SockAddr, SockAddrStorage, Type};

/// The most bytes in a datagram, or in a *train*: a batch of datagrams that the kernel segments or
/// coalesces (GSO, GRO). It suits both versions of IP.
pub const MAX_TRAIN: usize = 65_487;

/// The most datagrams in a train, on kernels before 6.9.
pub const MAX_SEGMENTS: usize = 64;

/// Every IPv6 path carries a datagram of this length.
pub const SAFE_DATAGRAM: usize = 1232;

/// The kernel cuts this down to `net.core.rmem_max` or `wmem_max`.
const WANTED_BUFFER: usize = 16 << 20;

// The options that nix lacks.
sockopt_impl!(
    MtuDiscovery,
    SetOnly,
    IPPROTO_IP,
    libc::IP_MTU_DISCOVER,
    c_int
);
sockopt_impl!(
    MtuDiscoveryV6,
    SetOnly,
    IPPROTO_IPV6,
    libc::IPV6_MTU_DISCOVER,
    c_int
);
sockopt_impl!(MtuV6, GetOnly, IPPROTO_IPV6, libc::IPV6_MTU, c_int);

/// Datagrams for one address, back to back. All but the last are `segment` bytes long.
pub struct Train<'a> {
    pub to: &'a SockAddr,
    pub bytes: &'a [u8],
    pub segment: usize,
}

/// A train that has arrived.
pub struct Arrival {
    pub from: SockAddr,
    pub len: usize,
    pub segment: usize,
}

/// A control message with one number.
#[repr(C)]
struct Control<T> {
    header: libc::cmsghdr,
    value: T,
}

impl<T> Control<T> {
    const LEN: usize = size_of::<libc::cmsghdr>() + size_of::<T>();

    fn new(kind: c_int, value: T) -> Self {
        // SAFETY: zero is valid for each field.
        let mut header: libc::cmsghdr = unsafe { std::mem::zeroed() };
        (header.cmsg_len, header.cmsg_level, header.cmsg_type) =
            (Self::LEN as _, libc::SOL_UDP, kind);
        Self { header, value }
    }
}

/// A nonblocking socket that never fragments.
pub struct Socket {
    socket: socket2::Socket,
    is_ipv6: bool,
}

/// A socket for `address`. The unspecified IPv6 address takes IPv4 too.
pub fn bind(address: SocketAddr, kind: Type) -> io::Result<socket2::Socket> {
    let socket = namespace::socket(Domain::for_address(address), kind)?;
    socket.set_nonblocking(true)?;
    if address.ip() == Ipv6Addr::UNSPECIFIED {
        socket.set_only_v6(false)?;
    }
    socket.bind(&address.into())?;
    Ok(socket)
}

impl Socket {
    pub fn bind(address: SocketAddr) -> io::Result<Self> {
        let (socket, is_ipv6) = (bind(address, Type::DGRAM)?, address.is_ipv6());
        socket.set_recv_buffer_size(WANTED_BUFFER)?;
        socket.set_send_buffer_size(WANTED_BUFFER)?;
        setsockopt(&socket, MtuDiscovery, &libc::IP_PMTUDISC_DO)?;
        if is_ipv6 {
            setsockopt(&socket, MtuDiscoveryV6, &libc::IPV6_PMTUDISC_DO)?;
        }
        // A kernel before 5.0 refuses, and gives the datagrams one by one.
        let _ = setsockopt(&socket, sockopt::UdpGroSegment, &true);
        Ok(Self { socket, is_ipv6 })
    }

    /// Whether the kernel takes a train of more than one datagram, as it does from 4.18.
    pub fn takes_trains(&self) -> bool {
        getsockopt(&self.socket, sockopt::UdpGsoSegment).is_ok()
    }

    /// How much the kernel keeps for us, its own bookkeeping included.
    pub fn buffer(&self) -> io::Result<usize> {
        self.socket.recv_buffer_size()
    }

    /// `address` in the form that this socket takes.
    pub fn target(&self, address: SocketAddr) -> SockAddr {
        match address.ip() {
            IpAddr::V4(ip) if self.is_ipv6 => {
                SocketAddr::from((ip.to_ipv6_mapped(), address.port())).into()
            }
            _ => address.into(),
        }
    }

    /// Sends the first of `trains` and as many more as it can, and returns how many.
    pub fn send<'a>(&self, trains: impl Iterator<Item = Train<'a>>) -> Result<usize, Errno> {
        const MOST: usize = 32;
        let mut parts = [const { None }; MOST];
        let mut messages = [const { std::mem::MaybeUninit::<libc::mmsghdr>::uninit() }; MOST];
        let mut count = 0;
        for (part, train) in parts.iter_mut().zip(trains) {
            let control = Control::new(libc::UDP_SEGMENT, train.segment as u16);
            let (bytes, control) = part.insert((io::IoSlice::new(train.bytes), control));
            // SAFETY: zero is valid for each field.
            let message = &mut messages[count].write(unsafe { std::mem::zeroed() }).msg_hdr;
            (message.msg_name, message.msg_namelen) =
                (train.to.as_ptr().cast_mut().cast(), train.to.len());
            (message.msg_iov, message.msg_iovlen) = (std::ptr::from_mut(bytes).cast(), 1);
            if train.bytes.len() > train.segment {
                message.msg_controllen = size_of_val(control) as _;
                message.msg_control = std::ptr::from_mut(control).cast();
            }
            count += 1;
        }
        // SAFETY: that many messages are written, and what they point to outlives the call. An
        // `IoSlice` is laid out as an `iovec`.
        let sent = unsafe {
            libc::sendmmsg(
                self.socket.as_raw_fd(),
                messages.as_mut_ptr().cast(),
                count as _,
                0,
            )
        };
        Errno::result(sent).map(|sent| sent as usize)
    }

    /// Takes the next train, if one has come. `buffer` must hold 64 KiB.
    pub fn receive(&self, buffer: &mut [u8]) -> Option<Arrival> {
        let mut bytes = io::IoSliceMut::new(buffer);
        let mut control = Control::<c_int>::new(0, 0);
        let mut from = SockAddrStorage::zeroed();
        // SAFETY: zero is valid for each field.
        let mut message: libc::msghdr = unsafe { std::mem::zeroed() };
        (message.msg_namelen, message.msg_name) = (from.size_of(), (&raw mut from).cast());
        (message.msg_iov, message.msg_iovlen) = ((&raw mut bytes).cast(), 1);
        (message.msg_controllen, message.msg_control) =
            (size_of_val(&control) as _, (&raw mut control).cast());
        // SAFETY: each pointer leads to as many bytes as is stated, and those outlive the call.
        let len = unsafe { libc::recvmsg(self.socket.as_raw_fd(), &mut message, 0) };
        // A socket that is not connected has no errors of its own to report.
        let len = usize::try_from(len).ok()?;
        let is_train = control.header.cmsg_type == libc::UDP_GRO;
        Some(Arrival {
            // SAFETY: the kernel has written an address of this length.
            from: unsafe { SockAddr::new(from, message.msg_namelen) },
            len,
            segment: if is_train {
                control.value as usize
            } else {
                len
            }
            .max(1),
        })
    }
}

impl AsFd for Socket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

/// The longest datagram that the route to `address` carries whole, or `None` if there is no route.
pub fn longest_datagram(address: SocketAddr) -> Option<usize> {
    let Ok(socket) = namespace::socket(Domain::for_address(address), Type::DGRAM) else {
        return Some(SAFE_DATAGRAM);
    };
    // This only looks the route up.
    let socket = UdpSocket::from(socket);
    socket.connect(address).ok()?;
    let payload = match address {
        SocketAddr::V4(_) => getsockopt(&socket, sockopt::IpMtu).map(|mtu| mtu - 28),
        SocketAddr::V6(_) => getsockopt(&socket, MtuV6).map(|mtu| mtu - 48),
    };
    let known = payload.ok().and_then(|it| usize::try_from(it).ok());
    Some(known.unwrap_or(SAFE_DATAGRAM).clamp(512, MAX_TRAIN))
}
