//! The transport, with several ranks in one process, over loopback.

use std::io::Write;
use std::net::{Ipv4Addr, TcpStream, UdpSocket};
use std::time::{Duration, Instant};

use oxmpi_transport::{Discard, Network, Peer, Sent};
use oxmpi_transport_testkit::{conform_component, open_ranks, receive, send};
use oxmpi_transport_udp::Udp;

fn pair(timeout: u64) -> [Box<dyn Network>; 2] {
    let ranks = open_ranks(&Udp, 2, |setup| {
        setup.timeout = Duration::from_secs(timeout)
    });
    ranks.unwrap().try_into().ok().unwrap()
}

/// Sends until there is no room, and returns how many bytes that was.
fn fill(network: &mut dyn Network, to: Peer) -> usize {
    let mut taken = 0;
    while let Sent::Took(len) = network.try_send(to, &[], &[7; 100_000]) {
        taken += len;
    }
    taken
}

fn secret_and_port(network: &dyn Network) -> (u64, u16) {
    postcard::take_from_bytes(&network.address()).unwrap().0
}

#[test]
fn conforms() {
    for (seed, ranks) in [2, 2, 3, 5].into_iter().enumerate() {
        conform_component(&Udp, ranks, seed as u64);
    }
}

#[test]
fn it_declines_unless_it_is_named() {
    let refusal = open_ranks(&Udp, 1, |setup| setup.is_named = false).err();
    assert_eq!(
        refusal.unwrap().to_string(),
        "it is used only when asked for by name"
    );
}

#[test]
fn both_ends_may_begin_and_close_at_once() {
    for _ in 0..30 {
        let [mut a, mut b] = pair(30);
        send(&mut *a, 1, b"to b");
        send(&mut *b, 0, b"to a");
        assert_eq!(receive(&mut *a, 4).unwrap(), b"to a");
        assert_eq!(receive(&mut *b, 4).unwrap(), b"to b");
        let closing = std::thread::spawn(move || a.close());
        b.close().unwrap();
        closing.join().unwrap().unwrap();
    }
}

#[test]
fn nothing_is_stranded_while_the_sender_is_away() {
    let [mut a, mut b] = pair(30);
    for burst in [1, 2, 200] {
        let bytes: Vec<u8> = (0..burst).collect();
        bytes.chunks(1).for_each(|byte| send(&mut *a, 1, byte));
        assert_eq!(receive(&mut *b, bytes.len()).unwrap(), bytes);
    }
    let taken = fill(&mut *a, 1);
    assert!(taken < 3 << 20);
    assert_eq!(receive(&mut *b, taken).unwrap(), vec![7; taken]);
}

#[test]
fn a_peer_that_reads_nothing_for_longer_than_the_time_out_is_not_dead() {
    let [mut a, mut b] = pair(2);
    let (mut taken, start) = (0, Instant::now());
    while start.elapsed().as_secs() < 3 {
        taken += fill(&mut *a, 1);
        a.poll(&mut Discard).unwrap();
        std::thread::sleep(Duration::from_millis(20));
    }
    assert_eq!(receive(&mut *b, taken).unwrap().len(), taken);
}

#[test]
fn a_peer_that_has_closed_is_not_missed_and_its_frames_are_kept() {
    let [mut a, mut b] = pair(1);
    send(&mut *a, 1, b"last words");
    a.close().unwrap();
    drop(a);
    // Long enough for a sentinel to find the port closed.
    std::thread::sleep(Duration::from_millis(400));
    assert_eq!(receive(&mut *b, 10).unwrap(), b"last words");
    send(&mut *b, 0, b"too late");
    b.close().unwrap();
}

#[test]
fn a_peer_that_leaves_without_a_farewell_is_reported_with_both_hosts() {
    // Before its sentinel is opened, and after.
    for lifetime in [0, 400] {
        let [mut a, mut b] = pair(30);
        send(&mut *a, 1, b"x");
        receive(&mut *b, 1).unwrap();
        std::thread::sleep(Duration::from_millis(lifetime));
        drop(a);
        let fault = receive(&mut *b, 1).unwrap_err().to_string();
        let start =
            "the udp link from rank 1 on host1 to rank 0 on host0 is down: the process has gone";
        assert!(fault.starts_with(start), "{fault}");
        assert_eq!(b.try_send(0, &[], b"y"), Sent::Busy);
    }
}

#[test]
fn frames_for_a_peer_that_is_not_there_make_closing_fail() {
    let [mut a, b] = pair(30);
    drop(b);
    send(&mut *a, 1, b"x");
    let fault = a.close().unwrap_err().to_string();
    assert!(fault.contains("to rank 1 on host1 is down"), "{fault}");
}

/// The first datagram of a stream, with one frame.
fn forge(key: u64, job: u64, rank: u32) -> Vec<u8> {
    let header = [key, job, 0, 0].map(u64::to_ne_bytes).concat();
    let rest = [rank, 1, 0, 0, (4u32 << 8).to_le()]
        .map(u32::to_ne_bytes)
        .concat();
    [&header[..], &rest, b"fake"].concat()
}

#[test]
fn strangers_do_no_harm() {
    let [mut a, mut b] = pair(30);
    let (secret, port) = secret_and_port(&*b);
    let target = (Ipv4Addr::LOCALHOST, port);
    let stranger = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let mut chance = fastrand::Rng::with_seed(1);
    let mut callers = Vec::new();
    for round in 0..100 {
        let mut noise = vec![0; chance.usize(..60_000) >> chance.u32(0..16)];
        chance.fill(&mut noise);
        let mut caller = TcpStream::connect(target).unwrap();
        let _ = caller.write(&noise[..noise.len().min(100)]);
        callers.push(caller);
        // A wrong secret, an unknown job, an unknown rank, and the receiver's own name.
        let forgeries = [
            forge(!secret, 7, 0),
            forge(secret, 8, 0),
            forge(secret, 7, 2),
            forge(secret, 7, 1),
        ];
        for datagram in forgeries.iter().chain([&noise]) {
            stranger.send_to(datagram, target).unwrap();
        }
        send(&mut *a, 1, &[round]);
        assert_eq!(receive(&mut *b, 1).unwrap(), [round]);
    }
    stranger.set_nonblocking(true).unwrap();
    assert!(stranger.recv(&mut [0]).is_err(), "a stranger was answered");

    // The forgeries lacked only what was wrong with each.
    let [_a, mut b] = pair(30);
    let (secret, port) = secret_and_port(&*b);
    stranger
        .send_to(&forge(secret, 7, 0), (Ipv4Addr::LOCALHOST, port))
        .unwrap();
    assert_eq!(receive(&mut *b, 4).unwrap(), b"fake");
}
