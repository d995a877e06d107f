//! Gives a parser random input: briefly in an ordinary test, and at length for `cargo xtask fuzz`.

use std::cell::Cell;
use std::fmt;
use std::io::Write;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{RngSeed, TestRunner};

/// How many inputs are made from each seed.
const BATCH: u32 = 500;

/// An input that takes this long has hung.
const HANG: Duration = Duration::from_secs(60);

/// Numbers at the ends of integer types, as text and as bytes, and awkward characters.
const EDGES: [&[u8]; 20] = [
    b"0",
    b"-1",
    b"65536",
    b"16777216",
    b"2147483648",
    b"4294967295",
    b"18446744073709551615",
    b"\0",
    b"\0\0\0\0",
    b"\x7f",
    b"\x80",
    b"\xff",
    b"\xff\xff\xff\xff",
    b"\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01",
    b"\n",
    b"\r",
    b"\\",
    b"\"",
    "\u{a0}".as_bytes(),
    "\u{feff}".as_bytes(),
];

/// An input, which a failure shows as a byte string.
#[derive(Clone)]
pub struct Bytes(pub Vec<u8>);

impl fmt::Debug for Bytes {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "b\"{}\"", self.0.escape_ascii())
    }
}

/// One of `samples` with a few edits. Nearly valid input gets further into a parser than noise does.
pub fn mutations<T: AsRef<[u8]>>(samples: impl IntoIterator<Item = T>) -> BoxedStrategy<Bytes> {
    let samples = Vec::from_iter(samples.into_iter().map(|it| it.as_ref().to_vec()));
    let all = samples.concat();
    let excerpt = (0..all.len(), 1..40usize)
        .prop_map(move |(start, len)| all[start..all.len().min(start + len)].to_vec());
    let new = prop_oneof![
        vec(any::<u8>(), 0..3),
        select(&EDGES[..]).prop_map(Vec::from),
        excerpt
    ];
    // With no length to remove, an edit overwrites, which keeps the later fields in their places.
    let edit = (any::<Index>(), proptest::option::of(0..8usize), new);
    let mutated = (select(samples), vec(edit, 0..5)).prop_map(|(mut bytes, edits)| {
        for (place, removed, new) in edits {
            let start = place.index(bytes.len() + 1);
            let end = bytes.len().min(start + removed.unwrap_or(new.len()));
            bytes.splice(start..end, new);
        }
        Bytes(bytes)
    });
    mutated.boxed()
}

/// Calls `target` with `inputs`. It says whether the parser accepted the input, and panics at a bug.
///
/// There is one batch, from seed 1. `OXMPI_TEST_FUZZ_SEED` replaces that seed, and
/// `OXMPI_TEST_FUZZ_SECONDS` adds batches from the following seeds for that long.
///
/// # Panics
/// With the smallest input that it finds for a bug, or if the parser accepted no input.
pub fn run<T: Clone + Send + fmt::Debug + 'static>(
    inputs: impl Strategy<Value = T>,
    target: impl Fn(T) -> bool,
) {
    let number = |name| Some(std::env::var(name).ok()?.parse::<u64>().expect(name));
    let duration = Duration::from_secs(number("OXMPI_TEST_FUZZ_SECONDS").unwrap_or(0));
    let mut seed = number("OXMPI_TEST_FUZZ_SEED").unwrap_or(1);
    let (start, watchdog) = (Instant::now(), Watchdog::start());
    let (mut tried, accepted) = (0, Cell::new(0));
    while tried == 0 || start.elapsed() < duration {
        let mut runner = TestRunner::new(ProptestConfig {
            cases: BATCH,
            rng_seed: RngSeed::Fixed(seed),
            failure_persistence: None,
            ..ProptestConfig::default()
        });
        let outcome = runner.run(&inputs, |input| {
            *watchdog.current.lock().unwrap() = Some((Instant::now(), input.clone()));
            accepted.update(|count| count + u64::from(target(input)));
            Ok(())
        });
        if let Err(failure) = outcome {
            panic!("with seed {seed}: {failure}");
        }
        (tried, seed) = (tried + u64::from(BATCH), seed.wrapping_add(1));
    }
    println!("{tried} inputs, of which {} were accepted", accepted.get());
    assert!(accepted.get() > 0, "the inputs test only the refusals");
}

/// Ends the process if an input hangs, and shows that input.
struct Watchdog<T> {
    current: Arc<Mutex<Option<(Instant, T)>>>,
    /// Dropping this ends the thread.
    _stop: mpsc::Sender<()>,
}

impl<T: Send + fmt::Debug + 'static> Watchdog<T> {
    fn start() -> Self {
        let (_stop, stopped) = mpsc::channel();
        let current = Arc::new(Mutex::new(None::<(Instant, T)>));
        let watched = Arc::clone(&current);
        std::thread::spawn(move || {
            while stopped.recv_timeout(HANG / 10) == Err(RecvTimeoutError::Timeout) {
                if let Some((since, input)) = &*watched.lock().unwrap()
                    && since.elapsed() > HANG
                {
                    // The test harness would keep what `eprintln!` prints, and it would be lost.
                    let _ = writeln!(std::io::stderr(), "this input hangs: {input:?}");
                    std::process::exit(1);
                }
            }
        });
        Self { current, _stop }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[should_panic(expected = "minimal failing input: b\"")]
    fn an_overflow_is_found_and_its_input_shown() {
        run(mutations(["7"]), |Bytes(text)| {
            let number = String::from_utf8_lossy(&text).parse::<u32>();
            number.map(|it| it.checked_mul(2).unwrap()).is_ok()
        });
    }

    #[test]
    #[should_panic(expected = "only the refusals")]
    fn a_target_that_accepts_nothing_fails() {
        run(mutations(["7"]), |_| false);
    }
}
