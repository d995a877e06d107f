//! Starts the installation's `mpif90`.

fn main() -> std::process::ExitCode {
    oxmpi_cli::forward("mpif90")
}
