//! A transport that carries frames as Unix datagrams, for the ranks of one job on one host.

use std::io::ErrorKind;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixDatagram;
use std::time::Duration;

use oxmpi::transport::{Component, Fault, Network, Peer, Peers, Sent, Setup, Sink, Wake};
use tempfile::TempDir;

const LONGEST_BODY: usize = 8192;

pub struct Datagrams;

struct Socket {
    socket: UnixDatagram,
    folder: TempDir,
    peers: Peers,
    fault: Option<Fault>,
}

impl Component for Datagrams {
    fn name(&self) -> &'static str {
        "datagrams"
    }

    fn priority(&self) -> u32 {
        1
    }

    fn open(&self, setup: &Setup) -> Result<Vec<Box<dyn Network>>, Fault> {
        let folder = TempDir::new()?;
        let socket = UnixDatagram::bind(folder.path().join("socket"))?;
        socket.set_nonblocking(true)?;
        let (peers, fault) = (setup.peers.clone(), None);
        Ok(vec![Box::new(Socket {
            socket,
            folder,
            peers,
            fault,
        })])
    }
}

impl Socket {
    fn send(&self, to: Peer, head: &[u8], body: &[u8]) -> Result<Sent, Fault> {
        let path = String::from_utf8(self.peers.address(to, "")?)?;
        let sender = (self.peers.me() as u32).to_le_bytes();
        let frame = [&sender[..], &[head.len() as u8], head, body].concat();
        match self.socket.send_to(&frame, path) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(Sent::Busy),
            sent => Ok(sent.map(|_| Sent::Took(body.len()))?),
        }
    }
}

impl Network for Socket {
    fn address(&self) -> Vec<u8> {
        format!("{}/socket", self.folder.path().display()).into()
    }

    fn try_send(&mut self, to: Peer, head: &[u8], body: &[u8]) -> Sent {
        let sent = self.send(to, head, &body[..body.len().min(LONGEST_BODY)]);
        sent.map_err(|fault| self.fault = Some(fault))
            .unwrap_or(Sent::Busy)
    }

    fn has_room(&mut self, _to: Peer, _len: usize) -> bool {
        true
    }

    fn poll(&mut self, sink: &mut dyn Sink) -> Result<bool, Fault> {
        self.fault.take().map_or(Ok(()), Err)?;
        let mut frame = [0; 2 * LONGEST_BODY];
        let len = match self.socket.recv(&mut frame) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(false),
            len => len?,
        };
        let sender = u32::from_le_bytes(frame[..4].try_into()?);
        let (head, body) = frame[5..len].split_at(frame[4].into());
        sink.deliver(sender as Peer, head, body);
        Ok(true)
    }

    fn arm(&mut self) -> Result<Wake, Fault> {
        Ok(Wake::When {
            readable: Some(self.socket.as_raw_fd()),
            // Nothing announces room.
            within: Some(Duration::from_millis(1)),
        })
    }

    fn close(&mut self) -> Result<(), Fault> {
        Ok(())
    }
}

#[test]
fn it_keeps_the_rules_of_a_network() {
    oxmpi_transport_testkit::conform_component(&Datagrams, 3, 1);
}
