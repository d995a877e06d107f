//! The fuzz target for the heads of frames, as a device with transfers in progress gets them.
#![allow(unsafe_code)]

use oxmpi_datatype::{Buffer, Layout};
use oxmpi_test_support::fuzz::{self, Bytes};
use oxmpi_transport::{Fault, Link, MAX_HEAD, Peer, Sent, Sink};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use crate::wire::{Header, Signal};
use crate::{Device, Endpoint, Envelope, Limits, SendUntil, UnexpectedMessages};

/// The length of each buffer, and of the space after it that must stay untouched.
const ROOM: usize = 64;

#[derive(Clone, Debug)]
enum Step {
    /// A frame arrives, with this head and a body of this length.
    Frame(Bytes, usize),
    /// The program starts a receive or a synchronous send, with this tag.
    Receive(u32),
    Send(u32),
}

/// Takes every frame, and delivers those that the test has put in it.
struct Arrivals(Option<(Vec<u8>, usize)>);

impl Link<Endpoint> for Arrivals {
    fn try_send(&mut self, _: Peer, _: &[u8], body: &[u8]) -> Sent {
        Sent::Took(body.len())
    }

    fn has_room(&mut self, _: Peer, _: usize) -> bool {
        true
    }

    fn poll(&mut self, sink: &mut Endpoint) -> Result<bool, Fault> {
        let deliver = |(head, len): (Vec<u8>, _)| sink.deliver(0, &head, &vec![1; len]);
        Ok(self.0.take().map(deliver).is_some())
    }
}

fn envelope(tag: u32) -> Envelope {
    Envelope {
        context: 0,
        source: 0,
        tag,
    }
}

fn header(len: u64, eager_len: u32, sender: u32) -> Header {
    Header {
        len,
        eager_len,
        sender,
        ..Header::whole(envelope(0), 0, 0)
    }
}

fn frame(head: &[u8], len: usize) -> Step {
    Step::Frame(Bytes(head.into()), len)
}

fn step() -> impl Strategy<Value = Step> {
    let len = || select(&[0, 8, 16, 64, 72][..]);
    let flags = select(&[0, Header::OFFER, Header::OUT_OF_CREDIT, Header::NO_CTS][..]);
    let opening = (len(), len(), 0..2u32, flags).prop_map(|(eager, rest, sender, flags)| {
        let rest = if flags == Header::NO_CTS { 0 } else { rest };
        let header = header((eager + rest) as u64, eager as u32, sender | flags);
        bytemuck::bytes_of(&header).to_vec()
    });
    let signal = [0..7u32, 0..3, 0..3].prop_map(|it| bytemuck::bytes_of(&it).to_vec());
    let whole = (0..2u32).prop_map(|tag| bytemuck::bytes_of(&envelope(tag)).to_vec());
    let head =
        prop_oneof![4 => opening, 4 => signal, 2 => whole, 1 => vec(any::<u8>(), 0..=MAX_HEAD)];
    let word = prop_oneof![Just(u32::MAX), Just(u32::MAX - 1), any::<u32>()];
    let damage = proptest::option::weighted(0.2, (0..MAX_HEAD / 4, word));
    let arrival =
        (head, damage, select(&[0, 0, 8, 8, 64][..])).prop_map(|(mut head, damage, len)| {
            if let Some((at, word)) = damage
                && let Some(field) = head.get_mut(4 * at..4 * at + 4)
            {
                field.copy_from_slice(&word.to_ne_bytes());
            }
            frame(&head, len)
        });
    prop_oneof![
        4 => arrival,
        1 => select(&[0, 1, Envelope::ANY][..]).prop_map(Step::Receive),
        1 => (0..2u32).prop_map(Step::Send)
    ]
}

/// Returns how many frames the device refused. Its transfers are finished as they complete.
fn refusals(steps: &[Step]) -> usize {
    let mut memory = vec![[[0u8; ROOM]; 2]; steps.len()];
    let mut device = Device::new(Arrivals(None), 1, Limits::default());
    let (mut pending, mut refusals) = (Vec::new(), 0);
    for (step, [room, _]) in steps.iter().zip(&mut memory) {
        // SAFETY: each step has its own room, which outlives the device.
        let buffer = unsafe { Buffer::new(room.as_mut_ptr(), ROOM, &Layout::bytes()) };
        match *step {
            Step::Frame(Bytes(ref head), len) => device.link().0 = Some((head.clone(), len)),
            Step::Receive(tag) => pending.push(device.receive(envelope(tag), buffer, None)),
            Step::Send(tag) => {
                pending.extend(device.send(0, envelope(tag), &buffer, SendUntil::Matched));
            }
        }
        refusals += usize::from(device.progress(None, UnexpectedMessages::Take).is_err());
        pending.retain(|&id| device.is_done(id).then(|| device.finish(id)).is_none());
    }
    assert!(memory.iter().all(|[_, after]| after == &[0; ROOM]));
    refusals
}

#[test]
fn protocol_frames_are_taken_or_refused() {
    fuzz::run(vec(step(), 1..12), |steps| refusals(&steps) == 0);
}

#[test]
fn a_frame_about_the_wrong_transfer_is_refused() {
    let (sender, receiver) = (0, 0);
    let cleared = Signal::ClearToSend { sender, receiver };
    for (signal, before) in [
        (cleared, None),
        (cleared, Some(Step::Receive(0))),
        (Signal::CancelAck { sender }, None),
        (Signal::CancelAck { sender }, Some(Step::Receive(0))),
        (Signal::Rest { receiver }, Some(Step::Receive(0))),
        (Signal::Rest { receiver }, Some(Step::Send(0))),
    ] {
        let steps = Vec::from_iter(before.into_iter().chain([frame(&signal.encode(), 0)]));
        assert_eq!(refusals(&steps), 1, "{steps:?}");
    }
}

#[test]
fn lengths_that_no_sender_writes_are_refused() {
    let opening = |header: Header, len| frame(bytemuck::bytes_of(&header), len);
    let eager = |len| frame(&Signal::Eager.encode(), len);
    let half = opening(header(16, 16, Header::NO_CTS), 8);
    for steps in [
        vec![opening(header(u32::MAX.into(), u32::MAX, 0), 0)],
        vec![opening(header(u64::MAX, 0, Header::OUT_OF_CREDIT), 0)],
        vec![opening(header(0, 0, Header::OFFER), 0)],
        vec![opening(header(8, 16, 0), 0)],
        vec![opening(header(8, 8, 0), 16)],
        vec![half.clone(), eager(16)],
        vec![half, eager(8), Step::Receive(0), eager(8)],
    ] {
        assert_eq!(refusals(&steps), 1, "{steps:?}");
    }
}
