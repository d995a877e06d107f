//! The facts about this rank from which the detector decides whether the job is deadlocked.

use std::collections::BTreeSet;

use oxmpi_dynamic::port;
use oxmpi_engine::job::Job;
use oxmpi_engine::{engine, request};
use oxmpi_objects::group::Process;
use oxmpi_objects::state;
use oxmpi_process::call;
use oxmpi_process::phase::ThreadLevel;
use oxmpi_watch::answer::{Name, Snapshot, Traffic, Uncertainty};
use oxmpi_watch::signals::{Effect, Handler};
use oxmpi_watch::threads::Others;

use super::THREADS;
use super::sleep::Sleeper;

pub(super) fn name_of(job: &Job, process: usize) -> Name {
    let name = job.name_of(process as Process);
    Name {
        job: name.job,
        rank: name.rank,
    }
}

/// Who this rank is, and what it has exchanged by network. It is `None` once MPI has ended.
pub(super) fn of_traffic(job: &Job) -> Option<Snapshot> {
    engine::inspect_link(|link| {
        let (peers, counters) = (job.processes_known(), vec![link.intra_node_bytes()]);
        let traffic = link.tallies().map(|(sent, received)| {
            let is_used = |peer| sent.of(peer) > 0 || received.of(peer) > 0;
            let used = (0..peers).filter(|&peer| peer >= job.size || is_used(peer));
            let with = |peer| Traffic {
                peer: name_of(job, peer),
                sent: sent.of(peer),
                received: received.of(peer),
            };
            used.map(with).collect()
        });
        let other_jobs: BTreeSet<_> = (job.size..peers)
            .map(|peer| name_of(job, peer).job)
            .collect();
        Snapshot {
            name: name_of(job, job.rank),
            counters,
            traffic,
            other_jobs: other_jobs.into_iter().collect(),
            uncertainties: Vec::new(),
        }
    })
}

/// The snapshot of a rank in which `sleepers` have answered.
pub(super) fn of(job: &Job, sleepers: &[Sleeper]) -> Option<Snapshot> {
    let mut snapshot = of_traffic(job)?;
    (snapshot.counters).extend(sleepers.iter().flat_map(|it| [it.thread.into(), it.period]));
    let others = others(job, sleepers);
    let has_free_thread = others.as_ref().is_some_and(|it| !it.are_idle);
    let signals = waking_signals(others.as_ref());
    (snapshot.counters).extend(others.into_iter().flat_map(|it| it.counters));
    let has_port = port::is_any_open() || sleepers.iter().any(|it| it.is_on_socket);

    let state = state::lock();
    let engine = engine::get(&state)?;
    let is_left_to_user = request::is_any_left_to_user(engine);
    let is_inter_node = |peer| !job.is_intra_node(peer as Process);
    let is_in_flight = engine.device.is_moving(is_inter_node);
    let reasons = [
        (Uncertainty::Thread, has_free_thread),
        (Uncertainty::Signals(signals), signals != 0),
        (Uncertainty::Generalized, is_left_to_user),
        (Uncertainty::Port, has_port),
        (Uncertainty::InFlight, is_in_flight),
    ];
    let that_hold = reasons.into_iter().filter(|it| it.1);
    snapshot.uncertainties.extend(that_hold.map(|it| it.0));
    Some(snapshot)
}

/// The program's other threads, unless it has promised that they do not call MPI now.
fn others(job: &Job, sleepers: &[Sleeper]) -> Option<Others> {
    let has_futures = oxmpi_engine::futures::any_pending(job);
    let threads = THREADS.lock();
    let is_promised = match (threads.level, sleepers) {
        (ThreadLevel::Funneled, [only]) => only.thread == threads.main,
        (ThreadLevel::Serialized, [_]) => true,
        // `Single` proves nothing, since MPI_Init asks for it even in programs that have threads.
        _ => false,
    };
    let sleepers = Vec::from_iter(sleepers.iter().map(|it| it.thread));
    let mut others = (!is_promised || !call::trace().is_inside())
        .then(|| Others::survey(&sleepers, &threads.vendors))?;
    // The progress thread may yet wake a thread that awaits a future, or call MPI in a waker.
    others.are_idle &= !has_futures;
    Some(others)
}

/// The signals whose handlers may end this rank's wait, in the form of [`Uncertainty::Signals`].
fn waking_signals(others: Option<&Others>) -> u64 {
    let mut handlers = Handler::all();
    handlers.retain(|it| !THREADS.lock().vendors_handlers.contains(it));
    handlers.retain(|it| match it.effect() {
        Effect::Nothing => false,
        Effect::WakesPython => others.is_some_and(Others::may_include_python),
        Effect::Anything => true,
    });
    handlers.iter().map(|it| 1 << (it.signal - 1)).sum()
}
