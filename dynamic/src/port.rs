//! Ports: sockets on which one job's leader waits for another's (MPI 5.0, section 11.9.2).
//!
//! A client says its password, and the server answers with its own once it accepts. The client then
//! confirms, so a server never takes a client that has given up.

use std::collections::{BTreeMap, VecDeque};
use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::AsFd;
use std::str::FromStr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use nix::poll::{PollFd, PollFlags};
use oxmpi_engine::job;
use oxmpi_engine::sockets::{SocketWait, receive_some};
use oxmpi_env::settings;
use oxmpi_objects::info::Info;
use oxmpi_process::{Result, error};
use oxmpi_sys::mutex::Mutex;
use oxmpi_sys::{interfaces, sentinel};
use socket2::{SockRef, Socket};

use crate::port_name::{Password, PortName};

/// Past this many callers that have yet to say a password, the oldest is dropped.
const MOST_SILENT: usize = 64;
/// How long an address has to answer before the next is tried.
const ADDRESS_TIME: Duration = Duration::from_secs(5);
/// How long a client that was welcomed has to confirm.
const CONFIRMATION_TIME: Duration = Duration::from_secs(30);
const CONFIRMATION: &[u8] = b"!";

/// The program's open ports, by name.
static OPEN: Mutex<BTreeMap<Vec<u8>, Arc<Port>>> = Mutex::new(BTreeMap::new());

/// A socket that listens until it is dropped.
pub(crate) struct Port {
    pub name: PortName,
    listener: Socket,
    /// Each with as much of a password as it has sent.
    silent: Mutex<VecDeque<(Socket, Vec<u8>)>>,
    is_closed: AtomicBool,
}

/// The value of a hint, if it is given.
pub(crate) fn hint<T: FromStr>(hints: Option<&Info>, key: &str) -> Result<Option<T>> {
    let Some(value) = hints.and_then(|hints| hints.get(key)) else {
        return Ok(None);
    };
    let (text, shown) = (str::from_utf8(&value).ok(), value.escape_ascii());
    let parsed = text.and_then(|text| text.trim().parse().ok()).map(Some);
    parsed.ok_or_else(|| {
        error!(
            InfoValue,
            "the info key {key} cannot have the value \"{shown}\""
        )
    })
}

/// Opens a port, and returns its name. The hints `ip_address` and `ip_port` say where.
pub fn open(hints: Option<&Info>) -> Result<String> {
    job::running()?;
    let port = Port::open(hints)?;
    let name = port.name.encode();
    OPEN.lock().insert(name.clone().into(), Arc::new(port));
    Ok(name)
}

/// Closes a port. The clients that were waiting on it fail.
pub fn close(name: &[u8]) -> Result<()> {
    find(name)?.is_closed.store(true, Ordering::Relaxed);
    OPEN.lock().remove(name);
    Ok(())
}

/// Whether the program has a port open, through which another job may yet call.
pub fn is_any_open() -> bool {
    !OPEN.lock().is_empty()
}

pub(crate) fn close_all() {
    OPEN.lock().clear();
}

pub(crate) fn find(name: &[u8]) -> Result<Arc<Port>> {
    let found = OPEN.lock().get(name).cloned();
    found.ok_or_else(|| error!(Port, "this process has no open port of that name; only the one that called MPI_Open_port can use it here"))
}

fn new_socket(address: SocketAddr) -> io::Result<Socket> {
    let socket = oxmpi_sys::namespace::tcp_socket(address)?;
    // Accepted sockets inherit both.
    socket.set_tcp_nodelay(true)?;
    let timeout = settings::LINK_TIMEOUT.get().map_err(io::Error::other)?;
    let timeout = Duration::from_secs(timeout.get() as u64);
    sentinel::keep_alive(SockRef::from(&socket), timeout)?;
    Ok(socket)
}

fn password() -> io::Result<Password> {
    let mut bytes = [0; size_of::<Password>()];
    getrandom::fill(&mut bytes).map_err(|cause| io::Error::other(cause.to_string()))?;
    Ok(Password::from_le_bytes(bytes))
}

/// One comparison of integers, whose time does not tell how much was right.
fn is_password(said: &[u8], password: Password) -> bool {
    said.try_into()
        .is_ok_and(|said| Password::from_le_bytes(said) == password)
}

impl Port {
    pub fn open(hints: Option<&Info>) -> Result<Self> {
        Self::listen(
            hint(hints, "ip_address")?,
            hint(hints, "ip_port")?.unwrap_or(0),
        )
        .map_err(|cause| error!(Port, "cannot open a port: {cause}"))
    }

