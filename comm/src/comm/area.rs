//! A communicator's shared memory on this host. Only blocking calls use it, which keeps its rounds
//! in order.
//!
//! Every round carries each member's tag and label. A member that gives up a call may leave a round
//! unfinished. It is then *behind*: its next call writes to memory of its own until that round is
//! complete, and the others, who find an old tag in it, publish again.

use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr};
use std::sync::{Arc, Weak};

use oxmpi_check::Label;
use oxmpi_copy as copy;
use oxmpi_datatype::Buffer;
use oxmpi_engine::observer::{Awaited, Round};
use oxmpi_engine::progress;
use oxmpi_objects::group::{Group, Process};
use oxmpi_objects::state;
use oxmpi_process::{Result, abort};
use oxmpi_sys::mutex::Mutex;
use oxmpi_transport_shm::{MappedArea as Shared, Stamp, Tally};

use super::channel::or_fail;
use super::history::{History, is_later};
use super::mismatch::{self, Fault, Invocation};
use super::mismatch_record;

/// The last member to arrive never waits, so it would make no progress in a loop of collectives.
const ROUNDS_PER_POLL: u32 = 64;

/// Every shared area. There are no more than a rank has slot pairs.
static AREAS: Mutex<Vec<Weak<CommArea>>> = Mutex::new(Vec::new());

pub struct CommArea {
    shared: Shared,
    pub context: u64,
    members: Group,
    /// Where this rank writes for the even rounds, and for the odd ones.
    slots: [AtomicPtr<u8>; 2],
    /// Whether a call of this process is using it.
    is_in_use: AtomicBool,
    is_behind: AtomicBool,
    /// Tells a waiting thread that a mismatch is recorded for its call.
    has_mismatch: AtomicBool,
    recovery: Mutex<Recovery>,
}

#[derive(Default)]
struct Recovery {
    /// Stands in for the slots while this rank is behind.
    held: Vec<u8>,
    /// The call that is waiting meanwhile.
    waiting: Option<Stamp>,
    /// The tag that a call would have had, if its arguments had not been refused here.
    refused: Option<u32>,
}

/// What a shared area shows at one moment.
pub struct View {
    /// The call in which this rank waits for a round.
    pub waiting: Option<Stamp>,
    /// The calls for which other members are waiting.
    pub others: Vec<(Process, Stamp)>,
}

impl CommArea {
    pub fn new(shared: Shared, context: u64, members: Group) -> Arc<Self> {
        let area = Arc::new(Self {
            slots: shared.own_slots().map(AtomicPtr::new),
            shared,
            context,
            members,
            is_in_use: false.into(),
            is_behind: false.into(),
            has_mismatch: false.into(),
            recovery: Mutex::default(),
        });
        let mut areas = AREAS.lock();
        areas.retain(|area| area.strong_count() > 0);
        areas.push(Arc::downgrade(&area));
        area
    }

    pub fn all() -> Vec<Arc<Self>> {
        AREAS.lock().iter().filter_map(Weak::upgrade).collect()
    }

    /// Keeps other threads off this rank's slots until [`Self::leave`]. The algorithm has begun, so
    /// it is too late to return an error.
    #[inline(always)]
    pub fn enter(&self) {
        // The lock is cheaper than an atomic swap, which would wait for the slot's prefetch.
        let state = state::lock();
        let was_in_use = self.is_in_use.load(Acquire);
        self.is_in_use.store(true, Relaxed);
        drop(state);
        if was_in_use {
            abort::fail(
                &"two blocking collectives are under way on one communicator at once; give each thread a communicator of its own",
            );
        }
    }

    #[inline(always)]
    pub fn leave(&self) {
        self.is_in_use.store(false, Release);
    }

    /// The others may have made the call with this tag, and so be a call ahead from now on.
    pub fn note_refusal(&self, tag: u32) {
        self.recovery.lock().refused = Some(tag);
    }

    /// Any thread may look. There is no view while the shared area is moving.
    pub fn view(&self) -> Option<View> {
        let (recovery, round) = (self.recovery.lock(), self.shared.round());
        let last: Vec<_> = self.shared.stamps(round).collect();
        let is_open = last.contains(&None);
        let waiting = match self.is_behind.load(Relaxed) {
            true => recovery.waiting,
            false => last[self.shared.place()].filter(|_| is_open),
        };
        let stamps = match is_open {
            true => last,
            false => self.shared.stamps(round.wrapping_add(1)).collect(),
        };
        let others = self.members.processes().zip(stamps);
        let others = others.filter_map(|(process, stamp)| Some((process, stamp?)));
        let view = View {
            waiting: waiting.filter(|stamp| Some(stamp.call) != recovery.refused),
            others: others.collect(),
        };
        std::sync::atomic::fence(Acquire);
        (self.shared.round() == round).then_some(view)
    }

    pub fn has_member(&self, process: Process) -> bool {
        self.members.contains(process)
    }

    pub fn fail_wait(&self) {
        self.has_mismatch.store(true, Relaxed);
    }

    #[inline(always)]
    fn mine(&self) -> *mut u8 {
        self.slots[self.shared.round().wrapping_add(1) as usize % 2].load(Relaxed)
    }

    /// Prefetches the cache line that this rank writes first in the next round.
    #[inline(always)]
    pub fn expect_round(&self) {
        copy::prepare_write(self.mine());
    }

    /// Waits for the round to be complete, and says whether every member has this stamp. `None` means
    /// that a recorded mismatch ended the wait.
    #[inline(always)]
    fn wait(&self, own: Stamp) -> Option<bool> {
        let mut tally = Tally::default();
        or_fail(progress::wait_for(
            Awaited::Round(self),
            #[inline(always)]
            |_| {
                Ok(match self.shared.is_complete(own, &mut tally) {
                    true => Some(Some(!tally.is_split)),
                    false => self.has_mismatch.load(Relaxed).then_some(None),
                })
            },
        ))
    }

