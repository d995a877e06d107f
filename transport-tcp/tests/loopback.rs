//! Several ranks in one process, over loopback.

use std::io::Write;
use std::net::{Ipv4Addr, TcpStream};

use oxmpi_transport::{Network, Sent};
use oxmpi_transport_tcp::Tcp;
use oxmpi_transport_testkit::{conform_component, open_ranks, receive, send};

fn pair() -> [Box<dyn Network>; 2] {
    let ranks = open_ranks(&Tcp, 2, |_| {}).unwrap();
    ranks.try_into().ok().unwrap()
}

#[test]
fn conforms() {
    for (seed, ranks) in [2, 2, 3, 6].into_iter().enumerate() {
        conform_component(&Tcp, ranks, seed as u64);
    }
}

#[test]
fn both_ends_may_call_at_once() {
    for _ in 0..100 {
        let [mut a, mut b] = pair();
        send(&mut *a, 1, b"to b");
        send(&mut *b, 0, b"to a");
        assert_eq!(receive(&mut *a, 4).unwrap(), b"to a");
        assert_eq!(receive(&mut *b, 4).unwrap(), b"to b");
    }
}

#[test]
fn nothing_is_stranded_while_the_sender_is_away() {
    let [mut a, mut b] = pair();
    for burst in [1, 2, 200] {
        let bytes: Vec<u8> = (0..burst).collect();
        bytes.chunks(1).for_each(|byte| send(&mut *a, 1, byte));
        assert_eq!(receive(&mut *b, bytes.len()).unwrap(), bytes);
    }
    let mut taken = 0;
    while let Sent::Took(len) = a.try_send(1, &[], &[7; 100_000]) {
        taken += len;
    }
    assert_eq!(receive(&mut *b, taken).unwrap(), vec![7; taken]);
}

#[test]
fn a_peer_that_leaves_without_a_goodbye_is_reported_with_both_hosts() {
    let [mut a, mut b] = pair();
    send(&mut *a, 1, b"x");
    receive(&mut *b, 1).unwrap();
    drop(a);
    let fault = receive(&mut *b, 1).unwrap_err().to_string();
    assert!(
        fault.starts_with("the tcp link from rank 1 on host1 to rank 0 on host0 is down"),
        "{fault}"
    );
}

#[test]
fn a_peer_that_is_not_there_is_reported_with_advice() {
    let [mut a, b] = pair();
    drop(b);
    send(&mut *a, 1, b"x");
    let fault = receive(&mut *a, 1).unwrap_err().to_string();
    assert!(
        fault.contains("to rank 1 on host1") && fault.contains("-iface"),
        "{fault}"
    );
}

#[test]
fn strangers_do_no_harm() {
    let [mut a, mut b] = pair();
    let (port, _): (u16, _) = postcard::take_from_bytes(&b.address()).unwrap();
    let mut chance = fastrand::Rng::with_seed(1);
    let stranger = |len: usize| {
        let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).unwrap();
        let mut noise = vec![0; len % 70 * (len % 3) * 100 + len % 40];
        chance.fill(&mut noise);
        let _ = stream.write_all(&noise);
        stream
    };
    let strangers: Vec<_> = (0..300).map(stranger).collect();
    send(&mut *a, 1, b"ours");
    assert_eq!(receive(&mut *b, 4).unwrap(), b"ours");
    drop(strangers);
    send(&mut *b, 0, b"back");
    assert_eq!(receive(&mut *a, 4).unwrap(), b"back");
}
