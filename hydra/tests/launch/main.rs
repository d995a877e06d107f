//! mpiexec and the PMI libraries, run as users run them.

mod cluster;
mod command_line;
mod dynamic;
mod failures;
mod hosts;
mod libpmi;
mod pmi;
mod streams;
mod support;
