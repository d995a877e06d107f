//! The page of shared memory through which a rank and its host's watcher communicate. Zeroed memory
//! is an unused page.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::ops::Deref;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64, fence};

use oxmpi_sys::doorbell::{Armed, Doorbell};
use oxmpi_sys::mapping::{self, Mapping};
use serde::{Deserialize, Serialize};

use crate::answer::{Answer, Snapshot, Uncertainty, WaitDescription};
use crate::rank_state::LastCall;
use crate::stack::Module;
use crate::{Trace, symbols};

/// The variable that tells a rank where its page is.
pub const VARIABLE: &str = "PMI_WATCH";

/// Only the parts that are written take memory: for most ranks, the first 4 KiB.
const PAGE_BYTES: usize = 256 << 10;
const PATH_WORDS: usize = 256;
const ANSWER_WORDS: usize = PAGE_BYTES / 8 - PATH_WORDS - 32;

/// The question number under which a rank that has left MPI stores its final answer.
const FINAL_ANSWER: u64 = u64::MAX;

/// How much a question asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Depth {
    /// Only the snapshot from which a deadlock is decided.
    Snapshot,
    /// The wait description too.
    WaitDescription,
    /// As [`Self::WaitDescription`], and the job is about to be ended.
    Last,
}

/// What a watcher asks of its ranks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Question {
    /// Questions are numbered from 1.
    pub(crate) number: u64,
    /// How much to tell.
    pub depth: Depth,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Phase {
    Unused,
    Joined,
    Left,
}

/// Bytes that are written and read a word at a time.
#[repr(C)]
struct Text<const WORDS: usize> {
    len: AtomicU64,
    words: [AtomicU64; WORDS],
}

impl<const WORDS: usize> Text<WORDS> {
    /// Stores the bytes, and says whether they fitted.
    fn write(&self, bytes: &[u8]) -> bool {
        let bytes = Some(bytes).filter(|bytes| bytes.len() <= 8 * WORDS);
        for (word, chunk) in self.words.iter().zip(bytes.unwrap_or(&[]).chunks(8)) {
            let mut padded = [0; 8];
            padded[..chunk.len()].copy_from_slice(chunk);
            word.store(u64::from_ne_bytes(padded), Relaxed);
        }
        self.len.store(bytes.map_or(0, <[u8]>::len) as u64, Relaxed);
        bytes.is_some()
    }

    fn read(&self) -> Vec<u8> {
        let words = self.words.iter().map(|word| word.load(Relaxed));
        let len = self.len.load(Relaxed) as usize;
        words.flat_map(u64::to_ne_bytes).take(len).collect()
    }
}

/// The contents of a page.
#[repr(C)]
pub struct PageData {
    trace: AtomicU64,
    /// Padding. Every MPI call writes `trace`, so the fields that the watcher reads are kept out of
    /// its cache line.
    _apart: [AtomicU64; 15],
    phase: AtomicU64,
    pid: AtomicU64,
    job: AtomicU64,
    naps: AtomicU64,
    /// How many threads are asleep with no timer, until a question or their work wakes them.
    untimed_sleepers: AtomicU64,
    wake_request: Doorbell,
    question: AtomicU64,
    /// The number of the question that `answer` is for, or 0 while that is being written.
    answered: AtomicU64,
    /// The file that holds the names of the calls, and the address that its offset 0 would have.
    file_start: AtomicU64,
    path: Text<PATH_WORDS>,
    answer: Text<ANSWER_WORDS>,
}

/// Keeps one rank's [`PageData`] mapped.
#[derive(Clone)]
pub struct Page {
    data: NonNull<PageData>,
    _owner: Arc<dyn Send + Sync>,
}

// SAFETY: the fields are all atomic, and their owner may be on any thread.
unsafe impl Send for Page {}
// SAFETY: as for `Send`.
unsafe impl Sync for Page {}

impl Deref for Page {
    type Target = PageData;

    fn deref(&self) -> &PageData {
        // SAFETY: `Page::within` checked the room, any bytes are valid, and the owner is alive.
        unsafe { self.data.as_ref() }
    }
}

