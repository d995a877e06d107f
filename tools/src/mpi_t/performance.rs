//! Performance variables: the lengths of the queues, and the bytes that each transport has carried.

use std::collections::BTreeMap;
use std::sync::{LazyLock, OnceLock};

use oxmpi_ch3::QueueCounts;
use oxmpi_engine::{engine, links};
use oxmpi_objects::state;
use oxmpi_sys::mutex::Mutex;

use super::category::Category;
use super::{Held, Label, Refusal, Result, Tools};

/// How a variable behaves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// How much of something there is now. It is always active, and read-only.
    Level,
    /// A sum that only grows. Each handle starts stopped and at 0, and can be set.
    Aggregate,
}

/// A performance variable.
pub struct Variable {
    /// Its name and meaning.
    pub label: Label,
    /// How it behaves.
    pub class: Class,
    measure: Box<dyn Fn() -> u64 + Send + Sync>,
}

/// Lists the transports. Each has a variable.
pub(super) static TRANSPORTS: OnceLock<fn() -> Vec<&'static str>> = OnceLock::new();

/// Every performance variable, by index.
pub fn all() -> &'static [Variable] {
    static ALL: LazyLock<Vec<Variable>> = LazyLock::new(|| {
        let transports = TRANSPORTS.get().into_iter().flat_map(|names| names());
        queues()
            .into_iter()
            .chain(transports.map(traffic))
            .collect()
    });
    &ALL
}

/// The first three have the names under which tools know MPICH's.
fn queues() -> [Variable; 5] {
    let level = |name: &str, about: &str, pick: fn(QueueCounts) -> usize| Variable {
        label: Label::new(name, about, Category::Queues),
        class: Class::Level,
        measure: Box::new(move || {
            let state = state::lock();
            let counts = engine::get(&state).map(|engine| engine.device.queue_counts());
            counts.map_or(0, pick) as u64
        }),
    };
    [
        level(
            "posted_recvq_length",
            "Receives that wait for a message.",
            |all| all.posted,
        ),
        level(
            "unexpected_recvq_length",
            "Messages that wait for a receive.",
            |all| all.unexpected,
        ),
        level(
            "unexpected_recvq_buffer_size",
            "Bytes kept for messages that came before their receives.",
            |all| all.unexpected_bytes,
        ),
        level("sendq_length", "Sends that have not finished.", |all| {
            all.sending
        }),
        level(
            "sendq_unmatched_length",
            "Sends that cannot finish until a receive matches them.",
            |all| all.awaiting_match,
        ),
    ]
}

/// The bytes that each transport sent before it was closed. Tools read them after MPI has ended.
static SENT: Mutex<BTreeMap<&str, u64>> = Mutex::new(BTreeMap::new());

/// Keeps the totals of links that are about to close.
pub fn note_traffic() {
    for (transport, bytes) in links::traffic().unwrap_or_default() {
        *SENT.lock().entry(transport).or_default() += bytes;
    }
}

fn traffic(transport: &'static str) -> Variable {
    let name = format!("bytes_sent_{transport}");
    let about = format!("Bytes of data that this process has sent by {transport}.");
    Variable {
        label: Label::new(name, about, Category::Transports),
        class: Class::Aggregate,
        measure: Box::new(move || {
            let open = links::traffic().unwrap_or_default().into_iter();
            let open = open
                .filter(|entry| entry.0 == transport)
                .map(|entry| entry.1);
            open.chain(SENT.lock().get(transport).copied()).sum()
        }),
    }
}

/// One tool's view of a variable.
pub struct Meter {
    variable: &'static Variable,
    /// The value when it was last stopped or set.
    value: u64,
    /// While it runs, the measure when it was last started or set.
    since: Option<u64>,
}

impl Meter {
    /// Its value.
    pub fn read(&self) -> u64 {
        self.value_at((self.variable.measure)())
    }

    fn value_at(&self, now: u64) -> u64 {
        let growth = self.since.map_or(0, |since| now.saturating_sub(since));
        self.value.wrapping_add(growth)
    }

    /// Sets its value, and gives the one that it had. Nothing between the two goes uncounted.
    pub fn replace(&mut self, value: u64) -> Result<u64> {
        if self.variable.class == Class::Level {
            return Err(Refusal::NoWrite);
        }
        let now = (self.variable.measure)();
        let old = self.value_at(now);
        (self.value, self.since) = (value, self.since.and(Some(now)));
        Ok(old)
    }

    /// Starts or stops it.
    pub fn set_running(&mut self, is_running: bool) -> Result<()> {
        if self.variable.class == Class::Level {
            return Err(Refusal::NoStartStop);
        }
        let now = (self.variable.measure)();
        (self.value, self.since) = (self.value_at(now), is_running.then_some(now));
        Ok(())
    }
}

/// The meters of one tool, which no other tool's disturb.
pub struct Session(Held<Meter>);

impl Session {
    /// Makes a handle for a variable.
    pub fn hold(&mut self, variable: &'static Variable) -> Result<usize> {
        let since = (variable.class == Class::Level).then_some(0);
        self.0.add(Meter {
            variable,
            value: 0,
            since,
        })
    }

    /// The meter of a handle.
    pub fn meter(&mut self, handle: usize) -> Result<&mut Meter> {
        self.0.get(handle)
    }

    /// Those of its meters that can be started, stopped and set.
    pub fn adjustable(&mut self) -> impl Iterator<Item = &mut Meter> {
        (self.0.0.values_mut()).filter(|meter| meter.variable.class != Class::Level)
    }

    /// Ends a handle.
    pub fn free(&mut self, handle: usize) -> Result<()> {
        self.0.remove(handle).map(drop)
    }
}

impl Tools {
    /// Makes a session.
    pub fn create_session(&mut self) -> Result<usize> {
        (self.sessions.add(Session(Held::new()))).map_err(|_| Refusal::OutOfSessions)
    }

    /// The session of a handle.
    pub fn session(&mut self, session: usize) -> Result<&mut Session> {
        self.sessions
            .get(session)
            .map_err(|_| Refusal::InvalidSession)
    }

    /// Ends a session and its handles.
    pub fn free_session(&mut self, session: usize) -> Result<()> {
        (self.sessions.remove(session).map(drop)).map_err(|_| Refusal::InvalidSession)
    }
}
