//! The fuzz target for the frames in a packet.

use oxmpi_test_support::fuzz::{self, Bytes, mutations};
use oxmpi_transport::MAX_HEAD;

use crate::packet::{HEADER, Header, append_frame, next_frame};

#[test]
fn the_frames_of_a_tagged_packet_make_the_same_packet_again() {
    let mut sample = vec![0; HEADER];
    for (head, body) in [(0, 0), (16, 3), (MAX_HEAD, 0), (12, 300)] {
        append_frame(&mut sample, &vec![1; head], &vec![0; body]);
    }
    fuzz::run(mutations([sample]), |Bytes(packet)| {
        let Some(header) = Header::read(&packet) else {
            return false;
        };
        let (mut again, mut rest) = (bytemuck::bytes_of(&header).to_vec(), &packet[HEADER..]);
        while let Some((head, body)) = next_frame(&mut rest) {
            append_frame(&mut again, head, body);
        }
        assert_eq!([&again, rest].concat(), packet);
        rest.is_empty()
    });
}
