//! Starts the installation's `mpif77`.

fn main() -> std::process::ExitCode {
    oxmpi_cli::forward("mpif77")
}
