//! Choosing what `mpiexec --profile` records.

/// Stops this rank's recording for `mpiexec --profile`, or starts it again, as `MPI_Pcontrol` does.
/// In a job that is not profiled it does nothing.
pub fn set_profiling(is_on: bool) {
    oxmpi_runtime::profile::control(is_on.into());
}