    fn listen(wanted: Option<IpAddr>, port: u16) -> io::Result<Self> {
        let interface = settings::IFACE.get().map_err(io::Error::other)?;
        let own = interfaces::list(interface.as_deref())?;
        let own: Vec<_> = own.iter().map(|it| it.address).collect();
        let only = wanted
            .filter(|it| !it.is_unspecified())
            .or(interface.map(|_| own[0]));
        let address = match only {
            Some(address) => address,
            None if own.iter().any(IpAddr::is_ipv6) => Ipv6Addr::UNSPECIFIED.into(),
            None => Ipv4Addr::UNSPECIFIED.into(),
        };
        let address = SocketAddr::new(address, port);
        let listener = new_socket(address)?;
        if address.is_ipv6() {
            listener.set_only_v6(false)?;
        }
        listener.set_reuse_address(true)?;
        listener.bind(&address.into())?;
        listener.listen(i32::MAX)?;
        let name = PortName {
            client: password()?,
            server: password()?,
            port: listener
                .local_addr()?
                .as_socket()
                .map_or(port, |it| it.port()),
            addresses: only.map_or(own, |address| vec![address]),
        };
        Ok(Self {
            name,
            listener,
            silent: Mutex::default(),
            is_closed: AtomicBool::new(false),
        })
    }

    /// Waits for a client that knows the name.
    pub fn accept(&self) -> io::Result<Socket> {
        let (mut waiter, mut silent) = (SocketWait::default(), self.silent.lock());
        while !self.is_closed.load(Ordering::Relaxed) {
            if let Some(client) = self.next_client(&mut silent) {
                let welcome = self.name.server.to_le_bytes();
                let mut patience = SocketWait::lasting(Some(CONFIRMATION_TIME));
                match patience.exchange(&client, &welcome, CONFIRMATION.len()) {
                    Ok(_) => return Ok(client),
                    Err(_) => continue,
                }
            }
            match self.listener.accept() {
                Ok((caller, _)) => {
                    if silent.len() == MOST_SILENT {
                        silent.pop_front();
                    }
                    silent.push_back((caller, Vec::new()));
                }
                Err(cause) if matches!(cause.raw_os_error(), Some(libc::EMFILE | libc::ENFILE)) => {
                    silent.pop_front().ok_or(cause)?;
                }
                // The other failures are those of one caller.
                Err(_) => {}
            }
            let sockets = silent
                .iter()
                .map(|(caller, _)| caller)
                .chain([&self.listener]);
            waiter.wait(&mut Vec::from_iter(
                sockets.map(|it| PollFd::new(it.as_fd(), PollFlags::POLLIN)),
            ))?;
        }
        Err(io::Error::other("the port was closed"))
    }

    /// The first caller to have said the password. Those that said anything else are dropped.
    fn next_client(&self, silent: &mut VecDeque<(Socket, Vec<u8>)>) -> Option<Socket> {
        const LEN: usize = size_of::<Password>();
        silent.retain_mut(|(caller, said)| {
            receive_some(caller, said, LEN).is_ok()
                && (said.len() < LEN || is_password(said, self.name.client))
        });
        let first = silent.iter().position(|(_, said)| said.len() == LEN)?;
        silent.remove(first).map(|(client, _)| client)
    }
}

/// Waits, for at most `limit`, until the port's owner accepts this process.
pub(crate) fn call(name: &PortName, limit: Option<Duration>) -> io::Result<Socket> {
    let (mut waiter, mut causes) = (SocketWait::lasting(limit), Vec::new());
    for address in interfaces::worth_trying(&interfaces::list(None)?, &name.addresses, false) {
        let address = SocketAddr::new(address, name.port);
        let patience = limit.map_or(ADDRESS_TIME, |limit| limit.min(ADDRESS_TIME));
        let cause = match reach(address, patience).map(|socket| greet(socket, name, &mut waiter)) {
            Ok(Ok(socket)) => return Ok(socket),
            Ok(Err(cause)) if cause.kind() == ErrorKind::TimedOut => {
                let seconds = limit.unwrap_or_default().as_secs_f64();
                return Err(io::Error::other(format!(
                    "the server at {address} did not call MPI_Comm_accept within {seconds} s; \
                     the info key timeout or OXMPI_CONNECT_TIMEOUT gives it longer"
                )));
            }
            Ok(Err(cause)) | Err(cause) => cause,
        };
        causes.push(format!("{address}: {cause}"));
    }
    Err(io::Error::other(causes.join("; ")))
}

fn reach(address: SocketAddr, limit: Duration) -> io::Result<Socket> {
    let (socket, mut waiter) = (new_socket(address)?, SocketWait::lasting(Some(limit)));
    match socket.connect(&address.into()) {
        Err(cause) if cause.raw_os_error() != Some(libc::EINPROGRESS) => return Err(cause),
        _ => while !waiter.wait(&mut [PollFd::new(socket.as_fd(), PollFlags::POLLOUT)])? {},
    }
    socket.take_error()?.map_or(Ok(socket), Err)
}

fn greet(socket: Socket, name: &PortName, waiter: &mut SocketWait) -> io::Result<Socket> {
    let answer = waiter.exchange(&socket, &name.client.to_le_bytes(), size_of::<Password>())?;
    if !is_password(&answer, name.server) {
        return Err(io::Error::other("another program listens there"));
    }
    SocketWait::default().exchange(&socket, CONFIRMATION, 0)?;
    Ok(socket)
}
