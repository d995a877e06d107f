//! Memory that some ranks of a host share, for a window or a file.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use oxmpi_comm::comm::Comm;
use oxmpi_datatype::Buffer;
use oxmpi_engine::operation::Request;
use oxmpi_engine::request::Readiness;
use oxmpi_process::Result;
use oxmpi_sys::handoff::{self, Offer};
use oxmpi_sys::mapping::{self, Mapping};

use super::{receive, send};

const LONGEST_TOKEN: usize = 64;
/// How long the first rank waits for a connection before it looks for a rank that has given up.
const LOOK_INTERVAL: Duration = Duration::from_millis(1);

/// Maps `len` zero bytes on each of `ranks`, which are on one host and all call this. It sends
/// messages with `tag`. The inner error is this rank's own, and the others may not have met it.
pub fn share_memory(
    comm: &Comm,
    ranks: &[usize],
    tag: i32,
    label: &str,
    len: usize,
) -> Result<io::Result<Mapping>> {
    let memory = match ranks[0] == comm.rank() {
        true => give(comm, &ranks[1..], tag, mapping::create(label, len))?,
        false => take(comm, ranks[0], tag)?,
    };
    Ok(memory.and_then(|memory| Mapping::new(memory, len)))
}

/// Sends each taker a token, or nothing after a failure, and serves until each has replied.
fn give(
    comm: &Comm,
    takers: &[usize],
    tag: i32,
    memory: io::Result<OwnedFd>,
) -> Result<io::Result<OwnedFd>> {
    if takers.is_empty() {
        return Ok(memory);
    }
    let mut offered = memory.and_then(|memory| Ok((memory, Offer::new()?)));
    let token = (offered.as_ref()).map_or(&[][..], |(_, offer)| offer.token());
    for &taker in takers {
        // SAFETY: the send only reads the token, and ends here.
        let token = unsafe { Buffer::from_bytes(token.as_ptr().cast_mut(), token.len()) };
        send(comm, taker, tag, token)?.wait()?;
    }
    let mut unserved = takers.len();
    for &taker in takers {
        let reply = receive(comm, Some(taker), tag, Buffer::empty())?;
        while let Ok((memory, offer)) = &offered
            && unserved > 0
            && is_pending(reply)?
        {
            match offer.serve_one(memory.as_fd(), Some(LOOK_INTERVAL)) {
                Ok(is_served) => unserved -= usize::from(is_served),
                // This closes the socket, so the takers that wait on it fail too.
                Err(cause) => offered = Err(cause),
            }
        }
        reply.wait()?;
    }
    Ok(offered.map(|(memory, _)| memory))
}

fn is_pending(request: Request) -> Result<bool> {
    oxmpi_engine::progress::catch_up()?;
    Ok(request.readiness()? == Readiness::Pending)
}

fn take(comm: &Comm, giver: usize, tag: i32) -> Result<io::Result<OwnedFd>> {
    let mut token = [0; LONGEST_TOKEN];
    // SAFETY: the receive ends before the array is read.
    let into = unsafe { Buffer::from_bytes(token.as_mut_ptr(), LONGEST_TOKEN) };
    let memory = match receive(comm, Some(giver), tag, into)?.wait()?.status.bytes {
        0 => Err(io::Error::other(format!("rank {giver} could not make it"))),
        len => handoff::claim(&token[..len]),
    };
    send(comm, giver, tag, Buffer::empty())?.wait()?;
    Ok(memory)
}
