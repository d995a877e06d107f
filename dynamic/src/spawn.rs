//! Starting a new job, and finding the one that started this (MPI 5.0, section 11.8).

use std::ffi::OsStr;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::sync::{Arc, Weak};

use oxmpi_bootstrap::Command;
use oxmpi_comm::comm::Comm;
use oxmpi_engine::job::{self, MAX_PROCESSES};
use oxmpi_objects::Handle;
use oxmpi_objects::info::Info;
use oxmpi_process::{ErrorClass, Result, ensure, error};
use oxmpi_sys::mutex::Mutex;
use socket2::Socket;

use crate::connect::check_root;
use crate::leader_socket::LeaderSocket;
use crate::port::{self, Port};
use crate::port_name::PortName;

/// The hints that launchers are given.
const HINTS: [&str; 5] = ["arch", "host", "hostfile", "hosts", "path"];

static PARENT: Mutex<Weak<Comm>> = Mutex::new(Weak::new());

/// One program of a new job.
pub struct Program {
    /// Its name or path.
    pub command: Vec<u8>,
    /// The arguments after the name.
    pub args: Vec<Vec<u8>>,
    /// How many ranks run it.
    pub count: usize,
    /// Where and how.
    pub hints: Option<Arc<Info>>,
}

impl Program {
    fn into_command(self) -> Result<Command> {
        let hint = |key: &str| self.hints.as_ref()?.get(key);
        let mut info: Vec<_> = HINTS
            .iter()
            .filter_map(|&key| Some((key.into(), hint(key)?.to_vec())))
            .collect();
        // The launcher knows only where this process was when it started.
        let mut directory = std::env::current_dir().unwrap_or_default();
        directory.extend(hint("wdir").as_deref().map(OsStr::from_bytes));
        if !directory.as_os_str().is_empty() {
            info.push(("wdir".into(), directory.into_os_string().into_vec()));
        }
        ensure!(!self.command.is_empty(), Arg, "the command is empty");
        Ok(Command {
            program: self.command,
            args: self.args,
            count: self.count,
            info,
        })
    }
}

/// The request, and how many ranks it is for.
fn commands(programs: Vec<Program>) -> Result<(Vec<Command>, usize)> {
    let count = programs.iter().map(|program| program.count).sum();
    ensure!(
        (1..=MAX_PROCESSES).contains(&count),
        Arg,
        "a job has 1 to {MAX_PROCESSES} ranks, not {count}"
    );
    let commands = programs.into_iter().map(Program::into_command);
    Ok((commands.collect::<Result<_>>()?, count))
}

/// Starts the job, and waits for its first rank to call.
fn launch(commands: Vec<Command>) -> Result<LeaderSocket<Socket>> {
    let port = Port::open(None)?;
    let started = job::running()?
        .launcher()
        .spawn(commands, port.name.encode().as_bytes());
    started.map_err(|cause| error!(Spawn, "{cause}"))?;
    let socket = port.accept().map_err(|cause| {
        error!(
            Spawn,
            "the new job has started, but could not connect to this one: {cause}"
        )
    })?;
    Ok(LeaderSocket(socket, ErrorClass::Spawn))
}

/// Starts a new job, and returns an intercommunicator with it. Only the root calls `programs`.
/// Even after a failure, `count` tells every member how many ranks were asked for.
pub fn spawn(
    comm: &Comm,
    root: i32,
    programs: impl FnOnce() -> Result<Vec<Program>>,
    count: &mut usize,
) -> Result<Handle<Comm>> {
    let (own, root) = (comm.team()?, check_root(comm, root)?);
    let request = if comm.rank() == root {
        programs().and_then(commands)
    } else {
        Ok(Default::default())
    };
    *count = request.as_ref().map_or(0, |(_, count)| *count);
    own.broadcast(std::slice::from_mut(count), root)?;
    comm.bridge_to(own, root, ErrorClass::Spawn, || launch(request?.0))
}

/// Connects a job that was spawned to its parent. Every rank of `world` calls it.
pub fn meet_parent(world: &Comm) -> Result<()> {
    let port = job::running()?.launcher().parent_port();
    let Some(port) = port.map_err(|cause| error!(Spawn, "{cause}"))? else {
        return Ok(());
    };
    let parent = world.bridge_to(world.team()?, 0, ErrorClass::Spawn, || {
        let socket = port::call(&PortName::decode(&port)?, None)
            .map_err(|cause| error!(Spawn, "cannot reach the parent job: {cause}"))?;
        Ok(LeaderSocket(socket, ErrorClass::Spawn))
    });
    let parent = parent?.get()?;
    *parent.name.lock() = "MPI_COMM_PARENT".into();
    *PARENT.lock() = Arc::downgrade(&parent);
    Ok(())
}

/// The intercommunicator with the job that spawned this one, until the program frees it.
pub fn parent() -> Result<Option<Handle<Comm>>> {
    job::running()?;
    let Some(parent) = PARENT.lock().upgrade() else {
        return Ok(None);
    };
    let is_current = |handle: &Handle<Comm>| handle.get().is_ok_and(|it| Arc::ptr_eq(&it, &parent));
    Ok(parent.handle().filter(is_current))
}
