//! The MPI compiler wrappers.
