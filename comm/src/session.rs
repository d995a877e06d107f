//! Sessions and process sets (MPI 5.0, section 11.3).

use std::sync::{Arc, OnceLock};

use oxmpi_engine::job;
use oxmpi_objects::errhandler::Errhandler;
use oxmpi_objects::group::{Group, Process};
use oxmpi_objects::info::Info;
use oxmpi_objects::{Handle, Object};
use oxmpi_process::{ErrorClass, Result, error};
use oxmpi_sys::mutex::Mutex;

use crate::send_buffer::SendBuffer;

const LEVEL_KEY: &str = "thread_level";
const LEVELS: [&str; 4] = [
    "MPI_THREAD_SINGLE",
    "MPI_THREAD_FUNNELED",
    "MPI_THREAD_SERIALIZED",
    "MPI_THREAD_MULTIPLE",
];

/// One part of a program's own hold on MPI, independent of `MPI_Init` and of the others.
pub struct Session {
    level_name: &'static str,
    handle: OnceLock<Handle<Session>>,
    /// Its own buffer for buffered sends.
    pub send_buffer: SendBuffer,
    /// Gets the errors of the calls that take the session.
    pub errhandler: Mutex<Arc<Errhandler>>,
}

oxmpi_objects::stored!(Session);

impl Object for Session {
    const KIND: &'static str = "session";
    const CLASS: ErrorClass = ErrorClass::Session;
}

/// A named group of processes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProcessSet {
    /// The ranks of this process's job.
    World,
    /// This process alone.
    Own,
}

impl ProcessSet {
    /// Those that every session has, in order.
    pub const ALL: [Self; 2] = [Self::World, Self::Own];

    /// What programs call it.
    pub fn name(self) -> &'static str {
        match self {
            Self::World => "mpi://WORLD",
            Self::Own => "mpi://SELF",
        }
    }

    /// The one with this name, in any case.
    pub fn named(name: &[u8]) -> Result<Self> {
        let is_it = |set: &Self| set.name().as_bytes().eq_ignore_ascii_case(name);
        (Self::ALL.into_iter().find(is_it))
            .ok_or_else(|| error!(Arg, "no process set is named \"{}\"", name.escape_ascii()))
    }

    /// Its members.
    pub fn group(self) -> Result<Group> {
        let job = job::running()?;
        let (me, size) = (job.rank as Process, job.size as Process);
        Ok(Group::new(match self {
            Self::World => 0..size,
            Self::Own => me..me + 1,
        }))
    }
}

impl Session {
    /// Checks the arguments of a new session. It has no handle until [`Self::register`].
    pub fn new(hints: Option<&Info>, errhandler: Arc<Errhandler>) -> Result<Arc<Self>> {
        let wanted = hints.and_then(|hints| hints.get(LEVEL_KEY));
        let wanted = wanted.as_deref().unwrap_or(b"MPI_THREAD_MULTIPLE");
        let level_name = (LEVELS.into_iter().find(|name| name.as_bytes() == wanted))
            .ok_or_else(|| error!(Arg, "\"{}\" is not a {LEVEL_KEY}", wanted.escape_ascii()))?;
        Ok(Arc::new(Self {
            level_name,
            handle: OnceLock::new(),
            send_buffer: SendBuffer::default(),
            errhandler: Mutex::new(errhandler.suited_to::<Session>()?),
        }))
    }

    /// Gives it its handle.
    pub fn register(self: Arc<Self>) -> Result<Handle<Self>> {
        let handle = Handle::new(self.clone())?;
        Ok(*self.handle.get_or_init(|| handle))
    }

    /// The hints that are in force.
    pub fn hints(&self) -> Result<Info> {
        let hints = Info::default();
        hints.set(LEVEL_KEY, self.level_name)?;
        hints.set("mpi_memory_alloc_kinds", "mpi,system")?;
        Ok(hints)
    }

    /// The members of `set`. What is made from that group belongs to this session.
    pub fn group(self: &Arc<Self>, set: ProcessSet) -> Result<Group> {
        Ok(set.group()?.in_session(self))
    }

    /// Gives an error to its handler, and gives the code for the call to return.
    pub fn raise(&self, code: i32, message: &str) -> i32 {
        let handler = self.errhandler.lock().clone();
        handler.invoke(self.handle.get().copied(), code, message)
    }
}