impl Page {
    /// The page in the words that `find` picks out of `owner`.
    pub fn within<T: Send + Sync + 'static>(
        owner: Arc<T>,
        find: impl FnOnce(&T) -> &[AtomicU64],
    ) -> Self {
        let words = find(&owner);
        assert!(size_of_val(words) >= size_of::<PageData>());
        Self {
            data: NonNull::from(words).cast(),
            _owner: owner,
        }
    }

    fn of(mapping: &Arc<Mapping>, len: usize, index: usize) -> Self {
        Self::within(mapping.clone(), |mapping| {
            // SAFETY: the mapping is aligned, has `len` bytes, and is only used through atomics.
            let words = unsafe { std::slice::from_raw_parts(mapping.base().cast(), len / 8) };
            &words[index * PAGE_BYTES / 8..]
        })
    }

    /// The page that the launcher gave this process, and the size of the world that it is for.
    /// Only the first caller gets it.
    pub fn inherited() -> Option<(Self, usize)> {
        let value = std::env::var(VARIABLE).ok()?;
        let numbers: Result<Vec<u64>, _> = value.split(':').map(str::parse).collect();
        let [fd, device, inode, size, index] = numbers.ok()?.try_into().ok()?;
        let fd = RawFd::try_from(fd).ok()?;
        // SAFETY: the structure is plain data, and a descriptor that is not open is only an error.
        let facts = unsafe {
            let mut facts: libc::stat = std::mem::zeroed();
            (libc::fstat(fd, &mut facts) == 0).then_some(facts)
        };
        // A wrapper may have closed the descriptor, and the number may be another file's by now.
        let facts = facts.filter(|facts| (facts.st_dev, facts.st_ino) == (device, inode))?;
        static IS_TAKEN: AtomicBool = AtomicBool::new(false);
        if IS_TAKEN.swap(true, Relaxed) {
            return None;
        }
        // SAFETY: this is the launcher's memory, which nothing else in the process has taken.
        let memory = unsafe { OwnedFd::from_raw_fd(fd) };
        let (len, index) = (facts.st_size as usize, index as usize);
        let mapping = Arc::new(Mapping::new(memory, len).ok()?);
        (index < len / PAGE_BYTES).then(|| (Self::of(&mapping, len, index), size as usize))
    }
}

/// One shared mapping with the pages of the ranks that a launcher is about to start on one host.
pub struct PageSet {
    /// Each rank must inherit it.
    pub memory: File,
    mapping: Arc<Mapping>,
    len: usize,
    /// All of [`VARIABLE`] but the page's number.
    prefix: String,
}

impl PageSet {
    /// Makes `pages` pages for a world of `size` ranks.
    pub fn new(pages: usize, size: usize) -> io::Result<Self> {
        let len = pages * PAGE_BYTES;
        let memory = File::from(mapping::create("oxmpi-watch", len)?);
        let (fd, facts) = (memory.as_raw_fd(), memory.metadata()?);
        Ok(Self {
            prefix: format!("{fd}:{}:{}:{size}", facts.dev(), facts.ino()),
            mapping: Arc::new(Mapping::new(&memory, len)?),
            memory,
            len,
        })
    }

    /// A page, and the value of [`VARIABLE`] that leads to it.
    pub fn page(&self, index: usize) -> (Page, String) {
        let page = Page::of(&self.mapping, self.len, index);
        (page, format!("{}:{index}", self.prefix))
    }
}

/// The rank's side.
impl PageData {
    /// Takes the page for this process, unless another is using it.
    pub fn claim(&self) -> bool {
        if self.phase.swap(Phase::Joined as u64, AcqRel) == Phase::Joined as u64 {
            return false;
        }
        self.pid.store(std::process::id().into(), Relaxed);
        if let Some(module) = Module::holding(VARIABLE.as_ptr().addr()) {
            self.file_start.store(module.file_start as u64, Relaxed);
            self.path.write(module.path.as_os_str().as_bytes());
        }
        true
    }

    /// Where the rank keeps the [`Trace`] of its last call.
    pub fn trace(&self) -> &AtomicU64 {
        &self.trace
    }

    /// Records the number of the rank's job.
    pub fn join(&self, job: u64) {
        self.job.store(job, Relaxed);
    }

    /// Counts one timed sleep, which shows the watcher that the rank is waiting and can answer a
    /// question.
    pub fn nap(&self) {
        self.naps.fetch_add(1, Relaxed);
    }

    /// Runs `sleep`, which may block with no timer on the doorbell that it is given: the next
    /// question rings that. It is given no doorbell while a question is unanswered.
    pub fn sleep_untimed<R>(&self, sleep: impl FnOnce(Option<Armed<'_>>) -> R) -> R {
        let wake_request = self.wake_request.arm_rare();
        self.untimed_sleepers.fetch_add(1, Relaxed);
        let result = sleep(self.question().is_none().then_some(wake_request));
        self.untimed_sleepers.fetch_sub(1, Relaxed);
        result
    }

    /// The question being asked, if the rank has yet to answer it.
    pub fn question(&self) -> Option<Question> {
        let word = self.question.load(Acquire);
        let number = word >> 2;
        let depth =
            *[Depth::Snapshot, Depth::WaitDescription, Depth::Last].get(word as usize & 3)?;
        (number != 0 && number != self.answered.load(Relaxed)).then_some(Question { number, depth })
    }

    /// Stores the answer to a question. Only one thread at a time may call this.
    pub fn answer(&self, question: Question, answer: Answer) {
        self.write(question.number, answer);
    }

    /// Says that the rank will send nothing more.
    pub fn leave(&self, mut snapshot: Snapshot) {
        // The launcher keeps this until the job ends, so drop all but what other ranks may still
        // receive.
        if let Some(traffic) = &mut snapshot.traffic {
            traffic.retain(|traffic| traffic.sent > 0);
        }
        let description = WaitDescription::default();
        let answer = Answer {
            snapshot,
            description,
        };
        self.write(FINAL_ANSWER, answer);
        self.phase.store(Phase::Left as u64, Release);
    }

    fn write(&self, number: u64, mut answer: Answer) {
        self.answered.store(0, Relaxed);
        fence(Release);
        let put = |answer: &Answer| {
            postcard::to_stdvec(answer).is_ok_and(|bytes| self.answer.write(&bytes))
        };
        if !put(&answer) {
            answer.description = WaitDescription::default();
            if !put(&answer) {
                answer.snapshot.traffic = None;
                let uncertainties = &mut answer.snapshot.uncertainties;
                uncertainties.push(Uncertainty::UnknownTraffic);
                put(&answer);
            }
        }
        self.answered.store(number, Release);
    }
}

/// The watcher's side. It trusts nothing that it reads, since a wild store may have been here.
impl PageData {
    pub(crate) fn phase(&self) -> Phase {
        let phases = [Phase::Unused, Phase::Joined, Phase::Left];
        let phase = phases.get(self.phase.load(Acquire) as usize);
        *phase.unwrap_or(&Phase::Unused)
    }

