//! Who waited for whom, and why.

use std::collections::BTreeMap;

use oxmpi_profile_record::Slot;
use serde::Serialize;

use crate::grid::Grid;

/// How many of those who waited for one reason are named.
const NAMED: usize = 3;

/// What the other ranks waited for a rank to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(tag = "to", rename_all = "snake_case")]
pub enum Reason {
    Send,
    Receive,
    /// Come to a blocking collective.
    Arrive {
        call: Slot,
        communicator: Option<Slot>,
    },
    /// Do its part of a collective whose late rank is not known.
    Relay,
    /// Answer a one-sided access.
    Serve,
}

/// All the waiting for one rank, for one reason.
#[derive(Debug, Serialize)]
pub struct Wait {
    pub rank: usize,
    #[serde(flatten)]
    pub reason: Reason,
    pub time: u64,
    /// How many ranks waited.
    pub waiters: usize,
    /// Those that waited longest, and for how long.
    pub longest: Vec<(usize, u64)>,
}

#[derive(Default)]
pub struct Waits {
    all: BTreeMap<(usize, Reason), Wait>,
    pub grid: Grid<1>,
}

impl Waits {
    /// Adds all the time for which `waiter` waited for `rank` for this reason.
    pub fn add(&mut self, waiter: usize, rank: usize, reason: Reason, time: u64) {
        if time == 0 || waiter == rank {
            return;
        }
        self.grid.add(waiter, rank, [time]);
        let wait = self.all.entry((rank, reason)).or_insert(Wait {
            rank,
            reason,
            time: 0,
            waiters: 0,
            longest: Vec::new(),
        });
        wait.time += time;
        wait.waiters += 1;
        wait.longest.push((waiter, time));
        wait.longest
            .sort_by_key(|&(waiter, time)| (u64::MAX - time, waiter));
        wait.longest.truncate(NAMED);
    }

    /// The longest first.
    pub fn take_list(&mut self) -> Vec<Wait> {
        let mut list = Vec::from_iter(std::mem::take(&mut self.all).into_values());
        list.sort_by_key(|wait| u64::MAX - wait.time);
        list
    }
}
