//! Windows, where a case cannot show it.

use std::process::Command;

use oxmpi_test_support::{Workshop, output, prefix, root};

#[test]
fn the_cases_pass_with_some_ranks_on_each_of_two_hosts() {
    let Some(prefix) = prefix() else { return };
    let folder = tempfile::tempdir().unwrap();
    for case in ["window_accesses", "window_epochs", "window_lock_queue"] {
        let program = folder.path().join(case);
        let mut compiler = Command::new(prefix.join("bin/mpicc"));
        compiler.arg(root().join(format!("tests/cases/{case}.c")));
        output(compiler.args(["-O1", "-pthread", "-o"]).arg(&program));
        let options = "-launcher fork -iface lo -localhost 127.0.0.1 -hosts a:2,b:2 -n 4";
        let mut launcher = Command::new(prefix.join("bin/mpiexec"));
        launcher.args(options.split(' ')).arg(&program);
        assert_eq!(output(&mut launcher), "ok\n", "{case}");
    }
}

/// Only an optimised library returns to the program before a waiting origin gets in. On a busy machine a
/// woken origin may take its target's core throughout one job, so there are several tries.
#[test]
#[ignore = "heavy"]
fn a_new_window_is_filled_before_others_lock_it() {
    if let Some(workshop) = Workshop::with(&["abi/tests/programs/allocate_then_fill.c"]) {
        workshop.passes(
            "job() { mpiexec -n 3 ./allocate_then_fill; }
            for try in 1 2 3 4; do job >out 2>&1 && exec cat out; sleep 1; done; job",
        );
    }
}

/// An origin cannot wake the progress thread of a target in another network namespace.
#[test]
fn a_computing_target_answers_from_another_network_namespace() {
    let workshop = Workshop::with(&["tests/cases/window_epochs.c"]);
    if let Some(workshop) = workshop.and_then(|it| it.needing("unshare -n true", "root")) {
        workshop.passes("mpiexec -n 4 unshare -n ./window_epochs");
    }
}
