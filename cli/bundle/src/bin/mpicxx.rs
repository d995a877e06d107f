//! Starts the installation's `mpicxx`.

fn main() -> std::process::ExitCode {
    oxmpi_cli::forward("mpicxx")
}
