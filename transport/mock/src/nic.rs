//! A simulated network card that matches tagged messages.

use std::collections::{HashMap, VecDeque};
use std::io;

use bytemuck::{Pod, Zeroable};
use fastrand::Rng;

use crate::{LONGEST_PAYLOAD, Port};

/// A longer message is read from its buffer only once it has been matched.
const EAGER: usize = 32 << 10;

/// How many fragments of a long message go out in one call of [`Nic::progress`].
const BURST: usize = 16;

const WHOLE: u64 = 0;
const OFFER: u64 = 1;
const ACCEPT: u64 = 2;
const FRAGMENT: u64 = 3;

/// A message's header.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Envelope {
    /// The sender's [`Nic::id`].
    pub from: u64,
    /// What receives match on.
    pub bits: u64,
    /// Carried, and not matched on.
    pub extra: u64,
    /// How many bytes were sent.
    pub len: usize,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Header {
    kind: u64,
    /// The sender's number for a long message.
    send_id: u64,
    envelope: Envelope,
}

/// Which messages a receive takes.
#[derive(Clone, Copy)]
pub struct Pattern {
    /// None means any sender.
    pub from: Option<u64>,
    /// What the bits in the mask must be.
    pub bits: u64,
    /// The bits that count.
    pub mask: u64,
}

impl Pattern {
    /// Whether it takes a message with this envelope.
    pub fn fits(self, envelope: &Envelope) -> bool {
        self.from.is_none_or(|from| from == envelope.from)
            && (envelope.bits ^ self.bits) & self.mask == 0
    }
}

/// A caller's buffer.
pub struct Region {
    start: *mut u8,
    len: usize,
}

// SAFETY: the caller has lent the bytes to the library, whichever thread runs that.
unsafe impl Send for Region {}

impl Region {
    /// # Safety
    /// The bytes must be left to the card until it reports the operation's end, or cancels it.
    pub unsafe fn new(start: *mut u8, len: usize) -> Self {
        let start = if len == 0 {
            std::ptr::dangling_mut()
        } else {
            start
        };
        Self { start, len }
    }

    fn bytes(&self) -> &[u8] {
        // SAFETY: by the promise of `new`.
        unsafe { std::slice::from_raw_parts(self.start, self.len) }
    }

    /// Drops what does not fit.
    fn write(&mut self, offset: usize, bytes: &[u8]) {
        if let Some(room) = self.len.checked_sub(offset) {
            let start = self.start.wrapping_add(offset);
            // SAFETY: the range is within the region, which `new`'s caller lent.
            unsafe { start.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len().min(room)) };
        }
    }
}

/// How an operation ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// All the bytes moved.
    Done,
    /// The receive's buffer took only this many bytes.
    Truncated(usize),
    /// The other end is gone.
    Unreachable,
}

/// The end of a send or a receive.
#[derive(Clone, Copy, Debug)]
pub struct Completion {
    /// The caller's number for it.
    pub request: u64,
    /// How it ended.
    pub outcome: Outcome,
    /// The message.
    pub envelope: Envelope,
}

struct Transfer {
    request: u64,
    region: Region,
    envelope: Envelope,
    moved: usize,
}

impl Transfer {
    fn end(&self, outcome: Outcome) -> Completion {
        Completion {
            request: self.request,
            outcome,
            envelope: self.envelope,
        }
    }

    fn received(&self) -> Completion {
        self.end(match self.region.len {
            room if room < self.envelope.len => Outcome::Truncated(room),
            _ => Outcome::Done,
        })
    }
}

/// Messages match in the order in which they were sent. Nothing else is in order.
pub struct Nic {
    port: Port<Header>,
    chance: Rng,
    posted: VecDeque<(u64, Pattern, Region)>,
    unexpected: VecDeque<(Header, Vec<u8>)>,
    /// Long sends that have not been matched, by send id, with their destinations.
    offered: HashMap<u64, (u64, Transfer)>,
    flowing: Vec<(u64, u64, Transfer)>,
    /// Long receives, by sender and send id.
    landing: HashMap<(u64, u64), Transfer>,
    finished: Vec<Completion>,
    send_ids: u64,
}

impl Nic {
    /// Opens a card with a random id.
    pub fn open() -> io::Result<Self> {
        use std::hash::{BuildHasher, RandomState};
        let id = RandomState::new().hash_one(std::process::id());
        Ok(Self {
            port: Port::open(id)?,
            chance: Rng::with_seed(id),
            posted: VecDeque::new(),
            unexpected: VecDeque::new(),
            offered: HashMap::new(),
            flowing: Vec::new(),
            landing: HashMap::new(),
            finished: Vec::new(),
            send_ids: 0,
        })
    }

    /// What others send to.
    pub fn id(&self) -> u64 {
        self.port.id()
    }

    /// Whether a card with this id is open.
    pub fn reaches(&self, id: u64) -> bool {
        self.port.reaches(id)
    }

