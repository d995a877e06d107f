//! Makes each of a vendor's calls fail, through a library that stands in front of the real one.

use std::ffi::{CString, c_char, c_int};
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use oxmpi_test_support::require;
use oxmpi_transport::{Component, Fault, Network, Sent, Wake};
use oxmpi_transport_testkit::open_ranks;

use crate::scenarios::{Inbox, poll_until};

/// Goes through every step of a network's life, and gives the faults of both ranks.
fn live(component: &dyn Component) -> Vec<String> {
    let body = vec![7; 1 << 20];
    let mut into = vec![0; body.len()];
    // These go before the memory above does.
    let mut ranks = match open_ranks(component, 2, |it| it.timeout = Duration::from_secs(2)) {
        Ok(ranks) => ranks,
        Err(fault) => return vec![fault.to_string()],
    };
    let mut talk = |ranks: &mut [Box<dyn Network>]| -> Result<(), Fault> {
        // Twice, so that there is a second of every call.
        for (from, to) in [(0, 1), (1, 0)] {
            for len in [1, 10_000] {
                let sent = ranks[from].try_send(to, &[], &body[..len]);
                poll_until(ranks, |it| sent != Sent::Busy && it.bytes.len() == len)?;
            }
            // SAFETY: both vectors outlive the networks.
            unsafe {
                let bulk = ranks[to].bulk().expect("it has bulk");
                let cookie = bulk.expect(from, into.as_mut_ptr(), body.len(), 0);
                let bulk = ranks[from].bulk().expect("it has bulk");
                bulk.supply(
                    to,
                    cookie.expect("there is room"),
                    body.as_ptr(),
                    body.len(),
                    0,
                );
            }
            poll_until(ranks, |inbox| inbox.body_ids == 2)?;
            for network in &mut *ranks {
                while network.arm()? == Wake::Now {
                    network.poll(&mut Inbox::default())?;
                }
            }
        }
        Ok(())
    };
    if let Err(fault) = talk(&mut ranks) {
        // The first to notice may be the peer of the rank that failed.
        let others = ranks
            .iter_mut()
            .filter_map(|it| it.poll(&mut Inbox::default()).err());
        return others.chain([fault]).map(|it| it.to_string()).collect();
    }
    let closes = ranks.into_iter().filter_map(|mut it| it.close().err());
    closes.map(|fault| fault.to_string()).collect()
}

/// How many descriptors and threads this process has. Sockets are left out: libfabric forgets one
/// that it was still accepting, though all its objects have been closed.
fn resources() -> [usize; 2] {
    let entries = |folder| std::fs::read_dir(folder).unwrap().flatten();
    let targets = entries("/proc/self/fd").flat_map(|it| std::fs::read_link(it.path()));
    let descriptors = targets.filter(|it| !it.to_string_lossy().starts_with("socket:"));
    [descriptors.count(), entries("/proc/self/task").count()]
}

/// Builds the interposer in `source`, has `component` load it through `variable`, and makes each of
/// `calls` fail with `error`. A name that ends in `!` makes the operation fail after it has started.
///
/// # Safety
/// It sets a variable and counts threads, so no other test may be running in this process.
///
/// # Panics
/// If a failure is not reported by name, or anything leaks.
pub unsafe fn inject_failures(
    component: &dyn Component,
    source: &Path,
    variable: &str,
    calls: &[&str],
    error: &str,
) {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("libinterposer.so");
    let programs = Path::new(env!("CARGO_MANIFEST_DIR")).join("programs");
    let mut cc = Command::new("cc");
    cc.args(["-shared", "-fPIC", "-I"])
        .arg(programs)
        .arg(source)
        .arg("-o")
        .arg(&file);
    let built = cc.output().expect("there is a C compiler");
    let complaint = String::from_utf8_lossy(&built.stderr);
    if require(!complaint.contains("No such file"), "the vendor's headers").is_none() {
        return;
    }
    assert!(built.status.success(), "{complaint}");
    // SAFETY: the caller's promise, and `interpose.h` defines these two functions.
    let (interposer, fail, objects) = unsafe {
        std::env::set_var(variable, &file);
        let interposer = libloading::Library::new(&file).unwrap();
        let fail: extern "C" fn(*const c_char, c_int) = *interposer.get(b"fail").unwrap();
        let objects: extern "C" fn() -> c_int = *interposer.get(b"objects").unwrap();
        (interposer, fail, objects)
    };
    assert_eq!(live(component), [""; 0]);
    let before = resources();
    for call in calls {
        let name = CString::new(*call).unwrap();
        let expected = format!("{} failed: {error}", call.trim_end_matches('!'));
        // The first such call, and the second, which is the other rank's or a later one.
        for spared in 0..2 {
            fail(name.as_ptr(), spared);
            let faults = live(component);
            assert!(
                faults.iter().any(|it| it.ends_with(&expected)),
                "{call}, {spared}: {faults:?}"
            );
            assert_eq!(objects(), 0, "objects left after {call}, {spared}");
            // A thread that has been joined stays listed for a moment.
            let since = Instant::now();
            while resources()
                .iter()
                .zip(before)
                .any(|(&now, before)| now > before)
            {
                let is_late = since.elapsed() > Duration::from_secs(10);
                assert!(
                    !is_late,
                    "{call}, {spared}: {:?} after {before:?}",
                    resources()
                );
                std::thread::sleep(Duration::from_millis(1));
            }
        }
    }
    drop(interposer);
}
