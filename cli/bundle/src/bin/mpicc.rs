//! Starts the installation's `mpicc`.

fn main() -> std::process::ExitCode {
    oxmpi_cli::forward("mpicc")
}
