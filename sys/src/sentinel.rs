//! Uses TCP keep-alive to find out whether another host can still be reached.
//!
//! A process that computes, or is stopped, sends nothing, but its kernel answers keep-alive probes.
//! Those are sent only on a connection with no data waiting. A *sentinel* is a connection that
//! never carries data: it gets an error, and becomes readable, when the other process has gone or
//! the link is cut.

use std::io;
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use socket2::{SockRef, TcpKeepalive};

/// The kernel's limit on the two times of a keep-alive, in seconds.
const LONGEST: u64 = 32_767;

/// How often to check for a peer that has stopped acknowledging. A sentinel that is opened at the
/// second check then still reports within `timeout`.
pub fn look_interval(timeout: Duration) -> Duration {
    timeout / 15
}

/// Raises the soft limit on descriptors if a job of this size may need it. The usual limit is only
/// 1024.
pub fn allow_descriptors(ranks: usize) -> nix::Result<()> {
    let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
    let wanted = 3 * ranks as u64;
    if wanted > soft / 2 {
        setrlimit(Resource::RLIMIT_NOFILE, hard.min(soft + wanted), hard)?;
    }
    Ok(())
}

/// Makes an idle connection fail after half of `timeout` without an answer, which leaves the job
/// time to end.
pub fn keep_alive(socket: SockRef<'_>, timeout: Duration) -> io::Result<()> {
    let part = |divisor: u64| (timeout.as_secs() / divisor).clamp(1, LONGEST);
    // Many probes, so that a link which only loses some packets is not taken for a cut one.
    let probes = TcpKeepalive::new()
        .with_time(Duration::from_secs(part(6)))
        .with_interval(Duration::from_secs(part(30)))
        .with_retries((part(3) / part(30)) as u32);
    socket.set_tcp_keepalive(&probes)
}

/// Starts a nonblocking connection to a listening socket, which need not accept it.
pub fn open(address: SocketAddr, timeout: Duration) -> io::Result<TcpStream> {
    let socket = crate::namespace::tcp_socket(address)?;
    keep_alive(SockRef::from(&socket), timeout)?;
    // This limits the time to connect. It does not suit a connection with data, which it would also
    // end for merely being full.
    socket.set_tcp_user_timeout(Some(timeout / 2))?;
    match socket.connect(&address.into()) {
        Err(error) if error.raw_os_error() != Some(libc::EINPROGRESS) => Err(error),
        _ => Ok(socket.into()),
    }
}

/// How many of the bytes written to a connection the other kernel has not acknowledged.
pub fn unacknowledged(socket: &impl std::os::fd::AsRawFd) -> io::Result<usize> {
    let mut bytes: libc::c_int = 0;
    // SAFETY: this request, SIOCOUTQ on a socket, writes one int.
    nix::errno::Errno::result(unsafe {
        libc::ioctl(socket.as_raw_fd(), libc::TIOCOUTQ, &mut bytes)
    })?;
    Ok(bytes as usize)
}

/// Whether data, or probes of a full window, have gone unanswered, with no answer for `limit`.
pub fn is_silent(socket: &impl std::os::fd::AsRawFd, limit: Duration) -> io::Result<bool> {
    // SAFETY: it is all integers.
    let mut info: libc::tcp_info = unsafe { std::mem::zeroed() };
    let mut len = size_of_val(&info) as libc::socklen_t;
    let (socket, into) = (socket.as_raw_fd(), (&raw mut info).cast());
    // SAFETY: the kernel writes at most `len` bytes.
    let result =
        unsafe { libc::getsockopt(socket, libc::IPPROTO_TCP, libc::TCP_INFO, into, &mut len) };
    nix::errno::Errno::result(result)?;
    let is_retrying = info.tcpi_retransmits.max(info.tcpi_probes) >= 3;
    Ok(is_retrying && Duration::from_millis(info.tcpi_last_ack_recv.into()) >= limit)
}
