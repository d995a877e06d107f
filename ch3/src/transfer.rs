//! Sends and receives in progress.
#![allow(unsafe_code)]

use oxmpi_copy as copy;
use oxmpi_datatype::{Buffer, ReduceOnReceive};
use oxmpi_transport::Cookie;
use rustc_hash::FxHashMap;

use crate::marks::Marks;
use crate::slots::Slots;
use crate::{Envelope, TraceEvent, WaitReason};

const LINE: usize = 64;
const FETCHED_AHEAD: usize = 32 * LINE;

/// Names a send or a receive until it is finished or abandoned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Id(pub u32);

/// How a transfer ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Outcome {
    /// The message's envelope. For a cancelled receive, its pattern.
    pub envelope: Envelope,
    /// The message's label. If it has none, the one that the receive was started with.
    pub label: u64,
    /// The message's length, which may be more than the buffer's.
    pub len: usize,
    /// The length of the buffer.
    pub room: usize,
    /// Whether this was a receive.
    pub is_receive: bool,
    /// The peer that a send went to, unless it was cancelled or is [known to have left](crate::Device::note_flushed).
    pub unflushed_to: Option<u32>,
    /// Whether it was cancelled, and so moved nothing.
    pub cancelled: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    /// A receive that has not matched.
    Posted,
    /// A send whose header has not gone out.
    Unsent,
    Moving,
    /// A send whose eager part has gone out, and that waits for a clear-to-send.
    AwaitingCts,
    Done,
    Cancelled,
    /// A free slot of the table.
    Vacant,
}

/// What happens when the transfer completes.
#[derive(Clone, Copy)]
pub enum OnCompletion {
    Nothing,
    Report(u32),
    Forget,
    Trace,
}

/// Where the rest of a send goes, once it has had its clear-to-send.
#[derive(Clone, Copy)]
pub enum Receiver {
    /// In frames, to this transfer of the peer's.
    Frames(u32),
    Bulk(Cookie),
}

pub enum Role {
    Send {
        peer: u32,
        eager_len: u32,
        /// Why it needs a clear-to-send, if it does.
        awaits: Option<WaitReason>,
        receiver: Option<Receiver>,
        is_flushed: bool,
    },
    Receive {
        reduction: Option<ReduceOnReceive>,
    },
}

pub struct Transfer {
    pub buffer: Buffer,
    pub envelope: Envelope,
    pub label: u64,
    /// The message's length, and how much of it has moved.
    pub len: usize,
    pub moved: usize,
    /// For a send, its position in the backlog. For a receive, its message's number in the order of
    /// arrival.
    pub order: u64,
    /// The peer whose message a receive has matched.
    pub from: u32,
    pub role: Role,
    pub stage: Stage,
    pub on_completion: OnCompletion,
}

impl Transfer {
    pub fn vacant(next: usize) -> Self {
        Self {
            buffer: Buffer::empty(),
            envelope: bytemuck::Zeroable::zeroed(),
            label: 0,
            len: 0,
            moved: next,
            order: 0,
            from: 0,
            role: Role::Receive { reduction: None },
            stage: Stage::Vacant,
            on_completion: OnCompletion::Nothing,
        }
    }

    #[inline(always)]
    pub fn is_over(&self) -> bool {
        matches!(self.stage, Stage::Done | Stage::Cancelled)
    }

    #[inline(always)]
    pub fn outcome(&self) -> Outcome {
        Outcome {
            envelope: self.envelope,
            label: self.label,
            len: self.len,
            room: self.buffer.len(),
            is_receive: matches!(self.role, Role::Receive { .. }),
            unflushed_to: match self.role {
                Role::Send {
                    peer,
                    is_flushed: false,
                    ..
                } if self.stage != Stage::Cancelled => Some(peer),
                _ => None,
            },
            cancelled: self.stage == Stage::Cancelled,
        }
    }

    /// Whether this is a receive whose message is arriving, and has at least `len` bytes left.
    #[inline(always)]
    pub fn expects(&self, len: usize) -> bool {
        matches!(self.role, Role::Receive { .. })
            && self.stage == Stage::Moving
            && self.len.saturating_sub(self.moved) >= len.max(1)
    }

    /// Where a receive's next bytes go, if they can be stored unchanged in contiguous memory.
    pub fn room(&mut self) -> &mut [u8] {
        let len = self.len.min(self.buffer.len()).saturating_sub(self.moved);
        match (&self.role, self.buffer.contiguous()) {
            // SAFETY: whoever made the buffer guaranteed its memory, and nobody else uses it
            // meanwhile.
            (Role::Receive { reduction: None }, Some(start)) if len > 0 => unsafe {
                std::slice::from_raw_parts_mut(start.add(self.moved), len)
            },
            _ => &mut [],
        }
    }

    /// Stores a receive's next bytes, and drops those that do not fit.
    #[inline(always)]
    pub fn store_bytes(&mut self, bytes: &[u8], uncached: bool) {
        let at = self.moved;
        self.moved += bytes.len();
        let fits = bytes.len().min(self.buffer.len().saturating_sub(at));
        let (from, bytes) = (bytes.as_ptr(), &bytes[..fits]);
        let Some(start) = self.buffer.contiguous() else {
            return self.store_scattered(at, bytes);
        };
        let to = start.wrapping_add(at);
        // SAFETY: whoever made the buffer guaranteed its memory, which holds `fits` bytes at `at`.
        // Whoever made the reduction guaranteed its operand.
        unsafe {
            match &self.role {
                Role::Receive {
                    reduction: Some(reduction),
                } => reduction.apply(at, bytes, start),
                _ if uncached => copy::uncached(from, to, fits),
                _ => copy::bytes(from, to, fits),
            }
        }
    }

