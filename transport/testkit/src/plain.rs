//! Plain bytes over a network, for a transport's own tests.

use std::time::{Duration, Instant};

use oxmpi_transport::{Fault, Flow, Network, Peer, Sent, Sink};

struct Inbox(Vec<u8>);

impl Sink for Inbox {
    fn deliver(&mut self, from: Peer, _: &[u8], body: &[u8]) -> Flow {
        self.extend(from, body)
    }

    fn extend(&mut self, _: Peer, part: &[u8]) -> Flow {
        self.0.extend(part);
        Flow::Continue
    }
}

/// Sends a frame with no head.
///
/// # Panics
/// Unless the network takes all of `body`.
pub fn send(network: &mut dyn Network, to: Peer, body: &[u8]) {
    assert_eq!(network.try_send(to, &[], body), Sent::Took(body.len()));
}

/// Polls until bodies of at least `len` bytes in all have come, and returns them joined.
///
/// # Panics
/// After a minute.
pub fn receive(network: &mut dyn Network, len: usize) -> Result<Vec<u8>, Fault> {
    let (mut inbox, start) = (Inbox(Vec::new()), Instant::now());
    while inbox.0.len() < len {
        assert!(
            start.elapsed().as_secs() < 60,
            "{} of {len} bytes came",
            inbox.0.len()
        );
        if !network.poll(&mut inbox)? {
            std::thread::sleep(Duration::from_micros(100));
        }
    }
    Ok(inbox.0)
}
