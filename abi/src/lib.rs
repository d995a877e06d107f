//! The MPI C API, written once for both ABIs.
