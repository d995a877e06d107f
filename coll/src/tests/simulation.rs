//! Ranks as futures in one thread. No send is buffered, and a seed decides what happens next.

use std::collections::{HashMap, VecDeque};
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::{Mutex, MutexGuard};
use std::task::{Context, Poll, Waker};

use oxmpi_datatype::{Buffer, Fold};

use crate::scratch::Scratch;
use crate::{Board, Collective, Exchange, run, run_between};

/// Where the ranks run.
#[derive(Clone, Copy, Debug)]
pub struct Machine {
    /// Ranks in the first group, and in the second if there is one.
    pub groups: [usize; 2],
    pub board: bool,
    pub crowded: bool,
    pub seed: u64,
}

impl Machine {
    pub fn ranks(self) -> usize {
        self.groups[0] + self.groups[1]
    }

    pub fn between(self) -> bool {
        self.groups[1] > 0
    }

    /// The ranks of `rank`'s own group.
    pub fn group(self, rank: usize) -> std::ops::Range<usize> {
        if rank < self.groups[0] {
            0..self.groups[0]
        } else {
            self.groups[0]..self.ranks()
        }
    }

    /// The ranks that `rank` exchanges data with.
    pub fn peers(self, rank: usize) -> std::ops::Range<usize> {
        let opposite = if rank < self.groups[0] {
            self.groups[0]
        } else {
            0
        };
        self.group(if self.between() { opposite } else { rank })
    }

    fn capacity(self) -> usize {
        48 + 64 * self.ranks().max(16)
    }

    /// Runs a collective on every rank, and returns the ranks that saw a truncation.
    pub fn run(self, calls: &[Collective]) -> Vec<usize> {
        let world = World::new(self);
        let mut tasks: Vec<Option<Pin<Box<dyn Future<Output = ()> + Send + '_>>>> = Vec::new();
        for (me, call) in calls.iter().enumerate() {
            let end = |reach| Endpoint {
                world: &world,
                me,
                reach,
            };
            let (local, remote) = (end(self.group(me)), end(self.peers(me)));
            tasks.push(Some(Box::pin(async move {
                if self.between() {
                    run_between(&local, &remote, call).await;
                } else {
                    run(&local, call).await;
                }
            })));
        }
        let mut random = fastrand::Rng::with_seed(self.seed);
        let mut started = vec![false; calls.len()];
        loop {
            let mut state = world.state();
            if state.events.is_empty() {
                break;
            }
            let index = random.usize(..state.events.len());
            match state.events.swap_remove(index) {
                Event::Transfer(send, receive) => state.transfer(&send, &receive),
                Event::Poll(rank) => {
                    drop(state);
                    started[rank] = true;
                    let context = &mut Context::from_waker(Waker::noop());
                    let ended = tasks[rank].take_if(|task| task.as_mut().poll(context).is_ready());
                    if ended.is_some() && matches!(calls[rank], Collective::Barrier) {
                        assert!(!started.contains(&false), "left a barrier early: {self:?}");
                    }
                }
            }
        }
        assert!(tasks.iter().all(Option::is_none), "deadlock: {self:?}");
        let state = world.state();
        assert_eq!(state.unawaited, 0, "a transfer was abandoned: {self:?}");
        state.truncated.clone()
    }
}

struct Half {
    rank: usize,
    transfer: usize,
    buffer: Buffer,
    fold: Option<Fold>,
}

enum Event {
    Poll(usize),
    Transfer(Half, Half),
}

#[derive(Default)]
struct State {
    events: Vec<Event>,
    /// Sends and receives that wait for a match, by source and destination.
    unmatched: HashMap<(usize, usize), [VecDeque<Half>; 2]>,
    done: Vec<bool>,
    unawaited: usize,
    /// How many meetings each rank has come to.
    meetings: Vec<usize>,
    truncated: Vec<usize>,
}

