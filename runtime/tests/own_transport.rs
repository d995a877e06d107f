//! A transport from outside the project passes the test kit, and carries a job.

use std::io::ErrorKind;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixDatagram;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use oxmpi_runtime::coll::Collective;
use oxmpi_runtime::{comm, job, links};
use oxmpi_transport::{Component, Fault, Network, Peer, Peers, Sent, Setup, Sink, Wake};
use tempfile::TempDir;

const LONGEST_BODY: usize = 8192;

/// Frames as Unix datagrams, for the ranks of one job on one host.
struct Datagrams;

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
        let frame = [&[self.peers.me() as u8, head.len() as u8], head, body].concat();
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
        let (head, body) = frame[2..len].split_at(frame[1].into());
        sink.deliver(frame[0].into(), head, body);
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
fn it_passes_the_kit() {
    oxmpi_transport_testkit::conform_component(&Datagrams, 3, 1);
}

fn be_a_rank() -> oxmpi_runtime::Result<()> {
    links::add_transport(Arc::new(Datagrams))?;
    job::init(job::ThreadLevel::Single)?;
    let world = comm::WORLD.get()?;
    let half = world
        .split(Some(world.rank() as i32 % 2), 0)?
        .expect("it gave a colour");
    half.get()?.run(&Collective::Barrier)?;
    let traffic = links::traffic()?;
    assert!(
        matches!(traffic[..], [("shm", _), ("datagrams", 1..)]),
        "{traffic:?}"
    );
    println!("half of {}", half.get()?.size());
    job::finalize()
}

#[test]
fn it_carries_a_job() {
    if std::env::var_os("OXMPI_TEST_IS_RANK").is_some() {
        return be_a_rank().unwrap();
    }
    let Some(prefix) = std::env::var_os("OXMPI_TEST_PREFIX") else {
        assert!(std::env::var_os("OXMPI_TEST_FULL").is_none());
        return println!("skipped: OXMPI_TEST_PREFIX does not name an installation");
    };
    let job = Command::new(Path::new(&prefix).join("bin/mpiexec"))
        .args(["-n", "4"])
        .arg(std::env::current_exe().unwrap())
        .args(["--exact", "it_carries_a_job", "--nocapture"])
        .env("OXMPI_TEST_IS_RANK", "1")
        .env("OXMPI_TRANSPORT_INCLUDE", "datagrams")
        .output()
        .unwrap();
    assert!(
        job.status.success(),
        "{}",
        String::from_utf8_lossy(&job.stderr)
    );
    assert_eq!(
        String::from_utf8_lossy(&job.stdout)
            .matches("half of 2")
            .count(),
        4
    );
}
