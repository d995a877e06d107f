//! Finds the installations that the tests need, and runs programs.
#![allow(dead_code, reason = "each test binary uses a part")]

pub mod hosts;
pub mod workshop;

use std::env;
use std::path::PathBuf;
use std::process::Command;

/// MPICH 5, whose headers are the reference.
pub fn mpich() -> Option<PathBuf> {
    let peers = env::var_os("MPI_PEERS").map(PathBuf::from);
    let peers = peers.or_else(|| Some(env::home_dir()?.join(".cache/mpi-peers")));
    let mpich = peers.map(|peers| peers.join("mpich"));
    let mpich = mpich.filter(|mpich| mpich.join("include/mpi_abi.h").exists());
    required(
        mpich,
        "MPICH 5 is not in $MPI_PEERS/mpich or ~/.cache/mpi-peers/mpich",
    )
}

/// Our installation.
pub fn prefix() -> Option<PathBuf> {
    let prefix = env::var_os("OXMPI_TEST_PREFIX").map(PathBuf::from);
    required(prefix, "OXMPI_TEST_PREFIX does not name an installation")
}

pub fn required(path: Option<PathBuf>, missing: &str) -> Option<PathBuf> {
    if path.is_none() {
        let is_full = env::var_os("OXMPI_TEST_FULL").is_some_and(|full| full == "1");
        assert!(!is_full, "{missing}");
        println!("skipped: {missing}");
    }
    path
}

/// The output of a command that must succeed.
pub fn output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(
        output.status.success(),
        "{command:?}: {}\n{errors}",
        output.status
    );
    String::from_utf8(output.stdout).unwrap()
}
