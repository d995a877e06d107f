//! Collective access in two phases: ranks exchange short runs with aggregators, which read and
//! write long ones.
//!
//! A round starts at the first byte that any rank has left, so empty stretches cost nothing.

mod partition;
mod round;
#[cfg(test)]
mod tests;
mod window;

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use oxmpi_runtime::Result;
use oxmpi_runtime::comm::lend;
use oxmpi_runtime::layout::Buffer;

pub use partition::{Demand, Partition, candidates};
use round::Round;
use window::{Claim, Coverage};

use crate::Direction;
use crate::disk::Disk;
use crate::independent::Share;
use crate::scratch::Scratch;
use crate::team::Team;

/// What each rank tells every other at the start of a round.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Notice {
    /// How many strided blocks (claims) it has in that rank's window, or [`GIVES_UP`].
    claims: usize,
    /// Its first byte beyond this round, or [`NOTHING_LEFT`].
    next: u64,
}

const NOTHING_LEFT: u64 = u64::MAX;
/// From an aggregator that has no memory for its window, which ends the call on every rank.
const GIVES_UP: usize = usize::MAX;

/// One collective call, on one rank.
pub struct Call<'a, const BLOCKING: bool> {
    pub team: &'a Team<BLOCKING>,
    pub disk: &'a Disk,
    pub partition: Partition,
    /// The rank of each aggregator.
    pub aggregators: &'a [usize],
    /// It must ascend, and for a read the file must hold it all.
    pub share: Share<'a>,
    pub may_map: bool,
}

/// The claims on this rank's window in one round.
#[derive(Default)]
struct Claims {
    all: Vec<Claim>,
    by_rank: Vec<(usize, Range<usize>)>,
}

