//! The tags of a communicator's collective calls, and what it remembers of them.

use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use oxmpi_check::{Form, Kind, Label};
use oxmpi_coll::Hosts;

use super::area::CommArea;

/// Persistent collectives keep their tags, so those come from a range of their own.
const PERSISTENT_TAGS: u32 = 1 << 30;
/// So do those of nonblocking ones: programs written for MPICH start one before a barrier on some
/// ranks and after it on others.
const NONBLOCKING_TAGS: u32 = 2 << 30;
/// The tag of a rank's notice that it has given up a call.
pub const NOTICE_TAG: u32 = 3 << 30;
/// The tag of the message in which a rank tells the next that it is in `MPI_Finalize`.
pub const LEAVING_TAG: u32 = NOTICE_TAG + 1;
/// The tag of the collectives of `MPI_Finalize`, which ranks reach after any number of others.
pub const FINALIZE_TAG: u32 = NOTICE_TAG + 2;

/// How many of the last calls of each form have their labels kept.
const REMEMBERED: usize = 16;

/// The form of the call that has this tag.
pub fn form_of(tag: u32) -> Form {
    match tag {
        ..PERSISTENT_TAGS => Form::Blocking,
        PERSISTENT_TAGS..NONBLOCKING_TAGS => Form::Persistent,
        _ => Form::Nonblocking,
    }
}

/// Whether one blocking call's tag comes after another's.
pub fn is_later(tag: u32, other: u32) -> bool {
    (1..PERSISTENT_TAGS / 2).contains(&(tag.wrapping_sub(other) % PERSISTENT_TAGS))
}

/// What a communicator remembers of its collectives. It is the same on all the ranks that share an
/// area, and the tags are on all ranks.
///
/// MPI has the program keep a communicator's collective calls in order, so no update races.
#[derive(Default)]
pub struct History {
    calls: Series,
    started: Series,
    prepared: Series,
    unnumbered_calls: AtomicU32,
    /// A bit for each kind of call in which a count of zero has made this rank leave out a message.
    omitted_kinds: AtomicU32,
    /// The tag that was next when it last did.
    omitted_at: AtomicU32,
    has_failed: AtomicBool,
    /// Whether the last blocking call would have used a shared area.
    pub lacks_area: AtomicBool,
    /// The tag of the first call after which the ranks may try to make a shared area.
    pub next_area_attempt: AtomicU32,
    /// Whether blocking calls may skip their slow path, because nothing checks or observes them.
    pub is_routine: AtomicBool,
    /// Whether the order of its reductions must not depend on the hosts.
    pub is_reproducible: AtomicBool,
    pub area: OnceLock<Arc<CommArea>>,
    pub spread: OnceLock<Option<Hosts>>,
}

/// The calls of one form. Any thread may read it.
#[derive(Default)]
struct Series {
    next: AtomicU32,
    labels: [AtomicU64; REMEMBERED],
}

impl Series {
    #[inline(always)]
    fn peek(&self) -> u32 {
        self.next.load(Ordering::Acquire)
    }

    /// The number of the call being made.
    #[inline(always)]
    fn take(&self, label: Label) -> u32 {
        let number = self.next.load(Ordering::Relaxed);
        self.labels[number as usize % REMEMBERED].store(label.bits(), Ordering::Release);
        self.resume_after(number);
        number
    }

    #[inline(always)]
    fn resume_after(&self, number: u32) {
        self.next
            .store((number + 1) % PERSISTENT_TAGS, Ordering::Release);
    }

    fn label_of(&self, number: u32) -> Option<Label> {
        let is_recent = || {
            let age = self.peek().wrapping_sub(number) % PERSISTENT_TAGS;
            (1..REMEMBERED as u32).contains(&age)
        };
        let read = || self.labels[number as usize % REMEMBERED].load(Ordering::Acquire);
        Label::from_bits(is_recent().then(read).filter(|_| is_recent())?)
    }
}

impl History {
    pub fn new(is_reproducible: bool) -> Self {
        Self {
            is_reproducible: is_reproducible.into(),
            ..Self::default()
        }
    }

    /// The tag that the next blocking call will have.
    #[inline(always)]
    pub fn peek(&self) -> u32 {
        self.calls.peek()
    }

    /// The tag of the call being made.
    #[inline(always)]
    pub fn take(&self, form: Form, label: Label) -> u32 {
        match form {
            Form::Blocking => self.calls.take(label),
            Form::Nonblocking => NONBLOCKING_TAGS + self.started.take(label),
            Form::Persistent => PERSISTENT_TAGS + self.prepared.take(label),
        }
    }

    /// A number for the profile to know an unnumbered call by. No blocking call has it as its tag.
    pub fn count_unnumbered(&self) -> u32 {
        let count = self.unnumbered_calls.load(Ordering::Relaxed);
        (self.unnumbered_calls).store((count + 1) % PERSISTENT_TAGS, Ordering::Relaxed);
        PERSISTENT_TAGS + count
    }

    /// Notes that a count of zero has made this rank leave out a message.
    pub fn note_omission(&self, kind: Kind) {
        let kinds = self.omitted_kinds.load(Ordering::Relaxed);
        (self.omitted_kinds).store(kinds | 1 << kind as u32, Ordering::Relaxed);
        self.omitted_at.store(self.peek(), Ordering::Relaxed);
    }

    /// Whether this rank may have left out a message that a peer sent in such a call. A later call
    /// that needed every rank has shown that it did not.
    pub fn has_omitted(&self, kind: Kind) -> bool {
        let since = (self.omitted_at.load(Ordering::Relaxed)..self.peek()).rev();
        let mut later = since.map_while(|tag| self.calls.label_of(tag));
        self.omitted_kinds.load(Ordering::Relaxed) & 1 << kind as u32 != 0
            && !later.any(Label::needs_every_rank)
    }

    pub fn note_failure(&self) {
        self.has_failed.store(true, Ordering::Relaxed);
    }

    /// Whether a call has failed here, and so may have left messages behind.
    pub fn has_failed(&self) -> bool {
        self.has_failed.load(Ordering::Relaxed)
    }

    /// Counts the blocking calls up to the one with this tag as made, with no labels.
    pub fn resume_after(&self, tag: u32) {
        for label in &self.calls.labels {
            label.store(0, Ordering::Relaxed);
        }
        self.calls.resume_after(tag);
    }

    /// Whether the blocking call with this tag is past.
    pub fn has_made(&self, tag: u32) -> bool {
        is_later(self.calls.peek(), tag)
    }

    /// The label of a call that has been made, unless that was long ago.
    pub fn label_of(&self, tag: u32) -> Option<Label> {
        let series = match form_of(tag) {
            _ if tag >= NOTICE_TAG => return None,
            Form::Blocking => &self.calls,
            Form::Nonblocking => &self.started,
            Form::Persistent => &self.prepared,
        };
        series.label_of(tag % PERSISTENT_TAGS)
    }
}
