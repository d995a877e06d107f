//! Fuzz targets for datagrams, and for the frames in the stream that they carry.

use std::time::{Duration, Instant};

use oxmpi_test_support::fuzz::{self, Bytes, mutations};
use oxmpi_transport::{MAX_HEAD, UNCUT};
use oxmpi_transport_testkit::Recorder;
use proptest::collection::vec;
use proptest::prelude::*;

use crate::frames::{Reader, prefix};
use crate::reliable::{Channel, MIN_WINDOW, Payload};
use crate::statistics::Traffic;
use crate::wire::{Datagram, FIN, FIN_ACK, Header, SACK, SackRange, UNLISTED, URGENT};

/// The data in each of a channel's datagrams.
const PAYLOAD: u64 = 1400;

/// Checks that a peer could read what the channel sends.
fn check_datagram(header: Header, [front, back]: Payload<'_>) {
    let bytes = [bytemuck::bytes_of(&header), front, back].concat();
    assert!(Datagram::decode(&bytes).is_some());
}

/// A train of datagrams whose numbers are near those of a young channel, and its segments' length.
fn train() -> impl Strategy<Value = (Bytes, usize)> {
    let flags = prop_oneof![
        30 => (0..8u8).prop_map(|bits| bits & (URGENT | SACK | UNLISTED)),
        1 => Just(FIN),
        1 => Just(FIN_ACK)
    ];
    let offsets = (0..6u64).prop_map(|at| at * 8);
    let numbers = (offsets, 0..20u64, 0..30u32, any::<(u16, u8)>(), flags);
    let ranges = vec([0..20u32, 0..20], 0..3);
    let damage = proptest::option::weighted(0.3, any::<(prop::sample::Index, u8)>());
    (numbers, ranges, 1..4u32, damage).prop_map(|(numbers, ranges, count, damage)| {
        let (offset, received, seen, (delay, window), flags) = numbers;
        let ranges = ranges
            .iter()
            .map(|range| range.map(|at| at * PAYLOAD as u32));
        let payload: Vec<SackRange> = ranges.collect();
        let payload: &[u8] = bytemuck::cast_slice(&payload);
        let datagram = |index: u32| {
            let header = Header {
                offset: offset + u64::from(index) * payload.len() as u64,
                received: received * PAYLOAD,
                number: seen + index,
                seen,
                delay,
                window,
                flags,
                ..Header::default()
            };
            [bytemuck::bytes_of(&header), payload].concat()
        };
        let mut bytes = Vec::from_iter((0..count).flat_map(datagram));
        if let Some((place, byte)) = damage {
            *place.get_mut(&mut bytes) = byte;
        }
        (Bytes(bytes), Header::LEN + payload.len())
    })
}

#[test]
fn udp_packets_leave_a_channel_within_its_bounds() {
    let steps = vec((train(), 0..20_000u64, any::<bool>()), 1..20);
    fuzz::run((steps, any::<bool>()), |(steps, closes)| {
        let mut channel = Channel::new(MIN_WINDOW, Header::LEN + PAYLOAD as usize);
        let (mut now, mut traffic) = (Instant::now(), Traffic::default());
        let (mut arrived, mut read) = (0, 0);
        channel.write(&[0; 30 * PAYLOAD as usize]);
        if closes {
            channel.close();
        }
        for ((Bytes(mut bytes), segment), micros, is_reading) in steps {
            channel.transmit(now, check_datagram, &mut traffic);
            now += Duration::from_micros(micros);
            let mut train = &mut bytes[..];
            while !train.is_empty() {
                if let Some(datagram) = Datagram::take(&mut train, segment) {
                    arrived += datagram.data.len();
                    read += (channel.receive(now, &datagram, is_reading, &mut traffic)).len();
                }
            }
            if is_reading {
                read += channel
                    .receiver
                    .read(|[front, back]| front.len() + back.len());
            }
            assert!(read <= arrived && channel.footprint() <= 3 * MIN_WINDOW);
        }
        read > 0
    });
}

#[test]
fn udp_frames_do_not_depend_on_how_they_arrive() {
    let frame = |(head, body)| [&prefix(head, body)[..], &vec![0; head + body]].concat();
    let short = [(0, 0), (16, 3), (MAX_HEAD, 0), (12, 9)]
        .map(frame)
        .concat();
    let long = [(12, UNCUT), (MAX_HEAD, UNCUT + 1)].map(frame).concat();
    fuzz::run(
        (mutations([short, long]), 1..200usize),
        |(Bytes(stream), step)| {
            let [whole, cut] = [usize::MAX, step].map(|step| {
                let (mut reader, mut frames) = (Reader::default(), Recorder::default());
                let is_sound =
                    (stream.chunks(step)).all(|it| reader.feed(it, 0, &mut frames).is_ok());
                (frames.0, is_sound)
            });
            assert_eq!(whole, cut);
            whole.1
        },
    );
}
