//! The collectives of `MPI_Finalize`, and the data of earlier ones that nobody took.
//!
//! They have tags of their own, because programs end with a stray call that only some ranks make.

use std::io::Write;
use std::sync::Arc;

use oxmpi_check::{Form, Kind, Label};
use oxmpi_coll::Collective;
use oxmpi_datatype::Operation;
use oxmpi_engine::progress;
use oxmpi_env::settings::Checks;
use oxmpi_objects::group::Process;
use oxmpi_objects::{Handle, op, state};
use oxmpi_process::{Result, check, error};

use super::history::{FINALIZE_TAG, LEAVING_TAG, form_of};
use super::mismatch::{Fault, Invocation, Participants};
use super::mismatch_record::PeerCalls;
use super::observed::Observed;
use super::{Comm, Context, Team, lend};
use crate::access;

/// Waits until every rank is in `MPI_Finalize`, and gives the team for their further collectives there.
/// Peers may need this rank until then, to move a message or to answer a cancellation.
///
/// `flags` becomes the bitwise OR of every rank's.
pub fn meet<'a>(world: &'a Comm, flags: &mut [u64]) -> Result<Team<'a>> {
    let _observed = Observed::begin(world, FINALIZE_TAG);
    let label = Label::bare(Kind::Finalize);
    let team = Team {
        group: &world.group,
        rank: world.rank,
        context: world.context().collective(),
        tag: FINALIZE_TAG,
        // Under `--check` more collectives follow, so the label must show whether that is on.
        label: world.thorough(label).unwrap_or(label),
    };
    // Each rank tells the next that it is finalizing. If some ranks are stuck in a collective, at least
    // one of them gets that message, and reports the mismatch.
    let (rank, size) = (world.rank, world.size());
    let (mut own, mut theirs) = ([world.collectives.peek()], [0u32]);
    // SAFETY: the call blocks until the collective is over.
    let (own, theirs) = unsafe { (lend(&mut own), lend(&mut theirs)) };
    let ring = Collective::Sparse {
        sends: vec![((rank + 1) % size, own)],
        receives: vec![((rank + size - 1) % size, theirs)],
    };
    let tag = LEAVING_TAG;
    Team { tag, ..team }.run_in(Participants::Comm(world), &ring)?;
    team.combine(Operation::BitOr, flags)?;
    Ok(team)
}

/// Fails if this rank made a blocking collective without taking the data that a peer sent for it, as
/// when two ranks are both the root. Data of a call that it never made draws one warning in the job.
pub fn check_leftovers(team: Team<'_>) -> Result<()> {
    let found = find_leftover();
    let own = match found {
        Ok(Some(_)) => team.rank as u64,
        _ => u64::MAX,
    };
    let mut first = [own];
    team.combine(Operation::Min, &mut first)?;
    if let Some(warning) = found?.filter(|_| first == [own] && check::level() != Checks::Off) {
        let _ = std::io::stderr().write_all(format!("oxmpi: warning: {warning}\n").as_bytes());
    }
    Ok(())
}

/// The first error, or else a warning.
fn find_leftover() -> Result<Option<String>> {
    progress::catch_up()?;
    let (mut peer_calls, mut state) = (PeerCalls::default(), state::lock());
    (access::engine(&mut state)?.device.labelled_messages())
        .filter(|message| !Context::is_point_to_point(message.envelope.context))
        .for_each(|message| peer_calls.add_message(message));
    let comms: Vec<Arc<Comm>> = Handle::<Comm>::all_in(&state).cloned().collect();
    drop(state);
    let mut warning = None;
    for comm in comms {
        let context = comm.context().collective();
        if comm.collectives.has_failed() || peer_calls.failures.contains(&context) {
            continue;
        }
        for (&(_, tag), labels) in peer_calls.labels.range((context, 0)..=(context, u32::MAX)) {
            if form_of(tag) == Form::Blocking
                && let Some((&label, &peer)) = labels.first_key_value()
                && let Some(theirs) = Label::from_bits(label)
            {
                warning = warning.or(Some(judge(&comm, tag, peer, theirs)?));
            }
        }
    }
    Ok(warning)
}

/// The warning about a peer's message, or the error if this rank may have got wrong data.
fn judge(comm: &Comm, tag: u32, peer: Process, theirs: Label) -> Result<String> {
    let (participants, history) = (Participants::Comm(comm), &comm.collectives);
    if let Some(own) = history.label_of(tag).filter(|own| !own.agrees_with(theirs)) {
        let theirs = Some(theirs);
        let invocation = Invocation::new(comm.envelope(tag), own);
        let cause = invocation.explain(participants, &Fault::Differs { peer, theirs });
        return Err(error!(NotSame, "in an earlier collective, {cause}"));
    }
    let (place, me) = (participants.name(), participants.who(comm.own_process()));
    let (peer, call) = (
        participants.who(peer),
        theirs.describe(Form::Blocking, op::name),
    );
    match participants.omission(theirs) {
        None if !history.has_made(tag) => Ok(format!(
            "{peer} called {call} on {place}, and {me} went on to MPI_Finalize without that call; every rank should make each collective call"
        )),
        omission => Err(error!(
            NotSame,
            "the ranks of {place} disagreed on an earlier collective: {peer} called {call}, and {me} took no data from it{}",
            omission.unwrap_or_default()
        )),
    }
}
