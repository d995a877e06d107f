//! Runs devices against each other in one thread, over a link that is as awkward as it may be.

mod credit;
mod withdrawal;

use fastrand::Rng;
use oxmpi_ch3::{Device, Envelope, Id, Limits, SendUntil, UnexpectedMessages};
use oxmpi_datatype::{Buffer, Kernel, Layout, Operation, Primitive, ReduceOnReceive};
use oxmpi_transport_testkit::AwkwardLink;

const GAP: u8 = 0xEE;

struct Job(Vec<Device<AwkwardLink>>);

impl Job {
    /// A job with the least credit, so that it runs out, and with no pool.
    fn new(ranks: usize, seed: u64) -> Self {
        Self::with_memory(ranks, seed, 0)
    }

    fn with_memory(ranks: usize, seed: u64, unexpected_bytes: usize) -> Self {
        // The cache is small, so that it is bypassed.
        let limits = Limits {
            unexpected_bytes,
            cached_bytes: 150_000,
        };
        let links = AwkwardLink::connect(ranks, seed).into_iter();
        Self(links.map(|link| Device::new(link, ranks, limits)).collect())
    }

    fn step(&mut self) {
        for device in &mut self.0 {
            device
                .progress(None, UnexpectedMessages::LeaveLong)
                .unwrap();
            device.progress(None, UnexpectedMessages::Take).unwrap();
        }
    }

    /// Runs until nothing moves. The link stalls at random, so one idle round shows nothing.
    fn settle(&mut self) {
        let mut idle_rounds = 0;
        while idle_rounds < 50 {
            idle_rounds += 1;
            for device in &mut self.0 {
                if device.progress(None, UnexpectedMessages::Take).unwrap() || device.has_queued() {
                    idle_rounds = 0;
                }
            }
        }
    }

    fn complete(&mut self, rank: usize, id: Id) -> oxmpi_ch3::Outcome {
        for _ in 0..1_000_000 {
            if self.0[rank].is_done(id) {
                return self.0[rank].finish(id);
            }
            self.step();
        }
        panic!("rank {rank} is stuck");
    }

    fn send(&mut self, tag: u32, data: &mut Memory, until: SendUntil) -> Option<Id> {
        self.0[0].send(1, envelope(0, tag), &data.buffer(), until)
    }
}

fn envelope(source: usize, tag: u32) -> Envelope {
    Envelope {
        context: 9,
        source: source as u32,
        tag,
    }
}

/// Bytes that lie `step` apart.
#[derive(PartialEq)]
struct Memory {
    bytes: Vec<u8>,
    step: usize,
}

impl Memory {
    /// Room for `room` bytes, of which the first `len` hold the message numbered `serial`.
    fn new(room: usize, step: usize, len: usize, serial: usize) -> Self {
        let mut bytes = vec![GAP; room * step + 8];
        for at in 0..len.min(room) {
            bytes[at * step] = ((at + serial) % 199) as u8;
        }
        Self { bytes, step }
    }

    fn buffer(&mut self) -> Buffer {
        let layout = Layout::resized(0, self.step as isize, &Layout::bytes()).unwrap();
        let room = (self.bytes.len() - 8) / self.step;
        // SAFETY: the vector holds that many steps, and each test keeps it until the transfer ends.
        unsafe { Buffer::new(self.bytes.as_mut_ptr(), room, &layout) }
    }
}

#[test]
fn a_peer_is_forgotten_only_once_nothing_concerns_it() {
    let mut job = Job::new(2, 1);
    let (mut data, mut room) = (Memory::new(8, 1, 8, 0), Memory::new(8, 1, 0, 0));
    let (to, from, until) = (1, 1, SendUntil::Matched);
    let send = job.0[0].send(to, envelope(0, 0), &data.buffer(), until);
    assert!(!job.0[0].can_forget(to));
    let receive = job.0[1].receive(envelope(0, 0), room.buffer(), None);
    job.complete(0, send.unwrap());
    job.complete(1, receive);
    job.settle();
    assert!(job.0[0].can_forget(to));

    let send = job.0[from].send(0, envelope(from, 0), &data.buffer(), until);
    job.settle();
    assert!(!job.0[0].can_forget(from));
    let receive = job.0[0].receive(envelope(from, 0), room.buffer(), None);
    job.complete(from, send.unwrap());
    assert!(!job.0[0].can_forget(from));
    job.complete(0, receive);
    assert!(job.0[0].can_forget(from));
}

