//! Starts the installation's `mpicc_abi`.

fn main() -> std::process::ExitCode {
    oxmpi_cli::forward("mpicc_abi")
}
