//! Starts the installation's `mpicxx_abi`.

fn main() -> std::process::ExitCode {
    oxmpi_cli::forward("mpicxx_abi")
}
