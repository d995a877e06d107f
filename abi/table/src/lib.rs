#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod constant;
mod entry;
mod exports;
pub mod fortran;
mod function;
mod header;
mod kind;
mod rust;

pub use constant::{Constant, Value, constants};
pub use entry::{Direction, Param};
pub use exports::{embedded_exports, exports};
pub use function::{Function, Mode, callbacks, functions};
pub use header::header;
pub use kind::Kind;
pub use rust::{rust_callbacks, rust_classes, rust_constants};

/// One of the two binary interfaces.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flavor {
    /// MPICH's: `mpi.h` and `libmpi.so.12`.
    Mpich,
    /// That of MPI 5.0, chapter 20: `mpi_abi.h` and `libmpi_abi.so.1`.
    Standard,
}

impl Flavor {
    /// Both interfaces.
    pub const ALL: [Flavor; 2] = [Flavor::Mpich, Flavor::Standard];
}

/// The name in C of a function or constant of the table. `X_` marks one of MPICH's extensions.
pub fn c_name(name: &str) -> String {
    let separator = if name.starts_with("X_") { "" } else { "_" };
    format!("MPI{separator}{name}")
}
