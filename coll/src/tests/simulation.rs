//! Ranks as futures in one thread. No send is buffered, and a seed decides what happens next.
#![allow(unsafe_code)]

use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::{Mutex, MutexGuard};
use std::task::{Context, Poll, Waker};

use oxmpi_datatype::{Buffer, ReduceOnReceive};
use rustc_hash::{FxHashMap, FxHashSet};
use slab::Slab;

use super::Machine;
use crate::scratch::Scratch;
use crate::{
    Collective, Exchange, Hosts, SharedArea, movement, reduction, run, run_across, run_between,
};

/// The most ranks that a shared area is made for.
const AREA_RANKS: usize = 64;

/// The results and costs of one collective.
#[derive(Clone, Debug, Default)]
pub struct Outcome {
    /// The ranks that saw a truncation.
    pub truncated: Vec<usize>,
    /// Those that got fewer bytes than they expected, which the runtime may take for a mismatch too.
    pub unfilled: Vec<usize>,
    /// The longest chain of messages and shared-area rounds, each of which waited for the one
    /// before.
    pub rounds: usize,
    /// The most messages between hosts in any such chain.
    pub network_rounds: usize,
    /// The most messages between hosts that one rank sent, or received.
    pub network_messages: usize,
    /// All that was sent, or written to shared areas.
    pub bytes: usize,
    pub network_bytes: usize,
    /// The most that left one host, or entered it.
    pub host_bytes: usize,
}

impl Machine {
    fn capacity(self) -> usize {
        48 + 64 * self.ranks().clamp(16, AREA_RANKS)
    }

    /// Runs a collective on every rank.
    pub fn run(self, calls: &[Collective]) -> Outcome {
        let world = World::new(self);
        let mut views = FxHashMap::default();
        // Without groups, all hosts have one view.
        let view_of = |rank| (self.group(rank), self.grouped.then(|| self.host(rank)));
        for rank in 0..self.ranks() {
            views
                .entry(view_of(rank))
                .or_insert_with(|| self.hosts(rank));
        }
        let mut tasks: Vec<Option<Pin<Box<dyn Future<Output = ()> + Send + '_>>>> = Vec::new();
        for (me, call) in calls.iter().enumerate() {
            let hosts = &views[&view_of(me)];
            let end = |reach| Endpoint {
                world: &world,
                hosts,
                me,
                reach,
            };
            let (local, remote) = (end(self.group(me)), end(self.peers(me)));
            tasks.push(Some(Box::pin(async move {
                // SAFETY: every task is polled to its end, or else the test fails.
                unsafe {
                    if self.between() {
                        run_between(&local, hosts, &remote, call).await;
                    } else if self.stepwise {
                        run_stepwise(&local, call).await;
                    } else if hosts.count() > 1 || hosts.groups().is_some() {
                        run_across(&local, hosts, call).await;
                    } else {
                        run(&local, call).await;
                    }
                }
            })));
        }
        let mut random = fastrand::Rng::with_seed(self.seed + self.order);
        let mut unstarted: FxHashSet<_> = (0..calls.len()).collect();
        loop {
            let mut state = world.state();
            if state.events.is_empty() {
                break;
            }
            let index = random.usize(..state.events.len());
            match state.events.swap_remove(index) {
                Event::Transfer(send, receive) => state.transfer(self, &send, &receive),
                Event::Poll(rank) => {
                    drop(state);
                    if !unstarted.is_empty() {
                        unstarted.remove(&rank);
                    }
                    let context = &mut Context::from_waker(Waker::noop());
                    let ended = tasks[rank].take_if(|task| task.as_mut().poll(context).is_ready());
                    if ended.is_some() && matches!(calls[rank], Collective::Barrier) {
                        assert!(unstarted.is_empty(), "left a barrier early: {self:?}");
                    }
                }
            }
        }
        assert!(tasks.iter().all(Option::is_none), "deadlock: {self:?}");
        let state = world.state();
        assert!(
            state.transfers.is_empty(),
            "a transfer was abandoned: {self:?}"
        );
        let most = |of: fn(&Tally) -> usize| state.ranks.iter().map(of).max().unwrap();
        Outcome {
            rounds: most(|rank| rank.clock.rounds),
            network_rounds: most(|rank| rank.clock.network_rounds),
            network_messages: most(|rank| rank.network_messages[0].max(rank.network_messages[1])),
            host_bytes: state
                .host_bytes
                .values()
                .flatten()
                .copied()
                .max()
                .unwrap_or(0),
            ..state.outcome.clone()
        }
    }
}

async fn run_stepwise(x: &Endpoint<'_>, call: &Collective) {
    match call {
        Collective::Alltoall {
            send: Some(send),
            receive,
        } => {
            receive.get(x.rank()).copy_from(&send.get(x.rank()));
            movement::direct_alltoall(x, Some(send), receive).await;
        }
        Collective::ReduceScatter { reduction, shares } => {
            let vectors = reduction.vectors();
            let share = vectors.part(0..shares.split().part(x.rank()).len());
            let result = share.spare();
            reduction::pairwise(x, vectors, shares.split(), result.base).await;
            share.reading(result.base).copy();
        }
        Collective::Scan { reduction, .. } => reduction::by_chain(x, reduction.vectors(), 0).await,
        _ => unreachable!("only those have a stepwise algorithm"),
    }
}

