//! What a network must do when its peers are slow, close early or die.

use std::time::{Duration, Instant};

use oxmpi_transport::{BodyId, Component, Fault, Flow, Network, Peer, Sent, Sink};
use oxmpi_transport_testkit::{conform_component, open_ranks};

/// Only a hang takes this long.
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(crate) struct Inbox {
    pub bytes: Vec<u8>,
    pub body_ids: usize,
}

impl Sink for Inbox {
    fn deliver(&mut self, from: Peer, _: &[u8], body: &[u8]) -> Flow {
        self.extend(from, body)
    }

    fn extend(&mut self, _: Peer, part: &[u8]) -> Flow {
        self.bytes.extend(part);
        Flow::Continue
    }

    unsafe fn moved(&mut self, _: BodyId) {
        self.body_ids += 1;
    }
}

/// Polls each of `networks` until `is_done` with what they have got.
pub(crate) fn poll_until(
    networks: &mut [Box<dyn Network>],
    is_done: impl Fn(&Inbox) -> bool,
) -> Result<Inbox, Fault> {
    let (mut inbox, since) = (Inbox::default(), Instant::now());
    while !is_done(&inbox) {
        assert!(
            since.elapsed() < PATIENCE,
            "stuck after {} bytes",
            inbox.bytes.len()
        );
        for network in &mut *networks {
            if !network.poll(&mut inbox)? {
                network.arm()?;
                std::thread::sleep(Duration::from_micros(50));
            }
        }
    }
    Ok(inbox)
}

fn receive(ranks: &mut [Box<dyn Network>], at: Peer, len: usize) -> Vec<u8> {
    let inbox = poll_until(&mut ranks[at..=at], |inbox| inbox.bytes.len() >= len);
    inbox.expect("the network failed").bytes
}

/// Sends until the network is busy, and gives what it took.
fn flood(network: &mut dyn Network, to: Peer, len: usize) -> Vec<u8> {
    let mut taken = Vec::new();
    for serial in 0.. {
        let body = vec![(serial % 251) as u8; len];
        match network.try_send(to, &[], &body) {
            Sent::Took(len) => taken.extend(&body[..len]),
            Sent::Busy => break,
        }
        assert!(taken.len() < 8 << 20, "the flow is not bounded");
    }
    taken
}

/// Runs every scenario on `component`.
///
/// # Panics
/// If it breaks a rule.
pub fn conform(component: &dyn Component) {
    for (seed, ranks) in [2, 4].into_iter().enumerate() {
        conform_component(component, ranks, seed as u64);
    }
    let open = |ranks| open_ranks(component, ranks, |_| {}).expect("the component opens");
    nothing_is_stranded_while_the_sender_is_away(open(2));
    what_was_sent_outlives_its_sender(open(3));
    a_quiet_peer_is_not_lost_and_a_dead_one_is(component);
}

fn nothing_is_stranded_while_the_sender_is_away(mut ranks: Vec<Box<dyn Network>>) {
    for burst in [1, 2, 200] {
        let bytes: Vec<u8> = (0..burst).collect();
        for byte in bytes.chunks(1) {
            assert_eq!(ranks[0].try_send(1, &[], byte), Sent::Took(1));
        }
        assert_eq!(receive(&mut ranks, 1, bytes.len()), bytes);
    }
    let taken = flood(&mut *ranks[0], 1, 100_000);
    assert!(receive(&mut ranks, 1, taken.len()) == taken);
}

/// Rank 0 closes while rank 1 makes no call, and rank 2 has never talked to either.
fn what_was_sent_outlives_its_sender(mut ranks: Vec<Box<dyn Network>>) {
    let taken = flood(&mut *ranks[0], 1, 700);
    ranks.remove(0).close().expect("the first closes");
    assert!(receive(&mut ranks, 0, taken.len()) == taken);
    assert_eq!(ranks[0].try_send(0, &[], b"late"), Sent::Took(4));
    for mut network in ranks {
        network.close().expect("the others close");
    }
}

fn a_quiet_peer_is_not_lost_and_a_dead_one_is(component: &dyn Component) {
    const TIMEOUT: Duration = Duration::from_secs(2);
    let mut ranks = open_ranks(component, 2, |setup| setup.timeout = TIMEOUT).expect("it opens");
    assert_eq!(ranks[0].try_send(1, &[], b"hello"), Sent::Took(5));
    std::thread::sleep(TIMEOUT);
    assert_eq!(receive(&mut ranks, 1, 5), b"hello");
    ranks[0].poll(&mut Inbox::default()).expect("both live");
    ranks.pop();
    let fault = poll_until(&mut ranks, |_| false)
        .err()
        .expect("only a fault ends it");
    let start = format!(
        "the {} link from rank 0 on host0 to rank 1 on host1 is down: ",
        component.name()
    );
    assert!(fault.to_string().starts_with(&start), "{fault}");
    assert_eq!(ranks[0].try_send(1, &[], b"more"), Sent::Busy);
    assert!(ranks[0].close().is_err());
}
