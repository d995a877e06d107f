//! The chunks that carry long bodies.
//!
//! Writing to cache lines that one has just read is much faster than taking them from another core.
//! So a receiver keeps the chunk that it has read, which is *warm*, uses it for its next send, and
//! gives the sender its coldest chunk in exchange. Every rank therefore always owns as many
//! chunks as at first, free or lent. A chunk from another NUMA node goes straight back, so that chunks stay near the
//! ranks that fill them.
//!
//! The reader's hardware prefetcher runs on past the end of a chunk. So adjacent chunks are lent in
//! the order of their addresses, which saves the reader a cache miss at the start of each.

use std::cmp::Reverse;

use bytemuck::{Pod, Zeroable};
use oxmpi_transport::Peer;

use crate::atomic::Ordering;
use crate::segment::{CHUNK, CHUNKS, ReturnWords, Segment};

/// Says which chunk holds a body, and in which return word the receiver is to put
/// a chunk in exchange.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Loan {
    pub chunk: u32,
    pub len: u16,
    pub offset: u8,
    pub return_word: u8,
}

/// Finds the return words of a lender and a borrower.
pub trait Returns {
    fn words(&self, lender: Peer, borrower: Peer) -> &ReturnWords;
}

impl Returns for Segment {
    #[inline(always)]
    fn words(&self, lender: Peer, borrower: Peer) -> &ReturnWords {
        self.return_words(lender, borrower)
    }
}

pub struct Pool {
    owner: Peer,
    /// The free chunks that are not in our cache, in descending order.
    cold: Vec<u32>,
    /// The chunks that we have read, oldest first, and how many bytes of each.
    warm: Vec<(u32, u16)>,
    /// The chunk last lent, if it was full and nothing has been received since.
    last_full: Option<u32>,
    /// One bit for each return word in which a chunk is still due.
    lent: u64,
    borrowers: [Peer; CHUNKS],
}

impl Pool {
    /// The pool of a rank, if each has `chunks`, which is at most [`CHUNKS`].
    pub fn new(me: Peer, chunks: usize) -> Self {
        Self {
            cold: (me * chunks..(me + 1) * chunks)
                .rev()
                .map(|number| number as u32)
                .collect(),
            owner: me,
            warm: Vec::with_capacity(CHUNKS + 1),
            last_full: None,
            lent: 0,
            borrowers: [0; CHUNKS],
        }
    }

    pub fn owner(&self) -> Peer {
        self.owner
    }

    fn lent_return_words(&self) -> impl Iterator<Item = usize> + use<> {
        let lent = self.lent;
        (0..CHUNKS).filter(move |return_word| lent >> return_word & 1 != 0)
    }

    /// Whether a chunk is free. If none is, it first collects those that have been returned.
    #[inline]
    pub fn has_chunk(&mut self, returns: &impl Returns) -> bool {
        if self.cold.is_empty() && self.warm.is_empty() {
            self.collect(returns);
            return !self.cold.is_empty();
        }
        true
    }

    /// Whether a chunk is free of which we have read `len` bytes.
    #[inline]
    pub fn has_warm(&self, len: usize) -> bool {
        (self.warm.iter().rev()).any(|&(_, read)| usize::from(read) >= len)
    }

    fn collect(&mut self, returns: &impl Returns) {
        for return_word in self.lent_return_words() {
            let word = &returns.words(self.owner, self.borrowers[return_word])[return_word];
            if let Some(chunk) = word.load(Ordering::Acquire).checked_sub(1) {
                word.store(0, Ordering::Relaxed);
                self.lent &= !(1 << return_word);
                self.cold.push(chunk);
            }
        }
        self.cold.sort_unstable_by_key(|&chunk| Reverse(chunk));
    }

    /// Whether `peer` will return a chunk once it polls.
    pub fn is_owed_by(&self, peer: Peer) -> bool {
        self.lent_return_words()
            .any(|return_word| self.borrowers[return_word] == peer)
    }

    /// Takes a chunk for `len` bytes, a warm one if possible, and a return word for it.
    /// [`Self::has_chunk`] must have returned true.
    #[inline]
    pub fn lend(&mut self, to: Peer, len: usize) -> (u32, u8) {
        let last = self.last_full.filter(|_| len == CHUNK);
        let next = last.and_then(|last| self.take(last + 1));
        let chunk = next.unwrap_or_else(|| self.take_warmest(len));
        self.last_full = (len == CHUNK).then_some(chunk);
        let return_word = self.lent.trailing_ones();
        self.lent |= 1 << return_word;
        self.borrowers[return_word as usize] = to;
        (chunk, return_word as u8)
    }

