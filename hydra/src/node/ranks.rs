//! The processes of this host's ranks.

use std::collections::HashMap;
use std::io::PipeWriter;
use std::os::fd::OwnedFd;

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::{Pid, getpgid, getppid};
use slab::Slab;
use socket2::Socket;

use super::lines::Lines;
use crate::protocol::{RankId, Stream};

pub const STREAMS: [Stream; 2] = [Stream::Out, Stream::Err];

/// A rank, kept until it has ended and nothing that it started can still print.
pub struct Rank {
    pub id: RankId,
    /// Also the id of its process group.
    pub pid: Pid,
    /// Whether it started this process, instead of the reverse.
    pub is_guest: bool,
    pub reaped: bool,
    pub pmi: Option<Socket>,
    /// Where it asks for sockets, if it is in another network namespace.
    pub sockets: Option<OwnedFd>,
    /// In the order of [`STREAMS`].
    pub outputs: [Lines; 2],
    pub _lifeline: Option<PipeWriter>,
}

impl Rank {
    /// Signals the rank and what it has started. Failing means that nobody is left.
    fn signal(&self, signal: Signal) {
        if self.is_guest {
            // Its group and its signals are its user's. It only shares the end of a failed job.
            if signal == Signal::SIGKILL && !self.reaped && getppid() == self.pid {
                let _ = kill(self.pid, signal);
            }
            return;
        }
        match (self.reaped, getpgid(Some(self.pid))) {
            // The id has gone to another process, which happens only once the group is empty.
            (true, Ok(_)) => return,
            (false, group) if group != Ok(self.pid) => _ = kill(self.pid, signal),
            _ => {}
        }
        let _ = killpg(self.pid, signal);
    }
}

impl Drop for Rank {
    /// Ends whatever the rank left running.
    fn drop(&mut self) {
        self.signal(Signal::SIGKILL);
    }
}

#[derive(Default)]
pub struct Ranks {
    all: Slab<Rank>,
    /// The keys of those that have not been reaped.
    by_pid: HashMap<Pid, usize>,
    by_id: HashMap<RankId, usize>,
}

impl Ranks {
    pub fn len(&self) -> usize {
        self.all.len()
    }

    pub fn keys(&self) -> Vec<usize> {
        self.all.iter().map(|(key, _)| key).collect()
    }

    pub fn next_key(&self) -> usize {
        self.all.vacant_key()
    }

    pub fn insert(&mut self, rank: Rank) {
        self.by_pid.insert(rank.pid, self.next_key());
        self.by_id.insert(rank.id, self.next_key());
        self.all.insert(rank);
    }

    pub fn get(&mut self, key: usize) -> Option<&mut Rank> {
        self.all.get_mut(key)
    }

    /// The key of a rank that is running.
    pub fn key(&self, id: RankId) -> Option<usize> {
        self.by_id.get(&id).copied()
    }

    pub fn is_running(&self, id: RankId) -> bool {
        self.by_id.contains_key(&id)
    }

    /// Notes that `pid` was reaped, and tells which rank it was.
    pub fn reaped(&mut self, pid: Pid) -> Option<(usize, RankId)> {
        let key = self.by_pid.remove(&pid)?;
        self.all[key].reaped = true;
        self.by_id.remove(&self.all[key].id);
        Some((key, self.all[key].id))
    }

    /// Forgets a rank that has ended, if its pipes are closed or `impatient` is set.
    pub fn retire(&mut self, key: usize, impatient: bool) {
        if let Some(rank) = self.all.get(key)
            && rank.reaped
            && (impatient || !rank.outputs.iter().any(Lines::is_open))
        {
            self.all.remove(key);
        }
    }

    /// Signals the process group of each rank that `chosen` accepts.
    pub fn signal(&self, signal: Signal, chosen: impl Fn(RankId) -> bool) {
        for (_, rank) in self.all.iter().filter(|(_, rank)| chosen(rank.id)) {
            rank.signal(signal);
        }
    }
}
