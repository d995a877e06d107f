//! The `oxmpi` command.

fn main() -> std::process::ExitCode {
    oxmpi_cli::conclude(oxmpi_cli::command::run())
}
