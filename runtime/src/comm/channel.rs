//! The device and the shared-memory board, as the collective algorithms see them.

use std::pin::pin;
use std::sync::OnceLock;
use std::task::{Context, Poll, Waker};

use bytemuck::Pod;
use oxmpi_ch3::{Completion, Envelope, Id};
use oxmpi_coll::{Collective, Exchange, Hosts};
use oxmpi_datatype::{Buffer, Fold};
use oxmpi_sys::copy;

use crate::engine::Device;
use crate::group::{Group, Process};
use crate::request::task;
use crate::{Result, error, job, links, progress, state};

/// One collective call's way to the members of one group.
///
/// A `BLOCKING` channel waits on the spot, so its futures are ready when first polled. The others
/// are for tasks.
pub struct Channel<'a, const BLOCKING: bool> {
    pub peers: &'a Group,
    /// This process's rank in its own group, which may not be `peers`.
    pub rank: usize,
    /// What this process's messages carry. The source is a process, not a rank, so that
    /// overlapping groups can share a context.
    pub envelope: Envelope,
    pub board: Option<&'a Board>,
    pub truncation: &'a Truncation,
}

/// The lengths of the first message that did not fit, and of its buffer.
#[derive(Default)]
pub struct Truncation(OnceLock<(usize, usize)>);

impl Truncation {
    #[inline(always)]
    pub fn check(&self) -> Result<()> {
        match self.0.get() {
            None => Ok(()),
            Some((len, room)) => Err(error!(
                Truncate,
                "{len} bytes came for a buffer that holds {room}: the ranks' counts differ"
            )),
        }
    }
}

/// Runs a future that only blocking channels feed.
#[inline(always)]
pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    match pin!(future).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(output) => output,
        Poll::Pending => unreachable!("a blocking channel never leaves a future pending"),
    }
}

/// Lends `values` to a transfer.
///
/// # Safety
/// The transfer must end before `values` is used again.
pub unsafe fn lend<T: Pod>(values: &mut [T]) -> Buffer {
    // SAFETY: any bytes are valid for `T`, and the caller keeps the slice.
    unsafe { Buffer::from_bytes(values.as_mut_ptr().cast(), size_of_val(values)) }
}

/// Where the members of `group` are. Processes of several jobs know nothing of each other's hosts,
/// so each then counts as a host of its own.
pub fn hosts_of(group: &Group) -> Hosts {
    let job = or_fail(job::running());
    let hosts: Option<Vec<_>> = (group.processes().map(|process| job.host_of(process))).collect();
    hosts.map_or_else(|| Hosts::new(0..group.size() as u32), Hosts::new)
}

/// The same, unless they all share memory.
pub fn spread_of(group: &Group) -> Option<Hosts> {
    let job = or_fail(job::running());
    (!group.processes().all(|process| job.is_near(process))).then(|| hosts_of(group))
}

/// The algorithms cannot stop halfway, and only another thread's finalize makes these calls fail.
#[inline(always)]
fn or_fail<T>(result: Result<T>) -> T {
    result.unwrap_or_else(|cause| job::fail(&format_args!("during a collective: {cause}")))
}

#[inline(always)]
fn with_device<R>(action: impl FnOnce(&mut Device) -> R) -> R {
    action(&mut or_fail(state::lock().engine()).device)
}

#[inline(never)]
fn send(to: Process, mut envelope: Envelope, data: &Buffer) -> Option<Id> {
    if job::current().is_some_and(|job| to as usize >= job.size) {
        // Another job has a number of its own for this process.
        envelope.source = Envelope::SENDER;
    }
    with_device(|device| device.send(to as usize, envelope, data, Completion::Buffered))
}

#[inline(never)]
fn receive(pattern: Envelope, into: &Buffer, fold: Option<Fold>) -> Option<Id> {
    Some(with_device(|device| {
        device.receive(pattern, into.clone(), fold)
    }))
}

