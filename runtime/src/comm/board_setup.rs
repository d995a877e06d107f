//! When a communicator gets its board.
//!
//! Making one waits for all its ranks on the host. So it follows a call that would have used a board,
//! which would have waited for them too.

use std::ops::RangeInclusive;
use std::sync::atomic::Ordering::Relaxed;

use oxmpi_check::Label;
use oxmpi_transport_shm::Seat;

use super::Comm;
use super::board::Board;
use super::meeting::Meeting;
use super::mismatch::Scene;
use crate::group::Group;
use crate::{Result, job};

/// Each rank reads every other's slot, so larger groups do better with logarithmic algorithms.
const BOARD_RANKS: RangeInclusive<usize> = 2..=64;
/// Seats are few, so a communicator asks for a board only once it has made this many calls.
const BOARD_AFTER: u32 = 3;

impl Comm {
    /// Ends the blocking call that has this tag, label and result.
    #[inline(always)]
    pub(super) fn consider_board(&self, tag: u32, label: Label, result: Result<()>) -> Result<()> {
        if self.collectives.lacks_board.load(Relaxed) {
            return result.and(self.attempt_board(tag, label));
        }
        result
    }

    /// Asks for a board ever less often.
    #[inline(never)]
    fn attempt_board(&self, tag: u32, label: Label) -> Result<()> {
        let history = &self.collectives;
        history.lacks_board.store(false, Relaxed);
        if tag < history.next_board_attempt.load(Relaxed) {
            return Ok(());
        }
        let here = (self.spread()).map_or(self.size(), |hosts| hosts.around(self.rank).len());
        let next = if self.is_inter || !BOARD_RANKS.contains(&here) {
            u32::MAX
        } else if tag + 1 < BOARD_AFTER {
            BOARD_AFTER - 1
        } else if self.make_board(tag, label)? || self.make_board(tag, label)? {
            // A seat is free only once all its readers have left. The first attempt waits for the
            // members to get here, so the second does not depend on who was ahead.
            u32::MAX
        } else {
            2 * tag
        };
        history.next_board_attempt.store(next, Relaxed);
        Ok(())
    }

    /// Makes a board if every member on this host has a seat, and says whether it did.
    fn make_board(&self, tag: u32, label: Label) -> Result<bool> {
        const NO_SEAT: Seat = Seat::MAX;
        let job = job::running()?;
        let seats = &job.seats;
        let near = &Group::new(
            self.group
                .processes()
                .filter(|&process| job.is_near(process)),
        );
        // Hosts differ in how often they ask, so this shares the tag and label of the call before it.
        let meeting = Meeting {
            group: near,
            rank: near
                .rank_of(self.own_process())
                .expect("a process is near itself"),
            context: self.context().collective(),
            tag,
            label,
        };
        let mine = seats.take(near.size());
        let all = self.gather_from(near, mine.unwrap_or(NO_SEAT), |gather| {
            meeting.run_in(Scene::Comm(self), gather)
        });
        if let Ok(all) = &all
            && !all.contains(&NO_SEAT)
        {
            let processes = near.processes().filter_map(|process| job.place_of(process));
            let shared = seats.board(processes.zip(all.iter().copied()));
            let board = Board::new(shared, meeting.context, Group::new(near.processes()));
            self.collectives.board.get_or_init(|| board);
        } else if let Some(seat) = mine {
            seats.give_back(seat);
        }
        all.map(|_| self.collectives.board.get().is_some())
    }
}
