//! The MPI library with MPICH's ABI.
