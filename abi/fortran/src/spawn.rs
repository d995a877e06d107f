//! Spawning, whose lists of arguments end at a blank string.

use std::ffi::{c_char, c_int, c_void};
use std::ptr::null_mut;

use crate::procedures::c;
use crate::text::{Input, Length};
use crate::{Int, finish, sentinel};

/// Strings as C lists them.
struct List {
    _strings: Vec<Input>,
    pointers: Vec<*mut c_char>,
}

impl List {
    fn new(strings: impl Iterator<Item = Input>) -> Self {
        let strings = Vec::from_iter(strings);
        let pointers = strings.iter().map(Input::pointer).chain([null_mut()]);
        Self {
            pointers: pointers.collect(),
            _strings: strings,
        }
    }

    /// The arguments in one row of an array that has `rows`.
    unsafe fn arguments(array: *mut c_char, len: Length, row: usize, rows: usize) -> Self {
        // SAFETY: the row goes on until its blank string.
        let string = |place| unsafe { Input::trimmed(array.add(place * len as usize), len) };
        let strings = (row..).step_by(rows).map(string);
        if sentinel::is_no_arguments(array) {
            return Self::new(std::iter::empty());
        }
        Self::new(strings.take_while(|it| !it.is_blank()))
    }

    fn pointer(&self) -> *mut c_void {
        self.pointers.as_ptr().cast_mut().cast()
    }
}

/// Only the root's lists may be read: another rank's need not end. Errors are left to the spawn.
unsafe fn is_root(comm: c_int, root: c_int) -> bool {
    // SAFETY: it takes any integers.
    unsafe { c::MPII_F_Is_root(comm, root) != 0 }
}

pub unsafe extern "C-unwind" fn comm_spawn(
    command: *mut c_char,
    argv: *mut c_char,
    maxprocs: Int,
    info: Int,
    root: Int,
    comm: Int,
    intercomm: Int,
    errcodes: Int,
    ierror: Int,
    command_length: Length,
    argv_length: Length,
) {
    // SAFETY: the program's arguments.
    unsafe {
        let command = Input::trimmed(command, command_length);
        let argv = match is_root(*comm, *root) {
            true => List::arguments(argv, argv_length, 0, 1),
            false => List::new(std::iter::empty()),
        };
        let (command, argv) = (command.pointer(), argv.pointer());
        let errcodes = sentinel::errcodes(c"MPI_Comm_spawn", errcodes);
        let code = c::MPI_Comm_spawn(
            command, argv, *maxprocs, *info, *root, *comm, intercomm, errcodes,
        );
        finish(ierror, code);
    }
}

pub unsafe extern "C-unwind" fn comm_spawn_multiple(
    count: Int,
    commands: *mut c_char,
    argvs: *mut c_char,
    maxprocs: Int,
    infos: Int,
    root: Int,
    comm: Int,
    intercomm: Int,
    errcodes: Int,
    ierror: Int,
    command_length: Length,
    argv_length: Length,
) {
    // SAFETY: the program's arguments, of which the root's have `count` rows.
    unsafe {
        let rows = if is_root(*comm, *root) {
            (*count).max(0) as usize
        } else {
            0
        };
        let command =
            |row| Input::trimmed(commands.add(row * command_length as usize), command_length);
        let commands = List::new((0..rows).map(command));
        let lists =
            Vec::from_iter((0..rows).map(|row| List::arguments(argvs, argv_length, row, rows)));
        let mut argvs = Vec::from_iter(lists.iter().map(List::pointer));
        let code = c::MPI_Comm_spawn_multiple(
            *count,
            commands.pointer(),
            argvs.as_mut_ptr().cast(),
            maxprocs,
            infos,
            *root,
            *comm,
            intercomm,
            sentinel::errcodes(c"MPI_Comm_spawn_multiple", errcodes),
        );
        finish(ierror, code);
    }
}
