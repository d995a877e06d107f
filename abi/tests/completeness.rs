//! Nothing of the API is missing, and nothing of it is untested.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::Command;

use oxmpi_abi_table::{Flavor, c_name, functions, header};
use oxmpi_test_support::{mpich, output, prefix};
use tempfile::TempDir;

/// The names in the output of `nm`.
fn symbols(nm: &mut Command) -> BTreeSet<String> {
    let listing = output(nm);
    let names = listing.lines().filter_map(|line| line.rsplit(' ').next());
    names.map(str::to_owned).collect()
}

#[test]
fn each_symbol_of_mpichs_libraries_is_in_ours() {
    let (Some(mpich), Some(prefix)) = (mpich(), prefix()) else {
        return;
    };
    for library in ["lib/libmpi.so.12", "lib/libmpi_abi.so.1"] {
        let exports = |prefix: &Path| {
            symbols(
                Command::new("nm")
                    .args(["-D", "--defined-only"])
                    .arg(prefix.join(library)),
            )
        };
        let mut theirs = exports(&mpich);
        theirs.retain(|name| name.starts_with("MPI_") || name.starts_with("PMPI_"));
        assert!(theirs.len() > 1300, "{library} has only {}", theirs.len());
        let missing = &theirs - &exports(&prefix);
        assert!(missing.is_empty(), "{library} lacks {missing:?}");
    }
}

/// It reads the compiled cases, so a name in a comment or in an unused helper does not count.
#[test]
fn each_function_is_called_by_some_case() {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("mpi.h"), header(Flavor::Mpich)).unwrap();
    let files_in = |folder: &Path, extension: &'static str| {
        let files = fs::read_dir(folder)
            .unwrap()
            .map(|entry| entry.unwrap().path());
        files.filter(move |file| file.extension().is_some_and(|it| it == extension))
    };
    let cases = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/cases");
    let mut compile = Command::new("cc");
    output(
        compile
            .args(["-c", "-w", "-I."])
            .args(files_in(&cases, "c"))
            .current_dir(&folder),
    );
    let called = symbols(
        Command::new("nm")
            .arg("-u")
            .args(files_in(folder.path(), "o")),
    );

    let all = Flavor::ALL.into_iter().flat_map(functions);
    let all: BTreeSet<_> = all.map(|function| c_name(&function.name)).collect();
    let untested = &all - &called;
    assert!(untested.is_empty(), "no case calls {untested:?}");
}
