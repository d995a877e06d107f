//! The queue of posted receives and the queue of unexpected messages.
//!
//! Each is a list of its newest entries and a hash index of the older ones. A search that runs past
//! the first few in the list moves the whole list into the index, so an entry is indexed at most
//! once, and never while traffic comes in order.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::Envelope;
use crate::chains::Chains;

const LONGEST_SCAN: usize = 16;

/// Entries in order, each an envelope and a number. A `VecDeque` takes twice as long for each
/// entry.
#[derive(Default)]
struct List {
    all: Vec<(Envelope, u32)>,
    /// How many entries at the front have been removed.
    gone: usize,
}

/// The list was too long to scan.
struct TooLong;

impl List {
    #[inline(always)]
    fn entries(&self) -> &[(Envelope, u32)] {
        &self.all[self.gone..]
    }

    #[inline(always)]
    fn first(&self) -> Option<(Envelope, u32)> {
        self.all.get(self.gone).copied()
    }

    #[inline(always)]
    fn push(&mut self, envelope: Envelope, number: u32) {
        if self.all.len() == self.all.capacity() {
            self.make_room();
        }
        self.all.push((envelope, number));
    }

    /// Drops the removed entries and reserves as much again as is left, so that on average an entry
    /// is moved once.
    #[cold]
    fn make_room(&mut self) {
        self.all.drain(..std::mem::take(&mut self.gone));
        self.all.reserve(self.all.len().max(4 * LONGEST_SCAN));
    }

    #[inline(always)]
    fn scan(&self, wanted: impl Fn(Envelope, u32) -> bool) -> Result<Option<usize>, TooLong> {
        let mut first_few = self.entries().iter().take(LONGEST_SCAN);
        match first_few.position(|&(envelope, number)| wanted(envelope, number)) {
            None if self.entries().len() > LONGEST_SCAN => Err(TooLong),
            found => Ok(found),
        }
    }

    #[inline(always)]
    fn take(&mut self, at: usize) -> u32 {
        let (_, number) = self.all[self.gone + at];
        if at > 0 {
            (self.all).copy_within(self.gone..self.gone + at, self.gone + 1);
        }
        self.gone += 1;
        number
    }

    fn drain(&mut self) -> impl Iterator<Item = (Envelope, u32)> {
        self.all.drain(..).skip(std::mem::take(&mut self.gone))
    }
}

fn set<T: Copy>(table: &mut Vec<T>, number: u32, value: T) {
    if table.len() <= number as usize {
        table.resize(number as usize + 1, value);
    }
    table[number as usize] = value;
}

/// Receives that await a message.
#[derive(Default)]
pub struct Posted {
    newest: List,
    /// A receive is in the chain of its own pattern.
    index: Chains,
    /// The order in which the indexed receives were posted. The oldest wins when several chains
    /// match.
    turns: Vec<u64>,
    next_turn: u64,
    /// How many indexed receives have each combination of wildcards: see [`Envelope::shape`].
    shapes: [usize; 4],
}

impl Posted {
    #[inline(always)]
    pub fn push(&mut self, pattern: Envelope, receive: u32) {
        self.newest.push(pattern, receive);
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.newest.first().is_none() && self.index.is_empty()
    }

    /// Takes the oldest receive that accepts `message`.
    #[inline(always)]
    pub fn take(&mut self, message: Envelope) -> Option<u32> {
        if self.index.is_empty() {
            let (pattern, _) = self.newest.first()?;
            if pattern.accepts(message) {
                return Some(self.newest.take(0));
            }
        }
        self.search(message.context, message.source, message.tag)
    }

    /// The envelope's fields are passed separately, which keeps them in registers.
    #[inline(never)]
    fn search(&mut self, context: u64, source: u32, tag: u32) -> Option<u32> {
        let message = Envelope {
            context,
            source,
            tag,
        };
        loop {
            if !self.index.is_empty()
                && let Some(receive) = self.take_indexed(message)
            {
                return Some(receive);
            }
            match self.newest.scan(|pattern, _| pattern.accepts(message)) {
                Ok(at) => return Some(self.newest.take(at?)),
                Err(TooLong) => self.index_list(),
            }
        }
    }

    /// Whether some posted receive may accept `message`. It returns true if finding out would take
    /// a long search.
    pub fn may_accept(&self, message: Envelope) -> bool {
        !self.index.is_empty()
            || !matches!(
                self.newest.scan(|pattern, _| pattern.accepts(message)),
                Ok(None)
            )
    }