impl<const BLOCKING: bool> Channel<'_, BLOCKING> {
    /// Performs this rank's part of a collective among the peers, which are on one host or `spread`.
    #[inline(always)]
    pub async fn run(&self, spread: Option<&Hosts>, collective: &Collective) {
        match spread {
            None => oxmpi_coll::run(self, collective).await,
            Some(hosts) if BLOCKING => self.run_across(hosts, collective),
            // Boxed, so that its size does not weigh on the tasks of one host.
            Some(hosts) => Box::pin(oxmpi_coll::run_across(self, hosts, collective)).await,
        }
    }

    #[inline(never)]
    fn run_across(&self, hosts: &Hosts, collective: &Collective) {
        block_on(oxmpi_coll::run_across(self, hosts, collective));
        // Other ranks wait for the last sends, and the caller may now compute for long.
        links::flush();
    }

    #[inline(always)]
    fn pattern(&self, from: usize) -> Envelope {
        Envelope {
            source: self.peers.process(from),
            ..self.envelope
        }
    }
}

impl<const BLOCKING: bool> Exchange for Channel<'_, BLOCKING> {
    type Transfer = Option<Id>;
    type Board = Board;

    #[inline(always)]
    fn rank(&self) -> usize {
        self.rank
    }

    #[inline(always)]
    fn size(&self) -> usize {
        self.peers.size()
    }

    #[inline(always)]
    fn crowded(&self) -> bool {
        job::is_crowded()
    }

    #[inline(always)]
    fn send(&self, to: usize, data: &Buffer) -> Option<Id> {
        send(self.peers.process(to), self.envelope, data)
    }

    #[inline(always)]
    fn receive(&self, from: usize, into: &Buffer) -> Option<Id> {
        receive(self.pattern(from), into, None)
    }

    #[inline(always)]
    fn receive_folded(&self, from: usize, into: &Buffer, fold: Fold) -> Option<Id> {
        receive(self.pattern(from), into, Some(fold))
    }

    #[inline(always)]
    async fn wait(&self, transfer: Option<Id>) {
        let Some(id) = transfer else { return };
        let outcome = if BLOCKING {
            or_fail(progress::finish(id))
        } else {
            task::finish(id).await
        };
        if outcome.len > outcome.room {
            self.truncated(outcome.len, outcome.room);
        }
    }

    #[cold]
    fn truncated(&self, arrived: usize, room: usize) {
        self.truncation.0.get_or_init(|| (arrived, room));
    }

    #[inline(always)]
    fn board(&self) -> Option<&Board> {
        self.board.filter(|_| BLOCKING)
    }
}

/// A communicator's shared memory on this host. Only blocking calls use it, which keeps its rounds in order.
pub struct Board(pub oxmpi_transport_shm::Board);

impl Board {
    #[inline(never)]
    fn publish_and_wait(&self) {
        self.0.publish();
        let mut seen = 0;
        or_fail(progress::wait_until(None, |_| {
            Ok(self.0.is_complete(&mut seen).then_some(()))
        }));
    }
}

impl oxmpi_coll::Board for Board {
    #[inline(always)]
    fn capacity(&self) -> usize {
        oxmpi_transport_shm::Board::CAPACITY
    }

    #[inline(always)]
    fn mine(&self) -> *mut u8 {
        self.0.mine()
    }

    #[inline(always)]
    fn fill(&self, at: usize, data: &Buffer) {
        assert!(at + data.len() <= self.capacity());
        let to = self.mine().wrapping_add(at);
        // SAFETY: that range is inside our slot, which nobody reads until we publish it.
        unsafe {
            match data.contiguous() {
                Some(from) => copy::bytes(from, to, data.len()),
                None => data.read(0, std::slice::from_raw_parts_mut(to, data.len())),
            }
        }
    }

    #[inline(always)]
    async fn meet(&self) {
        self.publish_and_wait();
    }

    #[inline(always)]
    fn theirs(&self, rank: usize) -> *const u8 {
        self.0.theirs(rank)
    }
}
