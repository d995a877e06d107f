//! When a communicator gets its shared area.
//!
//! Making one waits for all its members. So it follows a call that would have used a shared area,
//! which would have waited for them too.

use std::sync::atomic::Ordering::Relaxed;

use oxmpi_check::Label;
use oxmpi_engine::job;
use oxmpi_objects::group::Group;
use oxmpi_process::Result;
use oxmpi_transport_shm::SlotPair;

use super::Comm;
use super::area::CommArea;
use super::mismatch::Participants;
use super::team::{Team, gather_from};

/// Slot pairs are few, so a communicator asks for a shared area only once it has made this many calls.
const AREA_AFTER: u32 = 3;

impl Comm {
    /// Ends the blocking call that has this tag, label and result.
    #[inline(always)]
    pub(super) fn consider_area(&self, tag: u32, label: Label, result: Result<()>) -> Result<()> {
        if self.collectives.lacks_area.load(Relaxed) {
            return result.and(self.attempt_area(tag, label));
        }
        result
    }

    /// Tries to make a shared area. After each failure it waits twice as many calls.
    #[inline(never)]
    fn attempt_area(&self, tag: u32, label: Label) -> Result<()> {
        let history = &self.collectives;
        history.lacks_area.store(false, Relaxed);
        if tag < history.next_area_attempt.load(Relaxed) {
            return Ok(());
        }
        let members = &self.area_members();
        let next = if self.is_inter || members.size() == 1 {
            u32::MAX
        } else if tag + 1 < AREA_AFTER {
            AREA_AFTER - 1
        } else if self.make_area(members, tag, label)? || self.make_area(members, tag, label)? {
            // A slot pair is free only once all its readers have left. The first attempt waits for the
            // members to get here, so the second does not depend on who was ahead.
            u32::MAX
        } else {
            2 * tag
        };
        history.next_area_attempt.store(next, Relaxed);
        Ok(())
    }

    /// The ranks of this host, or of this rank's group there.
    fn area_members(&self) -> Group {
        match self.spread() {
            Some(hosts) => Group::new(hosts.area_ranks(self.rank).map(|it| self.group.process(it))),
            None => Group::new(self.group.processes()),
        }
    }

    /// Makes a shared area if every member has a slot pair, and says whether it did.
    fn make_area(&self, members: &Group, tag: u32, label: Label) -> Result<bool> {
        const NO_SLOT_PAIR: SlotPair = SlotPair::MAX;
        let job = job::running()?;
        // SAFETY: the area below gets the slot pair that this rank takes.
        let slot_pairs = unsafe { job.slot_pairs() };
        let rank = members.rank_of(self.own_process());
        let rank = rank.expect("a process is a member of its own area");
        // Hosts and groups differ in how often they ask, so this shares the tag and label of the call before it.
        let team = Team {
            label,
            ..Team::new(members, rank, self.context().collective(), tag)
        };
        let mine = slot_pairs.take(members.size());
        let all = gather_from(members, mine.unwrap_or(NO_SLOT_PAIR), |gather| {
            team.run_in(Participants::Comm(self), gather)
        });
        if let Ok(all) = &all
            && !all.contains(&NO_SLOT_PAIR)
        {
            let processes = members
                .processes()
                .filter_map(|process| job.place_of(process));
            let shared = slot_pairs.area(processes.zip(all.iter().copied()));
            let area = CommArea::new(shared, team.context, Group::new(members.processes()));
            self.collectives.area.get_or_init(|| area);
        } else if let Some(slot_pair) = mine {
            slot_pairs.give_back(slot_pair);
        }
        all.map(|_| self.collectives.area.get().is_some())
    }
}
