//! Flow control. Rank 0 receives, and the other ranks send to it.

use std::collections::VecDeque;

use fastrand::Rng;
use oxmpi_ch3::{Id, SendUntil, WaitReason};
use oxmpi_datatype::Buffer;

use crate::{Job, envelope};

/// Each sender's own credit, in jobs with as little memory as these.
const ALLOWANCE: usize = 256 << 10;
/// Every message is shorter than this, and so may be eager over any link.
const LONGEST: usize = 100_000;
/// What a message costs besides its bytes.
const OVERHEAD: usize = 128;

/// A message, whose bytes are those of `tape` from `start` on.
struct Message {
    start: usize,
    len: usize,
    send: Option<Id>,
}

struct Traffic {
    job: Job,
    tape: Vec<u8>,
    /// What each rank has sent, and rank 0 has yet to receive.
    unreceived: Vec<VecDeque<Message>>,
}

impl Traffic {
    fn new(ranks: usize, seed: u64, pool: usize) -> Self {
        Self {
            job: Job::with_memory(ranks, seed, 2 * pool),
            tape: (0..2 * LONGEST).map(|at| (at % 251) as u8).collect(),
            unreceived: (0..ranks).map(|_| VecDeque::new()).collect(),
        }
    }

    fn send(&mut self, from: usize, start: usize, len: usize) -> Option<Id> {
        // SAFETY: the tape has those bytes, never changes, and outlives the send.
        let data = unsafe { Buffer::from_bytes(self.tape.as_ptr().add(start).cast_mut(), len) };
        let send = self.job.0[from].send(0, envelope(from, 0), &data, SendUntil::Buffered);
        self.unreceived[from].push_back(Message { start, len, send });
        send
    }

    /// Receives the oldest message of a sender, if it has one, and checks it.
    fn receive(&mut self, from: usize) -> Option<()> {
        let Message { start, len, send } = self.unreceived[from].pop_front()?;
        let mut bytes = vec![0; len];
        // SAFETY: the vector outlives the receive.
        let into = unsafe { Buffer::from_bytes(bytes.as_mut_ptr(), len) };
        let receive = self.job.0[0].receive(envelope(from, 0), into, None);
        assert_eq!(self.job.complete(0, receive).len, len);
        assert!(bytes == self.tape[start..start + len]);
        send.map(|send| self.job.complete(from, send));
        Some(())
    }

    fn receive_all(&mut self) {
        for from in 0..self.unreceived.len() {
            while self.receive(from).is_some() {}
        }
        self.job.settle();
    }

    /// Tries to cancel a sender's newest message.
    fn cancel(&mut self, from: usize) -> Option<()> {
        let send = self.unreceived[from].back_mut()?.send.take()?;
        self.job.0[from].cancel(send);
        if self.job.complete(from, send).cancelled {
            self.unreceived[from].pop_back();
        }
        Some(())
    }

    /// Makes blocking sends until one would wait. Gives the cost of those that were buffered.
    fn flood(&mut self, from: usize) -> usize {
        const COST: usize = 8 << 10;
        let mut buffered = 0;
        loop {
            if let Some(send) = self.send(from, 0, COST - OVERHEAD) {
                self.job.settle();
                if !self.job.0[from].is_done(send) {
                    return buffered;
                }
            }
            buffered += COST;
        }
    }

    fn check_bounds(&self) {
        let (counts, senders) = (self.job.0[0].queue_counts(), self.job.0.len() - 1);
        assert!(counts.lent_bytes <= self.job.0[0].pool_size());
        assert!(counts.unexpected_bytes <= senders * ALLOWANCE + counts.lent_bytes);
    }

    /// Checks that a send waits only while the pool is used up, and that both sides know why.
    fn check_waits(&mut self) {
        self.job.settle();
        let (receiver, senders) = self.job.0.split_first().unwrap();
        let waiting: Vec<_> = senders.iter().flat_map(|it| it.outstanding()).collect();
        assert!(
            waiting
                .iter()
                .all(|it| it.send.unwrap().2 == WaitReason::Credit)
        );
        assert_eq!(receiver.has_starved_sender(), !waiting.is_empty());
        let free = receiver.pool_size() - receiver.queue_counts().lent_bytes;
        assert!(waiting.is_empty() || free < LONGEST);
    }
}

#[test]
fn random_traffic_stays_in_bounds_waits_only_for_the_pool_and_leaks_no_credit() {
    let mut seeds_that_starved = 0;
    for seed in 0..60 {
        println!("seed {seed}");
        let mut chance = Rng::with_seed(seed);
        let ranks = chance.usize(2..6);
        let mut traffic = Traffic::new(ranks, seed, chance.usize(..=ranks * ALLOWANCE));
        let mut has_starved = false;
        for _ in 0..6 {
            let sending = chance.u32(30..100);
            for _ in 0..40 {
                let from = chance.usize(1..ranks);
                match chance.u32(..100) {
                    0 => traffic.job.0[0].grow_pool(chance.usize(..ALLOWANCE)),
                    1..5 => _ = traffic.cancel(from),
                    roll if roll > sending => _ = traffic.receive(from),
                    _ => {
                        let len = chance.usize(..LONGEST) >> [0, 0, 3, 17][chance.usize(..4)];
                        traffic.send(from, chance.usize(..LONGEST), len);
                    }
                }
                (0..chance.u32(..8)).for_each(|_| traffic.job.step());
                traffic.check_bounds();
            }
            traffic.check_waits();
            has_starved |= traffic.job.0[0].has_starved_sender();
        }
        seeds_that_starved += usize::from(has_starved);

        traffic.receive_all();
        assert!(traffic.job.0.iter().all(|it| it.transfers() == 0));
        assert_eq!(traffic.job.0[0].queue_counts().lent_bytes, 0);
        // Up to a quarter of an allowance is still owed, since credit goes back in such parts.
        let all = ALLOWANCE + traffic.job.0[0].pool_size();
        assert!((all - ALLOWANCE / 3..=all).contains(&traffic.flood(chance.usize(1..ranks))));
    }
    assert!(seeds_that_starved > 30, "{seeds_that_starved}");
}

#[test]
fn each_sender_in_turn_gets_the_whole_pool_in_a_job_of_any_size() {
    const POOL: usize = 1 << 20;
    for ranks in [4, 40] {
        let mut traffic = Traffic::new(ranks, 0, POOL);
        for from in 1..4 {
            assert_eq!(traffic.flood(from), ALLOWANCE + POOL);
            traffic.receive_all();
        }
    }
}

#[test]
fn a_larger_pool_lets_a_starved_sender_go_on() {
    let mut traffic = Traffic::new(2, 0, 0);
    assert_eq!(traffic.flood(1), ALLOWANCE);
    assert!(traffic.job.0[0].has_starved_sender());
    traffic.job.0[0].grow_pool(1 << 20);
    traffic.job.settle();
    assert_eq!(traffic.job.0[1].outstanding().count(), 0);
    traffic.receive_all();
}
