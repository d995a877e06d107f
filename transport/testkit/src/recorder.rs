//! A sink that keeps what it is given, for tests of the code that finds frames in bytes.

use oxmpi_transport::{CUT_UNIT, Flow, MAX_HEAD, Peer, Sink};

/// The head and the body of each frame.
///
/// It panics at a head that is too long, and at a body that is cut where no link may cut one.
#[derive(Debug, Default)]
pub struct Recorder(pub Vec<(Vec<u8>, Vec<u8>)>);

impl Sink for Recorder {
    fn deliver(&mut self, _: Peer, head: &[u8], body: &[u8]) -> Flow {
        assert!(head.len() <= MAX_HEAD);
        self.0.push((head.into(), body.into()));
        Flow::Continue
    }

    fn extend(&mut self, _: Peer, part: &[u8]) -> Flow {
        let (_, body) = self.0.last_mut().expect("a frame has started");
        assert!(body.len().is_multiple_of(CUT_UNIT));
        body.extend(part);
        Flow::Continue
    }
}
