//! The wire.

use std::io::{self, ErrorKind};
use std::net::Shutdown;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::JoinHandle;

use bytemuck::Pod;

/// The most bytes that may follow a header.
pub const LONGEST_PAYLOAD: usize = 1 << 16;

/// Sends and receives datagrams that start with an `H`. They are reliable and keep their order.
pub struct Port<H> {
    id: u64,
    socket: UnixDatagram,
    arrivals: Receiver<(H, Vec<u8>)>,
    card: Option<JoinHandle<()>>,
}

fn address(id: u64) -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(format!("oxmpi-mock-{id:016x}"))
}

impl<H: Pod + Send> Port<H> {
    /// Opens the port that others reach as `id`.
    pub fn open(id: u64) -> io::Result<Self> {
        let socket = UnixDatagram::bind_addr(&address(id)?)?;
        let (sender, arrivals) = channel();
        let inward = socket.try_clone()?;
        let card = std::thread::Builder::new().spawn(move || drain(&inward, &sender))?;
        Ok(Self {
            id,
            socket,
            arrivals,
            card: Some(card),
        })
    }

    /// What it was opened as.
    pub fn id(&self) -> u64 {
        self.id
    }

    /// Whether a port is open as `id`.
    pub fn reaches(&self, id: u64) -> bool {
        let probe = || UnixDatagram::unbound()?.connect_addr(&address(id)?);
        probe().is_ok()
    }

    /// Fails if no port is open as `to`. It waits only for that port's thread.
    pub fn send(&self, to: u64, header: H, payload: &[u8]) -> io::Result<()> {
        assert!(payload.len() <= LONGEST_PAYLOAD);
        let datagram = [bytemuck::bytes_of(&header), payload].concat();
        loop {
            match self.socket.send_to_addr(&datagram, &address(to)?) {
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                outcome => return outcome.map(drop),
            }
        }
    }

    /// The oldest datagram that has not been taken.
    pub fn receive(&self) -> Option<(H, Vec<u8>)> {
        self.arrivals.try_recv().ok()
    }
}

fn drain<H: Pod>(socket: &UnixDatagram, arrivals: &Sender<(H, Vec<u8>)>) {
    let mut datagram = vec![0; size_of::<H>() + LONGEST_PAYLOAD];
    loop {
        let len = match socket.recv(&mut datagram) {
            Err(error) if error.kind() == ErrorKind::Interrupted => continue,
            Ok(0) | Err(_) => return,
            Ok(len) => len,
        };
        if let Some((header, payload)) = datagram[..len].split_at_checked(size_of::<H>()) {
            let _ = arrivals.send((bytemuck::pod_read_unaligned(header), payload.to_vec()));
        }
    }
}

impl<H> Drop for Port<H> {
    fn drop(&mut self) {
        let _ = self.socket.shutdown(Shutdown::Both);
        self.card.take().map(JoinHandle::join);
    }
}
