//! Connecting two jobs that are both running (MPI 5.0, section 11.9).

use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::time::Duration;

use nix::sys::socket::{SockType, getsockopt, sockopt};
use oxmpi_comm::comm::{self, Comm};
use oxmpi_objects::Handle;
use oxmpi_objects::info::Info;
use oxmpi_process::{Error, ErrorClass, Result, ensure, error};

use socket2::Socket;

use crate::leader_socket::LeaderSocket;
use crate::port;
use crate::port_name::PortName;

oxmpi_env::settings! {
    /// Seconds that MPI_Comm_connect waits to be accepted; 0 waits for ever.
    CONNECT_TIMEOUT: u64 = "180";
}

/// MPICH's names for [`CONNECT_TIMEOUT`].
const MPICH_TIMEOUTS: [&str; 2] = [
    "MPIR_CVAR_CH3_COMM_CONNECT_TIMEOUT",
    "MPIR_CVAR_CH4_COMM_CONNECT_TIMEOUT",
];

fn connect_timeout(hints: Option<&Info>) -> Result<Option<Duration>> {
    let seconds = match port::hint::<f64>(hints, "timeout")? {
        Some(seconds) => seconds,
        None => {
            let setting = CONNECT_TIMEOUT;
            let value = [setting.name]
                .into_iter()
                .chain(MPICH_TIMEOUTS)
                .find_map(std::env::var_os);
            setting
                .parse(&value.unwrap_or_default())
                .map_err(|cause| error!(Other, "{cause}"))? as f64
        }
    };
    Ok(Duration::try_from_secs_f64(seconds)
        .ok()
        .filter(|limit| !limit.is_zero()))
}

pub(crate) fn check_root(comm: &Comm, root: i32) -> Result<usize> {
    (comm.group().check_rank(root)).map_err(|cause| Error::new(ErrorClass::Root, cause))
}

/// Waits for a group to connect. Only the root, which must have opened it, calls `port`.
pub fn accept<'a>(
    comm: &Comm,
    root: i32,
    port: impl FnOnce() -> Result<&'a [u8]>,
) -> Result<Handle<Comm>> {
    meet(comm, root, || {
        let socket = port::find(port()?)?.accept();
        socket.map_err(|cause| error!(Port, "cannot accept a client: {cause}"))
    })
}

/// Connects to the group that accepts on a port. Only the root calls `port`, for a name and hints.
pub fn connect<'a>(
    comm: &Comm,
    root: i32,
    port: impl FnOnce() -> Result<(&'a [u8], Option<Arc<Info>>)>,
) -> Result<Handle<Comm>> {
    meet(comm, root, || {
        let (name, hints) = port()?;
        let socket = port::call(&PortName::decode(name)?, connect_timeout(hints.as_deref())?);
        socket.map_err(|cause| error!(Port, "cannot connect to the port: {cause}"))
    })
}

/// Joins `comm` to the group at the other end of the socket that the root opens.
fn meet(comm: &Comm, root: i32, open: impl FnOnce() -> Result<Socket>) -> Result<Handle<Comm>> {
    let bridge = || Ok(LeaderSocket(open()?, ErrorClass::Port));
    let (own, root) = (comm.team()?, check_root(comm, root)?);
    comm.bridge_to(own, root, ErrorClass::Port, bridge)
}

/// Makes an intercommunicator with the process at the other end of `socket`, and leaves no data unread on it.
pub fn join(socket: BorrowedFd<'_>) -> Result<Handle<Comm>> {
    let is_stream = getsockopt(&socket, sockopt::SockType) == Ok(SockType::Stream);
    ensure!(is_stream, Arg, "fd is not a stream socket");
    // With only sessions open there is no `MPI_COMM_SELF`.
    let own = comm::SELF.get().or_else(|_| comm::of_process())?;
    own.bridge_to(own.team()?, 0, ErrorClass::Other, || {
        Ok(LeaderSocket(socket, ErrorClass::Other))
    })
}
