//! A fair lock that processes share. Zeroed memory is a free one.

use std::ops::Range;

use crate::atomic::{AtomicU64, Ordering};

/// How a [`FairLock`] is held.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hold {
    /// Beside other shared holders.
    Shared,
    /// Alone.
    Exclusive,
}

impl Hold {
    /// Shared holders are counted in the high half of a word, and exclusive ones in the low half.
    const fn unit(self) -> u64 {
        match self {
            Self::Shared => 1 << 32,
            Self::Exclusive => 1,
        }
    }
}

/// A readers-writer lock that admits in order of arrival. It leaves the waiting to its user, so one
/// thread can queue for many others.
///
/// Each lock is used with an array of [`WaitSlot`]s, in which a thread that unlocks finds the
/// waiters to wake.
#[derive(Default)]
pub struct FairLock {
    joined: AtomicU64,
    left: AtomicU64,
}

/// Says who waits at one position of a [`FairLock`]'s queue: the position in the high half, then a
/// bit for an exclusive hold, and then one more than the waiter's number.
#[derive(Default)]
pub struct WaitSlot(AtomicU64);

impl WaitSlot {
    const EXCLUSIVE: u32 = 1 << 31;

    /// How many slots a lock needs if it never has more than `tickets` at once.
    pub const fn needed(tickets: usize) -> usize {
        // The positions skip one when the count of exclusive holders wraps.
        (tickets + 1).next_power_of_two()
    }

    fn at(slots: &[Self], position: u32) -> &AtomicU64 {
        &slots[position as usize % slots.len()].0
    }

    fn waiter_in(entry: u64) -> Option<u32> {
        (entry as u32 & !Self::EXCLUSIVE).checked_sub(1)
    }
}

/// How many holders of both kinds a word counts.
fn position(counts: u64) -> u32 {
    (counts as u32).wrapping_add((counts >> 32) as u32)
}

/// Loom orders sequentially consistent accesses only where there is a fence between them.
#[inline(always)]
fn order_for_loom() {
    #[cfg(all(test, loom))]
    loom::sync::atomic::fence(Ordering::SeqCst);
}

/// A place in a [`FairLock`]'s queue. It cannot be given up before it is admitted.
#[derive(Clone, Copy)]
pub struct Ticket {
    hold: Hold,
    ahead: u64,
}

impl FairLock {
    /// Joins the queue.
    #[inline]
    pub fn join(&self, hold: Hold) -> Ticket {
        let ahead = self.joined.fetch_add(hold.unit(), Ordering::SeqCst);
        Ticket { hold, ahead }
    }

    /// Whether the ticket's owner now holds the lock.
    #[inline]
    pub fn admits(&self, ticket: Ticket) -> bool {
        let left = self.left.load(Ordering::SeqCst);
        match ticket.hold {
            Hold::Shared => left as u32 == ticket.ahead as u32,
            Hold::Exclusive => left == ticket.ahead,
        }
    }

    /// Asks that `waiter`, a number below 2<sup>30</sup>, be woken when the ticket is admitted. The
    /// caller must ask [`Self::admits`] again before it sleeps, and call [`Self::end_wait`] after.
    ///
    /// It must also wake the waiter that this returns, whose slot it has overwritten. That waiter
    /// has been admitted, but the previous holder may not have read the slot yet.
    #[must_use]
    pub fn begin_wait(&self, ticket: Ticket, slots: &[WaitSlot], waiter: u32) -> Option<u32> {
        let position = position(ticket.ahead);
        let kind = match ticket.hold {
            Hold::Shared => 0,
            Hold::Exclusive => WaitSlot::EXCLUSIVE,
        };
        let entry = u64::from(position) << 32 | u64::from(kind | (waiter + 1));
        // Once the ticket has been admitted, a later one may need the same slot.
        let claim = |_| (!self.admits(ticket)).then_some(entry);
        let replaced =
            WaitSlot::at(slots, position).fetch_update(Ordering::SeqCst, Ordering::SeqCst, claim);
        order_for_loom();
        replaced.ok().and_then(WaitSlot::waiter_in)
    }

    /// Frees the slot of a ticket that has been admitted.
    pub fn end_wait(&self, ticket: Ticket, slots: &[WaitSlot]) {
        let position = position(ticket.ahead);
        let free = |entry| ((entry >> 32) as u32 == position).then_some(0);
        let _ =
            WaitSlot::at(slots, position).fetch_update(Ordering::SeqCst, Ordering::SeqCst, free);
    }

    /// Gives up the lock, and calls `wake` for each waiter that this admits.
    #[inline]
    pub fn leave(&self, hold: Hold, slots: &[WaitSlot], wake: impl FnMut(u32)) {
        let left = (self.left.fetch_add(hold.unit(), Ordering::SeqCst)).wrapping_add(hold.unit());
        order_for_loom();
        let joined = self.joined.load(Ordering::SeqCst);
        let staying = joined.wrapping_sub(left);
        // A shared holder keeps out only exclusive ones.
        if staying as u32 != 0 || hold == Hold::Exclusive && staying != 0 {
            wake_next(hold, position(left)..position(joined), slots, wake);
        }
    }
}

