//! The table of the MPI C API, and its generators.
