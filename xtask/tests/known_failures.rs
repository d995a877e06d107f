//! How the results of MPICH's suite are judged.

use std::fs;
use std::process::Command;

use oxmpi_test_support::{finish, root};

const FAILS: &str = "not ok  - ./odd 2 # time=0.1\n## wrong answer\n\
    ## mpiexec: rank 0 (./odd on a) exited with status 1\n";

/// The status and the report for one test that passes and then `results`. `coll/odd` is a known failure.
fn judge(results: &str) -> (i32, String) {
    let folder = tempfile::tempdir().unwrap();
    let write = |name, text: &str| fs::write(folder.path().join(name), text).unwrap();
    write("known", "# The reason.\n\ncoll/odd   wrong answer\n");
    write("coll.tap", &format!("ok  - ./good 2 # time=0.1\n{results}"));
    let mut awk = Command::new("awk");
    awk.args(["-v", "parts=attr coll", "-f"])
        .arg(root().join("tests/apps/mpich-suite-results.awk"));
    finish(awk.args(["known", "coll.tap"]).current_dir(&folder))
}

#[test]
fn a_known_failure_is_neither_a_pass_nor_a_skip() {
    let (status, report) = judge(&format!("{FAILS}ok 3 - ./other 4  # SKIP an extension\n"));
    assert_eq!(status, 0);
    insta::assert_snapshot!(report, @r"
    known failure coll/odd 2: wrong answer
    skipped coll/other 4: an extension
    1 passed, 0 failed, 1 known failures, 1 skipped
    ");
}

#[test]
fn any_other_outcome_fails_the_run() {
    let ending = |words| format!("{FAILS}## mpiexec: {words}\n");
    for (results, reason) in [
        ("ok  - ./odd 2 # time=0.1\n".into(), "it passes"),
        (String::new(), "did not run"),
        (FAILS.replace("wrong answer", "other words"), "prints"),
        (ending("rank 1 (./odd on a) was killed by SIGSEGV"), "crash"),
        (ending("the job timed out after 60 s"), "hang"),
        (ending("deadlock: no rank can go on"), "hang"),
        (format!("{FAILS}not ok  - ./new 2\n"), "FAILED coll/new"),
    ] {
        let (status, report) = judge(&results);
        let is_reported = report.contains(reason) && report.contains(" 1 failed");
        assert!(status == 1 && is_reported, "{results}{report}");
    }
}
