//! What this rank is waiting for, in the program's own terms.

use std::cell::Cell;
use std::collections::HashSet;
use std::sync::Arc;

use oxmpi_ch3::{Envelope, Outstanding, WaitReason};
use oxmpi_comm::comm::{Comm, Context, Owner, owners};
use oxmpi_engine::engine;
use oxmpi_engine::job::Job;
use oxmpi_engine::observer::{Awaited, Round};
use oxmpi_engine::operation::Request;
use oxmpi_engine::request::Source;
use oxmpi_objects::group::Process;
use oxmpi_objects::state;
use oxmpi_process::call;
use oxmpi_watch::answer::{Address, Cause, Need, Peer, Scope, WaitDescription, Waiter, What};
use oxmpi_watch::{stack, threads};

use super::snapshot::name_of;

/// A report shows fewer, but a cycle may pass through any.
const MOST_NEEDS: usize = 16;
const MOST_UNEXPECTED: usize = 64;

thread_local! {
    static STATED: Cell<Option<(What, u64, Option<usize>)>> = const { Cell::new(None) };
}

/// Runs `wait`, of which reports will say that it is for `what`, from `rank` of `comm`.
pub fn awaiting<R>(what: What, comm: &Comm, rank: Option<usize>, wait: impl FnOnce() -> R) -> R {
    let outer = STATED.replace(Some((what, comm.context().point_to_point(), rank)));
    let result = wait();
    STATED.set(outer);
    result
}

/// The communicators that this process has, and its transfers.
struct Snapshot<'a> {
    job: &'a Job,
    comms: Vec<Arc<Comm>>,
    owners: Vec<Arc<dyn Owner>>,
    transfers: Vec<Outstanding>,
}

/// The calling thread, whose wait began in the call `name`.
pub(super) fn waiter(job: &Job, name: Option<&str>, awaited: Awaited) -> Waiter {
    let snapshot = Snapshot::new(job);
    let needs = match awaited {
        Awaited::Unknown => Vec::from_iter(STATED.get().and_then(|it| snapshot.stated(it))),
        Awaited::Transfer(id) => snapshot.needs(|it| it.id == id),
        Awaited::Requests(list) => snapshot.of_requests(list()),
        Awaited::Message(pattern) => vec![snapshot.need(*pattern, None)],
        Awaited::Round(round) => snapshot.of_round(round),
        Awaited::OtherJob => vec![bare(What::OtherJob)],
    };
    Waiter {
        call: name.unwrap_or("MPI").into(),
        is_call_unsure: !call::trace().is_inside() || !threads::is_alone(),
        stack: stack::capture(),
        place: None,
        needs,
    }
}

pub(super) fn of(job: &Job, mut waiters: Vec<Waiter>) -> WaitDescription {
    let snapshot = Snapshot::new(job);
    let is_programs = |context| {
        let mut owners = snapshot
            .comms
            .iter()
            .map(|it| it.context().point_to_point());
        !Context::is_for_collectives(context) && owners.any(|it| it == Context::owner_of(context))
    };
    let is_told = |need: &Need| {
        let mut told = waiters.iter().flat_map(|it| &it.needs);
        told.any(|it| (it.what, &it.address) == (need.what, &need.address))
    };
    let transfers = snapshot.transfers.iter();
    let mut contexts: HashSet<_> = transfers.map(|it| it.envelope.context).collect();
    contexts.retain(|&it| is_programs(it));
    let mut pending = snapshot.needs(|it| contexts.contains(&it.envelope.context));
    pending.retain(|need| !is_told(need));
    // Some waits, such as that for the buffered sends, are for transfers that they do not name.
    if let [only] = &mut waiters[..]
        && only.needs.is_empty()
    {
        only.needs = std::mem::take(&mut pending);
    }

    let mut seen = HashSet::new();
    let unexpected: Vec<_> = (engine::get(&state::lock()).into_iter())
        .flat_map(|engine| engine.device.unmatched())
        .filter(|it| Context::is_point_to_point(it.1.context) && seen.insert(*it))
        .take(MOST_UNEXPECTED)
        .collect();
    let message = |(from, envelope): (usize, Envelope)| {
        let mut address = snapshot.need(envelope, None).address;
        address.peer = address.peer.or_else(|| snapshot.process(None, from));
        address
    };
    let locks = snapshot.owners.iter().flat_map(|owner| {
        let lock = |rank| snapshot.address(Some(owner.comm()), Some(rank));
        owner.locks().into_iter().map(lock)
    });
    WaitDescription {
        pending,
        unexpected: unexpected.into_iter().map(message).collect(),
        locks: locks.take(MOST_NEEDS).collect(),
        waiters,
    }
}

fn bare(what: What) -> Need {
    Need {
        what,
        address: Address::default(),
    }
}

impl<'a> Snapshot<'a> {
    fn new(job: &'a Job) -> Self {
        let owners = owners();
        let state = state::lock();

        Self {
            job,
            comms: oxmpi_comm::comm::all(&state).cloned().collect(),
            owners,
            transfers: (engine::get(&state)
                .into_iter()
                .flat_map(|it| it.device.outstanding()))
            .collect(),
        }
    }

