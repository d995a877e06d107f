//! What programs with mistakes are told, and that those without are told nothing.

use std::path::Path;
use std::process::{Command, Output};

use oxmpi_test_support::{Hosts, Workshop, root};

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

    /// Whether a job succeeds. It must print all of `parts`.
    fn tells(&self, words: &str, parts: &[&str]) -> bool {
        let run = self.run(words);
        let text = String::from_utf8([run.stdout, run.stderr].concat()).unwrap();
        assert!(
            parts.iter().all(|part| text.contains(part)),
            "{words}: {text}"
        );
        run.status.success()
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
    for scenario in [
        "collectives",
        "two_roots",
        "zero_count",
        "unmatched_file_call",
        "unmatched_window",
        "cut_element",
    ] {
        let text = program.text(&format!("-n 2 ./program {scenario}"));
        insta::assert_snapshot!(scenario, text);
    }
    let told = |words, parts: &[&str]| program.tells(words, parts);
    let skipped = [
        "rank 0 has made more collective calls and is now in MPI_Barrier",
        "no error",
    ];
    assert!(told("-n 2 ./program skipped_call", &skipped));
    let early = ["rank 0 called MPI_Finalize", "rank 1 called MPI_Barrier"];
    assert!(!told("-n 2 ./program fatal early_finalize", &early));
    let mixed = "-n 1 -env OXMPI_CHECK=on ./program fatal : -n 1 ./program fatal";
    assert!(!told(mixed, &["disagree on OXMPI_CHECK"]));

    assert_eq!(program.text("-n 2 ./program leaks"), "");
    for scenario in ["collectives", "two_roots", "zero_count"] {
        let [usual, off] = ["default", "off"].map(|level| {
            program.text(&format!(
                "-n 2 -genv OXMPI_CHECK={level} ./program {scenario}"
            ))
        });
        assert_eq!(usual, off);
    }
}

#[test]
fn lax_programs_run_and_check_reports_them() {
    let Some(program) = Program::mistakes() else {
        return;
    };
    for (scenario, report) in [
        ("roomy_count", "rank 0 sent 4 bytes, and rank 1 expects 40"),
        ("aliased_buffer", "use MPI_IN_PLACE"),
        ("skipped_empty_call", "rank 1 called MPI_Bcast (root 0)"),
    ] {
        let text = program.text(&format!("-n 2 ./program fatal {scenario}"));
        assert!(text.lines().all(|line| line == "no error"), "{text}");
        assert!(!program.tells(
            &format!("--check -n 2 ./program fatal {scenario}"),
            &[report]
        ));
    }
    insta::assert_snapshot!(
        "stray_call",
        program.text("-n 5 ./program fatal stray_call")
    );
    assert_eq!(
        program.text("-n 5 -genv OXMPI_CHECK=off ./program fatal stray_call"),
        ""
    );
    let stray = ["rank 0 called MPI_Bcast (root 0)", "called MPI_Finalize"];
    assert!(!program.tells("--check -n 5 ./program fatal stray_call", &stray));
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
    hosts.build("tests/cases/collective_roomy_counts.c");
    let roomy = "mpiexec -n 18 -hosts host1:9,host2:9 ./collective_roomy_counts";
    assert_eq!(hosts.run(roomy), "ok\n");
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