#[test]
fn random_traffic_arrives_whole_and_in_order() {
    for seed in 0..40 {
        let mut chance = Rng::with_seed(seed);
        let ranks = chance.usize(1..4);
        let mut job = Job::with_memory(ranks, seed, chance.usize(..3) * 300_000);
        let plan: Vec<_> = (0..60)
            .map(|_| {
                let longest = 200_000 >> (3 * chance.u32(..6));
                (
                    chance.usize(..ranks),
                    chance.usize(..ranks),
                    chance.u32(..3),
                    chance.usize(..longest),
                )
            })
            .collect();
        let (mut sends, mut receives) = (Vec::new(), Vec::new());
        let eagerness = chance.f32().clamp(0.05, 0.95);
        while sends.len() + receives.len() < 2 * plan.len() {
            let step = chance.usize(1..3);
            if chance.f32() < eagerness {
                let Some(&(from, to, tag, len)) = plan.get(sends.len()) else {
                    continue;
                };
                let mut data = Memory::new(len, step, len, sends.len());
                let until = [SendUntil::Buffered, SendUntil::Matched][chance.usize(..4) / 3];
                sends.push((
                    job.0[from].send(to, envelope(from, tag), &data.buffer(), until),
                    data,
                ));
            } else {
                let Some(&(from, to, tag, len)) = plan.get(receives.len()) else {
                    continue;
                };
                let mut into = Memory::new([len, len + 5, len / 2][chance.usize(..3)], step, 0, 0);
                let pattern = envelope(from, if chance.bool() { tag } else { Envelope::ANY });
                let device = &mut job.0[to];
                let id = match chance.bool().then(|| device.claim(pattern)).flatten() {
                    Some(claim) => device.receive_claimed(claim, into.buffer()),
                    None => device.receive(pattern, into.buffer(), None),
                };
                receives.push((id, into));
            }
            (0..chance.u32(..20)).for_each(|_| job.step());
        }
        for (serial, &(from, to, tag, len)) in plan.iter().enumerate() {
            let (id, into) = &receives[serial];
            let outcome = job.complete(to, *id);
            assert_eq!(
                (outcome.envelope, outcome.len),
                (envelope(from, tag), len),
                "seed {seed}"
            );
            assert!(
                *into == Memory::new(outcome.room, into.step, len, serial),
                "seed {seed}"
            );
            sends[serial].0.map(|id| job.complete(from, id));
        }
        assert!(job.0.iter().all(|device| device.transfers() == 0));
    }
}

#[test]
fn a_flood_stops_at_the_credit_and_goes_on_when_received() {
    let mut job = Job::new(2, 0);
    let mut data = Memory::new(896, 1, 896, 0);
    let mut buffered = 0;
    let stalled = loop {
        if let Some(id) = job.send(0, &mut data, SendUntil::Buffered) {
            (0..200).for_each(|_| job.step());
            if !job.0[0].is_done(id) {
                break id;
            }
            job.0[0].finish(id);
        }
        buffered += 1;
    };
    assert_eq!(buffered, 256, "256 KiB of credit, at 1 KiB a message");
    let mut into = Memory::new(896, 1, 0, 0);
    for _ in 0..=buffered {
        let id = job.0[1].receive(envelope(0, 0), into.buffer(), None);
        job.complete(1, id);
    }
    job.complete(0, stalled);
    (0..200).for_each(|_| job.step());
    assert_eq!(job.send(0, &mut data, SendUntil::Buffered), None);
}

#[test]
fn a_cancelled_send_is_either_received_whole_or_never_seen() {
    let mut endings = [0; 2];
    for seed in 0..300 {
        let mut chance = Rng::with_seed(seed);
        let mut job = Job::new(2, seed);
        let len = 200_000 >> chance.u32(..20).saturating_sub(2);
        let [mut first, mut data] = [0, 1].map(|serial| Memory::new(len, 1, len, serial));
        let mut into = Memory::new(len, 1, 0, 0);
        job.send(1, &mut first, SendUntil::Buffered);
        let send = job.send(2, &mut data, SendUntil::Matched).unwrap();
        (0..chance.u32(..12)).for_each(|_| job.step());
        job.0[0].cancel(send);
        (0..chance.u32(..12)).for_each(|_| job.step());
        let receive = job.0[1].receive(envelope(0, 2), into.buffer(), None);
        let cancelled = job.complete(0, send).cancelled;
        if cancelled {
            job.0[1].cancel(receive);
        }
        assert_eq!(job.complete(1, receive).cancelled, cancelled, "seed {seed}");
        assert!(into == Memory::new(len, 1, if cancelled { 0 } else { len }, 1));
        endings[usize::from(cancelled)] += 1;
    }
    assert!(endings.iter().all(|&count| count > 20), "{endings:?}");
}

