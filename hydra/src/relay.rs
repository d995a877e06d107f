//! `mpiexec --proxy --relay`: passes on the output of processes that outlive a successful job.
//!
//! Those processes hold their rank's pipes. With no reader their next write would kill them, and if
//! mpiexec waited for them, a daemon would keep it for ever. So a node gives such pipes to a relay,
//! and ends. The relay of a proxy sends what it reads to the relay of that proxy's parent.

use std::io::{stderr, stdin, stdout};
use std::net::TcpStream;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::OnceLock;

use anyhow::Result;
use nix::sys::signal::SigSet;
use oxmpi_sys::handoff;
use serde::{Deserialize, Serialize};
use slab::Slab;
use socket2::{Domain, Socket, Type};

use crate::blocking::write_all;
use crate::launcher::PROXY_FLAG;
use crate::lines::Lines;
use crate::link::{self, CHUNK, Inbox};
use crate::poller::{Poller, Source};
use crate::protocol::Stream;

/// Follows the flag of a proxy.
pub const FLAG: &str = "--relay";

/// Under an embedded launcher, the stdout and stderr of the program that asked for the job. A relay
/// writes to these, since that program may wait for the launcher's own streams to close.
pub static PROGRAMS_STREAMS: OnceLock<[OwnedFd; 2]> = OnceLock::new();

/// What is at the other end of a descriptor that a relay is given.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Role {
    /// One of a rank's streams.
    Pipe(Stream),
    /// The relay of a proxy below.
    Below,
    /// The relay above. Without one, output goes to the relay's own streams.
    Above,
}

enum Input {
    Pipe(Stream, Lines),
    Below(TcpStream, Inbox),
}

/// Starts a relay. It writes nothing until the result is dropped, so its output follows its node's.
pub fn start(descriptors: Vec<(Role, OwnedFd)>) -> Result<Socket> {
    let (ours, theirs) = Socket::pair(Domain::UNIX, Type::SEQPACKET, None)?;
    // The file may have been replaced while the job ran.
    let mut command = Command::new("/proc/self/exe");
    command.arg0(std::env::args_os().next().unwrap_or_default());
    command.args([PROXY_FLAG, FLAG]).process_group(0);
    if descriptors.iter().any(|&(role, _)| role == Role::Above) {
        // ssh would wait for these to close.
        command.stdout(Stdio::null()).stderr(Stdio::null());
    } else if let Some([out, err]) = PROGRAMS_STREAMS.get() {
        command.stdout(out.try_clone()?).stderr(err.try_clone()?);
    }
    command.stdin(OwnedFd::from(theirs)).spawn()?;
    drop(command);
    for (role, descriptor) in descriptors {
        let role = postcard::to_stdvec(&role)?;
        handoff::send(ours.as_fd(), &role, Some(descriptor.as_fd()))?;
    }
    Ok(ours)
}

/// Runs until every input has ended.
pub fn run() -> Result<()> {
    nix::sys::prctl::set_name(c"mpiexec-relay")?;
    SigSet::empty().thread_set_mask()?;
    let (mut poller, mut buffer) = (Poller::new()?, vec![0; CHUNK]);
    let (mut inputs, mut above) = (Slab::new(), None);
    while let (len, Some(descriptor)) = handoff::receive(stdin().as_fd(), &mut buffer)? {
        let role = postcard::from_bytes(&buffer[..len])?;
        if role != Role::Above {
            poller.watch(&descriptor, Source::Relayed(inputs.vacant_key()))?;
        }
        match role {
            Role::Pipe(stream) => {
                _ = inputs.insert(Input::Pipe(stream, Lines::new(descriptor.into())))
            }
            Role::Below => _ = inputs.insert(Input::Below(descriptor.into(), Inbox::default())),
            Role::Above => above = Some(descriptor),
        }
    }
    while !inputs.is_empty() {
        for source in poller.wait(None)? {
            let Source::Relayed(key) = source else {
                continue;
            };
            let (pieces, is_open, may_have_more) = match inputs.get_mut(key) {
                Some(Input::Pipe(stream, lines)) => {
                    let piece = (*stream, lines.read(&mut buffer));
                    (vec![piece], lines.is_open(), lines.may_have_more)
                }
                Some(Input::Below(socket, inbox)) => match inbox.receive(socket) {
                    Ok(pieces) => (pieces, true, inbox.may_have_more),
                    Err(_) => (Vec::new(), false, false),
                },
                None => continue,
            };
            for piece in pieces.into_iter().filter(|(_, bytes)| !bytes.is_empty()) {
                // Output that nobody reads any more is dropped, so that its writer can finish.
                let _ = write(above.as_ref(), piece);
            }
            if !is_open {
                inputs.remove(key);
            } else if may_have_more {
                poller.requeue(source);
            }
        }
    }
    Ok(())
}

fn write(above: Option<&OwnedFd>, piece: (Stream, Vec<u8>)) -> Result<()> {
    Ok(match (above, piece.0) {
        (Some(socket), _) => write_all(socket.as_fd(), &link::frame(&piece)?),
        (None, Stream::Out) => write_all(stdout().as_fd(), &piece.1),
        (None, Stream::Err) => write_all(stderr().as_fd(), &piece.1),
    }?)
}
