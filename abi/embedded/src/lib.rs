#![doc = include_str!("../README.md")]

mod symbols;

#[allow(non_snake_case, unused_unsafe, clippy::all, clippy::restriction)]
mod exports {
    include!(concat!(env!("OUT_DIR"), "/exports.rs"));
}

use oxmpi_runtime::job::rival::{C_API, Mark};

/// A communicator as these functions take it.
pub type CComm = oxmpi_abi::CComm<oxmpi_abi::Mpich>;

#[used]
#[unsafe(link_section = ".note.oxmpi")]
static MARK: Mark = C_API;
