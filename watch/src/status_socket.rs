//! The socket on which a launcher reports its job's status, to its own user only. It has no file
//! and no port.

use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::time::Duration;

use nix::sys::socket::{getsockopt, sockopt::PeerCredentials};
use nix::unistd::geteuid;

use crate::threads::parent_of;

/// The start of a socket's name. The launcher's process id and a random number follow it.
const PREFIX: &str = "oxmpi-status-";

/// Past this many callers that wait for one answer, more are turned away.
const MOST_CALLERS: usize = 16;

/// How long a caller waits for a launcher that has been stopped.
const TIMEOUT: Duration = Duration::from_secs(20);

/// The launcher's side.
pub struct StatusSocket {
    listener: UnixListener,
    callers: Vec<UnixStream>,
}

impl AsFd for StatusSocket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.listener.as_fd()
    }
}

impl StatusSocket {
    /// Starts to listen.
    pub fn open() -> io::Result<Self> {
        let name = format!("{PREFIX}{}-{:x}", std::process::id(), getrandom::u64()?);
        let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(name)?)?;
        listener.set_nonblocking(true)?;
        Ok(Self {
            listener,
            callers: Vec::new(),
        })
    }

    /// Accepts one connection, and says whether it now waits for an answer. `None` if there is none.
    pub fn admit(&mut self) -> Option<bool> {
        let (caller, _) = self.listener.accept().ok()?;
        let is_own =
            getsockopt(&caller, PeerCredentials).is_ok_and(|it| it.uid() == geteuid().as_raw());
        let is_admitted = is_own && self.callers.len() < MOST_CALLERS;
        if is_admitted {
            self.callers.push(caller);
        }
        Some(is_admitted)
    }

    /// Answers those who wait. A status fits on a screen, and so in a socket's buffer.
    pub fn answer(&mut self, status: &str) {
        for mut caller in self.callers.drain(..) {
            let _ =
                (caller.set_nonblocking(true)).and_then(|()| caller.write_all(status.as_bytes()));
        }
    }
}

/// A launcher that runs on this host.
pub struct Launcher {
    /// Its process.
    pub pid: u32,
    socket: String,
}

/// Whether the process `pid` is this user's.
pub fn is_own(pid: u32) -> io::Result<bool> {
    Ok(std::fs::metadata(format!("/proc/{pid}"))?.uid() == geteuid().as_raw())
}

/// `pid`, the process that started it, and so on.
fn ancestors(pid: u32) -> impl Iterator<Item = u32> {
    std::iter::successors(Some(pid), |&pid| parent_of(pid))
}

impl Launcher {
    /// This user's launchers, in the order of their process ids.
    pub fn all() -> io::Result<Vec<Self>> {
        let sockets = std::fs::read("/proc/net/unix")?;
        let launcher = |line: &str| {
            let socket = line.rsplit_once(" @")?.1;
            let (pid, _) = socket.strip_prefix(PREFIX)?.split_once('-')?;
            let pid = pid.parse().ok()?;
            let socket = socket.into();
            is_own(pid).ok()?.then_some(Self { pid, socket })
        };
        let sockets = String::from_utf8_lossy(&sockets);
        let mut all: Vec<_> = sockets.lines().filter_map(launcher).collect();
        all.sort_by(|a, b| (a.pid, &a.socket).cmp(&(b.pid, &b.socket)));
        // A caller that is being served is listed under the same name.
        all.dedup_by(|a, b| a.socket == b.socket);
        Ok(all)
    }

    /// The launcher that is `pid` or has started it; or else those that `pid` has started.
    pub fn around(pid: u32) -> io::Result<Vec<Self>> {
        let mut all = Self::all()?;
        match ancestors(pid).find(|&above| all.iter().any(|it| it.pid == above)) {
            Some(nearest) => all.retain(|it| it.pid == nearest),
            None => all.retain(|it| ancestors(it.pid).any(|above| above == pid)),
        }
        Ok(all)
    }

    /// What its ranks are doing.
    pub fn status(&self) -> io::Result<String> {
        let mut stream = UnixStream::connect_addr(&SocketAddr::from_abstract_name(&self.socket)?)?;
        let failure = |cause: &str| Err(io::Error::other(cause));
        // Any process can bind such a name, so check who answers.
        let owner = getsockopt(&stream, PeerCredentials)?;
        if owner.uid() != geteuid().as_raw() || owner.pid() as u32 != self.pid {
            return failure("the process that answered is not its mpiexec");
        }
        stream.set_read_timeout(Some(TIMEOUT))?;
        let mut status = String::new();
        match stream.read_to_string(&mut status) {
            Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => {
                failure("it does not answer, and may have been stopped")
            }
            Ok(0) => failure("it is ending, or too many ask for its status at once"),
            result => result.map(|_| status),
        }
    }
}