/// The longest chains that lead to an event.
#[derive(Clone, Copy, Default)]
struct Clock {
    rounds: usize,
    network_rounds: usize,
}

impl Clock {
    fn next(self, crosses: bool) -> Self {
        Self {
            rounds: self.rounds + 1,
            network_rounds: self.network_rounds + usize::from(crosses),
        }
    }

    fn follow(&mut self, other: Self) {
        self.rounds = self.rounds.max(other.rounds);
        self.network_rounds = self.network_rounds.max(other.network_rounds);
    }
}

#[derive(Clone, Default)]
struct Tally {
    clock: Clock,
    /// Sent, and received.
    network_messages: [usize; 2],
    /// How many shared-area rounds it has entered, and its clock at the last two.
    meetings: usize,
    arrivals: [Clock; 2],
}

struct Half {
    rank: usize,
    clock: Clock,
    transfer: usize,
    buffer: Buffer,
    reduction: Option<ReduceOnReceive>,
}

#[derive(Default)]
struct Ended {
    /// What it follows.
    clock: Clock,
    arrived: usize,
    room: usize,
}

enum Event {
    Poll(usize),
    Transfer(Half, Half),
}

#[derive(Default)]
struct State {
    events: Vec<Event>,
    /// Sends and receives that wait for a match, by source and destination.
    unmatched: FxHashMap<(usize, usize), [VecDeque<Half>; 2]>,
    /// For each transfer not yet awaited, how it ended.
    transfers: Slab<Option<Ended>>,
    ranks: Vec<Tally>,
    /// What has left each host, and entered it.
    host_bytes: FxHashMap<usize, [usize; 2]>,
    outcome: Outcome,
}

impl State {
    fn compare(&mut self, rank: usize, arrived: usize, room: usize) {
        if arrived > room {
            self.outcome.truncated.push(rank);
        } else if arrived < room {
            self.outcome.unfilled.push(rank);
        }
    }

    fn transfer(&mut self, machine: Machine, send: &Half, receive: &Half) {
        let mut bytes = vec![0; send.buffer.len().min(receive.buffer.len())];
        send.buffer.read(0, &mut bytes);
        if let Some(reduction) = receive.reduction {
            assert_eq!(send.buffer.len(), receive.buffer.len());
            // SAFETY: the message and both operands are as long as the receive buffer.
            unsafe { reduction.apply(0, &bytes, receive.buffer.contiguous().unwrap()) };
        } else {
            receive.buffer.write(0, &bytes);
        }
        let crosses = machine.host(send.rank) != machine.host(receive.rank);
        self.transfers[send.transfer] = Some(Ended::default());
        self.transfers[receive.transfer] = Some(Ended {
            clock: send.clock.next(crosses),
            arrived: send.buffer.len(),
            room: receive.buffer.len(),
        });
        self.outcome.bytes += bytes.len();
        self.outcome.network_bytes += if crosses { bytes.len() } else { 0 };
        for (way, half) in [send, receive].into_iter().enumerate() {
            self.events.push(Event::Poll(half.rank));
            if crosses {
                self.ranks[half.rank].network_messages[way] += 1;
                self.host_bytes.entry(machine.host(half.rank)).or_default()[way] += bytes.len();
            }
        }
    }
}

struct World {
    machine: Machine,
    state: Mutex<State>,
    slots: Scratch,
}

impl World {
    fn new(machine: Machine) -> Self {
        let ranks = machine.ranks();
        let events = (0..ranks).map(Event::Poll).collect();
        let state = Mutex::new(State {
            events,
            ranks: vec![Tally::default(); ranks],
            ..State::default()
        });
        let slots = if machine.area { 2 * ranks } else { 0 };
        Self {
            machine,
            state,
            slots: Scratch::new(slots * (16 + machine.capacity())),
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    fn slot(&self, rank: usize, round: usize) -> Buffer {
        let start = (2 * rank + round % 2) * (16 + self.machine.capacity()) + 16;
        self.slots.slice(start..start + self.machine.capacity())
    }
}

struct Endpoint<'a> {
    world: &'a World,
    /// Where this rank's own group is.
    hosts: &'a Hosts,
    me: usize,
    reach: std::ops::Range<usize>,
}

impl Endpoint<'_> {
    fn post(
        &self,
        peer: usize,
        receiving: bool,
        buffer: &Buffer,
        reduction: Option<ReduceOnReceive>,
    ) -> usize {
        assert!(peer < self.reach.len());
        let (state, peer) = (&mut *self.world.state(), self.reach.start + peer);
        let transfer = state.transfers.insert(None);
        let pair = if receiving {
            (peer, self.me)
        } else {
            (self.me, peer)
        };
        let queues = state.unmatched.entry(pair).or_default();
        let half = Half {
            rank: self.me,
            clock: state.ranks[self.me].clock,
            transfer,
            buffer: buffer.clone(),
            reduction,
        };
        queues[usize::from(receiving)].push_back(half);
        if queues.iter().all(|queue| !queue.is_empty()) {
            let [send, receive] = queues.each_mut().map(|queue| queue.pop_front().unwrap());
            state.events.push(Event::Transfer(send, receive));
            if queues.iter().all(VecDeque::is_empty) {
                state.unmatched.remove(&pair);
            }
        }
        transfer
    }

