//! A listening port whose clients must first identify themselves, in one line.

use std::collections::VecDeque;
use std::io::{ErrorKind, Read};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream};
use std::ops::RangeInclusive;

use anyhow::{Context, Result, bail};
use socket2::{Domain, Socket, Type};

use crate::link::now;
use crate::poller::{Poller, Source};

/// The longest first line.
const MAX_LINE: usize = 256;

/// How many more connections than expected may be unidentified before the oldest is dropped.
const MAX_UNEXPECTED: usize = 64;

pub struct Listener {
    socket: TcpListener,
    source: Source,
    /// The connections that have not sent a whole line yet, oldest first.
    callers: VecDeque<(TcpStream, Vec<u8>)>,
    pub port: u16,
}

impl Listener {
    /// Listens on `address`, or on every address.
    pub fn open(
        address: Option<IpAddr>,
        ports: Option<&RangeInclusive<u16>>,
        poller: &mut Poller,
        source: Source,
    ) -> Result<Self> {
        let ports = ports.cloned().unwrap_or(0..=0);
        for port in ports.clone() {
            let listener = match address {
                Some(address) => listen(address, port),
                // The first takes IPv4 callers too, but a host may have no IPv6.
                None => listen(Ipv6Addr::UNSPECIFIED.into(), port)
                    .or_else(|_| listen(Ipv4Addr::UNSPECIFIED.into(), port)),
            };
            match listener {
                Err(error) if error.kind() == ErrorKind::AddrInUse => {}
                listener => {
                    let listener = listener.context("cannot open a port")?;
                    poller.watch(&listener, source)?;
                    let port = listener.local_addr()?.port();
                    return Ok(Self {
                        socket: listener,
                        source,
                        callers: VecDeque::new(),
                        port,
                    });
                }
            }
        }
        bail!("no port from {} to {} is free", ports.start(), ports.end())
    }

    /// Returns the connections that have sent a whole line, each with the bytes read from it.
    /// `expected` is the most connections that the job itself makes.
    pub fn admit(
        &mut self,
        poller: &mut Poller,
        expected: usize,
    ) -> Result<Vec<(TcpStream, Vec<u8>)>> {
        let accepted = now(self.socket.accept());
        let mut may_have_more = !matches!(accepted, Ok(None));
        match accepted {
            Ok(Some((stream, _))) => {
                stream.set_nonblocking(true)?;
                poller.watch(&stream, self.source)?;
                self.callers.push_back((stream, Vec::new()));
                if self.callers.len() > expected + MAX_UNEXPECTED {
                    self.callers.pop_front();
                }
            }
            Err(error) if error.raw_os_error() == Some(libc::EMFILE) => {
                let oldest = self.callers.pop_front().ok_or(error);
                oldest.context("cannot accept a connection")?;
            }
            // Other errors belong to a caller that has already gone.
            _ => {}
        }
        let mut admitted = Vec::new();
        for (mut stream, mut line) in std::mem::take(&mut self.callers) {
            let mut buffer = [0; MAX_LINE];
            match now(stream.read(&mut buffer)) {
                Ok(Some(0)) | Err(_) => continue,
                Ok(None) => {}
                Ok(Some(count)) => {
                    line.extend(&buffer[..count]);
                    may_have_more = true;
                }
            }
            if line.contains(&b'\n') {
                poller.forget(&stream)?;
                admitted.push((stream, line));
            } else if line.len() < MAX_LINE {
                self.callers.push_back((stream, line));
            }
        }
        if may_have_more {
            poller.requeue(self.source);
        }
        Ok(admitted)
    }
}

fn listen(address: IpAddr, port: u16) -> std::io::Result<TcpListener> {
    let address = SocketAddr::new(address, port);
    let domain = Domain::for_address(address);
    let socket = Socket::new(domain, Type::STREAM.nonblocking(), None)?;
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    socket.set_reuse_address(true)?;
    socket.bind(&address.into())?;
    socket.listen(libc::SOMAXCONN)?;
    Ok(socket.into())
}