    fn comm(&self, context: u64) -> Option<&Arc<Comm>> {
        let owned = self.owners.iter().map(|owner| owner.comm());
        owned
            .chain(&self.comms)
            .find(|comm| comm.context().point_to_point() == Context::owner_of(context))
    }

    fn owner(&self, comm: &Arc<Comm>) -> Option<&Arc<dyn Owner>> {
        self.owners
            .iter()
            .find(|owner| Arc::ptr_eq(owner.comm(), comm))
    }

    fn scope(&self, comm: &Arc<Comm>) -> Scope {
        let own_label = || ("communicator", comm.name.lock().clone());
        let (kind, name) = self
            .owner(comm)
            .map_or_else(own_label, |owner| owner.label());
        let [local, remote] =
            [comm.group(), comm.peers()].map(|it| name_of(self.job, it.process(0) as usize));
        let (kind, size) = match comm.is_inter() {
            true => ("intercommunicator", comm.size() + comm.peers().size()),
            false => (kind, comm.size()),
        };
        Scope {
            id: (comm.context().point_to_point(), local.min(remote)),
            kind: kind.into(),
            name: String::from_utf8_lossy(&name).into(),
            size,
        }
    }

    fn process(&self, comm: Option<&Arc<Comm>>, process: usize) -> Option<Peer> {
        (process < self.job.processes_known()).then(|| Peer {
            name: name_of(self.job, process),
            rank: (comm.and_then(|it| it.peers().rank_of(process as Process))).map(|it| it as u32),
        })
    }

    fn address(&self, comm: Option<&Arc<Comm>>, rank: Option<usize>) -> Address {
        let process = comm
            .zip(rank)
            .and_then(|(comm, rank)| comm.peers().processes().nth(rank));
        Address {
            peer: process.and_then(|process| self.process(comm, process as usize)),
            tag: None,
            scope: comm.map(|comm| self.scope(comm)),
        }
    }

    fn stated(&self, (what, context, rank): (What, u64, Option<usize>)) -> Option<Need> {
        let comm = self.comm(context)?;
        let address = self.address(Some(comm), rank);
        Some(Need { what, address })
    }

    /// The need of a receive, or of a `send`.
    fn need(&self, envelope: Envelope, send: Option<(usize, usize, WaitReason)>) -> Need {
        let comm = self.comm(envelope.context);
        let source = Some(envelope.source).filter(|&it| it != Envelope::ANY);
        let rank = source.map(|it| (it & !Context::PARTITIONED) as usize);
        let is_partitioned = source.is_some_and(|it| it & Context::PARTITIONED != 0);
        let has_ranks = Context::is_point_to_point(envelope.context) || is_partitioned;
        let mut address = self.address(comm, rank.filter(|_| has_ranks));
        if let Some(process) = send.map(|it| it.0).or(rank.filter(|_| !has_ranks)) {
            address.peer = self.process(comm, process);
        }
        let is_programs = comm.is_some_and(|comm| self.owner(comm).is_none());
        let what = match send {
            _ if Context::is_for_collectives(envelope.context) => What::Collective,
            _ if !has_ranks || !is_programs => What::Peer,
            None => What::Message,
            Some((_, len, reason)) => What::Receive(len as u64, cause(reason)),
        };
        address.tag = Some(envelope.tag).filter(|&it| it != Envelope::ANY);
        Need { what, address }
    }

    fn needs(&self, chosen: impl Fn(&Outstanding) -> bool) -> Vec<Need> {
        let need = |transfer: &Outstanding| {
            let mut need = self.need(transfer.envelope, transfer.send);
            if need.what == What::Collective && transfer.token.is_some() {
                need.what = What::StartedCollective;
            }
            need
        };
        self.transfers
            .iter()
            .filter(|it| chosen(it))
            .take(MOST_NEEDS)
            .map(need)
            .collect()
    }

    fn of_requests(&self, requests: Vec<Request>) -> Vec<Need> {
        let sources: HashSet<_> = requests.into_iter().filter_map(Request::source).collect();
        let mut needs = self.needs(|it| {
            sources.contains(&Source::Transfer(it.id.0))
                || it
                    .token
                    .is_some_and(|key| sources.contains(&Source::Task(key)))
        });
        if sources.contains(&Source::User) {
            needs.push(bare(What::Generalized));
        }
        needs
    }

    fn of_round(&self, round: &dyn Round) -> Vec<Need> {
        let comm = self.comm(round.context());
        let need = |process: Process| Need {
            what: What::Collective,
            address: Address {
                peer: self.process(comm, process as usize),
                ..self.address(comm, None)
            },
        };
        round
            .absent()
            .into_iter()
            .take(MOST_NEEDS)
            .map(need)
            .collect()
    }
}

fn cause(reason: WaitReason) -> Cause {
    match reason {
        WaitReason::Match => Cause::Synchronous,
        WaitReason::Length => Cause::Long,
        WaitReason::Credit => Cause::NoCredit,
        WaitReason::Room => Cause::Full,
    }
}
