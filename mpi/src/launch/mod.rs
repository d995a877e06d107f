//! Running a closure as a job, with no `mpiexec`.

mod captures;
mod early;
mod hash_keys;
mod parent;
mod replay;

use std::panic::{self, AssertUnwindSafe, Location};
use std::sync::Weak;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use oxmpi_runtime::{ensure, error, job};
use parking_lot::Mutex;

use crate::comm::Core;
use crate::error::{PANICKED, panic_text};
use crate::{Error, Level, Multiple, Result, World};
use replay::{Launch, Step, Target};

/// What a rank's closure gives. `?` turns any error into it.
type Outcome = Result<(), Box<dyn std::error::Error>>;

/// Runs `body` on `ranks` new processes of this host, and returns when all have ended.
///
/// ```
/// for (ranks, sum) in [(3, 3), (4, 6)] {
///     oxmpi::launch(ranks, |world| {
///         assert_eq!(world.allreduce_one(world.rank(), oxmpi::op::Sum)?, sum);
///         Ok(())
///     });
/// }
/// ```
///
/// Call it from `main`, from a `#[test]` or from a doctest, on that one's own thread.
///
/// # What runs where
///
/// Each rank is a new copy of the program, which runs `main`, or the one test, from its start.
///
/// | Code | The first process | Each rank |
/// |---|---|---|
/// | Before `launch` | Runs it | Runs it again, with stdout discarded |
/// | An earlier `launch` | Has run it | Skips it, and gets the same result |
/// | `body` | | Runs it, and exits |
/// | After `launch` | Runs it | |
///
/// So `body` may capture anything, but it captures the rank's own values, and its changes to them
/// stay there. Do in `body`, on one rank, whatever must happen once or be equal on all: reading
/// stdin, making a temporary folder, choosing a seed.
///
/// The standard library's `HashMap` and `HashSet` have the same order in the ranks as in the first
/// process, if they were made on the thread that launches. A rank that takes another path to its
/// launch, or the cases of a loop in another order, fails the job.
///
/// Under `mpiexec` or `srun` there is no first process. The launcher's count replaces `ranks`, and
/// every rank runs the whole program, with each `body` in its turn.
///
/// # Panics
/// If a rank panics, gives an `Err` or dies, or the job deadlocks. The other ranks are killed, and
/// the panic's message is the end of the job's stderr. Under a launcher, the whole job ends instead.
#[track_caller]
pub fn launch(ranks: usize, body: impl FnOnce(&World) -> Outcome) {
    run(ranks, body).unwrap_or_else(rethrow);
}

/// As [`launch`], for ranks that call MPI from several threads.
#[track_caller]
pub fn launch_multiple(ranks: usize, body: impl FnOnce(&World<Multiple>) -> Outcome) {
    run(ranks, body).unwrap_or_else(rethrow);
}

/// As [`launch`], but returns a job's failure.
#[track_caller]
pub fn try_launch(ranks: usize, body: impl FnOnce(&World) -> Outcome) -> Result<()> {
    run(ranks, body).map_err(|message| Error::new("launch", error!(ProcAborted, "{message}")))
}

/// Panics without printing the message a second time.
fn rethrow(message: String) {
    panic::resume_unwind(Box::new(message))
}

#[track_caller]
fn run<L: Level>(ranks: usize, body: impl FnOnce(&World<L>) -> Outcome) -> Result<(), String> {
    let site = Location::caller();
    if IS_IN_BODY.load(SeqCst) {
        job::fail(&format_args!("the launch at {site} {OVERLAPS}"));
    }
    let launch = Launch::begin(site, ranks, &body);
    let outcome = match Target::of_this_process().map(|target| target.step(&launch)) {
        Some(Ok(Step::Skip(outcome))) => outcome,
        Some(Ok(Step::Run)) => {
            early::arrive().unwrap_or_else(|cause| job::fail(&cause));
            be_rank(World::start, body);
            std::process::exit(0)
        }
        Some(Err(message)) => job::abort(1, &message),
        None if job::has_launcher() => {
            // The barrier lets the code after the launch rely on every rank's work, as it can
            // without a launcher.
            be_rank(rejoin, |world| {
                compare_with_rank_0(world, &launch)?;
                body(world).and_then(|()| Ok(world.barrier()?))
            });
            Ok(())
        }
        None => parent::run(&launch),
    };
    replay::record(outcome.clone());
    outcome
}

