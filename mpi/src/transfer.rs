//! The sends and receives whose speed matters most, with their types erased.
//!
//! The runtime's fast path is inlined into each, so they are fast without link-time optimisation.
//! They are not generic, so they are compiled once however many types a program sends.

use oxmpi_runtime::comm::Comm;
use oxmpi_runtime::p2p::{self, Data, Dest, Mode, Source, Status, Tag};
use oxmpi_runtime::request::Request;
use oxmpi_runtime::{self as runtime, Handle};

use crate::Result;
use crate::request::success;

/// A rank that the program gave, or the error if it does not fit in an `i32`.
type Peer<T> = runtime::Result<T>;

macro_rules! sends {
    ($($mode:ident: $blocking:ident $name:literal, $start:ident $start_name:literal;)+) => {$(
        #[inline]
        pub fn $blocking(comm: Handle<Comm>, data: Data, dest: Peer<Dest>, tag: i32) -> Result<()> {
            call!(move $name, p2p::send(comm, data, dest?, tag, Mode::$mode))
        }

        #[inline]
        pub fn $start(comm: Handle<Comm>, data: Data, dest: Peer<Dest>, tag: i32) -> Result<Request> {
            call!(move $start_name, p2p::start_send(comm, data, dest?, tag, Mode::$mode))
        }
    )+};
}

sends! {
    Standard: send "MPI_Send", isend "MPI_Isend";
    Synchronous: ssend "MPI_Ssend", issend "MPI_Issend";
    Buffered: bsend "MPI_Bsend", ibsend "MPI_Ibsend";
    Standard: rsend "MPI_Rsend", irsend "MPI_Irsend";
}

#[inline]
pub fn recv(comm: Handle<Comm>, data: Data, source: Peer<Source>, tag: Tag) -> Result<Status> {
    call!(move "MPI_Recv", p2p::start_blocking_receive(comm, data, source?, tag)?.wait_then(success))
}

#[inline]
pub fn irecv(comm: Handle<Comm>, data: Data, source: Peer<Source>, tag: Tag) -> Result<Request> {
    call!(move "MPI_Irecv", p2p::start_receive(comm, data, source?, tag))
}
