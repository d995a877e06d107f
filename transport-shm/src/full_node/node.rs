//! A simulated node. Each rank has the real link, device, shared area and algorithms, and one thread
//! runs them all in a seeded order.

use std::cell::RefCell;
use std::future::poll_fn;
use std::ops::Range;
use std::task::{Context, Poll, Waker};

use oxmpi_ch3::{Device, Envelope, Id, Limits, SendUntil};
use oxmpi_coll::datatype::{Buffer, ReduceOnReceive};
use oxmpi_coll::{Collective, Exchange, Hosts, SharedArea, run_across};

use crate::coherence::{self, Counts};
use crate::{MappedArea, ShmLink, SlotPairs, Stamp, Tally};

pub struct Node {
    ranks: Vec<Rank>,
    chance: fastrand::Rng,
}

struct Rank {
    rank: usize,
    size: usize,
    hosts: Hosts,
    device: RefCell<Device<ShmLink>>,
    area: Option<MappedArea>,
}

impl Node {
    /// Only blocking calls have areas.
    pub fn new(size: usize, has_areas: bool) -> Self {
        coherence::start(size);
        let links = ShmLink::in_process(size).unwrap();
        let segment = links[0].segment().clone();
        let make = |(rank, link): (usize, ShmLink)| {
            coherence::run_as(rank);
            link.set_numa_node((2 * rank / size) as u32);
            let hosts = Hosts::new(vec![0; size]).with_groups(rank, false);
            let slot_pairs = SlotPairs::new(segment.clone(), rank);
            assert_eq!(slot_pairs.take(hosts.area_ranks(rank).len()), Some(0));
            let area = || slot_pairs.area(hosts.area_ranks(rank).map(|member| (member, 0)));
            let area = has_areas.then(area);
            Rank {
                rank,
                size,
                hosts,
                device: Device::new(link, size, Limits::default()).into(),
                area,
            }
        };
        Self {
            ranks: links.into_iter().enumerate().map(make).collect(),
            chance: fastrand::Rng::with_seed(size as u64),
        }
    }

    /// Runs one call on each rank `times` times, and counts the last.
    pub fn count(&mut self, calls: &[Collective], times: usize) -> Counts {
        (1..times).for_each(|_| self.run(calls));
        coherence::take_counts();
        self.run(calls);
        coherence::take_counts()
    }

    fn run(&mut self, calls: &[Collective]) {
        let start = |(rank, call)| {
            let rank: &Rank = rank;
            // SAFETY: each is polled to its end, or else the test fails.
            (
                rank,
                Box::pin(unsafe { run_across(rank, &rank.hosts, call) }),
            )
        };
        let mut running: Vec<_> = self.ranks.iter().zip(calls).map(start).collect();
        for _ in 0..10_000 {
            if running.is_empty() {
                return;
            }
            self.chance.shuffle(&mut running);
            running.retain_mut(|(rank, future)| {
                coherence::run_as(rank.rank);
                rank.device.borrow_mut().drain().unwrap();
                let context = &mut Context::from_waker(Waker::noop());
                future.as_mut().poll(context).is_pending()
            });
        }
        panic!("the ranks are stuck");
    }
}

fn until(mut is_ready: impl FnMut() -> bool) -> impl Future<Output = ()> {
    poll_fn(move |_| {
        if is_ready() {
            Poll::Ready(())
        } else {
            Poll::Pending
        }
    })
}

fn envelope(source: usize) -> Envelope {
    Envelope {
        context: 0,
        source: source as u32,
        tag: 0,
    }
}

// SAFETY: the device is done with a transfer's buffer once the transfer is finished.
unsafe impl Exchange for Rank {
    type Transfer = Option<Id>;
    type Area = MappedArea;

    fn rank(&self) -> usize {
        self.rank
    }
    fn size(&self) -> usize {
        self.size
    }
    fn oversubscribed(&self) -> bool {
        false
    }
    fn send(&self, to: usize, data: &Buffer) -> Option<Id> {
        (self.device.borrow_mut()).send_labelled(
            to,
            envelope(self.rank),
            1,
            data,
            SendUntil::Buffered,
        )
    }
    fn receive(&self, from: usize, into: &Buffer) -> Option<Id> {
        Some((self.device.borrow_mut()).receive(envelope(from), into.clone(), None))
    }
    fn receive_reducing(
        &self,
        from: usize,
        into: &Buffer,
        reduction: ReduceOnReceive,
    ) -> Option<Id> {
        Some((self.device.borrow_mut()).receive(envelope(from), into.clone(), Some(reduction)))
    }
    async fn wait(&self, transfer: Option<Id>) {
        self.wait_for_length(transfer).await;
    }
    async fn wait_for_length(&self, transfer: Option<Id>) -> usize {
        let Some(id) = transfer else { return 0 };
        until(|| self.device.borrow().is_done(id)).await;
        self.device.borrow_mut().finish(id).len
    }
    fn misfit(&self, from: usize, arrived: usize, room: usize) {
        panic!("rank {from} gave {arrived} bytes for a buffer of {room}");
    }
    fn area(&self) -> Option<&MappedArea> {
        self.area.as_ref()
    }
}

// SAFETY: rounds alternate between two slots, and a rank goes on only once a round is complete.
unsafe impl SharedArea for MappedArea {
    fn capacity(&self) -> usize {
        Self::CAPACITY
    }
    fn mine(&self) -> *mut u8 {
        self.mine()
    }
    fn fill(&self, at: usize, data: &Buffer) {
        assert!(at + data.len() <= Self::CAPACITY);
        let to = self.mine().wrapping_add(at);
        coherence::note_write(to, data.len());
        // SAFETY: that range is inside this rank's slot, which nobody reads until it is published.
        data.read(0, unsafe { std::slice::from_raw_parts_mut(to, data.len()) });
    }
    async fn meet(&self) {
        let mut tally = Tally::default();
        self.publish(Stamp::default());
        until(|| self.is_complete(Stamp::default(), &mut tally)).await;
    }
    fn theirs(&self, rank: usize, bytes: Range<usize>) -> *const u8 {
        let start = self.theirs(rank).wrapping_add(bytes.start);
        coherence::note_read(start, bytes.len());
        start
    }
}
