//! Starts the installation's `mpiexec`.

fn main() -> std::process::ExitCode {
    oxmpi_cli::forward("mpiexec")
}
