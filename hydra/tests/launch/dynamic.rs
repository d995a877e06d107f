//! oxmpi's own programs spawning, with and without a launcher, and meeting as separate jobs.

use crate::cluster::Cluster;
use crate::support::{Sandbox, eventually};

const BUILD: &str =
    r#"for name in meet parent; do "$PREFIX/bin/mpicc" "$PROGRAMS/$name.c" -o $name; done"#;

fn built() -> Option<Sandbox> {
    let sandbox = Sandbox::with_prefix()?;
    sandbox.output(BUILD);
    Some(sandbox)
}

/// Runs two jobs by the given launch commands, and prints how each ends.
fn meeting(server: &str, client: &str, how: &str) -> String {
    format!(
        "rm -rf names port.socket client-has-ended; export OXMPI_NAME_FOLDER=names
        {server} ./meet server port >server.out & server=$!
        {client} ./meet client port {how} || echo client $?
        touch client-has-ended
        wait $server && rmdir names || echo server $?
        cat server.out"
    )
}

#[test]
fn separate_jobs_meet_and_are_independent_only_once_they_disconnect() {
    let Some(sandbox) = built() else { return };
    for (server, client, how, ends) in [
        ("mpiexec -n 2", "mpiexec -n 3", "", "ok\nok\n"),
        ("", "", "", "ok\nok\n"),
        (
            "mpiexec -n 2",
            "mpiexec -n 2",
            "abort-after",
            "client 3\nok\n",
        ),
        ("mpiexec -n 2", "", "abort-at-once", "client 3\nserver 1\n"),
        ("mpiexec -n 2", "", "abort-before", "client 3\nserver 1\n"),
    ] {
        assert_eq!(sandbox.output(&meeting(server, client, how)), ends);
    }
}

#[test]
fn a_program_without_a_launcher_spawns() {
    let Some(sandbox) = built() else { return };
    // The pipe stays open until the launcher that the parent started has ended too.
    let found = "child found somewhere\n".repeat(2);
    assert_eq!(sandbox.output("PATH=/bin ./parent parent | cat"), found);
    assert_eq!(sandbox.output("mpiexec -n 1 ./parent parent"), found);
    for (script, complaint) in [
        (
            "DIES=parent ./parent parent",
            "ended without calling MPI_Finalize",
        ),
        (
            "DIES=child ./parent parent",
            "exited with status 5 without calling MPI_Finalize",
        ),
        ("./parent absent", "cannot start absent"),
        (
            "./parent true",
            "without calling MPI_Init, which its parent waits for",
        ),
        (
            "mpiexec -n 1 ./parent true",
            "without calling MPI_Init, which its parent waits for",
        ),
    ] {
        let failure = sandbox.failure(&format!("{script}; exit $?"));
        assert!(
            !failure.starts_with('0') && failure.contains(complaint),
            "{script}: {failure}"
        );
    }
}

#[test]
fn what_a_spawned_rank_leaves_running_outlives_a_parent_without_a_launcher() {
    let Some(sandbox) = built() else { return };
    sandbox.write(
        "child",
        "(until [ -e go ]; do sleep 0.05; done; echo late) & exec ./parent >/dev/null",
    );
    let script = "./parent ./child >out; touch go";
    sandbox.output(script);
    eventually(|| sandbox.output("cat out") == "late\nlate\n");
}

#[test]
fn a_rank_that_called_finalize_is_not_said_to_have_skipped_it() {
    let Some(sandbox) = Sandbox::with_prefix() else {
        return;
    };
    sandbox.output(r#""$PREFIX/bin/mpicc" "$PROGRAMS/unfinalized.c" -o rank"#);
    for (words, cause) in [
        (
            "-n 1 rank error",
            "status 7 after its MPI_Finalize had failed: the attribute",
        ),
        (
            "-n 1 rank session",
            "status 7 after MPI_Finalize, but a session was still open",
        ),
    ] {
        let failure = sandbox.failure(&format!("mpiexec {words}"));
        assert!(failure.contains(cause), "{failure}");
    }
}

#[test]
#[ignore = "heavy"]
fn jobs_spawn_and_meet_across_hosts() {
    let Some(cluster) = Cluster::up(2, None) else {
        return;
    };
    cluster.output(BUILD);
    let script = meeting(
        "mpiexec -hosts host2,host1",
        "mpiexec -hosts host1:2,host2",
        "",
    );
    assert_eq!(cluster.output(&script), "ok\nok\n");
    for case in [
        "spawn_three_jobs",
        "spawn_from_session",
        "session_around_init",
        "session_after_finalize",
    ] {
        let script = format!(
            r#""$PREFIX/bin/mpicc" "$SCRIPTS/../cases/{case}.c" -o case; mpiexec -hosts host1,host2 "$PWD/case""#
        );
        assert_eq!(cluster.output(&script), "ok\n", "{case}");
    }
}
