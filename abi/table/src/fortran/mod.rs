//! Generates the Fortran interfaces (MPI 5.0, chapter 19), and the library behind them.

mod binding;
mod constants;
mod interface;
mod library;
mod sources;
mod symbols;

pub use library::library;
pub use sources::{include_file, mpi_f08_module, mpi_module, types_module};

/// The two families of procedures.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Dialect {
    /// Those of `mpif.h` and `use mpi`.
    Classic,
    /// Those of `use mpi_f08`.
    F08,
}

/// The types of handles, without `MPI_`.
const HANDLES: [&str; 11] = [
    "Comm",
    "Datatype",
    "Errhandler",
    "File",
    "Group",
    "Info",
    "Message",
    "Op",
    "Request",
    "Session",
    "Win",
];
