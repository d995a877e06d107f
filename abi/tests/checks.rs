//! What programs with mistakes are told, and that those without are told nothing.

mod common;

use std::path::Path;
use std::process::{Command, Output};

use common::hosts::{Hosts, root};
use common::workshop::Workshop;

/// A compiled C file.
struct Program(Workshop);

impl Program {
    fn build(source: impl AsRef<Path>) -> Option<Self> {
        let workshop = Workshop::empty()?;
        workshop.compile(source, "-O0", "program");
        Some(Self(workshop))
    }

    fn mistakes() -> Option<Self> {
        Self::build("abi/tests/programs/mistakes.c")
    }

    /// Runs `mpiexec` with these words, among which is `./program`.
    fn run(&self, words: &str) -> Output {
        let mut command = Command::new(self.0.prefix.join("bin/mpiexec"));
        command.current_dir(self.0.folder.path());
        command.env_remove("OXMPI_CHECK").args(["-timeout", "200"]);
        command.args(words.split(' ')).output().unwrap()
    }

    /// All that a job which must succeed prints, without addresses.
    fn text(&self, words: &str) -> String {
        let run = self.run(words);
        let text = String::from_utf8([run.stdout, run.stderr].concat()).unwrap();
        assert!(run.status.success(), "{words}: {text}");
        let mut parts = text.split("0x");
        let first = parts.next().unwrap().to_owned();
        parts.fold(first, |text, part| {
            text + "ADDRESS" + part.trim_start_matches(|it: char| it.is_ascii_hexdigit())
        })
    }
}

#[test]
fn mismatches_are_errors_by_default() {
    let Some(program) = Program::mistakes() else {
        return;
    };
    for scenario in ["collectives", "two_roots", "cut_element"] {
        let text = program.text(&format!("-n 2 ./program {scenario}"));
        insta::assert_snapshot!(scenario, text);
    }
    let told = |words: &str, parts: &[&str]| {
        let run = program.run(words);
        let text = String::from_utf8([run.stdout, run.stderr].concat()).unwrap();
        assert!(parts.iter().all(|part| text.contains(part)), "{text}");
        run.status.success()
    };
    let skipped = ["rank 0 has gone on to a later one, MPI_Barrier", "no error"];
    assert!(told("-n 2 ./program skipped_call", &skipped));
    let early = ["rank 0 called MPI_Finalize", "rank 1 called MPI_Barrier"];
    assert!(!told("-n 2 ./program fatal early_finalize", &early));
    let mixed = "-n 1 -env OXMPI_CHECK=on ./program fatal : -n 1 ./program fatal";
    assert!(!told(mixed, &["disagree on OXMPI_CHECK"]));

    assert_eq!(program.text("-n 2 ./program leaks"), "");
    let off = "-n 2 -genv OXMPI_CHECK=off ./program two_roots";
    assert_eq!(program.text(off), "no error\n");
}

#[test]
fn check_finds_the_costlier_mistakes() {
    let Some(program) = Program::mistakes() else {
        return;
    };
    for scenario in ["signatures", "buffers", "leaks"] {
        let text = program.text(&format!("--check -n 2 ./program {scenario}"));
        insta::assert_snapshot!(scenario, text);
    }
}

#[test]
fn mismatches_are_errors_across_hosts() {
    let Some(hosts) = Hosts::up(2) else {
        return;
    };
    hosts.build("tests/cases/collective_mismatches.c");
    for options in [
        "-n 4 -hosts host1:2,host2:2",
        "--check -n 3 -hosts host1,host2",
    ] {
        let script = format!("mpiexec {options} ./collective_mismatches");
        assert_eq!(hosts.run(&script), "ok\n", "{script}");
    }
}

/// The case passes with `--check`, and is told of nothing but what it leaves behind.
fn passes_checked(case: &Path) {
    let Some(program) = Program::build(case) else {
        return;
    };
    let source = std::fs::read_to_string(root().join(case)).unwrap();
    let ranks = source.split(|it: char| !it.is_ascii_digit());
    let ranks = ranks.into_iter().find(|it| !it.is_empty()).unwrap();
    // By its whole path, since a case may spawn itself from another folder.
    let path = program.0.folder.path().join("program");
    let text = program.text(&format!("--check -n {ranks} {}", path.display()));
    let mut lines = text.lines();
    assert!(lines.any(|line| line == "ok"), "{case:?}: {text}");
}

#[test]
fn valid_programs_pass_with_check() {
    for case in [
        "coll_same_signature_different_types",
        "collective_mismatches",
        "neighbor_periodic_size_1_and_2",
        "p2p_buffered",
        "persistent_collectives_start_in_any_order",
        "request_completion",
    ] {
        passes_checked(Path::new(&format!("tests/cases/{case}.c")));
    }
}

#[test]
#[ignore = "heavy"]
fn every_case_passes_with_check() {
    for entry in std::fs::read_dir(root().join("tests/cases")).unwrap() {
        let case = entry.unwrap().path();
        if case.extension().is_some_and(|it| it == "c") {
            passes_checked(&case);
        }
    }
}
