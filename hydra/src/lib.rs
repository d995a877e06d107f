//! The mpiexec launcher.