    /// Starts a send. With `is_sync`, it ends only once it has been matched.
    pub fn send(&mut self, request: u64, to: u64, tags: [u64; 2], region: Region, is_sync: bool) {
        let envelope = Envelope {
            from: self.id(),
            bits: tags[0],
            extra: tags[1],
            len: region.len,
        };
        let transfer = Transfer {
            request,
            region,
            envelope,
            moved: 0,
        };
        self.send_ids += 1;
        let (kind, payload) = match is_sync || envelope.len > EAGER {
            true => (OFFER, &[][..]),
            false => (WHOLE, transfer.region.bytes()),
        };
        if !self.tell(to, kind, self.send_ids, envelope, payload) {
            self.finished.push(transfer.end(Outcome::Unreachable));
        } else if kind == WHOLE {
            self.finished.push(transfer.end(Outcome::Done));
        } else {
            self.offered.insert(self.send_ids, (to, transfer));
        }
    }

    /// Starts a receive.
    pub fn receive(&mut self, request: u64, pattern: Pattern, region: Region) {
        let found = (self.unexpected.iter()).position(|(it, _)| pattern.fits(&it.envelope));
        match found.and_then(|at| self.unexpected.remove(at)) {
            Some((header, payload)) => self.join(request, region, header, &payload),
            None => self.posted.push_back((request, pattern, region)),
        }
    }

    /// Forgets a receive, if it has not been matched.
    pub fn cancel_receive(&mut self, request: u64) -> bool {
        let found = self.posted.iter().position(|it| it.0 == request);
        found.and_then(|at| self.posted.remove(at)).is_some()
    }

    /// Forgets a long send, if it has not been matched.
    pub fn cancel_send(&mut self, request: u64) -> bool {
        let before = self.offered.len();
        self.offered.retain(|_, (_, it)| it.request != request);
        self.offered.len() < before
    }

    /// Matches what has arrived and moves long messages along. It says whether anything happened.
    pub fn progress(&mut self) -> bool {
        let mut is_busy = !self.flowing.is_empty();
        while let Some((header, payload)) = self.port.receive() {
            self.take(header, payload);
            is_busy = true;
        }
        for (to, send_id, mut transfer) in std::mem::take(&mut self.flowing) {
            match self.pour(to, send_id, &mut transfer) {
                Some(outcome) => self.finished.push(transfer.end(outcome)),
                None => self.flowing.push((to, send_id, transfer)),
            }
        }
        // Now and then, fail as a real card does when it has run out of retransmissions.
        if self.chance.u8(..) == 0 {
            let dead = (self.offered).extract_if(|_, (to, _)| !self.port.reaches(*to));
            (self.finished).extend(dead.map(|(_, (_, it))| it.end(Outcome::Unreachable)));
        }
        is_busy
    }

    /// Any one of the finished operations that `is_wanted`. It may hold them all back for now.
    pub fn reap(&mut self, is_wanted: impl Fn(&Completion) -> bool) -> Option<Completion> {
        let count = self.finished.len();
        if count == 0 || self.chance.u8(..8) == 0 {
            return None;
        }
        let first = self.chance.usize(..count);
        let mut order = (first..count).chain(0..first);
        let at = order.find(|&at| is_wanted(&self.finished[at]))?;
        Some(self.finished.swap_remove(at))
    }

    fn tell(&self, to: u64, kind: u64, send_id: u64, envelope: Envelope, payload: &[u8]) -> bool {
        let header = Header {
            kind,
            send_id,
            envelope,
        };
        self.port.send(to, header, payload).is_ok()
    }

    fn take(&mut self, header: Header, payload: Vec<u8>) {
        let key = (header.envelope.from, header.send_id);
        match header.kind {
            ACCEPT => {
                if let Some((to, transfer)) = self.offered.remove(&header.send_id) {
                    self.flowing.push((to, header.send_id, transfer));
                }
            }
            FRAGMENT => {
                let transfer = self.landing.get_mut(&key).expect("it was accepted");
                transfer.region.write(transfer.moved, &payload);
                transfer.moved += payload.len();
                if transfer.moved == transfer.envelope.len {
                    self.finished.push(transfer.received());
                    self.landing.remove(&key);
                }
            }
            _ => {
                let found = (self.posted.iter()).position(|it| it.1.fits(&header.envelope));
                match found.and_then(|at| self.posted.remove(at)) {
                    Some((request, _, region)) => self.join(request, region, header, &payload),
                    None => self.unexpected.push_back((header, payload)),
                }
            }
        }
    }

    fn join(&mut self, request: u64, region: Region, header: Header, payload: &[u8]) {
        let (envelope, send_id) = (header.envelope, header.send_id);
        let mut transfer = Transfer {
            request,
            region,
            envelope,
            moved: 0,
        };
        if header.kind == WHOLE {
            transfer.region.write(0, payload);
            self.finished.push(transfer.received());
        } else if self.tell(envelope.from, ACCEPT, send_id, envelope, &[]) {
            self.landing.insert((envelope.from, send_id), transfer);
        } else {
            self.finished.push(transfer.end(Outcome::Unreachable));
        }
    }

    /// Sends some fragments, and says how the send ended if it has.
    fn pour(&mut self, to: u64, send_id: u64, transfer: &mut Transfer) -> Option<Outcome> {
        for _ in 0..BURST {
            let rest = &transfer.region.bytes()[transfer.moved..];
            let len = (self.chance.usize(LONGEST_PAYLOAD / 2..=LONGEST_PAYLOAD)).min(rest.len());
            if !self.tell(to, FRAGMENT, send_id, transfer.envelope, &rest[..len]) {
                return Some(Outcome::Unreachable);
            }
            transfer.moved += len;
            if transfer.moved == transfer.envelope.len {
                return Some(Outcome::Done);
            }
        }
        None
    }
}
