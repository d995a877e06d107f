//! Carries the installation, and starts its `oxmpi`.

static ARCHIVE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/installation.tar"));

fn main() -> std::process::ExitCode {
    oxmpi_cli::carry(ARCHIVE)
}
