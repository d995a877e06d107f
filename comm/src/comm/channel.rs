//! The device, as the collective algorithms see it.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::LazyLock;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, Waker};

use bytemuck::Pod;
use oxmpi_ch3::{Envelope, Id, SendUntil};
use oxmpi_coll::{Collective, Exchange, Hosts, inlined};
use oxmpi_datatype::{Buffer, ReduceOnReceive};
use oxmpi_engine::engine::Device;
use oxmpi_engine::{flush, job};
use oxmpi_objects::group::{Group, Process};
use oxmpi_objects::state;
use oxmpi_process::{Result, abort};
use oxmpi_sys::topology;

use super::area::CallArea;
use super::mismatch::Invocation;
use crate::access;

/// One collective call's way to the members of one group.
///
/// A `BLOCKING` channel waits on the spot, so its futures are ready when first polled. The others
/// are for tasks.
pub struct Channel<'a, const BLOCKING: bool> {
    pub peers: &'a Group,
    /// This process's rank in its own group, which may not be `peers`.
    pub rank: usize,
    pub invocation: &'a Invocation,
    pub area: Option<CallArea<'a>>,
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

/// Where the members of `group` are, as its member `rank` sees them. Processes of several jobs know
/// nothing of each other's hosts, so each then counts as a host of its own.
pub fn hosts_of(group: &Group, rank: usize) -> Hosts {
    let job = or_fail(job::running());
    let hosts: Option<Vec<_>> = (group.processes().map(|process| job.host_of(process))).collect();
    (hosts.map_or_else(|| Hosts::new(0..group.size() as u32), Hosts::new))
        .with_groups(rank, job::is_oversubscribed())
}

/// The same, unless they all share memory and are few enough for one level.
pub fn spread_of(group: &Group, rank: usize) -> Option<Hosts> {
    let job = or_fail(job::running());
    let is_flat = !oxmpi_coll::needs_groups(group.size(), job::is_oversubscribed())
        && group.processes().all(|process| job.is_intra_node(process));
    (!is_flat).then(|| hosts_of(group, rank))
}

/// The algorithms cannot stop halfway, and only another thread's finalize makes these calls fail.
#[inline(always)]
pub fn or_fail<T>(result: Result<T>) -> T {
    result.unwrap_or_else(|cause| abort::fail(&format_args!("during a collective: {cause}")))
}

#[inline(always)]
pub fn with_device<R>(action: impl FnOnce(&mut Device) -> R) -> R {
    action(&mut or_fail(access::engine(&mut state::lock())).device)
}

#[inline(never)]
pub fn send(to: Process, &(mut envelope): &Envelope, label: u64, data: &Buffer) -> Option<Id> {
    if job::current().is_some_and(|job| to as usize >= job.size) {
        // Another job has a number of its own for this process.
        envelope.source = Envelope::SENDER;
    }
    with_device(|device| {
        device.send_labelled(to as usize, envelope, label, data, SendUntil::Buffered)
    })
}

#[inline(always)]
fn receive(
    invocation: &Invocation,
    from: Process,
    into: &Buffer,
    reduction: Option<ReduceOnReceive>,
) -> Option<Id> {
    let pattern = Envelope {
        source: from,
        ..invocation.envelope()
    };
    Some(with_device(
        #[inline(always)]
        |device| device.receive_labelled(pattern, invocation.label.bits(), into.clone(), reduction),
    ))
}

/// The one copy that the many plain receives share.
#[inline(never)]
fn receive_plain(invocation: &Invocation, from: Process, into: &Buffer) -> Option<Id> {
    receive(invocation, from, into, None)
}

