//! Making the processes of other jobs known to this one.

use std::sync::Arc;

use oxmpi_objects::group::{Group, Process, other_jobs};
use oxmpi_objects::state;
use oxmpi_process::{Result, ensure, error};
use oxmpi_transport::{Card, Directory, Name, Peer};

use super::{MAX_PROCESSES, running, wake_other_threads};
use crate::engine::{Device, HasEngine};
use crate::links::roster::Roster;

/// This process's card. A job on one host opens its networks only now.
pub fn own_card() -> Result<Arc<Card>> {
    let job = running()?;
    let (links, mut state) = (&job.links, state::lock());
    let link = state.engine()?.device.link();
    if link.networks().is_none() {
        let opened = links.choice.open(&links.roster);
        (opened.and_then(|opened| links.start(opened.networks, link)))
            .map_err(|cause| error!(Other, "cannot reach other jobs: {cause}"))?;
        // Threads that are asleep must wake, so that they start to watch the new networks.
        wake_other_threads();
    }
    job.card_of(job.rank as Process)
}

/// Makes processes known, and returns their group. Each of two must know the other before either sends.
pub fn introduce(processes: Vec<(Name, Card)>) -> Result<Group> {
    own_card()?;
    let (roster, mut state) = (&running()?.links.roster, state::lock());
    let device = &mut state.engine()?.device;
    let known = processes.iter().filter_map(|&(name, _)| roster.find(name));
    // Holding the known processes in a group keeps the loop below from reusing their numbers.
    let _known = Group::new(known.map(|peer| peer as Process));
    let (mut members, mut searched) = (Vec::new(), 0);
    for (name, card) in processes {
        let peer = if let Some(peer) = roster.find(name) {
            roster.file(peer, card);
            peer
        } else if let Some(peer) = next_forgettable(roster, device, &mut searched) {
            roster.assign(peer, name, card);
            device.link().forget(peer);
            device.forget(peer);
            other_jobs::forget(peer as Process);
            peer
        } else {
            let (peer, limit) = (roster.len(), MAX_PROCESSES);
            ensure!(
                peer < limit,
                NoMem,
                "{limit} processes are known, which is the limit; free the groups of the jobs \
                 that are no longer needed, and end their communicators with MPI_Comm_disconnect"
            );
            roster.assign(peer, name, card);
            device.reach(peer + 1);
            peer
        };
        members.push(peer as Process);
    }
    Ok(Group::new(members))
}

/// The next process after those `searched` that nothing uses, and from which nothing more can come.
fn next_forgettable(roster: &Roster, device: &mut Device, searched: &mut Process) -> Option<Peer> {
    // Higher numbers may be left from before `MPI_Finalize`, if a session has since joined anew.
    while let Some((process, may_send)) = other_jobs::next_unused(*searched)
        && (process as Peer) < roster.len()
    {
        *searched = process + 1;
        let peer = process as Peer;
        let (sent, received) = device.link().tallies()?;
        if may_send && sent.of(peer) + received.of(peer) == 0 {
            // It may still send. Only a link that closes would show otherwise, and it has no link.
            other_jobs::keep(process);
        } else if device.can_forget(peer) && device.link().networks()?.can_forget(peer) {
            return Some(peer);
        }
    }
    *searched = Process::MAX;
    None
}