#[test]
fn a_reduce_on_receive_gets_whole_elements_whatever_the_credit() {
    // The link has `Bulk`, which a receive that reduces must not use.
    let limits = Limits {
        unexpected_bytes: 300_007,
        ..Limits::default()
    };
    let link = AwkwardLink::connect(1, 1).remove(0);
    let mut job = Job(vec![Device::new(link, 1, limits)]);
    let mut theirs: Vec<u64> = (0..20_000).collect();
    let mut sums = theirs.clone();
    let kernel = Kernel::find(Operation::Sum, Primitive::U64).unwrap();
    // SAFETY: the operand is the receive buffer itself.
    let reduction = unsafe { ReduceOnReceive::new(kernel, sums.as_mut_ptr().cast(), true) };
    // SAFETY: both vectors outlive the transfers.
    let [data, into] = [&mut theirs, &mut sums]
        .map(|words| unsafe { Buffer::from_bytes(words.as_mut_ptr().cast(), 160_000) });
    job.0[0].send(0, envelope(0, 0), &data, SendUntil::Buffered);
    let receive = job.0[0].receive(envelope(0, 0), into, Some(reduction));
    job.complete(0, receive);
    assert!(sums.into_iter().eq((0..40_000).step_by(2)));
}

#[test]
fn long_messages_go_by_bulk_where_both_buffers_allow() {
    let mut by_bulk = 0;
    for seed in (1..120).step_by(2) {
        let mut chance = Rng::with_seed(seed);
        let mut job = Job::new(2, seed);
        let mut eligible = 0;
        // Several at once, so that the credit runs out and some have no eager part.
        let messages: Vec<_> = (0..6)
            .map(|serial| {
                let len = chance.usize(128 << 10..160 << 10);
                let [step, their_step, share] = [(); 3].map(|()| 1 + chance.usize(..6) / 5);
                eligible += usize::from(step * their_step * share == 1);
                let mut data = Memory::new(len, step, len, serial);
                let send = job.send(0, &mut data, SendUntil::Buffered).unwrap();
                (len, send, data, Memory::new(len / share, their_step, 0, 0))
            })
            .collect();
        (0..chance.u32(..3) * 20).for_each(|_| job.step());
        let receives: Vec<_> = (messages.into_iter())
            .map(|mut it| (job.0[1].receive(envelope(0, 0), it.3.buffer(), None), it))
            .collect();
        for (serial, (receive, (len, send, mut data, into))) in receives.into_iter().enumerate() {
            job.complete(0, send);
            data.bytes.fill(0);
            let outcome = job.complete(1, receive);
            assert_eq!(outcome.len, len);
            assert!(
                into == Memory::new(outcome.room, into.step, len, serial),
                "seed {seed}"
            );
        }
        let moved = job.0[0].link().bodies_moved();
        assert!(moved <= eligible, "seed {seed}");
        by_bulk += moved;
        assert!(
            job.0
                .iter()
                .all(|it| it.transfers() == 0 && !it.has_queued())
        );
    }
    assert!(by_bulk > 120, "{by_bulk}");
}

#[test]
fn many_sends_are_cancelled_in_any_order_and_the_others_arrive_in_theirs() {
    for seed in 0..20 {
        let mut chance = Rng::with_seed(seed);
        let mut job = Job::new(2, seed);
        let mut data = Memory::new(8, 1, 8, 0);
        let mut sends = Vec::new();
        for tag in 0..400 {
            sends.push((tag, job.send(tag, &mut data, SendUntil::Matched).unwrap()));
            // Some have arrived when they are cancelled, and the others are still queued.
            if tag == 20 * seed as u32 {
                job.settle();
            }
        }
        chance.shuffle(&mut sends);
        let (cancelled, kept) = sends.split_at_mut(300);
        cancelled.iter().for_each(|&(_, id)| job.0[0].cancel(id));
        assert!(
            cancelled
                .iter()
                .all(|&(_, id)| job.complete(0, id).cancelled)
        );
        kept.sort_unstable_by_key(|&(tag, _)| tag);
        for &(tag, send) in &*kept {
            let receive = job.0[1].receive(envelope(0, Envelope::ANY), Buffer::empty(), None);
            assert_eq!(job.complete(1, receive).envelope.tag, tag, "seed {seed}");
            assert!(!job.complete(0, send).cancelled);
        }
        assert_eq!(job.0[1].unmatched().count(), 0);
    }
}
