//! Two MPI libraries in one process.

use std::process::Command;

use oxmpi_test_support::{prefix, root};

use crate::support::{outcome, tests};

/// Runs `command` with one of the installed libraries loaded too, and gives how it failed.
fn failure_beside(library: &str, command: &mut Command) -> Option<String> {
    let (succeeded, text) = outcome(command.env("LD_PRELOAD", prefix()?.join("lib").join(library)));
    assert!(
        !succeeded && text.contains("two MPI libraries") && text.contains(library),
        "{text}"
    );
    Some(text)
}

#[test]
fn rust_refuses_a_c_library_that_it_does_not_replace() {
    let mut program = tests(&["launch::ranks_are_processes_that_capture_values"]);
    failure_beside("libmpi_abi.so.1", &mut program);
    if !cfg!(feature = "c-api")
        && let Some(text) = failure_beside("libmpi.so.12", &mut program)
    {
        assert!(text.contains("feature \"c-api\""), "{text}");
    }
}

#[test]
fn each_abi_refuses_the_other() {
    let Some(prefix) = prefix() else { return };
    let folder = tempfile::tempdir().unwrap();
    let program = folder.path().join("program");
    for (compiler, other) in [("mpicc", "libmpi_abi.so.1"), ("mpicc_abi", "libmpi.so.12")] {
        let mut compile = Command::new(prefix.join("bin").join(compiler));
        compile
            .arg(root().join("hydra/tests/programs/world.c"))
            .arg("-o")
            .arg(&program);
        crate::support::output(&mut compile);
        failure_beside(other, &mut Command::new(&program));
    }
}
