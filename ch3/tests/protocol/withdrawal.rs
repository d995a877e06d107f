//! Receives that are given up at any stage.

use fastrand::Rng;
use oxmpi_ch3::{Envelope, SendUntil};
use oxmpi_datatype::Buffer;

use crate::{Job, Memory, envelope};

#[test]
fn a_withdrawn_receive_leaves_its_message_whole_and_in_its_place() {
    for seed in 0..60 {
        let mut chance = Rng::with_seed(seed);
        let mut job = Job::with_memory(2, seed, chance.usize(..3) * 300_000);
        job.0[1].keep_excess();
        let lens: Vec<_> = (0..8)
            .map(|_| chance.usize(..300_000) >> (4 * chance.u32(..4)))
            .collect();
        let sends: Vec<_> = (lens.iter().enumerate())
            .map(|(serial, &len)| {
                let mut data = Memory::new(len, 1, len, serial);
                let until = [SendUntil::Buffered, SendUntil::Matched][chance.usize(..4) / 3];
                (job.send(serial as u32 % 2, &mut data, until), data)
            })
            .collect();
        let mut withdrawn = Vec::new();
        for (serial, &len) in lens.iter().enumerate() {
            // These match the next few messages, or some part of them, and many are too short.
            let mut attempts = Vec::new();
            for _ in 0..chance.u32(..4) {
                let room = [len, len / 2, 1000][chance.usize(..3)];
                let mut into = Memory::new(room, chance.usize(1..3), 0, 0);
                let pattern = envelope(0, [0, 1, Envelope::ANY][chance.usize(..3)]);
                attempts.push((job.0[1].receive(pattern, into.buffer(), None), into));
                (0..chance.u32(..40) >> chance.u32(..4)).for_each(|_| job.step());
            }
            chance.shuffle(&mut attempts);
            attempts.iter().for_each(|&(id, _)| job.0[1].withdraw(id));
            withdrawn.append(&mut attempts);

            let mut into = Memory::new(len, chance.usize(1..3), 0, 0);
            let receive = job.0[1].receive(envelope(0, Envelope::ANY), into.buffer(), None);
            assert_eq!(job.complete(1, receive).len, len, "seed {seed}");
            assert!(
                into == Memory::new(len, into.step, len, serial),
                "seed {seed}"
            );
        }
        assert!(
            withdrawn
                .iter()
                .all(|&(id, _)| job.complete(1, id).cancelled)
        );
        for send in sends.iter().filter_map(|it| it.0) {
            job.complete(0, send);
        }
        let counts = job.0[1].queue_counts();
        assert_eq!(
            (counts.unexpected, counts.lent_bytes),
            (0, 0),
            "seed {seed}"
        );
        assert!(job.0.iter().all(|it| it.transfers() == 0));
    }
}

#[test]
fn a_receive_that_is_posted_already_gets_the_message() {
    for steps in 0..40 {
        let mut job = Job::new(2, steps);
        let mut data = Memory::new(200_000, 1, 200_000, 0);
        let mut rooms = [(); 2].map(|()| Memory::new(200_000, 1, 0, 0));
        let [first, second] =
            (rooms.each_mut()).map(|into| job.0[1].receive(envelope(0, 0), into.buffer(), None));
        job.send(0, &mut data, SendUntil::Buffered);
        (0..steps * 5).for_each(|_| job.step());
        job.0[1].withdraw(first);
        assert!(!job.complete(1, second).cancelled && job.complete(1, first).cancelled);
        assert!(rooms[1] == data);
    }
}

#[test]
fn a_message_that_is_discarded_takes_no_memory() {
    let mut job = Job::new(2, 0);
    job.0[1].keep_excess();
    let mut data = Memory::new(500_000, 1, 500_000, 0);
    let send = job.send(0, &mut data, SendUntil::Buffered).unwrap();
    job.settle();
    let receive = job.0[1].receive(envelope(0, 0), Buffer::empty(), None);
    assert!(job.0[1].queue_counts().excess_bytes > 0);
    job.0[1].abandon(receive);
    while job.0[1].transfers() > 0 {
        assert_eq!(job.0[1].queue_counts().excess_bytes, 0);
        job.step();
    }
    job.complete(0, send);
}
