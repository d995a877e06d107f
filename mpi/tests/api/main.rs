//! The core of the API, on jobs that `launch` starts. It is one program, so that it links once.

mod collectives;
mod communicators;
mod failures;
mod futures;
mod handles;
mod life;
mod messages;
mod operations;
mod refused;
mod requests;
mod values;

use oxmpi::{Comm, ErrorClass, Level};

/// Long enough that a send waits for its receive.
const LONG: usize = 3 << 20;

/// The next rank and the one before, in a ring.
fn ring<L: Level>(comm: &Comm<L>) -> (usize, usize) {
    let (rank, size) = (comm.rank(), comm.size());
    ((rank + 1) % size, (rank + size - 1) % size)
}

#[track_caller]
fn assert_fails<T>(result: oxmpi::Result<T>, class: ErrorClass, cause: &str) {
    let error = result.err().expect("the call fails");
    assert_eq!(error.class(), class, "{error}");
    assert!(error.to_string().contains(cause), "{error}");
}
