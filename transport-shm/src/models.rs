//! Loom models of the rings and the chunk pool. Loom fails on any unordered access to a payload.

use loom::cell::UnsafeCell;
use loom::sync::Arc;
use loom::thread::{spawn, yield_now};

use crate::atomic::{AtomicU32, AtomicU64};
use crate::inbox::{self, SharedCells};
use crate::lease::{self, LeasedCells, Leases};
use crate::pool::{Loan, Pool};
use crate::ring::{Cells, Consumer, Producer};
use crate::segment::{CHUNKS, ReturnWords};

#[derive(Default)]
struct Tiny {
    stamps: [AtomicU32; 2],
    payloads: [UnsafeCell<usize>; 2],
    freed: AtomicU64,
    claimed: AtomicU64,
    wanted: AtomicU32,
    is_left: AtomicU32,
}

impl Cells for Tiny {
    const LINES: u64 = 2;

    fn stamp(&self, position: u64) -> &AtomicU32 {
        &self.stamps[position as usize % 2]
    }

    fn freed(&self) -> &AtomicU64 {
        &self.freed
    }
}

impl SharedCells for Tiny {
    fn claimed(&self) -> &AtomicU64 {
        &self.claimed
    }

    fn wanted(&self) -> &AtomicU32 {
        &self.wanted
    }
}

impl LeasedCells for Tiny {
    fn is_left(&self) -> &AtomicU32 {
        &self.is_left
    }
}

impl Tiny {
    fn swap_payload(&self, position: u64, value: usize) -> usize {
        // SAFETY: loom checks that no other access overlaps this one.
        self.payloads[position as usize % 2].with_mut(|payload| unsafe { payload.replace(value) })
    }
}

fn until<T>(mut attempt: impl FnMut() -> Option<T>) -> T {
    loop {
        match attempt() {
            Some(done) => return done,
            None => yield_now(),
        }
    }
}

#[test]
fn loom_a_pair_ring_delivers_in_order_across_laps() {
    loom::model(|| {
        let ring = Arc::new(Tiny::default());
        let theirs = ring.clone();
        let sender = spawn(move || {
            let mut producer = Producer::default();
            for value in 1..=3 {
                theirs.swap_payload(until(|| producer.reserve(&*theirs, 1)), value);
                producer.publish(&*theirs, 1);
            }
        });
        let mut consumer = Consumer::default();
        for value in 1..=3 {
            until(|| consumer.is_ready(&*ring).then_some(()));
            assert_eq!(ring.swap_payload(consumer.position(), 0), value);
            consumer.release(&*ring, 1);
        }
        sender.join().unwrap();
    });
}

#[test]
fn loom_a_pair_ring_passes_to_its_next_sender_with_no_record_lost() {
    loom::model(|| {
        let shared = Arc::new((Leases::default(), Tiny::default()));
        let (leases, ring) = &*shared;
        // The second lease is that of the ring. The others stay taken.
        std::iter::from_fn(|| leases.take()).for_each(drop);
        let send = |ring: &Tiny, value| {
            let mut producer = Producer::resuming(ring);
            ring.swap_payload(producer.reserve(ring, 1).unwrap(), value);
            producer.publish(ring, 1);
        };
        let (first, second) = (shared.clone(), shared.clone());
        let mut consumer = Consumer::resuming(ring);
        let first = spawn(move || {
            send(&first.1, 1);
            lease::leave(&first.1);
        });
        let second = spawn(move || second.0.take().map(|_| send(&second.1, 2)));
        let mut values = Vec::new();
        let mut read = |consumer: &mut Consumer| {
            if consumer.is_ready(ring) {
                values.push(ring.swap_payload(consumer.position(), 0));
                consumer.release(ring, 1);
            }
        };
        until(|| {
            read(&mut consumer);
            leases.end_if_drained(1, ring, &consumer).then_some(())
        });
        first.join().unwrap();
        let sends = 1 + usize::from(second.join().unwrap().is_some());
        read(&mut consumer);
        assert_eq!(values, [1, 2][..sends]);
    });
}

#[test]
fn loom_an_inbox_keeps_two_producers_apart() {
    loom::model(|| {
        let ring = Arc::new(Tiny::default());
        let senders = [1, 2].map(|me| {
            let ring = ring.clone();
            spawn(move || {
                let position = inbox::claim(&*ring, 1).unwrap();
                ring.swap_payload(position, me);
                inbox::publish(&*ring, position, me);
            })
        });
        let mut consumer = Consumer::default();
        for _ in 0..2 {
            let from = until(|| inbox::sender(&*ring, &consumer));
            assert_eq!(ring.swap_payload(consumer.position(), 0), from);
            inbox::release(&*ring, &mut consumer, 1);
        }
        senders
            .into_iter()
            .for_each(|sender| sender.join().unwrap());
    });
}

#[test]
fn loom_a_producer_at_a_full_inbox_gets_room_or_a_wake_up() {
    loom::model(|| {
        let ring = Arc::new(Tiny::default());
        inbox::publish(&*ring, inbox::claim(&*ring, 2).unwrap(), 0);
        let theirs = ring.clone();
        let sender = spawn(move || inbox::claim(&*theirs, 1).map(|at| theirs.swap_payload(at, 1)));
        ring.swap_payload(0, 0);
        let woken = inbox::release(&*ring, &mut Consumer::default(), 2);
        assert!(sender.join().unwrap().is_some() || woken);
    });
}

#[test]
fn loom_a_repaid_chunk_is_no_longer_being_read() {
    loom::model(|| {
        let return_words: [ReturnWords; 2] = Default::default();
        let shared = Arc::new((return_words, Tiny::default()));
        let [mut lender, mut borrower] = [0, 1].map(|me| Pool::new(me, CHUNKS));
        let loans: Vec<_> = (0..CHUNKS)
            .map(|_| (lender.lend(1, 0), borrower.lend(0, 0)).0)
            .collect();
        let (chunk, return_word) = loans[0];
        let theirs = shared.clone();
        let reader = spawn(move || {
            theirs.1.swap_payload(0, 0);
            borrower.repay(
                0,
                Loan {
                    chunk,
                    len: 0,
                    offset: 0,
                    return_word,
                },
                &theirs.0,
            );
        });
        if lender.has_chunk(&shared.0) {
            assert_eq!(lender.lend(1, 0), (chunk, return_word));
            shared.1.swap_payload(0, 1);
        }
        reader.join().unwrap();
    });
}