    pub(crate) fn pid(&self) -> u64 {
        self.pid.load(Relaxed)
    }

    pub(crate) fn job(&self) -> u64 {
        self.job.load(Relaxed)
    }

    pub(crate) fn naps(&self) -> u64 {
        self.naps.load(Relaxed)
    }

    pub(crate) fn has_untimed_sleeper(&self) -> bool {
        self.untimed_sleepers.load(Relaxed) > 0
    }

    pub(crate) fn is_in_call(&self) -> bool {
        Trace(self.trace.load(Relaxed)).is_inside()
    }

    pub(crate) fn ask(&self, question: Option<Question>) {
        let word = question.map_or(0, |it| it.number << 2 | it.depth as u64);
        self.question.store(word, Release);
        if question.is_some() {
            self.wake_request.ring_rare();
        }
    }

    pub(crate) fn has_answered(&self, question: Question) -> bool {
        self.answered.load(Relaxed) == question.number
    }

    pub(crate) fn answer_to(&self, question: Question) -> Option<Answer> {
        self.read(question.number)
    }

    pub(crate) fn final_answer(&self) -> Option<Snapshot> {
        let answer = (self.phase() == Phase::Left).then(|| self.read(FINAL_ANSWER))??;
        Some(answer.snapshot)
    }

    fn read(&self, number: u64) -> Option<Answer> {
        let bytes = (self.answered.load(Acquire) == number).then(|| self.answer.read())?;
        fence(Acquire);
        (self.answered.load(Relaxed) == number).then(|| postcard::from_bytes(&bytes).ok())?
    }

    pub(crate) fn last_call(&self) -> Option<LastCall> {
        let trace = Trace(self.trace.load(Relaxed));
        let (address, len) = trace.span()?;
        let path = PathBuf::from(OsString::from_vec(self.path.read()));
        let offset = address.checked_sub(self.file_start.load(Relaxed))?;
        Some(LastCall {
            name: symbols::text_at(&path, offset, len)?,
            is_inside: trace.is_inside(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::answer::{Name, Traffic};

    const FIRST: Question = Question {
        number: 1,
        depth: Depth::WaitDescription,
    };

    fn page() -> Page {
        PageSet::new(2, 2).unwrap().page(1).0
    }

    #[test]
    fn a_question_is_answered_once_and_only_that_answer_is_read() {
        let page = page();
        assert_eq!(page.question(), None);
        page.ask(Some(FIRST));
        assert_eq!(page.question(), Some(FIRST));
        let mut answer = Answer::default();
        answer.snapshot.counters = vec![3, 5];
        page.answer(FIRST, answer);
        assert_eq!(page.question(), None);
        assert_eq!(page.answer_to(FIRST).unwrap().snapshot.counters, [3, 5]);
        assert!(page.answer_to(Question { number: 2, ..FIRST }).is_none());
    }

    #[test]
    fn an_answer_that_does_not_fit_leaves_the_traffic_unknown() {
        let (page, mut answer) = (page(), Answer::default());
        let traffic = Traffic {
            peer: Name::default(),
            sent: u64::MAX,
            received: u64::MAX,
        };
        answer.snapshot.traffic = Some(vec![traffic; 20_000]);
        page.answer(FIRST, answer);
        let uncertainties = page.answer_to(FIRST).unwrap().snapshot.uncertainties;
        assert_eq!(uncertainties, [Uncertainty::UnknownTraffic]);
    }

    #[test]
    fn a_page_has_one_user_at_a_time_whose_last_call_is_read_from_its_file() {
        let page = page();
        assert!(page.claim() && !page.claim());
        page.trace().store(Trace::new("MPI_Recv", true).0, Relaxed);
        assert_eq!(page.last_call().unwrap().to_string(), "in MPI_Recv");
        page.leave(Snapshot::default());
        assert!(page.final_answer().is_some() && page.claim() && page.final_answer().is_none());
    }
}
