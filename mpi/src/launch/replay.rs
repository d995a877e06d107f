//! How a rank finds its closure: it runs the program again, up to the launch that started it.

use std::cell::RefCell;
use std::env;
use std::ffi::OsString;
use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{BufRead, BufReader};
use std::panic::Location;
use std::process::Command;

/// Holds the hash of the ranks' arguments, how many launches come before theirs, and where it is.
const TARGET: &str = "_OXMPI_LAUNCH";

/// Followed by the number of an earlier launch that failed, it holds that one's message.
const FAILURE: &str = "_OXMPI_LAUNCH_FAILURE_";

thread_local! {
    /// How each of this thread's launches ended. Each test has a thread of its own.
    static HISTORY: RefCell<Vec<Result<(), String>>> = const { RefCell::new(Vec::new()) };
}

pub fn record(outcome: Result<(), String>) {
    HISTORY.with_borrow_mut(|history| history.push(outcome));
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

/// The harness offers no way to ask, but its code names its variable `RUST_TEST_THREADS`. Looking
/// for the part between the two Rs keeps this function from finding itself.
fn has_test_harness() -> bool {
    File::open("/proc/self/exe").is_ok_and(|program| {
        let mut pieces = BufReader::new(program).split(b'R').map_while(Result::ok);
        pieces.any(|piece| piece == b"UST_TEST_TH")
    })
}

/// The launch that started this process.
pub struct Target {
    earlier: usize,
    pub site: String,
}

/// What a rank does at a call of `launch`.
pub enum Step {
    /// It is an earlier one, which ended so.
    Skip(Result<(), String>),
    Run,
}

impl Target {
    /// Tells the ranks that `launcher` starts with `arguments` to stop at this thread's next launch.
    pub fn tell(launcher: &mut Command, arguments: &[OsString], site: &Location) {
        HISTORY.with_borrow(|history| {
            let program = launcher.get_program().to_owned();
            let hash = hash([program].into_iter().chain(arguments.iter().cloned()));
            launcher.env(TARGET, format!("{hash} {} {site}", history.len()));
            for (number, outcome) in history.iter().enumerate() {
                if let Err(message) = outcome {
                    launcher.env(format!("{FAILURE}{number}"), message.replace('\0', " "));
                }
            }
        });
    }

    /// The programs that a rank spawns inherit the variable. It is meant only for its own copies.
    pub fn of_this_process() -> Option<Self> {
        let text = env::var(TARGET).ok()?;
        let (given, rest) = text.split_once(' ')?;
        let (earlier, site) = rest.split_once(' ')?;
        (given.parse() == Ok(hash(env::args_os()))).then_some(Self {
            earlier: earlier.parse().ok()?,
            site: site.into(),
        })
    }

    /// Fails if the program has come to another call than the first process did.
    pub fn step(&self, site: &Location) -> Result<Step, String> {
        let number = HISTORY.with_borrow(Vec::len);
        if number < self.earlier {
            let failure = env::var(format!("{FAILURE}{number}"));
            Ok(Step::Skip(failure.map_or(Ok(()), Err)))
        } else if site.to_string() == self.site {
            Ok(Step::Run)
        } else {
            Err(self.astray(&format!("came to the one at {site}")))
        }
    }

    pub fn astray(&self, instead: &str) -> String {
        format!(
            "oxmpi: a rank of the launch at {} {instead}. Each rank runs the code before its \
             launch again, and must take the same path through it",
            self.site
        )
    }
}

fn hash(words: impl Iterator<Item = OsString>) -> u64 {
    let mut hasher = DefaultHasher::new();
    words.for_each(|word| word.hash(&mut hasher));
    hasher.finish()
}
