//! Two channels on a simulated path, with seeded faults.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use fastrand::Rng;
use proptest::collection::vec;
use proptest::prelude::*;

use super::*;

const ETHERNET: usize = 1472;
const MICROSECOND: Duration = Duration::from_micros(1);

#[derive(Clone, Copy)]
struct Path {
    loss: f64,
    duplication: f64,
    latency: Duration,
    /// Each datagram takes up to this much longer, so later ones overtake it.
    jitter: Duration,
    /// Longer datagrams vanish.
    widest: usize,
    /// How long a datagram occupies the link, and how many can queue for it.
    bottleneck: (Duration, u32),
}

const CLEAN: Path = Path {
    loss: 0.0,
    duplication: 0.0,
    latency: Duration::from_micros(20),
    jitter: Duration::ZERO,
    widest: usize::MAX,
    bottleneck: (Duration::from_nanos(100), u32::MAX),
};

const HOSTILE: Path = Path {
    loss: 0.2,
    duplication: 0.1,
    jitter: Duration::from_micros(200),
    ..CLEAN
};

struct End {
    channel: Channel,
    traffic: Traffic,
    outgoing: Vec<u8>,
    written: usize,
    incoming: Vec<u8>,
    /// Until then it acknowledges, but reads nothing.
    reads_from: Instant,
    /// Until then it does nothing at all.
    runs_from: Instant,
    link_free_at: Instant,
    datagrams: u64,
}

/// When a datagram arrives, its place in the order of sending, the end that it goes to, and its bytes.
type UnderWay = (Instant, u64, usize, Vec<u8>);

struct World {
    start: Instant,
    now: Instant,
    path: Path,
    chance: Rng,
    ends: [End; 2],
    under_way: BinaryHeap<Reverse<UnderWay>>,
}

impl World {
    fn new(seed: u64, path: Path, datagram: usize, lengths: [usize; 2]) -> Self {
        let (mut chance, now) = (Rng::with_seed(seed), Instant::now());
        let ends = lengths.map(|len| {
            let mut outgoing = vec![0; len];
            chance.fill(&mut outgoing);
            End {
                channel: Channel::new(chance.usize(MIN_WINDOW..=MAX_WINDOW), datagram),
                traffic: Traffic::default(),
                outgoing,
                written: 0,
                incoming: Vec::new(),
                reads_from: now,
                runs_from: now,
                link_free_at: now,
                datagrams: 0,
            }
        });
        Self {
            start: now,
            now,
            path,
            chance,
            ends,
            under_way: BinaryHeap::new(),
        }
    }

    fn act(&mut self, side: usize) {
        let (end, now, path) = (&mut self.ends[side], self.now, self.path);
        if now < end.runs_from {
            return;
        }
        if now >= end.reads_from {
            end.channel
                .receiver
                .read(|parts| end.incoming.extend(parts.concat()));
        }
        let longest = 1 << self.chance.u32(0..20);
        let len = (self.chance.usize(1..=longest))
            .min(end.channel.room())
            .min(end.outgoing.len() - end.written);
        end.channel.write(&end.outgoing[end.written..][..len]);
        end.written += len;
        let mut datagrams = Vec::new();
        let output = |header: Header, [front, back]: Payload<'_>| {
            datagrams.push([bytemuck::bytes_of(&header), front, back].concat());
        };
        end.channel.transmit(now, output, &mut end.traffic);
        assert!(end.channel.footprint() <= 4 * MAX_WINDOW);
        for datagram in datagrams {
            end.datagrams += 1;
            let (service, queue) = path.bottleneck;
            let is_queue_full = end.link_free_at - now > service * queue;
            if is_queue_full || datagram.len() > path.widest || self.chance.f64() < path.loss {
                continue;
            }
            end.link_free_at = end.link_free_at.max(now) + service;
            for _ in 0..1 + usize::from(self.chance.f64() < path.duplication) {
                let arrival =
                    end.link_free_at + path.latency + path.jitter.mul_f64(self.chance.f64());
                self.under_way.push(Reverse((
                    arrival,
                    end.datagrams,
                    1 - side,
                    datagram.clone(),
                )));
            }
        }
    }

    /// Runs until nothing is under way and no timer is set, and checks both streams.
    fn run(&mut self) {
        loop {
            self.act(0);
            self.act(1);
            let arrival = self.under_way.peek().map(|Reverse((at, ..))| *at);
            let timers = self.ends.iter().flat_map(|end| {
                let can_write = end.written < end.outgoing.len() && end.channel.room() > 0;
                let read_at = (end.channel.receiver.unread() > 0).then_some(end.reads_from);
                let times = [
                    end.channel.deadline(),
                    can_write.then_some(self.now + MICROSECOND),
                    read_at,
                ];
                times.into_iter().flatten().map(|at| at.max(end.runs_from))
            });
            let Some(next) = timers.chain(arrival).min() else {
                break;
            };
            self.now = self.now.max(next);
            assert!(self.elapsed() < Duration::from_secs(600), "it never ends");
            if arrival == Some(next) {
                let Reverse((_, order, side, bytes)) = self.under_way.pop().unwrap();
                let end = &mut self.ends[side];
                if self.now < end.runs_from {
                    self.under_way
                        .push(Reverse((end.runs_from, order, side, bytes)));
                    continue;
                }
                let is_reading = self.now >= end.reads_from && self.chance.u8(..) > 20;
                let datagram = Datagram::decode(&bytes).unwrap();
                end.incoming.extend(end.channel.receive(
                    self.now,
                    &datagram,
                    is_reading,
                    &mut end.traffic,
                ));
            }
        }
        let [one, other] = &self.ends;
        assert!(one.incoming == other.outgoing && other.incoming == one.outgoing);
    }

    fn elapsed(&self) -> Duration {
        self.now - self.start
    }
}

