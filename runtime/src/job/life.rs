//! Counts the users of MPI, which are `MPI_Init` and each session. They decide when the process joins its
//! job and when it leaves.
//!
//! The first user joins, together with the job's other ranks. Sessions end at different times on
//! different ranks, and more may follow, so after one the process stays joined until it exits.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use oxmpi_comm::comm::{self, Comm};
use oxmpi_engine::flush;
use oxmpi_process::phase::{self, ThreadLevel};
use oxmpi_process::{Result, abort, check, error, member};
use oxmpi_sys::mutex::{Mutex, MutexGuard};
use oxmpi_tools::watch;

use super::{join, leave, running};

static USERS: Mutex<Users> = Mutex::new(Users {
    world: None,
    sessions: 0,
    is_exiting: false,
});

struct Users {
    /// The job's communicator, while the process is joined.
    world: Option<Arc<Comm>>,
    sessions: usize,
    /// Whether our exit handler has run. The program's own may run after it.
    is_exiting: bool,
}

impl Users {
    fn join(&mut self, thread_level: ThreadLevel) -> Result<Arc<Comm>> {
        watch::allow(thread_level);
        let world = self.world.take().map_or_else(|| join(thread_level), Ok)?;
        Ok(self.world.insert(world).clone())
    }

    fn is_idle(&self) -> bool {
        self.sessions == 0 && !phase::is_running()
    }

    fn leave(&mut self) -> Result<()> {
        self.world.take().map_or(Ok(()), |_world| leave())
    }
}

/// Joins the job and defines `MPI_COMM_WORLD`. Returns the thread level provided, which is the one
/// asked for.
pub fn init(thread_level: ThreadLevel) -> Result<ThreadLevel> {
    phase::begin_init()?;
    let mut users = USERS.lock();
    comm::define_world_and_self(users.join(thread_level)?)?;
    phase::end_init(thread_level);
    Ok(thread_level)
}

/// Undoes [`init`], once every rank is ready to. It leaves the job unless a rank has a session open.
pub fn finalize() -> Result<()> {
    // Programs seldom look at this result, and the launcher would see only a rank that exits early.
    try_to_finalize().inspect_err(|cause| {
        if let (Ok(job), false) = (running(), member::is_child()) {
            job.launcher().report_failed_finalize(&cause.to_string());
        }
    })
}

fn try_to_finalize() -> Result<()> {
    if !phase::is_running() {
        return Err(phase::not_running());
    }
    if member::is_child() {
        // An exit handler that the child has inherited may call this.
        phase::end_finalize();
        return Ok(());
    }
    let deleted = [comm::SELF, comm::WORLD].map(|comm| comm.get()?.attributes.discard(comm));
    let mut open_sessions = [USERS.lock().sessions as u64];
    let world = comm::WORLD.get()?;
    let team = comm::finalize::meet(&world, &mut open_sessions)?;
    if check::is_on() && open_sessions == [0] {
        oxmpi_tools::leaks::report(team)?;
    }
    let agreed = comm::finalize::check_leftovers(team);
    drop(world);
    let mut users = USERS.lock();
    if users.sessions == 0 && (open_sessions == [0] || users.is_exiting) {
        users.leave()?;
    } else {
        leave_at_exit()?;
    }
    // Errors are returned before the world's handle ends, so that its error handler can still be found.
    deleted
        .into_iter()
        .chain([agreed])
        .collect::<Result<()>>()?;
    phase::end_finalize();
    drop(users);
    comm::undefine_world_and_self();
    Ok(())
}

pub fn open_session() -> Result<()> {
    let mut users = USERS.lock();
    // A later session may ask for a higher thread level than this one does.
    users.join(ThreadLevel::Multiple)?;
    users.sessions += 1;
    leave_at_exit()
}

/// After the last user, nothing moves messages, so those that others are waiting for go now.
pub fn close_session() -> Result<()> {
    let mut users = USERS.lock();
    users.sessions -= 1;
    if !users.is_idle() || member::is_child() {
        return Ok(());
    }
    flush::all_sends()?;
    if users.is_exiting {
        users.leave()
    } else {
        Ok(())
    }
}

static HAS_EXIT_HANDLER: AtomicBool = AtomicBool::new(false);

fn users_at_exit() -> Option<MutexGuard<'static, Users>> {
    let is_wanted = HAS_EXIT_HANDLER.load(Ordering::Relaxed) && !member::is_child();
    is_wanted.then(|| USERS.try_lock())?
}

/// The handler runs before the destructors of the transports' libraries, which leaving needs.
fn leave_at_exit() -> Result<()> {
    extern "C" fn handler() {
        if let Some(mut users) = users_at_exit() {
            users.is_exiting = true;
            if users.is_idle() {
                users.leave().unwrap_or_else(|cause| abort::fail(&cause));
            }
        }
    }

    // SAFETY: the handler takes no arguments, and the C library runs it before it unloads this code.
    if !HAS_EXIT_HANDLER.swap(true, Ordering::Relaxed) && unsafe { libc::atexit(handler) } != 0 {
        return Err(error!(NoMem, "there is no room for an exit handler"));
    }
    Ok(())
}

/// Runs after every exit handler. A program that has called `MPI_Finalize` has not failed, even if
/// one of its libraries never ends its session.
extern "C" fn forgive_open_sessions() {
    if let Some(_users) = users_at_exit()
        && phase::is_finalized()
        && let Ok(job) = running()
    {
        // Peers would take a network that just vanishes for a dead rank's, and might miss frames.
        let _ = watch::leave(job, || job.close_links_at_unload());
        let _ = job.launcher().finalize();
    }
}

#[used]
#[unsafe(link_section = ".fini_array")]
static ON_UNLOAD: extern "C" fn() = forgive_open_sessions;
