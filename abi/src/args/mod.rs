//! The types that a call's implementation, or *body*, takes in place of C's arguments.
//!
//! The generated exports make these, and guarantee two things: the C caller keeps the standard's
//! rules, and the body asks an array, a string or a buffer for no more than the standard says that
//! it holds. Making one is therefore `unsafe`, and using one is not.

mod buffer;
mod count;
mod file;
mod handle;
mod kind;
mod pointer;
mod rank;
mod request;
mod status;
mod text;

pub use buffer::Buffer;
pub use count::{Count, Counts, OutCount, OutCounts, Width};
pub use file::CFile;
pub use handle::{CHandle, Kind};
pub use kind::{
    CComm, CDatatype, CErrhandler, CGroup, CInfo, CMessage, COp, CRequest, CSession, CWin,
};
pub use pointer::{Array, IntoC, Out, OutArray};
pub use rank::{CRank, CTag, Root};
pub use status::{CStatus, OutStatus, OutStatuses};
pub use text::{OutText, Text};

use crate::Abi;

/// Which of a collective's three forms was called, with the arguments that only that form has.
pub enum Form<A: Abi> {
    /// As `MPI_Bcast`.
    Blocking,
    /// As `MPI_Ibcast`.
    Nonblocking(Out<CRequest<A>>),
    /// As `MPI_Bcast_init`.
    Persistent(CInfo<A>, Out<CRequest<A>>),
}
