//! How a rank finds its closure: it runs the program again, up to the launch that started it.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::env;
use std::ffi::OsString;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::panic::Location;
use std::process::Command;

use super::captures::{Captures, hash};
use super::hash_keys;

/// Holds the hash of the ranks' arguments, how many launches come before theirs, and its [`Launch`].
const TARGET: &str = "_OXMPI_LAUNCH";

/// Holds the hash keys of the thread that launched, and its name.
const KEYS: &str = "_OXMPI_LAUNCH_KEYS";

/// Followed by the number of an earlier launch that failed, it holds that one's message.
const FAILURE: &str = "_OXMPI_LAUNCH_FAILURE_";

/// One thread's launches. Each test has a thread of its own.
#[derive(Default)]
struct History {
    /// How each ended.
    outcomes: Vec<Result<(), String>>,
    /// See [`Launch::path`].
    path: u64,
    /// What the closures of each call have captured.
    captures: BTreeMap<u64, Captures>,
}

thread_local! {
    static HISTORY: RefCell<History> = RefCell::default();
}

pub fn record(outcome: Result<(), String>) {
    HISTORY.with_borrow_mut(|history| history.outcomes.push(outcome));
}

/// A call of `launch`, as far as two processes can compare it.
pub struct Launch {
    pub site: String,
    pub ranks: usize,
    /// A hash of the place, the closure's type and the number of ranks, of this and all earlier calls.
    path: u64,
    pub captures: Captures,
}

impl Launch {
    /// Adds a call to this thread's history.
    pub fn begin<F>(site: &Location, ranks: usize, closure: &F) -> Self {
        // The closures of one function share a type name, but each gets its own copy of this
        // generic function, whose address tells them apart. Address randomisation leaves only the
        // offset within a page equal in every process.
        let code = (Self::begin::<F> as *const ()).addr() % 4096;
        let call = hash((site, std::any::type_name::<F>(), size_of::<F>()));
        HISTORY.with_borrow_mut(|history| {
            history.path = hash((history.path, call, code, ranks));
            let captures = history.captures.entry(call).or_default();
            captures.add(closure);
            Self {
                site: site.to_string(),
                ranks,
                path: history.path,
                captures: *captures,
            }
        })
    }

    fn to_text(&self) -> String {
        let captures = self.captures.0.as_flattened().as_flattened().iter();
        let captures: String = captures.map(|word| format!("{word} ")).collect();
        format!("{} {} {captures}{}", self.ranks, self.path, self.site)
    }

    fn from_text(mut text: &str) -> Option<Self> {
        let (ranks, path) = (number(&mut text)?, number(&mut text)?);
        let mut captures = Captures::default();
        for word in captures.0.as_flattened_mut().as_flattened_mut() {
            *word = number(&mut text)?;
        }
        Some(Self {
            site: text.into(),
            ranks,
            path,
            captures,
        })
    }
}

/// Takes a number and a space off the front of `text`.
fn number<N: std::str::FromStr>(text: &mut &str) -> Option<N> {
    let (word, rest) = text.split_once(' ')?;
    *text = rest;
    word.parse().ok()
}

/// What has to run again to reach a launch.
pub enum Caller {
    /// `main`.
    Program,
    /// One `#[test]`, by its name.
    Test(String),
}

impl Caller {
    pub fn of_this_thread() -> Result<Self, String> {
        match std::thread::current().name() {
            Some("main") => Ok(Self::Program),
            Some(name) if has_test_harness() => Ok(Self::Test(name.into())),
            _ => Err("it must be called on the main thread, or on the thread of a #[test]".into()),
        }
    }

    pub fn arguments(&self) -> Vec<OsString> {
        match self {
            Self::Program => env::args_os().skip(1).collect(),
            Self::Test(name) => [name, "--exact", "--include-ignored", "--nocapture"]
                .map(Into::into)
                .into(),
        }
    }
}

/// Whether this program is a test binary. The harness offers no way to ask, but its code holds the
/// string `RUST_TEST_THREADS`. Searching for only the part between the two Rs keeps this function
/// from matching its own string.
fn has_test_harness() -> bool {
    File::open("/proc/self/exe").is_ok_and(|program| {
        let mut pieces = BufReader::new(program).split(b'R').map_while(Result::ok);
        pieces.any(|piece| piece == b"UST_TEST_TH")
    })
}

/// The launch that started this process.
pub struct Target {
    earlier: usize,
    launch: Launch,
}

/// What a rank does at a call of `launch`.
pub enum Step {
    /// It comes before the rank's own launch, and had this result in the first process.
    Skip(Result<(), String>),
    Run,
}

impl Target {
    /// Tells the ranks that `launcher` starts with `arguments` to stop at this thread's `launch`.
    pub fn tell(launcher: &mut Command, arguments: &[OsString], launch: &Launch) {
        match hash_keys::of_this_thread().zip(std::thread::current().name()) {
            Some((keys, thread)) => launcher.env(KEYS, format!("{keys} {thread}")),
            None => launcher.env_remove(KEYS),
        };
        HISTORY.with_borrow(|History { outcomes, .. }| {
            let words = hash([&[launcher.get_program().to_owned()], arguments].concat());
            let earlier = outcomes.len();
            launcher.env(TARGET, format!("{words} {earlier} {}", launch.to_text()));
            for (number, outcome) in outcomes.iter().enumerate() {
                if let Err(message) = outcome {
                    launcher.env(format!("{FAILURE}{number}"), message.replace('\0', " "));
                }
            }
        });
    }

    /// Reads the launch from the environment. Programs that a rank spawns inherit the variable too,
    /// so it counts only if this process has the ranks' arguments.
    pub fn of_this_process() -> Option<Self> {
        let text = &mut &*env::var(TARGET).ok()?;
        let words = hash(env::args_os().collect::<Vec<_>>());
        (number(text) == Some(words)).then_some(Self {
            earlier: number(text)?,
            launch: Launch::from_text(text)?,
        })
    }

    /// Makes this rank's maps and sets have the order of the first process's.
    pub fn adopt_hash_keys(&self) {
        let mut text = &*env::var(KEYS).unwrap_or_default();
        if let Some(keys) = number(&mut text) {
            hash_keys::adopt(text.into(), keys);
        }
    }

    /// Fails if the program has come to another call than the first process did.
    pub fn step(&self, launch: &Launch) -> Result<Step, String> {
        let number = HISTORY.with_borrow(|history| history.outcomes.len());
        if number < self.earlier {
            let failure = env::var(format!("{FAILURE}{number}"));
            return Ok(Step::Skip(failure.map_or(Ok(()), Err)));
        }
        let wanted = &self.launch;
        let instead = if launch.site != wanted.site {
            format!("came to the one at {}", launch.site)
        } else if launch.ranks != wanted.ranks {
            let (ours, theirs) = (launch.ranks, wanted.ranks);
            format!("asks for {ours} ranks there, and the first process for {theirs}")
        } else if launch.path != wanted.path {
            "came there with another closure, or after other launches, than the first process"
                .into()
        } else if launch.captures.is_reordering_of(&wanted.captures) {
            "took the cases of its loop in another order than the first process, so the wrong \
             ones may have run"
                .into()
        } else {
            return Ok(Step::Run);
        };
        Err(self.wrong_path_message(&instead))
    }

    pub fn wrong_path_message(&self, instead: &str) -> String {
        format!(
            "oxmpi: a rank of the launch at {} {instead}. Each rank runs the code before its \
             launch again, and must take the same path through it: sort the cases of a loop, and \
             make random choices inside the closure",
            self.launch.site
        )
    }
}
