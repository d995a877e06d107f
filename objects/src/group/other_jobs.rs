//! Counts the groups and communicators that hold each process of another job. When none does, its number
//! can go to another process, so a program that spawns for ever does not run out of numbers.
//!
//! Transports ask here under their own locks, so this lock is never held while another is taken.

use std::collections::{BTreeMap, BTreeSet};

use oxmpi_process::member;
use parking_lot::Mutex;

use crate::group::{Group, Process};

#[derive(Default)]
struct Uses {
    groups: usize,
    comms: usize,
    /// Whether a communicator with it was freed, and not disconnected. It may then send at any time.
    may_send: bool,
}

struct Table {
    uses: BTreeMap<Process, Uses>,
    /// Those that are in no group.
    unused: BTreeSet<Process>,
}

static TABLE: Mutex<Table> = Mutex::new(Table {
    uses: BTreeMap::new(),
    unused: BTreeSet::new(),
});

/// The members of `group` that are of other jobs.
pub fn among(group: &Group) -> Vec<Process> {
    match member::current().filter(|job| !group.is_within(job.size)) {
        Some(job) => Vec::from_iter(group.processes().filter(|&it| it as usize >= job.size)),
        None => Vec::new(),
    }
}

/// Keeps the numbers of a group's members from going to other processes.
#[derive(Debug)]
pub(super) struct Reservation(Vec<Process>);

impl Reservation {
    /// A group within this job needs none.
    pub fn of(group: &Group) -> Option<Self> {
        let outsiders = Some(among(group)).filter(|it| !it.is_empty())?;
        let table = &mut *TABLE.lock();
        for &process in &outsiders {
            table.uses.entry(process).or_default().groups += 1;
            table.unused.remove(&process);
        }
        Some(Self(outsiders))
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let table = &mut *TABLE.lock();
        for &process in &self.0 {
            let uses = table.uses.entry(process).or_default();
            uses.groups -= 1;
            if uses.groups == 0 {
                table.unused.insert(process);
            }
        }
    }
}

/// Notes a new communicator with these processes.
pub fn bind(outsiders: &[Process]) {
    for &process in outsiders {
        TABLE.lock().uses.entry(process).or_default().comms += 1;
    }
}

/// Undoes [`bind`].
pub fn unbind(outsiders: &[Process], is_disconnected: bool) {
    for &process in outsiders {
        TABLE.lock().uses.entry(process).and_modify(|uses| {
            uses.comms -= 1;
            uses.may_send |= !is_disconnected;
        });
    }
}

/// Whether the loss of `process`, which is of another job, must end this one.
pub fn is_bound_to(process: Process) -> bool {
    (TABLE.lock().uses.get(&process)).is_some_and(|uses| uses.comms > 0)
}

/// The first process from `from` on that nothing uses, and whether it may yet send to this one.
pub fn next_unused(from: Process) -> Option<(Process, bool)> {
    let table = TABLE.lock();
    let unused = table.unused.range(from..).map(|it| (*it, &table.uses[it]));
    let mut unused = unused.filter(|(_, uses)| uses.comms == 0);
    (unused.next()).map(|(process, uses)| (process, uses.may_send))
}

/// Stops offering an unused process, until it has been in a group again.
pub fn keep(process: Process) {
    TABLE.lock().unused.remove(&process);
}

/// Notes that the number of an unused process has gone to another.
pub fn forget(process: Process) {
    let table = &mut *TABLE.lock();
    table.unused.remove(&process);
    table.uses.remove(&process);
}
