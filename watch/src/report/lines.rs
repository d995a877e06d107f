//! The report's lines for one rank. Its peers are left as placeholders, so that ranks can be
//! compared without them.

use super::{JobState, plain};
use crate::answer::{Address, Cause, Need, Peer, Scope, WaitDescription, Waiter, What};
use crate::rank_state::{LastCall, Rank, State};

/// The placeholder for a peer. A user's text cannot contain it, since control characters are
/// removed from that.
pub const PLACEHOLDER: char = '\0';

const MOST_THREADS: usize = 4;
const MOST_NEEDS: usize = 4;

/// How much is said. Less makes more ranks alike.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Detail {
    /// Only calls and places.
    Calls,
    /// Also what is awaited, and on which communicator.
    Needs,
    /// Also from whom.
    Peers,
    /// Also tags and lengths.
    Numbers,
}

/// The text for one rank, and the peer for each placeholder: its world rank, and its rank in the
/// communicator.
#[derive(Default)]
pub struct Lines {
    pub text: String,
    pub peers: Vec<(Rank, Option<u32>)>,
}

struct Writer<'a> {
    job: &'a JobState<'a>,
    detail: Detail,
    has_hints: bool,
    description: &'a WaitDescription,
    lines: Lines,
}

/// `has_hints` adds what explains a hang, and would only mislead about a job that is running.
pub fn of(job: &JobState, state: &State, detail: Detail, has_hints: bool) -> Lines {
    let lines = Lines::default();
    let text = match state {
        State::Asleep(answer) => {
            let writer = Writer {
                job,
                detail,
                has_hints,
                description: &answer.description,
                lines,
            };
            return writer.finish();
        }
        State::Awake { last, is_stopped } => awake(last.as_ref(), *is_stopped),
        State::Unseen => "running, and not seen to have called MPI_Init".into(),
        State::Left(_) => "finalized, and still running".into(),
        State::Exited(_) => "finalized and exited".into(),
        State::Died(_) => "ended without finalizing".into(),
    };
    Lines { text, ..lines }
}

fn awake(last: Option<&LastCall>, is_stopped: bool) -> String {
    match (last, is_stopped) {
        (None, true) => "stopped".into(),
        (None, false) => "running".into(),
        (Some(last), true) => format!("stopped {last}"),
        (Some(last), false) if last.is_inside => format!("busy {last}"),
        (Some(last), false) => format!("computing, {last}"),
    }
}

pub fn scope(scope: Option<&Scope>) -> String {
    match scope {
        None => "a communicator that has been freed or is being made".into(),
        Some(it) if matches!(&*it.name, "MPI_COMM_WORLD" | "MPI_COMM_SELF") => it.name.clone(),
        Some(it) if it.name.is_empty() => {
            let ranks = if it.size == 1 { "rank" } else { "ranks" };
            format!("an unnamed {} of {} {ranks}", it.kind, it.size)
        }
        Some(it) => format!("{} \"{}\"", it.kind, plain(&it.name)),
    }
}

/// A message in `unexpected` that differs from `wanted` in exactly one field, and that field's
/// name.
fn near_miss<'a>(
    wanted: &Address,
    unexpected: &'a [Address],
) -> Option<(&'a Address, &'static str)> {
    let id = |it: &Address| it.scope.as_ref().map(|scope| scope.id);
    let differences = |message: &Address| {
        [
            wanted.tag.is_some_and(|tag| message.tag != Some(tag)),
            id(wanted) != id(message),
            (wanted.peer).is_some_and(|peer| message.peer.map(|it| it.name) != Some(peer.name)),
        ]
    };
    (["tag", "communicator", "sender"].into_iter().enumerate()).find_map(|(way, word)| {
        let is_it = |message: &&Address| differences(message) == [way == 0, way == 1, way == 2];
        Some((unexpected.iter().find(is_it)?, word))
    })
}