/// Warns if this rank's closures captured rank 0's values in another order. That is no error: under
/// a launcher, an earlier closure may have exchanged those values among the ranks.
fn compare_with_rank_0<L: Level>(world: &World<L>, launch: &Launch) -> Result<()> {
    let mut first = launch.captures;
    world.broadcast(first.0.as_flattened_mut().as_flattened_mut(), 0)?;
    if launch.captures.is_reordering_of(&first) {
        let (rank, site) = (world.rank(), &launch.site);
        let warning = format!(
            "oxmpi: warning: the closures of the launch at {site} have captured the same values on \
             rank {rank} as on rank 0, in another order. If it is in a loop over a HashSet or a \
             HashMap, the ranks have run different cases together: sort them first\n"
        );
        let _ = std::io::Write::write_all(&mut std::io::stderr(), warning.as_bytes());
    }
    Ok(())
}

static IS_IN_BODY: AtomicBool = AtomicBool::new(false);
const OVERLAPS: &str = "began during another; under a launcher, give tests --test-threads=1";

/// Under a launcher, MPI lasts from the first launch to the exit. Later ones may be on other threads.
fn rejoin<L: Level>() -> Result<World<L>> {
    static HAS_STARTED: AtomicBool = AtomicBool::new(false);
    if !HAS_STARTED.swap(true, SeqCst) {
        World::<Multiple>::start()?;
    }
    // Each `World` has its own guard against concurrent collectives, so two of them could start two
    // collectives on `MPI_COMM_WORLD` at once.
    static EARLIER: Mutex<Vec<Weak<Core>>> = Mutex::new(Vec::new());
    call!("launch", {
        let mut earlier = EARLIER.lock();
        let is_kept = earlier.iter().any(|core| core.strong_count() > 0);
        ensure!(
            !is_kept,
            Comm,
            "a scope of an earlier launch's world is still alive"
        );
        let world = World::of_running_job()?;
        let comms = [Some(&*world), Some(world.alone()), world.parent()];
        *earlier = comms
            .into_iter()
            .flatten()
            .map(|it| it.weak_core())
            .collect();
        Ok(world)
    })
}

/// Returns only if `body` succeeds.
fn be_rank<L: Level>(join: fn() -> Result<World<L>>, body: impl FnOnce(&World<L>) -> Outcome) {
    if IS_IN_BODY.swap(true, SeqCst) {
        job::fail(&format_args!("a launch {OVERLAPS}"));
    }
    let world = join().unwrap_or_else(|error| job::abort(1, &format!("oxmpi: {error}")));
    let rank = world.rank();
    let (code, message) = match panic::catch_unwind(AssertUnwindSafe(|| body(&world))) {
        Ok(Ok(())) => return IS_IN_BODY.store(false, SeqCst),
        Ok(Err(error)) => (1, format!("failed: {}", with_causes(&*error))),
        Err(panic) => (PANICKED, format!("panicked: {}", panic_text(&*panic))),
    };
    let _ = std::io::Write::flush(&mut std::io::stdout());
    job::abort(code, &format!("oxmpi: rank {rank} {message}"))
}

fn with_causes(error: &dyn std::error::Error) -> String {
    let causes = std::iter::successors(error.source(), |cause| cause.source());
    causes.fold(error.to_string(), |text, cause| format!("{text}: {cause}"))
}

/// Runs the program in the project's README.
#[cfg(doctest)]
#[doc = include_str!("../../tests/project-readme.md")]
mod readme {}
