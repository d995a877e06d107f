//! The `mpiexec` command.

fn main() -> std::process::ExitCode {
    oxmpi_hydra::main(std::env::args_os().skip(1).collect()).into()
}
