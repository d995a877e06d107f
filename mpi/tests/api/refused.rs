//! Programs that must not compile, each for its own reason.
//!
//! In `tests/refused`, a line that ends in `//~ CODE words` must get an error with that code and
//! those words, and no other line may get one.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

/// The library that this test was linked with lies beside it. Asking cargo would build it all again.
fn library(folder: &Path) -> PathBuf {
    let files = folder.read_dir().unwrap().map(|file| file.unwrap().path());
    let builds = files.filter(|path| {
        let name = path.file_name().unwrap().to_string_lossy();
        name.starts_with("liboxmpi-") && name.ends_with(".rlib")
    });
    builds
        .max_by_key(|path| path.metadata().unwrap().modified().unwrap())
        .unwrap()
}

fn check(name: &str) {
    let path = format!("tests/refused/{name}.rs");
    let (program, scratch) = (
        std::env::current_exe().unwrap(),
        tempfile::tempdir().unwrap(),
    );
    let folder = program.parent().unwrap();
    let output = Command::new(std::env::var_os("RUSTC").unwrap_or("rustc".into()))
        .args([
            "--edition=2024",
            "--crate-type=lib",
            "--emit=metadata",
            "--error-format=short",
            "-Awarnings",
            &path,
        ])
        .arg(format!("--extern=oxmpi={}", library(folder).display()))
        .arg(format!("-Ldependency={}", folder.display()))
        .arg(format!("--out-dir={}", scratch.path().display()))
        .output()
        .unwrap();
    let report = String::from_utf8(output.stderr).unwrap();
    let errors: Vec<(usize, &str)> = (report.lines())
        .filter_map(|error| {
            let (line, rest) = error.strip_prefix(&format!("{path}:"))?.split_once(':')?;
            Some((line.parse().unwrap(), rest))
        })
        .collect();

    let (source, mut marked) = (std::fs::read_to_string(&path).unwrap(), BTreeSet::new());
    for (number, line) in (1..).zip(source.lines()) {
        let Some((_, mark)) = line.split_once("//~ ") else {
            continue;
        };
        let (code, words) = mark.split_once(' ').unwrap();
        let is_it = |&(line, error): &(usize, &str)| {
            line == number && error.contains(code) && error.contains(words)
        };
        assert!(
            errors.iter().any(is_it),
            "line {number} lacks `{mark}` in:\n{report}"
        );
        marked.insert(number);
    }
    assert!(!marked.is_empty());
    assert_eq!(
        marked,
        errors.iter().map(|&(line, _)| line).collect(),
        "{report}"
    );
}

#[test]
fn a_buffer_in_flight_is_out_of_reach() {
    check("in_flight");
}

#[test]
fn only_types_that_any_bytes_suit_are_received() {
    check("elements");
}

#[test]
fn handles_stay_on_the_threads_that_their_level_allows() {
    check("threads");
}