    #[inline(never)]
    fn store_scattered(&mut self, at: usize, bytes: &[u8]) {
        if self.buffer.has_short_runs() {
            // Prefetch the source: a loop over short runs would load only a few of its cache lines
            // at a time.
            let mut fetched = 0;
            for done in (0..bytes.len()).step_by(FETCHED_AHEAD) {
                let rest = &bytes[done..];
                while fetched < bytes.len().min(done + 2 * FETCHED_AHEAD) {
                    copy::prepare_read(bytes.as_ptr().wrapping_add(fetched));
                    fetched += LINE;
                }
                if fetched >= bytes.len() {
                    self.buffer.write(at + done, rest);
                    break;
                }
                self.buffer.write(at + done, &rest[..FETCHED_AHEAD]);
            }
        } else {
            self.buffer.write(at.min(self.buffer.len()), bytes);
        }
        if self.len < self.buffer.len() && self.moved == self.len && self.label == 0 {
            let whole = self.buffer.whole_elements_in(self.len);
            if whole < self.len {
                (self.buffer, self.label) = (self.buffer.slice(0..whole), Outcome::CUT);
            }
        }
    }
}

/// Every transfer, and the notifications that their completions have caused.
#[derive(Default)]
pub struct Transfers {
    pub slots: Slots,
    /// The tokens of watched transfers that have ended.
    pub reports: Vec<u32>,
    /// The transfer that the caller of this poll is waiting for.
    pub awaited: Option<Id>,
    /// Ends the current poll. It is set when the awaited transfer completes, or when something else
    /// needs attention at once.
    pub pause: bool,
    pub trace_hook: Option<fn(TraceEvent)>,
    /// The transfers that have a label, and the sends that did not end at once.
    pub labelled: Marks,
    pub sends: Marks,
    /// The bytes of messages that did not fit in their receives' buffers.
    pub excess: FxHashMap<u32, Vec<u8>>,
    /// Whether every receive keeps its excess bytes, so that it can be withdrawn.
    pub keeps_excess: bool,
}

impl Transfers {
    #[inline(always)]
    pub fn new_receive(
        &mut self,
        pattern: Envelope,
        label: u64,
        into: Buffer,
        reduction: Option<ReduceOnReceive>,
    ) -> u32 {
        let receive = self.slots.insert(
            #[inline(always)]
            || Transfer {
                buffer: into,
                envelope: pattern,
                label,
                len: 0,
                moved: 0,
                order: 0,
                from: 0,
                role: Role::Receive { reduction },
                stage: Stage::Posted,
                on_completion: OnCompletion::Nothing,
            },
        );
        if label != 0 {
            self.labelled.set(receive);
        }
        receive
    }

    /// Keeps the part of `bytes`, which have just arrived, that the receive's buffer had no room
    /// for.
    #[cold]
    #[inline(never)]
    pub fn keep_excess(&mut self, receive: u32, bytes: &[u8]) {
        let transfer = &self.slots[receive];
        let beyond = transfer.moved.saturating_sub(transfer.buffer.len());
        let may_be_withdrawn =
            self.keeps_excess && !matches!(transfer.on_completion, OnCompletion::Forget);
        if may_be_withdrawn || self.excess.contains_key(&receive) {
            let excess = self.excess.entry(receive).or_default();
            excess.extend_from_slice(&bytes[bytes.len().saturating_sub(beyond)..]);
        }
    }

    /// Whether a receive has every byte of its message that has arrived, and will have the others.
    pub fn has_kept_all(&self, receive: u32) -> bool {
        let (transfer, excess) = (&self.slots[receive], self.excess.get(&receive));
        let beyond = transfer.moved.saturating_sub(transfer.buffer.len());
        transfer.len <= transfer.buffer.len() || excess.is_some_and(|it| it.len() == beyond)
    }

    /// The whole message of a receive that has kept all of it.
    pub fn take_message(&mut self, receive: u32) -> Vec<u8> {
        let excess = self.excess.remove(&receive).unwrap_or_default();
        let transfer = &self.slots[receive];
        let stored = transfer.len - excess.len();
        if stored == 0 {
            return excess;
        }
        let mut bytes = vec![0; transfer.len];
        transfer.buffer.read(0, &mut bytes[..stored]);
        bytes[stored..].copy_from_slice(&excess);
        bytes
    }

    /// Frees a transfer that has completed.
    #[inline(always)]
    pub fn remove(&mut self, number: u32) {
        self.slots.remove(number);
        if !self.excess.is_empty() {
            self.drop_excess(number);
        }
    }

    #[cold]
    #[inline(never)]
    fn drop_excess(&mut self, receive: u32) {
        self.excess.remove(&receive);
    }

    #[inline(always)]
    pub fn end(&mut self, number: u32, stage: Stage) {
        let transfer = &mut self.slots[number];
        transfer.stage = stage;
        let on_completion = transfer.on_completion;
        self.note_end(number, on_completion);
    }

    /// Carries out `on_completion` for a transfer that has just completed.
    #[inline(always)]
    pub fn note_end(&mut self, number: u32, on_completion: OnCompletion) {
        self.pause |= self.awaited == Some(Id(number));
        if !matches!(on_completion, OnCompletion::Nothing) {
            self.run_on_completion(number);
        }
    }

    #[inline(never)]
    pub fn run_on_completion(&mut self, number: u32) {
        match self.slots[number].on_completion {
            OnCompletion::Nothing => {}
            OnCompletion::Report(token) => {
                self.reports.push(token);
                self.pause = true;
            }
            OnCompletion::Forget => self.remove(number),
            OnCompletion::Trace => self.trace_end(number),
        }
    }
}
