//! Runs a short conversation while a call of the library fails.

use std::sync::atomic::{AtomicBool, Ordering};

use oxmpi_transport::{Component, Fault, Flow, Network, Peer, Sent, Sink};
use oxmpi_transport_testkit::open_ranks;

use super::Mock;

struct Heard(bool);

impl Sink for Heard {
    fn deliver(&mut self, _from: Peer, head: &[u8], body: &[u8]) -> Flow {
        assert_eq!((head, body), (&b"head"[..], &b"body"[..]));
        self.0 = true;
        Flow::Continue
    }

    fn extend(&mut self, _from: Peer, _part: &[u8]) -> Flow {
        unreachable!("a short body is never cut")
    }
}

fn talk(network: &mut dyn Network, other: Peer, is_off: &AtomicBool) -> Result<(), Fault> {
    let (mut has_sent, mut heard) = (false, Heard(false));
    while !(has_sent && heard.0) {
        if is_off.load(Ordering::Relaxed) {
            return Ok(());
        }
        has_sent = has_sent || network.try_send(other, b"head", b"body") != Sent::Busy;
        network.poll(&mut heard)?;
        std::thread::yield_now();
    }
    network.close()
}

/// The faults of two ranks that open, send each other a frame, and close.
fn converse(component: &dyn Component) -> Vec<String> {
    let networks = match open_ranks(component, 2, |_| {}) {
        Ok(networks) => networks,
        Err(fault) => return vec![fault.to_string()],
    };
    let is_off = &AtomicBool::new(false);
    std::thread::scope(|scope| {
        let start = |(me, mut network): (Peer, Box<dyn Network>)| {
            scope.spawn(move || {
                let fault = talk(&mut *network, 1 - me, is_off).err();
                is_off.fetch_or(fault.is_some(), Ordering::Relaxed);
                fault.map(|fault| fault.to_string())
            })
        };
        let ranks: Vec<_> = networks.into_iter().enumerate().map(start).collect();
        (ranks
            .into_iter()
            .filter_map(|rank| rank.join().expect("a rank panicked")))
        .collect()
    })
}

fn descriptors() -> usize {
    (std::fs::read_dir("/proc/self/fd").expect("it is Linux")).count()
}

impl Mock {
    /// Makes each of `calls` fail in turn. A fault must name it and its error, and nothing may leak.
    ///
    /// # Panics
    /// If either is not so.
    pub fn fail_each(&self, component: &dyn Component, calls: &[(&str, &str)]) {
        assert_eq!(converse(component), [""; 0]);
        let before = descriptors();
        for (call, error) in calls {
            self.fail(call);
            let faults = converse(component);
            let expected = format!("{} failed: {error}", call.trim_end_matches(".status"));
            let is_named = faults.iter().any(|fault| fault.ends_with(&expected));
            assert!(is_named, "{call} gave {faults:?}");
            assert_eq!((self.live(), descriptors()), (0, before), "{call} leaks");
        }
    }
}