#[test]
fn every_byte_arrives_once_and_in_order_despite_loss_duplication_and_reordering() {
    let mut seen = Traffic::default();
    for seed in 0..60 {
        let mut chance = Rng::with_seed(seed);
        let lengths = [(); 2].map(|()| chance.usize(..3 << 20) >> chance.u32(0..12));
        let datagram = [ETHERNET, 512, 8972, 65_487][seed as usize % 4];
        let mut world = World::new(seed, HOSTILE, datagram, lengths);
        world.ends[1].reads_from += Duration::from_millis(seed % 3 * 700);
        world.run();
        seen += world.ends[0].traffic;

        let closers = [&[0][..], &[1], &[0, 1]][seed as usize % 3];
        closers
            .iter()
            .for_each(|&side| world.ends[side].channel.close());
        world.run();
        assert!(world.ends.iter().all(|end| end.channel.is_over()));
    }
    assert!(
        seen.retransmissions > 100 && seen.duplicates > 100 && seen.out_of_order > 100,
        "{seen:?}"
    );
}

#[test]
fn a_clean_path_needs_no_repeats_and_few_acknowledgements() {
    let mut world = World::new(1, CLEAN, ETHERNET, [8 << 20, 0]);
    world.run();
    let [sender, receiver] = &world.ends;
    assert_eq!(
        (sender.traffic.retransmissions, sender.traffic.probes_sent),
        (0, 0)
    );
    assert!(receiver.datagrams * 20 < sender.datagrams);
}

#[test]
fn only_what_was_lost_is_sent_again() {
    let mut world = World::new(
        2,
        Path {
            loss: 0.05,
            ..CLEAN
        },
        ETHERNET,
        [4 << 20, 0],
    );
    world.run();
    let [sender, receiver] = &world.ends;
    assert!(sender.traffic.retransmissions > 100);
    assert_eq!(receiver.traffic.duplicates, 0);
}

#[test]
fn a_narrow_link_is_filled_but_not_flooded() {
    // 1 Gbit/s.
    let service = 12 * MICROSECOND;
    let path = Path {
        bottleneck: (service, 40),
        latency: 100 * MICROSECOND,
        ..CLEAN
    };
    let mut world = World::new(3, path, ETHERNET, [8 << 20, 0]);
    world.run();
    let needed = (8 << 20) / (ETHERNET - Header::LEN) as u32;
    assert!(world.ends[0].traffic.retransmissions < u64::from(needed) / 20);
    assert!(
        world.elapsed() < service * needed * 5 / 4,
        "{:?}",
        world.elapsed()
    );
}

#[test]
fn time_outs_follow_the_measured_round_trip() {
    let latency = Duration::from_millis(25);
    let mut world = World::new(4, Path { latency, ..CLEAN }, ETHERNET, [8 << 20, 0]);
    world.run();
    let end = &mut world.ends[0];
    end.channel.write(b"x");
    end.channel.transmit(world.now, |_, _| {}, &mut end.traffic);
    let time_out = end.channel.deadline().unwrap() - world.now;
    assert!(
        (2 * latency..6 * latency).contains(&time_out),
        "{time_out:?}"
    );
    assert_eq!(end.traffic.retransmissions, 0);
}

#[test]
fn a_path_that_drops_long_datagrams_gets_shorter_ones() {
    for widest in [8972, ETHERNET, 1372, 1232] {
        let mut world = World::new(
            5,
            Path {
                widest,
                loss: 0.01,
                ..CLEAN
            },
            65_487,
            [1 << 20, 300_000],
        );
        world.run();
        assert!(
            (widest - 20..=widest)
                .contains(&(world.ends[0].channel.sender.payload() + Header::LEN))
        );
    }
}

#[test]
fn a_peer_that_stops_or_reads_nothing_for_minutes_gets_only_a_few_probes() {
    let pause = Duration::from_secs(200);
    for is_stopped in [true, false] {
        let mut world = World::new(6, CLEAN, ETHERNET, [3 << 20, 1000]);
        let end = &mut world.ends[1];
        *(if is_stopped {
            &mut end.runs_from
        } else {
            &mut end.reads_from
        }) += pause;
        world.run();
        let traffic = world.ends[0].traffic;
        assert!(
            traffic.retransmissions == 0 && traffic.probes_sent < 3 * pause.as_secs(),
            "{traffic:?}"
        );
        assert!(world.elapsed() < pause + Duration::from_millis(100));
    }
}

proptest! {
    #[test]
    fn no_datagram_breaks_a_channel_or_takes_it_past_its_windows(
        steps in vec((0..300_000u64, 0..200_000u64, 0..200u32, any::<u8>(), 0..32u8, vec(0..200_000u32, 0..12)), 1..40),
    ) {
        let (mut channel, mut traffic) = (Channel::new(MIN_WINDOW, ETHERNET), Traffic::default());
        let mut now = Instant::now();
        channel.write(&[0; 200_000]);
        for (offset, received, seen, window, flags, payload) in steps {
            channel.transmit(now, |_, _| {}, &mut traffic);
            now += 300 * MICROSECOND;
            // A FIN would end the test.
            let header = Header { offset, received, number: seen, seen, window, flags: flags & !FIN, ..Header::default() };
            let bytes = [bytemuck::bytes_of(&header), bytemuck::cast_slice(&payload)].concat();
            if let Some(datagram) = Datagram::decode(&bytes) {
                channel.receive(now, &datagram, false, &mut traffic);
            }
            prop_assert!(channel.footprint() <= 200_000 + 2 * MIN_WINDOW);
        }
    }
}