    async fn until(&self, ready: impl Fn(&State) -> bool) {
        poll_fn(|_| {
            if ready(&self.world.state()) {
                Poll::Ready(())
            } else {
                Poll::Pending
            }
        })
        .await;
    }

    async fn finish(&self, transfer: usize) -> Ended {
        self.until(|state| state.transfers[transfer].is_some())
            .await;
        let state = &mut *self.world.state();
        let ended = state.transfers.remove(transfer).unwrap();
        state.ranks[self.me].clock.follow(ended.clock);
        ended
    }

    fn round(&self) -> usize {
        self.world.state().ranks[self.me].meetings
    }

    /// The ranks that would share an area.
    fn area_ranks(&self) -> impl ExactSizeIterator<Item = usize> {
        (self.hosts.area_ranks(self.rank())).map(|rank| self.reach.start + rank)
    }
}

// SAFETY: a transfer is done, and forgotten, before its wait ends.
unsafe impl Exchange for Endpoint<'_> {
    type Transfer = usize;
    type Area = Self;

    fn rank(&self) -> usize {
        self.me - self.world.machine.group(self.me).start
    }
    fn size(&self) -> usize {
        self.reach.len()
    }
    fn oversubscribed(&self) -> bool {
        self.world.machine.traits(self.me)[1]
    }
    fn is_reproducible(&self) -> bool {
        self.world.machine.reproducible
    }
    fn send(&self, to: usize, data: &Buffer) -> usize {
        self.post(to, false, data, None)
    }
    fn receive(&self, from: usize, into: &Buffer) -> usize {
        self.post(from, true, into, None)
    }
    fn receive_reducing(&self, from: usize, into: &Buffer, reduction: ReduceOnReceive) -> usize {
        self.post(from, true, into, Some(reduction))
    }
    async fn wait(&self, transfer: usize) {
        let Ended { arrived, room, .. } = self.finish(transfer).await;
        self.world.state().compare(self.me, arrived, room);
    }
    async fn wait_for_length(&self, transfer: usize) -> usize {
        let Ended { arrived, room, .. } = self.finish(transfer).await;
        if arrived > 0 {
            self.world.state().compare(self.me, arrived, room);
        }
        arrived
    }
    fn misfit(&self, _: usize, arrived: usize, room: usize) {
        assert_ne!(arrived, room);
        self.world.state().compare(self.me, arrived, room);
    }
    fn area(&self) -> Option<&Self> {
        (self.world.machine.traits(self.me)[0] && self.area_ranks().len() <= AREA_RANKS)
            .then_some(self)
    }
}

// SAFETY: the slots last as long as the world, and a round waits for every rank.
unsafe impl SharedArea for Endpoint<'_> {
    fn capacity(&self) -> usize {
        self.world.machine.capacity()
    }
    fn mine(&self) -> *mut u8 {
        self.world.slot(self.me, self.round()).contiguous().unwrap()
    }
    fn fill(&self, at: usize, data: &Buffer) {
        assert!(at + data.len() <= self.capacity());
        self.world.state().outcome.bytes += data.len();
        self.world
            .slot(self.me, self.round())
            .slice(at..at + data.len())
            .copy_from(data);
    }
    async fn meet(&self) {
        let round = self.round();
        let met = |state: &State| {
            self.area_ranks()
                .all(|rank| state.ranks[rank].meetings > round)
        };
        {
            let mut state = self.world.state();
            let tally = &mut state.ranks[self.me];
            tally.arrivals[round % 2] = tally.clock;
            tally.meetings += 1;
            if met(&state) {
                state.events.extend(self.area_ranks().map(Event::Poll));
            }
        }
        let mut waited = false;
        // Yields at least once, so that the last to come is not always the first to go on.
        poll_fn(|_| {
            if std::mem::replace(&mut waited, true) {
                Poll::Ready(())
            } else {
                Poll::Pending
            }
        })
        .await;
        self.until(met).await;
        let ranks = &mut self.world.state().ranks;
        for rank in self.area_ranks() {
            let arrival = ranks[rank].arrivals[round % 2];
            ranks[self.me].clock.follow(arrival.next(false));
        }
        self.world
            .slot(self.me, round + 1)
            .write(0, &vec![0xdd; self.capacity()]);
    }
    fn theirs(&self, rank: usize, bytes: std::ops::Range<usize>) -> *const u8 {
        let owner = self.area_ranks().nth(rank).unwrap();
        let slot = self.world.slot(owner, self.round() - 1);
        slot.slice(bytes).contiguous().unwrap()
    }
}