    /// Takes this chunk, if it is ours and free.
    fn take(&mut self, chunk: u32) -> Option<u32> {
        match self.warm.iter().rposition(|&(it, _)| it == chunk) {
            Some(at) => Some(self.warm.remove(at).0),
            None => (self.cold.iter().rposition(|&it| it == chunk)).map(|at| self.cold.remove(at)),
        }
    }

    /// Takes the most recently read chunk that held `len` bytes. For a full chunk, it takes the
    /// first of the run of adjacent chunks that ends there.
    #[inline]
    fn take_warmest(&mut self, len: usize) -> u32 {
        let fits = |&(_, read): &(u32, u16)| usize::from(read) >= len;
        let Some(mut at) = self.warm.iter().rposition(fits) else {
            let warm = self.warm.pop().map(|(chunk, _)| chunk);
            return warm.or_else(|| self.cold.pop()).expect("a chunk is free");
        };
        let before = |(chunk, _): (u32, u16)| (chunk.wrapping_sub(1), CHUNK as u16);
        while len == CHUNK && at > 0 && self.warm[at - 1] == before(self.warm[at]) {
            at -= 1;
        }
        self.warm.remove(at).0
    }

    /// Keeps the chunk whose body has just been read, and gives its sender another.
    #[inline]
    pub fn repay(&mut self, lender: Peer, loan: Loan, returns: &impl Returns) {
        if self.cold.is_empty() && self.lent != 0 {
            self.collect(returns);
        }
        self.last_full = None;
        self.warm.push((loan.chunk, loan.len));
        let repaid = self.cold.pop().unwrap_or_else(|| self.warm.remove(0).0);
        self.give_back(
            lender,
            Loan {
                chunk: repaid,
                ..loan
            },
            returns,
        );
    }

    /// Ends a loan with the chunk that it names.
    #[inline]
    pub fn give_back(&self, lender: Peer, loan: Loan, returns: &impl Returns) {
        let word = &returns.words(lender, self.owner)[usize::from(loan.return_word)];
        word.store(loan.chunk + 1, Ordering::Release);
    }
}

/// Those of two ranks.
#[cfg(test)]
impl Returns for [ReturnWords; 2] {
    fn words(&self, lender: Peer, _: Peer) -> &ReturnWords {
        &self[lender]
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    fn send(
        pools: &mut [Pool; 2],
        return_words: &[ReturnWords; 2],
        from: usize,
        pieces: usize,
    ) -> Vec<u32> {
        let lend = |_| {
            assert!(pools[from].has_chunk(return_words));
            pools[from].lend(1 - from, CHUNK)
        };
        let loans: Vec<_> = (0..pieces).map(lend).collect();
        for &(chunk, return_word) in &loans {
            let (len, offset) = (CHUNK as u16, 0);
            let loan = Loan {
                chunk,
                len,
                offset,
                return_word,
            };
            pools[1 - from].repay(from, loan, return_words);
        }
        loans.into_iter().map(|(chunk, _)| chunk).collect()
    }

    #[test]
    fn a_ping_pong_comes_back_to_neighbouring_chunks_after_other_traffic() {
        let (mut pools, return_words) =
            ([0, 1].map(|me| Pool::new(me, CHUNKS)), Default::default());
        let (mut chance, mut gaps) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..100 {
            for _ in 0..20 {
                send(
                    &mut pools,
                    &return_words,
                    chance.usize(..2),
                    chance.usize(1..20),
                );
            }
            let turns = (0..50).map(|turn| send(&mut pools, &return_words, turn % 2, 8));
            let chunks = Vec::from_iter(turns).pop().unwrap();
            gaps += chunks.windows(2).filter(|it| it[1] != it[0] + 1).count();
        }
        assert!(gaps < 100, "{gaps} gaps in 100 messages");
    }

    #[test]
    fn a_reply_takes_the_chunks_just_read_in_the_order_of_their_addresses() {
        let (mut pools, return_words) =
            ([0, 1].map(|me| Pool::new(me, CHUNKS)), Default::default());
        for turn in 0..100 {
            assert_eq!(
                send(&mut pools, &return_words, turn % 2, 5),
                [0, 1, 2, 3, 4]
            );
        }
    }
}
