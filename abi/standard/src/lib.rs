//! The MPI library with the MPI-5 standard ABI.
