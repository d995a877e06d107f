//! The fuzz target for the frames on a connection.

use oxmpi_test_support::fuzz::{self, Bytes, mutations};
use oxmpi_transport::{MAX_HEAD, UNCUT};
use oxmpi_transport_testkit::Recorder;

use crate::reader::{Outcome, Reader, STAGING};
use crate::wire::{GOODBYE, mark};

/// The frames in `stream`, read `step` bytes at a time, and whether it ended with a goodbye.
fn read(stream: &[u8], step: usize) -> (Recorder, Option<bool>) {
    let (mut reader, mut staging) = (Reader::default(), vec![0; STAGING]);
    let mut frames = Recorder::default();
    for piece in stream.chunks(step) {
        match reader.read(piece, &mut staging, 0, &mut frames) {
            Ok(Outcome::Goodbye) => return (frames, Some(true)),
            Ok(_) => {}
            Err(_) => return (frames, None),
        }
    }
    (frames, Some(false))
}

#[test]
fn tcp_frames_do_not_depend_on_how_they_arrive() {
    let frame = |(head, body)| [&mark(head, body)[..], &vec![0; head + body]].concat();
    let short = [(0, 0), (16, 3), (MAX_HEAD, 0), (12, 9)]
        .map(frame)
        .concat();
    let long = [(12, UNCUT), (MAX_HEAD, UNCUT + 1)].map(frame).concat();
    let streams = mutations([short, long].map(|frames| [&frames[..], &GOODBYE].concat()));
    fuzz::run((streams, 1..200usize), |(Bytes(stream), step)| {
        let ((whole, end), (cut, cut_end)) = (read(&stream, STAGING), read(&stream, step));
        assert_eq!((whole.0, end), (cut.0, cut_end));
        end.is_some()
    });
}
