//! Finding mismatched collectives whose messages are never received, because the ranks chose different
//! algorithms.
//!
//! A rank looks for them only once its wait has stalled, so correct programs pay nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use oxmpi_ch3::{Envelope, Unreceived};
use oxmpi_check::{Form, Label};
use oxmpi_engine::job;
use oxmpi_objects::group::Process;
use oxmpi_objects::{Handle, state};
use oxmpi_sys::mutex::Mutex;

use super::area::CommArea;
use super::history::{LEAVING_TAG, NOTICE_TAG, form_of, is_later};
use super::mismatch::{Fault, Invocation, Participants};
use super::{Comm, Context};
use crate::access;

/// A context and a tag.
type Call = (u64, u32);

/// What [`look`] has found, until the call that it concerns takes it.
static FOUND: Mutex<BTreeMap<Call, Fault>> = Mutex::new(BTreeMap::new());

/// The calls that this rank has made, and has since reported to the others as mismatched.
static REPORTED: Mutex<BTreeSet<Call>> = Mutex::new(BTreeSet::new());

/// In the label of a notice: its sender's own part of the call was over, and did not fail.
const AFTER_CALL: u64 = 1 << 33;

/// The label of a notice about the call with this tag.
pub fn notice_label(tag: u32) -> u64 {
    1 << 32 | u64::from(tag)
}

pub fn take(context: u64, tag: u32) -> Option<Fault> {
    FOUND.lock().remove(&(context, tag))
}

/// What other ranks have shown of their calls.
#[derive(Default)]
pub(super) struct PeerCalls {
    /// For each call, a peer for each label.
    pub labels: BTreeMap<Call, BTreeMap<u64, Process>>,
    notices: BTreeMap<Call, Fault>,
    /// The contexts on which a call has failed for some peer.
    pub failures: BTreeSet<u64>,
    /// A peer that is in `MPI_Finalize`, and the first blocking call that it has not made.
    leaving: Option<(Process, Call)>,
}

impl PeerCalls {
    fn add(&mut self, call: Call, peer: Process, label: u64) {
        let labels = self.labels.entry(call).or_default();
        labels.entry(label).or_insert(peer);
    }

    pub fn add_message(&mut self, message: Unreceived<'_>) {
        let Envelope {
            context,
            source: peer,
            tag,
        } = message.envelope;
        if tag == NOTICE_TAG {
            let cause = String::from_utf8_lossy(message.bytes).into_owned();
            let call = (context, message.label as u32);
            self.notices.insert(call, Fault::Notice { peer, cause });
            if message.label & AFTER_CALL == 0 {
                self.failures.insert(context);
            }
        } else if let (LEAVING_TAG, Ok(next)) = (tag, message.bytes.try_into()) {
            self.leaving = Some((peer, (context, u32::from_ne_bytes(next))));
        } else {
            self.add((context, tag), peer, message.label);
        }
    }

    /// The peers whose labels differ from those of the calls that this rank has lately made on `comm`.
    fn contradictions(&self, comm: &Comm) -> impl Iterator<Item = (Invocation, Fault)> {
        let context = comm.context().collective();
        let calls = self.labels.range((context, 0)..=(context, u32::MAX));
        calls.filter_map(|(&(_, tag), labels)| {
            let own = comm.collectives.label_of(tag)?;
            let fault = contradiction(labels, |theirs| {
                theirs.thorough().agrees_with(own.thorough())
            })?;
            Some((Invocation::new(comm.envelope(tag), own), fault))
        })
    }

    /// Records the mismatch of a call with this label, and says whether there is any. `awaits` says
    /// whether the call is waiting for a peer.
    fn record_mismatch(&self, call: Call, own: u64, awaits: impl Fn(Process) -> bool) -> bool {
        let Some(own) = Label::from_bits(own) else {
            return false;
        };
        // Ranks that are done with an unnumbered call use its tag for their next.
        let labels = self.labels.get(&call).filter(|_| !own.is_unnumbered());
        let other = labels.and_then(|labels| contradiction(labels, |it| own.agrees_with(it)));
        // A call that other ranks leave out may still end.
        let leaving = self.leaving.filter(|&(peer, (context, next))| {
            let is_left_out = form_of(call.1) == Form::Blocking && !is_later(next, call.1);
            context == call.0 && is_left_out && (own.needs_every_rank() || awaits(peer))
        });
        let leaving = leaving.map(|(peer, _)| Fault::Finalized { peer });
        let fault = self.notices.get(&call).cloned().or(other).or(leaving);
        fault
            .map(|fault| FOUND.lock().insert(call, fault))
            .is_some()
    }
}

