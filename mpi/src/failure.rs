//! Reporting the failure of a scope's or an epoch's closure.
//!
//! The closure's error cannot be returned until the operations that it started are complete. Those
//! may need other ranks, which may never take part. So if the wait is long, the error is printed
//! first.

use std::io::Write;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::Duration;

use oxmpi_runtime::job;
use parking_lot::Mutex;

use crate::Error;
use crate::error::panic_text;

/// How long a wait may last before the failure is printed. A deadlock takes longer to be found.
const QUIET_WAIT: Duration = Duration::from_millis(100);

/// Why a closure gave no value.
pub(crate) enum Failure {
    Error(Error),
    Panic(Box<dyn std::any::Any + Send>),
}

impl Failure {
    #[inline(always)]
    pub fn catch<R>(body: impl FnOnce() -> crate::Result<R>) -> Result<R, Self> {
        match panic::catch_unwind(AssertUnwindSafe(body)) {
            Ok(result) => result.map_err(Self::Error),
            Err(panic) => Err(Self::Panic(panic)),
        }
    }

    /// Gives the error, or goes on with the panic.
    pub fn resume(self) -> Error {
        match self {
            Self::Error(error) => error,
            Self::Panic(panic) => panic::resume_unwind(panic),
        }
    }

    /// Prints the failure unless the result is dropped within [`QUIET_WAIT`]. The message says that
    /// the rank failed in `place`, and waits for `awaited`.
    pub fn notice(&self, place: &str, awaited: &str) -> Notice {
        let rank = job::current().map_or(0, |job| job.rank);
        let (how, cause) = match self {
            Self::Error(error) => ("failed", error.to_string()),
            Self::Panic(panic) => ("panicked", panic_text(&**panic).into()),
        };
        let line = format!(
            "oxmpi: rank {rank} {how} in {place}, and waits for {awaited} before it goes on: {cause}\n"
        );
        let (alive, dropped) = mpsc::channel();
        let notice = Notice {
            line: Arc::new(Mutex::new(line)),
            _alive: alive,
        };
        let line = notice.line.clone();
        let timer = oxmpi_sys::thread::spawn("oxmpi-failure", move || {
            if dropped.recv_timeout(QUIET_WAIT) == Err(RecvTimeoutError::Timeout) {
                print_once(&line);
            }
        });
        if timer.is_err() {
            notice.print();
        }
        notice
    }
}

/// A failure that is printed unless this is dropped soon.
pub(crate) struct Notice {
    line: Arc<Mutex<String>>,
    _alive: Sender<()>,
}

impl Notice {
    /// Prints it now, unless that has happened.
    pub fn print(&self) {
        print_once(&self.line);
    }
}

fn print_once(line: &Mutex<String>) {
    // The test harness would hold back what `eprint!` writes, and lose it with the job.
    let _ = std::io::stderr().write_all(std::mem::take(&mut *line.lock()).as_bytes());
}
