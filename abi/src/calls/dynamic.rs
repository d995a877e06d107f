//! Starting other jobs, and connecting to them.

use oxmpi_runtime::dynamic::{self, Program, port};

use super::info::non_negative;
use crate::prelude::*;

/// The strings of a list that ends in a null pointer. `MPI_ARGV_NULL` is empty.
///
/// # Safety
/// `argv` must be null, or such a list.
unsafe fn words(argv: *mut *mut c_char) -> Result<Vec<Vec<u8>>> {
    // SAFETY: the caller guarantees every element up to the null one, where the reading stops.
    let element = |index| unsafe { argv.add(index).read() };
    ((0..).take_while(|_| !argv.is_null()).map(element))
        .take_while(|word| !word.is_null())
        // SAFETY: the caller guarantees the strings.
        .map(|word| Ok(unsafe { Text::new(word, "an argument") }.get()?.into()))
        .collect()
}

fn spawn<A: Abi>(
    programs: impl FnOnce() -> Result<Vec<Program>>,
    root: CRank<A>,
    comm: CComm<A>,
    errcodes: OutArray<c_int>,
) -> Result<Handle<Comm>> {
    let mut count = 0;
    let made = dynamic::spawn(&*comm.get()?, root.raw(), programs, &mut count);
    let code = made.as_ref().map_or(A::ERR_SPAWN, |_| A::SUCCESS);
    // `MPI_ERRCODES_IGNORE` is null in both ABIs.
    if !errcodes.is_null() {
        errcodes.set(std::iter::repeat_n(code, count))?;
    }
    made
}

/// # Safety
/// At the root, `argv` must be null or a list of C strings that ends in a null pointer.
pub unsafe fn comm_spawn<A: Abi>(
    command: Text,
    argv: *mut *mut c_char,
    maxprocs: c_int,
    info: CInfo<A>,
    root: CRank<A>,
    comm: CComm<A>,
    errcodes: OutArray<c_int>,
) -> Result<Handle<Comm>> {
    let programs = || {
        Ok(vec![Program {
            command: command.get()?.into(),
            // SAFETY: only the root gets here, and there the caller guarantees the list.
            args: unsafe { words(argv) }?,
            count: non_negative("maxprocs", maxprocs)?,
            hints: info.optional()?,
        }])
    };
    spawn(programs, root, comm, errcodes)
}

/// # Safety
/// At the root, `commands` must hold `count` C strings, and `argvs` be null or hold as many lists.
pub unsafe fn comm_spawn_multiple<A: Abi>(
    count: c_int,
    commands: *mut *mut c_char,
    argvs: *mut *mut *mut c_char,
    maxprocs: Array<c_int>,
    infos: Array<CInfo<A>>,
    root: CRank<A>,
    comm: CComm<A>,
    errcodes: OutArray<c_int>,
) -> Result<Handle<Comm>> {
    let programs = || {
        let count = non_negative("count", count)?;
        // SAFETY: only the root gets here, and there the caller guarantees the array.
        let commands = unsafe { Array::new(commands.cast_const(), "array_of_commands") };
        let program = |(index, &command): (usize, &*mut c_char)| {
            Ok(Program {
                // SAFETY: likewise for its strings.
                command: unsafe { Text::new(command, "a command") }.get()?.into(),
                args: match argvs.is_null() {
                    true => Vec::new(),
                    // SAFETY: likewise for the lists.
                    false => unsafe { words(argvs.add(index).read()) }?,
                },
                count: non_negative("maxprocs", maxprocs.get(count)?[index])?,
                hints: infos.get(count)?[index].optional()?,
            })
        };
        commands
            .get(count)?
            .iter()
            .enumerate()
            .map(program)
            .collect()
    };
    spawn(programs, root, comm, errcodes)
}

pub fn comm_get_parent<A: Abi>() -> Result<Option<Handle<Comm>>> {
    dynamic::parent()
}

pub fn open_port<A: Abi>(info: CInfo<A>, port_name: OutText) -> Result<()> {
    let name = port::open(info.optional()?.as_deref())?;
    let stored = port_name.set(&name, A::MAX_PORT_NAME).map(drop);
    stored.or_else(|refusal| port::close(name.as_bytes()).and(Err(refusal)))
}

pub fn close_port<A: Abi>(port_name: Text) -> Result<()> {
    port::close(port_name.get()?)
}

pub fn comm_accept<A: Abi>(
    port_name: Text,
    info: CInfo<A>,
    root: CRank<A>,
    comm: CComm<A>,
) -> Result<Handle<Comm>> {
    let port = || info.optional().and(port_name.get());
    dynamic::accept(&*comm.get()?, root.raw(), port)
}

pub fn comm_connect<A: Abi>(
    port_name: Text,
    info: CInfo<A>,
    root: CRank<A>,
    comm: CComm<A>,
) -> Result<Handle<Comm>> {
    let port = || Ok((port_name.get()?, info.optional()?));
    dynamic::connect(&*comm.get()?, root.raw(), port)
}

/// # Safety
/// If `fd` is open, it must stay so until the call returns.
pub unsafe fn comm_join<A: Abi>(fd: c_int) -> Result<Handle<Comm>> {
    ensure!(fd >= 0, Arg, "fd is {fd}, which is negative");
    // SAFETY: the caller guarantees it, and a closed one only makes the system calls fail.
    dynamic::join(unsafe { std::os::fd::BorrowedFd::borrow_raw(fd) })
}

pub fn comm_disconnect<A: Abi>(comm: CComm<A>) -> Result<()> {
    oxmpi_runtime::comm::disconnect(comm.handle()?)
}

pub fn publish_name<A: Abi>(service_name: Text, info: CInfo<A>, port_name: Text) -> Result<()> {
    info.optional()?;
    dynamic::publish(service_name.get()?, port_name.get()?)
}

pub fn unpublish_name<A: Abi>(service_name: Text, info: CInfo<A>, port_name: Text) -> Result<()> {
    info.optional()?;
    dynamic::unpublish(service_name.get()?, port_name.get()?)
}

pub fn lookup_name<A: Abi>(service_name: Text, info: CInfo<A>, port_name: OutText) -> Result<()> {
    info.optional()?;
    let port = dynamic::lookup(service_name.get()?)?;
    let (length, room) = (port.len(), A::MAX_PORT_NAME);
    ensure!(
        length < room,
        Name,
        "the port's name has {length} bytes, and there is room for {room}"
    );
    port_name.set(port, room).map(drop)
}
