//! The installed libraries, as C and C++ programs meet them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use oxmpi_abi_table::{Flavor, c_name, functions};
use oxmpi_test_support::{output, prefix};
use tempfile::TempDir;

const WRAPPERS: [&str; 2] = ["mpicc", "mpicc_abi"];

/// Builds a file in `folder`, from sources in `programs/` and flags.
fn build(prefix: &Path, wrapper: &str, arguments: &[&str], folder: &TempDir) -> PathBuf {
    let built = folder.path().join(format!("{}.out", arguments.concat()));
    let mut compile = Command::new(prefix.join("bin").join(wrapper));
    compile.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs"));
    output(compile.args(arguments).arg("-o").arg(&built));
    built
}

#[test]
fn each_function_of_the_table_is_exported_with_its_twin_and_nothing_else() {
    let Some(prefix) = prefix() else {
        return;
    };
    let libraries = [
        (Flavor::Mpich, "lib/libmpi.so.12"),
        (Flavor::Standard, "lib/libmpi_abi.so.1"),
    ];
    for (flavor, library) in libraries {
        let symbols = output(
            Command::new("nm")
                .args(["-D", "--defined-only"])
                .arg(prefix.join(library)),
        );
        let exported: BTreeSet<_> = symbols
            .lines()
            .filter_map(|line| Some(line.split_once(" T ")?.1.to_owned()))
            // The second kind are what libmpifort calls.
            .filter(|name| name != "MPIR_Dup_fn" && !name.starts_with("MPII_F_"))
            .collect();
        let expected: BTreeSet<_> = functions(flavor)
            .iter()
            .flat_map(|function| {
                ["", "P"].map(|prefix| format!("{prefix}{}", c_name(&function.name)))
            })
            .collect();
        let different: Vec<_> = exported.symmetric_difference(&expected).collect();
        assert!(different.is_empty(), "{library}: {different:?}");
    }
}

#[test]
fn a_tool_sees_the_programs_calls_when_linked_in_or_preloaded() {
    let Some(prefix) = prefix() else {
        return;
    };
    for wrapper in WRAPPERS {
        let folder = TempDir::new().unwrap();
        let linked = build(&prefix, wrapper, &["profiled.c", "tool.c"], &folder);
        assert_eq!(output(&mut Command::new(linked)), "2 calls\n");
        let plain = build(&prefix, wrapper, &["profiled.c"], &folder);
        let tool = build(&prefix, wrapper, &["tool.c", "-shared", "-fPIC"], &folder);
        assert_eq!(
            output(Command::new(plain).env("LD_PRELOAD", tool)),
            "2 calls\n"
        );
    }
}

#[test]
fn a_cxx_exception_passes_from_an_error_handler() {
    let Some(prefix) = prefix() else {
        return;
    };
    for wrapper in WRAPPERS {
        let folder = TempDir::new().unwrap();
        let program = build(&prefix, wrapper, &["exception.cc", "-lstdc++"], &folder);
        assert_eq!(output(&mut Command::new(program)), "caught\ncaught\n");
    }
}

#[test]
fn messages_name_the_call_the_rank_and_the_cause() {
    let Some(prefix) = prefix() else {
        return;
    };
    for wrapper in WRAPPERS {
        let folder = TempDir::new().unwrap();
        let program = build(&prefix, wrapper, &["messages.c"], &folder);
        let mut report = output(&mut Command::new(&program));
        for mistake in ["early", "late", "null", "own", "abort"] {
            let ended = Command::new(&program).arg(mistake).output().unwrap();
            let errors = String::from_utf8_lossy(&ended.stderr);
            report += &format!("\n{mistake}, {}\n{errors}", ended.status);
        }
        insta::assert_snapshot!(wrapper, report);
    }
}