impl Writer<'_> {
    fn line(&mut self, text: &str) {
        self.lines.text += "\n      ";
        self.lines.text += text;
    }

    fn finish(mut self) -> Lines {
        let description = self.description;
        // Sort the threads: their order is chance, and would keep like ranks from being grouped.
        let mut waiters: Vec<_> = description.waiters.iter().collect();
        let first_tag = |it: &Waiter| it.needs.first().map(|need| need.address.tag);
        waiters.sort_by_key(|it| (&it.call, &it.place, first_tag(it)));
        if waiters.is_empty() {
            self.lines.text += "waiting in MPI";
        }
        for (number, waiter) in waiters.iter().enumerate().take(MOST_THREADS) {
            if number > 0 {
                self.lines.text += "\n    another thread: ";
            }
            self.waiter(waiter);
        }
        if let more @ 1.. = waiters.len().saturating_sub(MOST_THREADS) {
            self.lines.text += &format!("\n    other threads in MPI: {more}");
        }
        if self.detail >= Detail::Needs {
            self.needs("has a pending request for", &description.pending);
            for lock in description.locks.iter().take(MOST_NEEDS) {
                let (peer, scope) = (self.peer(lock.peer), scope(lock.scope.as_ref()));
                self.line(&format!("holds the lock of {peer} on {scope}"));
            }
        }
        self.lines
    }

    fn waiter(&mut self, waiter: &Waiter) {
        self.lines.text += &format!("in {}", plain(&waiter.call));
        if let Some(place) = &waiter.place {
            self.lines.text += &format!(" at {}", plain(place));
        }
        if self.detail < Detail::Needs {
            return;
        }
        // Which peers a collective waits for depends only on its algorithm, so it is listed once.
        let is_collective =
            |it: &Need| matches!(it.what, What::Collective | What::StartedCollective);
        let mut needs = waiter.needs.clone();
        needs.dedup_by(|a, b| {
            is_collective(a) && a.what == b.what && a.address.scope == b.address.scope
        });
        self.needs("waits for", &needs);
    }

    fn needs(&mut self, verb: &str, needs: &[Need]) {
        for need in needs.iter().take(MOST_NEEDS) {
            let text = self.need(need);
            self.line(&format!("{verb} {text}"));
            if self.has_hints {
                self.hint(need);
            }
        }
        if needs.len() > MOST_NEEDS {
            self.line("and more that is not shown");
        }
    }

    fn peer(&mut self, peer: Option<Peer>) -> String {
        let Some(peer) = peer else {
            return "any rank".into();
        };
        match self.job.rank_of(peer.name) {
            _ if self.detail < Detail::Peers => "a rank".into(),
            None => format!("rank {} of another job", peer.name.rank),
            Some(rank) => {
                self.lines.peers.push((rank, peer.rank));
                PLACEHOLDER.into()
            }
        }
    }

    /// " with tag 3 on MPI_COMM_WORLD".
    fn label(&self, address: &Address) -> String {
        let tag = match address.tag {
            None => " with any tag".into(),
            Some(tag) if self.detail == Detail::Numbers => format!(" with tag {tag}"),
            Some(_) => String::new(),
        };
        format!("{tag} on {}", scope(address.scope.as_ref()))
    }

    fn need(&mut self, Need { what, address }: &Need) -> String {
        let (label, place) = (self.label(address), scope(address.scope.as_ref()));
        match what {
            What::Message => format!("a message from {}{label}", self.peer(address.peer)),
            What::Receive(bytes, _) if self.detail == Detail::Numbers => {
                let peer = self.peer(address.peer);
                format!("{peer} to receive {bytes} bytes{label}")
            }
            What::Receive(..) => format!("{} to receive a message{label}", self.peer(address.peer)),
            What::Collective => format!("the other ranks of {place}"),
            What::StartedCollective => format!("a nonblocking collective on {place}"),
            What::Peer if address.peer.is_none() => format!("another rank on {place}"),
            What::Peer => format!("{} on {place}", self.peer(address.peer)),
            What::Lock => format!("the lock of {} on {place}", self.peer(address.peer)),
            What::Generalized => "a generalized request".into(),
            What::OtherJob => "another job".into(),
        }
    }

    fn hint(&mut self, need: &Need) {
        match need.what {
            What::Message => {
                if let Some((message, way)) = near_miss(&need.address, &self.description.unexpected) {
                    let (peer, label) = (self.peer(message.peer), self.label(message));
                    self.line(&format!("  near miss: a message from {peer}{label} has arrived; only its {way} differs"));
                }
            }
            What::Receive(_, Cause::Synchronous) => {
                self.line("  the send is synchronous, so it waits for its receive");
            }
            What::Receive(_, Cause::Long) => {
                self.line("  the message is too long to be buffered, so its send waits for its receive");
            }
            What::Receive(_, Cause::NoCredit) => self.line(
                "  too many earlier messages have not been received, so no more are buffered and the send waits for its receive",
            ),
            What::Receive(_, Cause::Full) => self.line("  that rank has not yet read the earlier messages, and the connection holds no more"),
            _ => {}
        }
    }
}