impl State {
    fn transfer(&mut self, send: &Half, receive: &Half) {
        let mut bytes = vec![0; send.buffer.len().min(receive.buffer.len())];
        send.buffer.read(0, &mut bytes);
        if send.buffer.len() > bytes.len() {
            self.truncated.push(receive.rank);
        }
        if let Some(fold) = receive.fold {
            assert_eq!(send.buffer.len(), receive.buffer.len());
            // SAFETY: the message and both operands are as long as the receive buffer.
            unsafe { fold.apply(0, &bytes, receive.buffer.contiguous().unwrap()) };
        } else {
            receive.buffer.write(0, &bytes);
        }
        for half in [send, receive] {
            self.done[half.transfer] = true;
            self.events.push(Event::Poll(half.rank));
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
            meetings: vec![0; ranks],
            ..State::default()
        });
        let slots = if machine.board { 2 * ranks } else { 0 };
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
    me: usize,
    reach: std::ops::Range<usize>,
}

impl Endpoint<'_> {
    fn post(&self, peer: usize, receiving: bool, buffer: &Buffer, fold: Option<Fold>) -> usize {
        assert!(peer < self.reach.len());
        let (state, peer) = (&mut *self.world.state(), self.reach.start + peer);
        let transfer = state.done.len();
        state.done.push(false);
        state.unawaited += 1;
        let pair = if receiving {
            (peer, self.me)
        } else {
            (self.me, peer)
        };
        let queues = state.unmatched.entry(pair).or_default();
        let half = Half {
            rank: self.me,
            transfer,
            buffer: buffer.clone(),
            fold,
        };
        queues[usize::from(receiving)].push_back(half);
        if queues.iter().all(|queue| !queue.is_empty()) {
            let [send, receive] = queues.each_mut().map(|queue| queue.pop_front().unwrap());
            state.events.push(Event::Transfer(send, receive));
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

    fn round(&self) -> usize {
        self.world.state().meetings[self.me]
    }
}

impl Exchange for Endpoint<'_> {
    type Transfer = usize;
    type Board = Self;

    fn rank(&self) -> usize {
        self.me - self.world.machine.group(self.me).start
    }
    fn size(&self) -> usize {
        self.reach.len()
    }
    fn crowded(&self) -> bool {
        self.world.machine.crowded
    }
    fn send(&self, to: usize, data: &Buffer) -> usize {
        self.post(to, false, data, None)
    }
    fn receive(&self, from: usize, into: &Buffer) -> usize {
        self.post(from, true, into, None)
    }
    fn receive_folded(&self, from: usize, into: &Buffer, fold: Fold) -> usize {
        self.post(from, true, into, Some(fold))
    }
    async fn wait(&self, transfer: usize) {
        self.until(|state| state.done[transfer]).await;
        self.world.state().unawaited -= 1;
    }
    fn truncated(&self, arrived: usize, room: usize) {
        assert!(arrived > room);
        self.world.state().truncated.push(self.me);
    }
    fn board(&self) -> Option<&Self> {
        self.world.machine.board.then_some(self)
    }
}

impl Board for Endpoint<'_> {
    fn capacity(&self) -> usize {
        self.world.machine.capacity()
    }
    fn mine(&self) -> *mut u8 {
        self.world.slot(self.me, self.round()).contiguous().unwrap()
    }
    fn fill(&self, at: usize, data: &Buffer) {
        assert!(at + data.len() <= self.capacity());
        self.world
            .slot(self.me, self.round())
            .slice(at..at + data.len())
            .copy_from(data);
    }
    async fn meet(&self) {
        let round = self.round();
        let met = |state: &State| {
            state.meetings[self.reach.clone()]
                .iter()
                .all(|&n| n > round)
        };
        {
            let mut state = self.world.state();
            state.meetings[self.me] += 1;
            if met(&state) {
                state.events.extend(self.reach.clone().map(Event::Poll));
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
        self.world
            .slot(self.me, round + 1)
            .write(0, &vec![0xdd; self.capacity()]);
    }
    fn theirs(&self, rank: usize) -> *const u8 {
        self.world
            .slot(self.reach.start + rank, self.round() - 1)
            .contiguous()
            .unwrap()
    }
}
