//! The `oxmpi` command.

fn main() -> std::process::ExitCode {
    oxmpi_cli::exit_code(oxmpi_cli::command::run())
}
