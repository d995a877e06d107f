//! The compiler wrappers, which are copies of this program.

use std::process::ExitCode;

fn main() -> ExitCode {
    oxmpi_cli::exit_code(oxmpi_cli::wrapper::run().map(|()| ExitCode::SUCCESS))
}