impl<const BLOCKING: bool> Call<'_, BLOCKING> {
    /// Moves the share. A failure on any rank, such as one passed in, is a failure on all.
    pub async fn run(&self, mut outcome: Result<()>) -> Result<()> {
        let (team, share) = (self.team, &self.share);
        let own = self.aggregators.iter().position(|&a| a == team.rank());
        let len = own.map_or(0, |_| self.partition.window());
        let image = Scratch::new(len);
        let gives_up = image.is_err();
        outcome = outcome.and(image.as_ref().map(drop).map_err(Clone::clone));
        let mut image = image.unwrap_or_default();
        let mut rest = share.stream.clone();
        let mut byte = self.partition.first;
        while byte != NOTHING_LEFT {
            let mut windows = self.partition.round(byte);
            let origin = windows.find_map(|(a, window)| (Some(a) == own).then_some(window.start));
            let origin = origin.unwrap_or(0);
            let mut round = Round::new(&self.partition, byte, share.tiling, &mut rest);
            let next = rest.clone().next().map(|next| share.tiling.place(next));
            let Some((claims, next)) = self.announce(&mut round, next, gives_up).await? else {
                break;
            };
            byte = next;
            if share.direction == Direction::Read {
                outcome = outcome.and_then(|()| self.access(&claims, origin, &mut image));
            }
            self.exchange(&round, &claims, &mut image).await?;
            if share.direction == Direction::Write {
                outcome = outcome.and_then(|()| self.access(&claims, origin, &mut image));
            }
        }
        // This also keeps a rank from reading before its own bytes have been written.
        team.agree(outcome).await
    }

    /// Tells the aggregators what this rank has in their windows. Gives the claims on its own,
    /// and where the next round starts, unless some rank gives up.
    async fn announce(
        &self,
        round: &mut Round,
        next: Option<u64>,
        gives_up: bool,
    ) -> Result<Option<(Claims, u64)>> {
        let (team, next) = (self.team, next.unwrap_or(NOTHING_LEFT));
        let mut told = vec![Notice { claims: 0, next }; team.size()];
        for piece in &round.pieces {
            told[self.aggregators[piece.aggregator]].claims = piece.claims.len();
        }
        if gives_up {
            told.iter_mut().for_each(|notice| notice.claims = GIVES_UP);
        }
        let mut heard = vec![Notice::zeroed(); team.size()];
        team.swap(&mut told, &mut heard).await?;
        if heard.iter().any(|notice| notice.claims == GIVES_UP) {
            return Ok(None);
        }

        let (mut claims, mut total) = (Claims::default(), 0);
        for (rank, notice) in heard.iter().enumerate() {
            if notice.claims > 0 {
                claims.by_rank.push((rank, total..total + notice.claims));
                total += notice.claims;
            }
        }
        claims.all.resize(total, Claim::default());
        // SAFETY: the exchange is awaited to its end.
        let (ours, theirs) = unsafe { (lend(&mut round.claims), lend(&mut claims.all)) };
        let part = |all: &Buffer, some: &Range<usize>| {
            all.slice(some.start * size_of::<Claim>()..some.end * size_of::<Claim>())
        };
        let pieces = round.pieces.iter();
        let sends = pieces.map(|p| (self.aggregators[p.aggregator], part(&ours, &p.claims)));
        let receives = (claims.by_rank.iter()).map(|(rank, some)| (*rank, part(&theirs, some)));
        let (sends, receives) = (sends.collect(), receives.collect());
        self.deliver(sends, receives).await?;
        let next = heard.iter().map(|notice| notice.next).min();
        Ok(Some((claims, next.unwrap_or(NOTHING_LEFT))))
    }

    /// Moves the data between the ranks' memory and the aggregators' windows.
    async fn exchange(&self, round: &Round, claims: &Claims, image: &mut [u8]) -> Result<()> {
        let memory = Vec::from_iter(round.pieces.iter().map(|piece| {
            let rank = self.aggregators[piece.aggregator];
            (rank, self.share.memory(piece.stream.clone()))
        }));
        let windows = {
            let start = image.as_mut_ptr();
            Vec::from_iter(claims.by_rank.iter().map(|(rank, some)| {
                let layout = window::layout(&claims.all[some.clone()]);
                assert!(layout.true_lb() + layout.true_extent() <= image.len() as isize);
                // SAFETY: the layout is inside the image, and the exchange is awaited to its end.
                // Ranks that claim the same bytes are copied one after another.
                (*rank, unsafe { Buffer::new(start, 1, &layout) })
            }))
        };
        match self.share.direction {
            Direction::Read => self.deliver(windows, memory).await,
            Direction::Write => self.deliver(memory, windows).await,
        }
    }

    /// An exchange in which what this rank sends itself is copied just once.
    async fn deliver(
        &self,
        mut sends: Vec<(usize, Buffer)>,
        mut receives: Vec<(usize, Buffer)>,
    ) -> Result<()> {
        let [from, to] = [&mut sends, &mut receives].map(|list| {
            let own = list.iter().position(|(rank, _)| *rank == self.team.rank());
            own.map(|own| list.swap_remove(own).1)
        });
        if let (Some(from), Some(to)) = (from, to) {
            to.copy_from(&from);
        }
        self.team.exchange(sends, receives).await
    }

    /// Reads or writes the claimed bytes of this rank's window, which starts at `origin`.
    fn access(&self, claims: &Claims, origin: u64, image: &mut [u8]) -> Result<()> {
        if claims.all.is_empty() {
            return Ok(());
        }
        let (disk, direction) = (self.disk, self.share.direction);
        let coverage = Coverage::new(&claims.all, image.len());
        let place = |at: usize| origin + at as u64;
        match direction {
            Direction::Read => {
                let runs = coverage.runs().map(|run| place(run.start)..place(run.end));
                disk.read_in_place(runs, origin, image)
            }
            Direction::Write => {
                let runs = coverage.runs().map(|run| (place(run.start), &image[run]));
                disk.write_runs(runs, self.may_map)
            }
        }
    }
}