    /// Publishes this rank's slot and waits for the others. It says whether the call can go on.
    #[inline(never)]
    fn meet(&self, invocation: &Invocation, history: &History) -> bool {
        if !self.is_behind.load(Relaxed) {
            let own = invocation.stamp();
            self.shared.publish(own);
            if self.shared.round().is_multiple_of(ROUNDS_PER_POLL) {
                or_fail(progress::catch_up());
            }
            if self.wait(own) == Some(true) {
                return true;
            }
        }
        self.recover(invocation, history)
            .map_err(|fault| invocation.stop(fault))
            .is_ok()
    }

    /// Recovers from a round that is incomplete, or in which some member's stamp is not this rank's.
    #[cold]
    fn recover(&self, invocation: &Invocation, history: &History) -> Result<(), Fault> {
        let mut own = invocation.stamp();
        self.recovery.lock().waiting = Some(own);
        let outcome = loop {
            if self.wait(own).is_none() {
                self.has_mismatch.store(false, Relaxed);
                let Some(fault) = mismatch_record::take(self.context, own.call) else {
                    continue;
                };
                self.fall_behind();
                break Err(fault);
            }
            let data = if self.is_behind.load(Relaxed) {
                self.catch_up()
            } else {
                match self.judge(own, invocation) {
                    Verdict::Agreed => break Ok(()),
                    Verdict::Failed(fault) => break Err(fault),
                    Verdict::Repeat => {}
                    Verdict::Skip(call) => {
                        own.call = call;
                        invocation.skip_to(call);
                        history.resume_after(call);
                    }
                }
                self.shared.theirs(self.shared.place())
            };
            // SAFETY: both have the size of a slot, and the last round is complete.
            unsafe { std::ptr::copy_nonoverlapping(data, self.mine(), Shared::CAPACITY) };
            self.shared.publish(own);
        };
        self.recovery.lock().waiting = None;
        outcome
    }

    fn fall_behind(&self) {
        let mut recovery = self.recovery.lock();
        recovery.held.resize(Shared::CAPACITY, 0);
        for slot in &self.slots {
            slot.store(recovery.held.as_mut_ptr(), Relaxed);
        }
        self.is_behind.store(true, Relaxed);
    }

    /// Goes back to the slots, and gives what was written meanwhile.
    fn catch_up(&self) -> *const u8 {
        let held = self.mine();
        for (slot, shared) in self.slots.iter().zip(self.shared.own_slots()) {
            slot.store(shared, Relaxed);
        }
        self.is_behind.store(false, Relaxed);
        held
    }

    /// Decides what to do after a complete round whose stamps differ. Every member sees the same stamps,
    /// so those that are in the same call decide alike.
    fn judge(&self, own: Stamp, invocation: &Invocation) -> Verdict {
        let stamps = self.shared.stamps(self.shared.round()).flatten();
        let stamps: Vec<_> = self.members.processes().zip(stamps).collect();
        let find = |wanted: &dyn Fn(Stamp) -> bool| stamps.iter().find(|it| wanted(it.1));
        let ahead = find(&|it| is_later(it.call, own.call));
        let agrees = |it: Stamp| invocation.agrees_with(it.label);
        let other = ahead.or_else(|| find(&|it| it.call == own.call && !agrees(it)));
        match other {
            Some(&(_, it)) if agrees(it) && self.recovery.lock().refused == Some(own.call) => {
                Verdict::Skip(it.call)
            }
            Some(&(peer, it)) => Verdict::Failed(Fault::InArea {
                peer,
                theirs: Label::from_bits(it.label),
                is_ahead: ahead.is_some(),
            }),
            None if find(&|it| it.call != own.call).is_some() => Verdict::Repeat,
            None => {
                stamps
                    .iter()
                    .for_each(|it| invocation.note_width(it.1.label));
                Verdict::Agreed
            }
        }
    }
}

impl Round for CommArea {
    fn context(&self) -> u64 {
        self.context
    }

    fn absent(&self) -> Vec<Process> {
        let stamps = self.shared.stamps(self.shared.round());
        let members = self.members.processes().zip(stamps);
        Vec::from_iter(members.filter_map(|(it, stamp)| stamp.is_none().then_some(it)))
    }
}

enum Verdict {
    Agreed,
    Failed(Fault),
    /// Some member published for an earlier call.
    Repeat,
    /// This rank missed calls that the others made, and is at the one with this tag.
    Skip(u32),
}

/// One call's use of a shared area.
#[derive(Clone, Copy)]
pub struct CallArea<'a> {
    pub area: &'a CommArea,
    pub invocation: &'a Invocation,
    pub history: &'a History,
}

// SAFETY: the slots stay mapped while the shared area lives. Rounds alternate between two slots, and a rank
// publishes a round only once all have published the one before. One that is behind writes its own memory.
unsafe impl oxmpi_coll::SharedArea for CallArea<'_> {
    #[inline(always)]
    fn capacity(&self) -> usize {
        Shared::CAPACITY
    }

    #[inline(always)]
    fn mine(&self) -> *mut u8 {
        self.area.mine()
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
    fn meet(&self) -> impl Future<Output = ()> {
        mismatch::go_on_if(self.area.meet(self.invocation, self.history))
    }

    #[inline(always)]
    fn theirs(&self, rank: usize, bytes: Range<usize>) -> *const u8 {
        self.area.shared.theirs(rank).wrapping_add(bytes.start)
    }
}
