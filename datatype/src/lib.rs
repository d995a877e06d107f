//! MPI datatype layouts, packing and reduction kernels.