impl<const BLOCKING: bool> Channel<'_, BLOCKING> {
    /// Whether no message is sent for this block, because it is empty.
    #[inline(always)]
    fn omits(&self, block: &Buffer) -> bool {
        BLOCKING && block.is_empty() && self.invocation.label.is_unnumbered()
    }

    /// Performs this rank's part of a collective among the peers, which are on one level or `spread`.
    #[inline(always)]
    pub fn run(&self, spread: Option<&Hosts>, collective: &Collective) -> impl Future<Output = ()> {
        inlined(
            #[inline(always)]
            async move {
                match spread {
                    None => {
                        // SAFETY: the invocation ends the transfers before it drops the future.
                        let start = || unsafe { oxmpi_coll::run(self, collective) };
                        self.invocation.run::<BLOCKING, _>(start).await;
                    }
                    Some(hosts) if BLOCKING => self.run_across(hosts, collective),
                    // It is boxed, so that it does not enlarge the futures of collectives within one
                    // host.
                    Some(hosts) => {
                        // SAFETY: as above.
                        let start =
                            || Box::pin(unsafe { oxmpi_coll::run_across(self, hosts, collective) });
                        self.invocation.run::<BLOCKING, _>(start).await;
                    }
                }
            },
        )
    }

    #[inline(never)]
    fn run_across(&self, hosts: &Hosts, collective: &Collective) {
        // SAFETY: the invocation ends the transfers before it drops the future.
        let start = || unsafe { oxmpi_coll::run_across(self, hosts, collective) };
        block_on(self.invocation.run::<true, _>(start));
        // Other ranks wait for the last sends, and the caller may now compute for long.
        or_fail(flush::to(|process| self.peers.contains(process)));
    }
}

// SAFETY: the device is done with a transfer's buffer once the transfer is finished, and no field changes.
unsafe impl<'a, const BLOCKING: bool> Exchange for Channel<'a, BLOCKING> {
    type Transfer = Option<Id>;
    type Area = CallArea<'a>;

    #[inline(always)]
    fn rank(&self) -> usize {
        self.rank
    }

    #[inline(always)]
    fn size(&self) -> usize {
        self.peers.size()
    }

    #[inline(always)]
    fn oversubscribed(&self) -> bool {
        job::is_oversubscribed()
    }

    fn is_reproducible(&self) -> bool {
        self.invocation.label.is_reproducible()
    }

    fn core_cache(&self) -> usize {
        static SIZE: LazyLock<Option<usize>> =
            LazyLock::new(|| topology::cache_size(topology::current().ok()?, 2));
        SIZE.unwrap_or(oxmpi_coll::USUAL_CORE_CACHE)
    }

    #[inline(always)]
    fn send(&self, to: usize, data: &Buffer) -> Option<Id> {
        if self.omits(data) {
            return None;
        }
        send(
            self.peers.process(to),
            &self.invocation.envelope(),
            self.invocation.label.bits(),
            data,
        )
    }

    #[inline(always)]
    fn receive(&self, from: usize, into: &Buffer) -> Option<Id> {
        if self.omits(into) {
            return None;
        }
        receive_plain(self.invocation, self.peers.process(from), into)
    }

    #[inline(always)]
    fn receive_reducing(
        &self,
        from: usize,
        into: &Buffer,
        reduction: ReduceOnReceive,
    ) -> Option<Id> {
        or_fail(access::engine(&mut state::lock())).note_float_mode();
        receive(
            self.invocation,
            self.peers.process(from),
            into,
            Some(reduction),
        )
    }

    #[inline(always)]
    fn wait(&self, transfer: Option<Id>) -> impl Future<Output = ()> {
        let invocation = self.invocation;
        poll_fn(
            #[inline(always)]
            move |context| match transfer {
                None => Poll::Ready(()),
                Some(id) => invocation
                    .poll_transfer::<BLOCKING>(id, false, context)
                    .map(drop),
            },
        )
    }

    #[inline(always)]
    fn wait_for_length(&self, receive: Option<Id>) -> impl Future<Output = usize> {
        let invocation = self.invocation;
        poll_fn(
            #[inline(always)]
            move |context| match receive {
                None => Poll::Ready(0),
                Some(id) => invocation.poll_transfer::<BLOCKING>(id, true, context),
            },
        )
    }

    #[cold]
    fn misfit(&self, from: usize, arrived: usize, room: usize) {
        self.invocation
            .misfit(self.peers.process(from), arrived, room);
    }

    #[inline(always)]
    fn area(&self) -> Option<&CallArea<'a>> {
        if BLOCKING && !self.invocation.wants_area.load(Relaxed) {
            self.invocation.wants_area.store(true, Relaxed);
            self.area.inspect(|it| it.area.enter());
        }
        self.area.as_ref().filter(|_| BLOCKING)
    }
}