/// The first of some peers' labels that does not agree.
fn contradiction(labels: &BTreeMap<u64, Process>, agrees: impl Fn(Label) -> bool) -> Option<Fault> {
    let mut labels = (labels.iter()).map(|(&label, &peer)| (Label::from_bits(label), peer));
    let (theirs, peer) = labels.find(|it| !it.0.is_some_and(&agrees))?;
    Some(Fault::Differs { peer, theirs })
}

/// Ends the waits of collectives that another rank's call contradicts. The lock must not be held.
#[cold]
pub fn look() {
    let (mut peer_calls, mut waits) = (PeerCalls::default(), Vec::new());
    let areas = CommArea::all();
    for (area, view) in areas.iter().filter_map(|it| Some((it, it.view()?))) {
        waits.extend(view.waiting.map(|stamp| (area, stamp)));
        for (peer, stamp) in view.others {
            peer_calls.add((area.context, stamp.call), peer, stamp.label);
        }
    }
    let mut state = state::lock();
    let Ok(device) = access::engine(&mut state).map(|engine| &mut engine.device) else {
        return;
    };
    let is_collective = |envelope: Envelope| !Context::is_point_to_point(envelope.context);
    (device.labelled_messages())
        .filter(|message| is_collective(message.envelope))
        .for_each(|message| peer_calls.add_message(message));
    // A call sees a message that it has received only once it has waited for its other transfers.
    let matched = device.labelled_transfers().filter(|it| !it.is_waiting);
    for transfer in matched.filter(|it| is_collective(it.envelope) && it.envelope.tag != NOTICE_TAG)
    {
        let call = (transfer.envelope.context, transfer.envelope.tag);
        peer_calls.add(call, transfer.envelope.source, transfer.label);
    }
    if peer_calls.labels.is_empty() && peer_calls.notices.is_empty() && peer_calls.leaving.is_none()
    {
        return;
    }
    waits.retain(|(area, stamp)| {
        let awaits = |peer| area.has_member(peer);
        peer_calls.record_mismatch((area.context, stamp.call), stamp.label, awaits)
    });
    waits.iter().for_each(|(area, _)| area.fail_wait());
    let mismatched = device.labelled_transfers().filter(|transfer| {
        let call = (transfer.envelope.context, transfer.envelope.tag);
        let awaits = |peer| transfer.envelope.source == peer;
        transfer.is_waiting && peer_calls.record_mismatch(call, transfer.label, awaits)
    });
    let mismatched: Vec<_> = mismatched.map(|transfer| transfer.id).collect();
    mismatched.iter().for_each(|&id| device.cancel(id));
    if !waits.is_empty() || !mismatched.is_empty() {
        job::wake_other_threads();
    }
    let comms = Handle::<Comm>::all_in(&state);
    let comms = comms.filter(|comm| peer_calls.contradictions(comm).next().is_some());
    let comms: Vec<_> = comms.cloned().collect();
    drop(state);
    comms.iter().for_each(|comm| report(comm, &peer_calls));
}

/// Tells the other members of mismatches in calls that this rank has already finished. A message may have
/// come here in place of going to a rank that still waits for it, and sees nothing wrong.
fn report(comm: &Arc<Comm>, peer_calls: &PeerCalls) {
    for (invocation, fault) in peer_calls.contradictions(comm) {
        let call = (invocation.envelope().context, invocation.envelope().tag);
        let participants = Participants::Comm(comm);
        let is_known = FOUND.lock().contains_key(&call) || peer_calls.notices.contains_key(&call);
        if REPORTED.lock().insert(call) && !is_known {
            let label = notice_label(call.1) | AFTER_CALL;
            let cause = invocation.explain(participants, &fault);
            invocation.notify(participants, |_| true, &cause, label);
        }
    }
}
