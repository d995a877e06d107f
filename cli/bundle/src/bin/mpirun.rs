//! Starts the installation's `mpirun`.

fn main() -> std::process::ExitCode {
    oxmpi_cli::forward("mpirun")
}