    /// Withdraws a receive that is in the queue.
    pub fn remove(&mut self, pattern: Envelope, receive: u32) {
        match self.newest.scan(|_, listed| listed == receive) {
            Ok(Some(at)) => {
                self.newest.take(at);
                return;
            }
            Ok(None) => {}
            Err(TooLong) => self.index_list(),
        }
        self.unindex(pattern, receive);
    }

    #[inline(always)]
    fn take_indexed(&mut self, message: Envelope) -> Option<u32> {
        if self.shapes[1..] == [0; 3] {
            return (self.index.remove(message, None)).inspect(|_| self.shapes[0] -= 1);
        }
        let (pattern, receive) = (message.patterns().into_iter().zip(self.shapes))
            .filter(|&(_, indexed)| indexed > 0)
            .filter_map(|(pattern, _)| Some((pattern, self.index.iter(pattern).next()?)))
            .min_by_key(|&(_, receive)| self.turns[receive as usize])?;
        self.unindex(pattern, receive);
        Some(receive)
    }

    fn unindex(&mut self, pattern: Envelope, receive: u32) {
        self.index.remove(pattern, Some(receive));
        self.shapes[pattern.shape()] -= 1;
    }

    #[cold]
    fn index_list(&mut self) {
        for (pattern, receive) in self.newest.drain() {
            self.index.push(pattern, receive);
            self.shapes[pattern.shape()] += 1;
            set(&mut self.turns, receive, self.next_turn);
            self.next_turn += 1;
        }
    }
}

/// Messages that await a receive.
#[derive(Default)]
pub struct Unexpected {
    newest: List,
    /// One index for each combination of wildcards. In each, a message is in the chain of the one
    /// pattern that accepts it.
    index: [Chains; 4],
    envelopes: Vec<Envelope>,
    /// The messages that withdrawn receives put back, keyed by each pattern that accepts them and
    /// by their arrival.
    returned: BTreeMap<(Envelope, u64), u32>,
    /// The envelope and arrival of each of those.
    returned_keys: FxHashMap<u32, (Envelope, u64)>,
    len: usize,
}

/// Where a message is in its queue, until the queue next changes.
#[derive(Clone, Copy)]
pub struct Found {
    pub message: u32,
    listed_at: Option<usize>,
}

impl Unexpected {
    #[inline]
    pub fn push(&mut self, envelope: Envelope, message: u32) {
        self.newest.push(envelope, message);
        self.len += 1;
    }

