//! The processes of this host's ranks.

use std::collections::HashMap;
use std::io::{PipeReader, PipeWriter};
use std::os::fd::OwnedFd;

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::{Pid, getpgid, getppid};
use slab::Slab;
use socket2::Socket;

use crate::lines::Lines;
use crate::protocol::{RankId, Stream};

pub const STREAMS: [Stream; 2] = [Stream::Out, Stream::Err];

/// A rank and its process group. Dropping it kills them, unless they have been released.
pub struct Rank {
    pub id: RankId,
    /// Also the id of its process group.
    pub pid: Pid,
    /// Whether the rank is a singleton, which started this launcher.
    pub is_singleton: bool,
    pub reaped: bool,
    pub pmi: Option<Socket>,
    /// Where it asks for sockets, if it is in another network namespace.
    pub sockets: Option<OwnedFd>,
    /// In the order of [`STREAMS`].
    pub outputs: [Lines; 2],
    /// When this pipe closes, the kernel kills the rank's process group. The reading end is kept
    /// because only it can turn that off.
    pub lifeline: Option<(PipeReader, PipeWriter)>,
    pub is_released: bool,
}

impl Rank {
    /// Signals the rank and what it has started. It fails if none of them is left.
    fn signal(&self, signal: Signal) {
        if self.is_singleton {
            // A singleton's process group is not ours to signal. It is only killed when the job fails.
            if signal == Signal::SIGKILL && !self.reaped && getppid() == self.pid {
                let _ = kill(self.pid, signal);
            }
            return;
        }
        match (self.reaped, getpgid(Some(self.pid))) {
            // Another process has the id now. The kernel reuses one only once its group is empty.
            (true, Ok(_)) => return,
            (false, group) if group != Ok(self.pid) => _ = kill(self.pid, signal),
            _ => {}
        }
        let _ = killpg(self.pid, signal);
    }

    /// Whether a rank that has been reaped has left processes in its group.
    fn has_left_processes(&self) -> bool {
        !self.is_singleton && getpgid(Some(self.pid)).is_err() && killpg(self.pid, None).is_ok()
    }

    /// Lets the group outlive the node.
    fn release(&mut self) {
        self.is_released = true;
        if let Some((reader, _)) = &self.lifeline {
            // The group's descriptors share this flag, so closing the pipe will send no signal.
            let _ = fcntl(reader, FcntlArg::F_SETFL(OFlag::empty()));
        }
    }
}

impl Drop for Rank {
    fn drop(&mut self) {
        if !self.is_released {
            self.signal(Signal::SIGKILL);
        }
    }
}

#[derive(Default)]
pub struct Ranks {
    /// The ranks that are running, or whose children can still print.
    all: Slab<Rank>,
    /// The other ranks that have left processes behind. Those must be killed if the job fails.
    ended: Vec<Rank>,
    /// The keys of the ranks that have not been reaped.
    by_pid: HashMap<Pid, usize>,
    by_id: HashMap<RankId, usize>,
}

impl Ranks {
    pub fn len(&self) -> usize {
        self.all.len()
    }

    /// How many ranks hold descriptors.
    pub fn held(&self) -> usize {
        self.all.len() + self.ended.len()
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

    /// Notes that `pid` was reaped, and tells which rank it was.
    pub fn reaped(&mut self, pid: Pid) -> Option<(usize, RankId)> {
        let key = self.by_pid.remove(&pid)?;
        self.all[key].reaped = true;
        self.by_id.remove(&self.all[key].id);
        Some((key, self.all[key].id))
    }

    /// Stops reading from a rank that has ended, if its pipes are closed or `force` is set.
    pub fn retire(&mut self, key: usize, force: bool) {
        if let Some(rank) = self.all.get(key)
            && rank.reaped
            && (force || !rank.outputs.iter().any(Lines::is_open))
        {
            let mut rank = self.all.remove(key);
            (rank.outputs, rank.sockets) = Default::default();
            // The list is pruned only when it is full, so that a job that spawns often does not slow down.
            if self.ended.len() == self.ended.capacity() {
                self.ended.retain(Rank::has_left_processes);
            }
            self.ended
                .extend(Some(rank).filter(Rank::has_left_processes));
        }
    }

    /// Forgets every rank, and lets what they left run on. Returns the pipes that are still open.
    pub fn release(&mut self) -> Vec<(Stream, PipeReader)> {
        let mut pipes = Vec::new();
        for mut rank in self.all.drain().chain(self.ended.drain(..)) {
            rank.release();
            let outputs = STREAMS.into_iter().zip(&mut rank.outputs);
            pipes.extend(outputs.filter_map(|(stream, lines)| Some((stream, lines.take_pipe()?))));
        }
        pipes
    }

    /// Signals the process group of each rank that `chosen` accepts.
    pub fn signal(&self, signal: Signal, chosen: impl Fn(RankId) -> bool) {
        // Other signals are meant for the job's program, and could end what it has left running.
        let ended = self.ended.iter().filter(|_| signal == Signal::SIGKILL);
        let all = self.all.iter().map(|(_, rank)| rank).chain(ended);
        for rank in all.filter(|rank| chosen(rank.id)) {
            rank.signal(signal);
        }
    }
}
