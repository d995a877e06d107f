//! The two binary interfaces.

use std::ffi::c_int;
use std::fmt::LowerHex;

use oxmpi_runtime::{Result, error};

include!(concat!(env!("OUT_DIR"), "/constants.rs"));

/// A binary interface. The implementation of every call is generic over it, and each library crate
/// picks one.
pub trait Abi: Constants + Copy + Send + Sync + 'static {
    /// The integer with the layout of a handle.
    type Word: Copy + Eq + LowerHex + Send + Sync + From<u32> + Into<u64>;
    /// The `int`s of an `MPI_Status`.
    type Status: Copy + Default + AsRef<[c_int]> + AsMut<[c_int]>;
    /// Where in a status the two `int`s for its size and cancellation start.
    const STATUS_PRIVATE: usize;
}

/// MPICH's interface.
#[derive(Clone, Copy, Debug)]
pub enum Mpich {}

impl Abi for Mpich {
    type Word = u32;
    type Status = [c_int; Self::F_STATUS_SIZE as usize];
    const STATUS_PRIVATE: usize = 0;
}

/// The standard interface of MPI 5.0.
#[derive(Clone, Copy, Debug)]
pub enum Standard {}

const _: () = assert!(usize::BITS == 64, "handles and MPI_Aint have 64 bits");

impl Abi for Standard {
    type Word = u64;
    type Status = [c_int; Self::F_STATUS_SIZE as usize];
    const STATUS_PRIVATE: usize = 3;
}

/// Decodes an argument that must be one of a few constants, or fails with `MPI_ERR_ARG`.
pub fn choose<T: Copy>(name: &str, raw: c_int, choices: &[(c_int, T)]) -> Result<T> {
    let choice = choices.iter().find(|(constant, _)| *constant == raw);
    choice.map(|(_, value)| *value).ok_or_else(|| {
        error!(
            Arg,
            "{name} is {raw}, which is not one of the constants that it may be"
        )
    })
}