/// Wakes the waiters at the front of `queue` that can go on, now that a `hold` has ended.
#[cold]
fn wake_next(hold: Hold, queue: Range<u32>, slots: &[WaitSlot], mut wake: impl FnMut(u32)) {
    let most = match hold {
        Hold::Shared => 1,
        Hold::Exclusive => queue.end.wrapping_sub(queue.start),
    };
    for place in 0..most {
        let position = queue.start.wrapping_add(place);
        let entry = WaitSlot::at(slots, position).load(Ordering::SeqCst);
        // A waiter that has not filled in its slot yet will check the lock again by itself.
        let Some(waiter) = WaitSlot::waiter_in(entry).filter(|_| (entry >> 32) as u32 == position)
        else {
            continue;
        };
        if entry as u32 & WaitSlot::EXCLUSIVE != 0 {
            if place == 0 {
                wake(waiter);
            }
            return;
        }
        if hold == Hold::Exclusive {
            wake(waiter);
        }
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use std::collections::VecDeque;

    use super::*;

    #[test]
    fn holders_are_admitted_in_order_and_each_waiter_is_woken_once_even_when_the_counts_wrap() {
        const TICKETS: usize = 31;
        let mut chance = fastrand::Rng::with_seed(1);
        for start in [0, u32::MAX as u64 - 100, u64::MAX - (100 << 32)] {
            let lock = FairLock {
                joined: start.into(),
                left: start.into(),
            };
            let slots = Vec::from_iter((0..WaitSlot::needed(TICKETS)).map(|_| WaitSlot::default()));
            let (mut holders, mut queue) = (Vec::<Hold>::new(), VecDeque::<(u32, Ticket)>::new());
            let may_enter = |hold, holders: &[Hold]| {
                (holders.iter()).all(|&other| other == Hold::Shared && hold == Hold::Shared)
            };
            for waiter in 0..20_000 {
                if holders.is_empty() || holders.len() + queue.len() < TICKETS && chance.bool() {
                    let hold = [Hold::Exclusive, Hold::Shared, Hold::Shared][chance.usize(..3)];
                    let ticket = lock.join(hold);
                    if queue.is_empty() && may_enter(hold, &holders) {
                        assert!(lock.admits(ticket));
                        holders.push(hold);
                    } else {
                        assert_eq!(lock.begin_wait(ticket, &slots, waiter), None);
                        queue.push_back((waiter, ticket));
                    }
                } else {
                    let (mut woken, mut due) = (Vec::new(), Vec::new());
                    lock.leave(holders.pop().unwrap(), &slots, |it| woken.push(it));
                    while let Some((waiter, ticket)) =
                        queue.pop_front_if(|(_, ticket)| may_enter(ticket.hold, &holders))
                    {
                        assert!(lock.admits(ticket));
                        lock.end_wait(ticket, &slots);
                        holders.push(ticket.hold);
                        due.push(waiter);
                    }
                    assert_eq!(woken, due);
                }
                assert!(!queue.iter().any(|&(_, ticket)| lock.admits(ticket)));
            }
        }
    }

    #[test]
    fn a_sleeper_is_woken_although_others_overtake_the_holder_that_is_waking_it() {
        const NEEDED: usize = WaitSlot::needed(3);
        let (lock, slots) = (FairLock::default(), <[WaitSlot; NEEDED]>::default());
        lock.join(Hold::Exclusive);
        let [first, _] = [0, 1].map(|reader| {
            let ticket = lock.join(Hold::Shared);
            assert_eq!(lock.begin_wait(ticket, &slots, reader), None);
            ticket
        });
        let mut woken = Vec::new();
        lock.leave(Hold::Exclusive, &slots, |reader| {
            woken.push(reader);
            // Reader 0 takes the waker's core, and locks until the queue has come round to reader 1's slot.
            if reader == 0 {
                lock.end_wait(first, &slots);
                for _ in 1..NEEDED {
                    lock.leave(Hold::Shared, &slots, |_| unreachable!());
                    assert!(lock.admits(lock.join(Hold::Shared)));
                }
                lock.leave(Hold::Shared, &slots, |_| unreachable!());
                woken.extend(lock.begin_wait(lock.join(Hold::Exclusive), &slots, reader));
            }
        });
        assert_eq!(woken, [0, 1]);
    }
}

#[cfg(all(test, loom))]
mod models {
    use loom::sync::{Arc, Notify};

    use super::*;

    #[derive(Default)]
    struct Shared {
        lock: FairLock,
        slots: [WaitSlot; WaitSlot::needed(3)],
        bells: [Notify; 3],
        value: loom::cell::UnsafeCell<()>,
    }

    impl Shared {
        fn visit(&self, me: u32, hold: Hold) {
            let ticket = self.lock.join(hold);
            order_for_loom();
            if !self.lock.admits(ticket) {
                if let Some(other) = self.lock.begin_wait(ticket, &self.slots, me) {
                    self.bells[other as usize].notify();
                }
                while !self.lock.admits(ticket) {
                    self.bells[me as usize].wait();
                }
                self.lock.end_wait(ticket, &self.slots);
            }
            match hold {
                Hold::Shared => self.value.with(|_| ()),
                Hold::Exclusive => self.value.with_mut(|_| ()),
            }
            (self.lock).leave(hold, &self.slots, |it| self.bells[it as usize].notify());
        }
    }

    #[test]
    fn loom_a_writer_overlaps_nobody_and_no_sleeper_is_forgotten() {
        use Hold::{Exclusive, Shared as Reader};
        for holds in [[Reader, Reader], [Reader, Exclusive]] {
            let mut model = loom::model::Builder::new();
            model.preemption_bound = Some(2);
            model.check(move || {
                let shared = Arc::new(Shared::default());
                let others = [0, 1].map(|me| {
                    let shared = shared.clone();
                    loom::thread::spawn(move || shared.visit(me, holds[me as usize]))
                });
                shared.visit(2, Exclusive);
                others.into_iter().for_each(|it| it.join().unwrap());
            });
        }
    }
}