    /// Inserts a message that a withdrawn receive had taken, in its place by `arrival`.
    pub fn put_back(&mut self, envelope: Envelope, message: u32, arrival: u64) {
        let keys = envelope.patterns().map(|pattern| (pattern, arrival));
        self.returned.extend(keys.map(|key| (key, message)));
        self.returned_keys.insert(message, (envelope, arrival));
        self.len += 1;
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The oldest message that `pattern` accepts.
    #[inline]
    pub fn find(&mut self, pattern: Envelope, arrival_of: impl Fn(u32) -> u64) -> Option<Found> {
        let pushed = self.find_pushed(pattern);
        if self.returned.is_empty() {
            return pushed;
        }
        let before = pushed.map_or(u64::MAX, |found| arrival_of(found.message));
        let mut older = self.returned.range((pattern, 0)..(pattern, before));
        let listed_at = None;
        (older
            .next()
            .map(|(_, &message)| Found { message, listed_at }))
        .or(pushed)
    }

    fn find_pushed(&mut self, pattern: Envelope) -> Option<Found> {
        loop {
            if let Some(message) = self.index[pattern.shape()].iter(pattern).next() {
                return Some(Found {
                    message,
                    listed_at: None,
                });
            }
            match self.newest.scan(|envelope, _| pattern.accepts(envelope)) {
                Ok(listed_at) => {
                    let message = self.newest.entries()[listed_at?].1;
                    return Some(Found { message, listed_at });
                }
                Err(TooLong) => self.index_list(),
            }
        }
    }

    /// Finds a message that is in the queue.
    pub fn locate(&mut self, message: u32) -> Found {
        let listed_at = self.newest.scan(|_, listed| listed == message);
        let listed_at = listed_at.unwrap_or_else(|TooLong| {
            self.index_list();
            None
        });
        Found { message, listed_at }
    }

    pub fn remove(&mut self, found: Found) {
        self.len -= 1;
        if let Some(at) = found.listed_at {
            self.newest.take(at);
        } else if !self.returned.is_empty()
            && let Some((envelope, arrival)) = self.returned_keys.remove(&found.message)
        {
            for pattern in envelope.patterns() {
                self.returned.remove(&(pattern, arrival));
            }
        } else {
            let patterns = self.envelopes[found.message as usize].patterns();
            for (index, pattern) in self.index.iter_mut().zip(patterns) {
                index.remove(pattern, Some(found.message));
            }
        }
    }

    #[cold]
    fn index_list(&mut self) {
        for (envelope, message) in self.newest.drain() {
            set(&mut self.envelopes, message, envelope);
            for (index, pattern) in self.index.iter_mut().zip(envelope.patterns()) {
                index.push(pattern, message);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;
    use slab::Slab;

    use super::*;

    fn message(chance: &mut Rng) -> Envelope {
        Envelope {
            context: chance.u64(..2),
            source: chance.u32(..4),
            tag: chance.u32(..12),
        }
    }

    fn pattern(chance: &mut Rng) -> Envelope {
        message(chance).patterns()[chance.usize(..12).saturating_sub(8)]
    }

    /// Runs `step` while a queue grows and shrinks. It is told whether to add an entry.
    fn waves(seed: u64, mut step: impl FnMut(&mut Rng, bool)) {
        let mut chance = Rng::with_seed(seed);
        for _ in 0..20 {
            let adding = chance.f32();
            for _ in 0..chance.u32(..200) {
                let add = chance.f32() < adding;
                step(&mut chance, add);
            }
        }
    }

    #[test]
    fn posted_receives_match_as_one_plain_list_would() {
        for seed in 0..100 {
            let (mut queue, mut numbers) = (Posted::default(), Slab::new());
            let mut model: Vec<(Envelope, u32)> = Vec::new();
            waves(seed, |chance, add| {
                if add {
                    let entry = (pattern(chance), numbers.insert(()) as u32);
                    queue.push(entry.0, entry.1);
                    model.push(entry);
                } else if !model.is_empty() && chance.u8(..8) == 0 {
                    let (pattern, receive) = model.remove(chance.usize(..model.len()));
                    queue.remove(pattern, receive);
                    numbers.remove(receive as usize);
                } else {
                    let message = message(chance);
                    let at = model.iter().position(|entry| entry.0.accepts(message));
                    let expected = at.map(|at| model.remove(at).1);
                    assert_eq!(queue.take(message), expected, "seed {seed}");
                    expected.inspect(|&receive| numbers.remove(receive as usize));
                }
            });
        }
    }

    #[test]
    fn unexpected_messages_match_as_one_plain_list_would() {
        for seed in 0..100 {
            let (mut queue, mut arrivals) = (Unexpected::default(), Slab::new());
            // Each entry is a message's arrival, envelope and number.
            let (mut model, mut taken) = (Vec::<(u64, Envelope, u32)>::new(), Vec::new());
            let mut clock = 0;
            waves(seed, |chance, add| {
                if add && !taken.is_empty() && chance.u8(..4) == 0 {
                    let (arrival, envelope) = taken.swap_remove(chance.usize(..taken.len()));
                    let number = arrivals.insert(arrival) as u32;
                    queue.put_back(envelope, number, arrival);
                    model.push((arrival, envelope, number));
                    model.sort_unstable();
                } else if add {
                    clock += 1;
                    let entry = (clock, message(chance), arrivals.insert(clock) as u32);
                    queue.push(entry.1, entry.2);
                    model.push(entry);
                } else {
                    let (at, found) = if !model.is_empty() && chance.u8(..8) == 0 {
                        let at = chance.usize(..model.len());
                        (Some(at), Some(queue.locate(model[at].2)))
                    } else {
                        let pattern = pattern(chance);
                        let at = model.iter().position(|entry| pattern.accepts(entry.1));
                        (at, queue.find(pattern, |number| arrivals[number as usize]))
                    };
                    let expected = at.map(|at| model.remove(at));
                    let message = found.map(|found| found.message);
                    assert_eq!(message, expected.map(|it| it.2), "seed {seed}");
                    if let Some((found, (arrival, envelope, number))) = found.zip(expected) {
                        queue.remove(found);
                        arrivals.remove(number as usize);
                        taken.push((arrival, envelope));
                    }
                }
                assert_eq!(queue.is_empty(), model.is_empty());
            });
        }
    }
}
