//! Starts the installation's `mpifort`.

fn main() -> std::process::ExitCode {
    oxmpi_cli::forward("mpifort")
}
