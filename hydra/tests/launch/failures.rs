//! How jobs end.

use nix::sys::signal::{Signal, kill};

use crate::support::{HERE_AND_AWAY, Sandbox, eventually, state};

/// Shell functions that speak PMI-1.
const PMI: &str = r#"#!/bin/bash
ask() { echo "cmd=$*" >&$PMI_FD; read -r reply <&$PMI_FD; }
init() { ask init pmi_version=1 pmi_subversion=1; }
"#;

#[test]
fn the_first_failure_ends_the_job_and_is_named() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "rank",
        format!("{PMI} [ $PMI_RANK = 1 ] && eval \"$1\"; init; exec sleep 999"),
    );
    let deeds = [
        "exit 3",
        "exit 0",
        "init; exit 0",
        "init; exit 4",
        "kill -KILL $$",
        "kill -40 $$",
        "echo last words >&2; init; ask abort exitcode=42 message=no%20luck",
        "init; ask abort exitcode=256",
        "init; ask nonsense",
    ];
    let report = |hosts: &str| {
        let run = |deed| sandbox.failure(&format!("mpiexec {hosts} -n 3 rank '{deed}'"));
        deeds
            .map(|deed| format!("{deed}\n{}\n", run(deed)))
            .concat()
    };
    let [here, away] = HERE_AND_AWAY.map(report);
    assert_eq!(away, here.replace("on localhost", "on b"));
    insta::assert_snapshot!(here);
}

#[test]
fn a_failure_after_finalize_lets_the_others_finish() {
    let sandbox = Sandbox::new();
    let ending = "init; ask finalize; [ $PMI_RANK = 1 ] && exit 5; sleep 0.3; echo saved";
    sandbox.write("rank", format!("{PMI}{ending}"));
    let errors = sandbox.failure("mpiexec -hosts localhost:2 -print-all-exitcodes rank >out");
    insta::assert_snapshot!(errors, @r"
    5 mpiexec: rank 1 (rank on localhost) exited with status 5
    mpiexec: wait statuses on localhost: 0,1280
    ");
    assert_eq!(sandbox.output("cat out"), "saved\n");
}

#[test]
fn a_check_says_which_ranks_it_misses() {
    let sandbox = Sandbox::new();
    let claim = "ask get_my_kvsname; ask put ${reply##* } key=PMI_library value=oxmpi";
    sandbox.write(
        "ours",
        format!("{PMI} init; {claim}; ask barrier_in; ask finalize"),
    );
    sandbox.write(
        "theirs",
        format!("{PMI} init; ask barrier_in; ask finalize"),
    );
    let jobs = [
        "--check -n 2 ours",
        "-n 2 theirs",
        "--check -n 2 theirs",
        "--check --profile -n 1 ours : -n 2 theirs 2>&1 | sed -n 1p >&2",
        "--check -n 1 true",
    ];
    let report = |hosts| {
        jobs.map(|job| {
            format!(
                "{job}\n{}\n",
                sandbox.failure(&format!("mpiexec {hosts} {job}"))
            )
        })
        .concat()
    };
    let [here, away] = HERE_AND_AWAY.map(report);
    assert_eq!(here, away);
    insta::assert_snapshot!(here);
}

#[test]
fn survivors_can_be_kept_and_told() {
    let sandbox = Sandbox::new();
    let life = r#"trap 'told=yes' USR1; init; ask barrier_in; [ $PMI_RANK = 1 ] && exit 6
        until [ $told ]; do (trap '' USR1; sleep 0.05); done 2>/dev/null
        ask barrier_in; ask get_my_kvsname; ask get ${reply##* } key=PMI_dead_processes
        echo ${reply##* }; ask finalize"#;
    sandbox.write("rank", format!("{PMI}{life}"));
    for hosts in HERE_AND_AWAY {
        let script = format!("mpiexec {hosts} -n 3 -disable-auto-cleanup rank || echo $?");
        assert_eq!(sandbox.output(&script), "value=1\nvalue=1\n6\n");
    }
}

#[test]
fn a_time_limit_ends_the_job() {
    let script = "MPIEXEC_TIMEOUT=0.2 mpiexec -n 2 sleep 999";
    assert_eq!(
        Sandbox::new().failure(script),
        "255 mpiexec: the job timed out after 0.2 s"
    );
}

#[test]
fn signals_are_forwarded_and_a_second_one_kills() {
    let sandbox = Sandbox::new();
    let traps = "trap 'echo USR1' USR1; trap 'echo TERM' TERM";
    sandbox.write(
        "rank",
        format!("#!/bin/bash\n{traps}; echo $$; while :; do sleep 0.05 & wait; done"),
    );
    for hosts in HERE_AND_AWAY {
        let mut job = sandbox.start(&format!("mpiexec {hosts} -n 2 rank"));
        let ranks = [job.read_pid(), job.read_pid()];
        for (signal, name) in [(Signal::SIGUSR1, "USR1"), (Signal::SIGTERM, "TERM")] {
            kill(job.pid, signal).unwrap();
            assert_eq!([job.read_line(), job.read_line()], [name; 2]);
        }
        std::thread::sleep(std::time::Duration::from_millis(300));
        kill(job.pid, Signal::SIGTERM).unwrap();
        assert_eq!(job.status(), Some(143));
        assert_eq!(ranks.map(state), ['X'; 2]);
    }
}

#[test]
fn stopping_mpiexec_stops_its_ranks() {
    let sandbox = Sandbox::new();
    for hosts in HERE_AND_AWAY {
        let rank = "sh -c 'echo $$; exec sleep 999'";
        let mut job = sandbox.start(&format!("env --default-signal mpiexec {hosts} -n 1 {rank}"));
        let both = [job.pid, job.read_pid()];
        for (signal, wanted) in [(Signal::SIGTSTP, 'T'), (Signal::SIGCONT, 'S')] {
            kill(job.pid, signal).unwrap();
            eventually(|| both.map(state) == [wanted; 2]);
        }
        kill(job.pid, Signal::SIGINT).unwrap();
        assert_eq!(job.status(), Some(130));
    }
}

/// Prints the ids of its node, itself, and a program that it wraps.
const WRAPPER: &str = "sleep 999 & printf '%s\\n' $PPID $$ $!; wait";

#[test]
fn nothing_outlives_a_killed_launcher() {
    let sandbox = Sandbox::new();
    sandbox.write("wrapper", WRAPPER);
    for hosts in HERE_AND_AWAY {
        let mut job = sandbox.start(&format!("mpiexec {hosts} -n 2 wrapper"));
        let pids = [(); 6].map(|()| job.read_pid());
        kill(job.pid, Signal::SIGKILL).unwrap();
        eventually(|| pids.map(state) == ['X'; 6]);
    }
}

#[test]
fn nothing_outlives_a_killed_proxy() {
    let sandbox = Sandbox::new();
    sandbox.write("wrapper", WRAPPER);
    let mut job = sandbox.start("mpiexec -launcher fork -hosts a wrapper 2>errors");
    let pids = [(); 3].map(|()| job.read_pid());
    kill(pids[0], Signal::SIGKILL).unwrap();
    assert_eq!(job.status(), Some(255));
    eventually(|| pids.map(state) == ['X'; 3]);
    assert!(
        sandbox
            .output("cat errors")
            .starts_with("mpiexec: lost the proxy on a")
    );
}

/// This host, and a chain of two proxies.
const EVERYWHERE: &str = "env OXMPI_LAUNCH_WIDTH=1 mpiexec -launcher fork -hosts localhost,a,b";

const AWAIT_GO: &str = "until [ -e go ]; do sleep 0.05; done";

#[test]
fn what_a_successful_job_leaves_running_runs_to_its_end() {
    let sandbox = Sandbox::new();
    let work = format!("{AWAIT_GO}; echo late $PMI_RANK; echo later >&2; touch $1.$PMI_RANK");
    let rank = format!("work() {{ {work}; }}; work quiet >/dev/null 2>&1 & $1 work loud &");
    sandbox.write("rank", rank);
    let has = |name: &str| (0..3).all(|rank| sandbox.path(&format!("{name}.{rank}")).exists());

    sandbox.output(&format!("{EVERYWHERE} rank true; touch go"));
    eventually(|| has("quiet"));

    // These hold the ranks' pipes. The shell's output ends when they do.
    let printed = sandbox.sorted(&format!("rm go; {EVERYWHERE} rank 2>errors; touch go"));
    assert_eq!(printed, "late 0|late 1|late 2");
    assert!(has("loud"));
    assert_eq!(sandbox.output("cat errors"), "later\n".repeat(3));
}

#[test]
fn what_is_left_running_survives_the_reader_of_its_output() {
    let sandbox = Sandbox::new();
    sandbox.write("rank", format!("({AWAIT_GO}; seq 1000000 && touch done) &"));
    sandbox.output("mpiexec rank | true; touch go");
    eventually(|| sandbox.path("done").exists());
}

#[test]
fn nothing_outlives_a_failed_job() {
    let sandbox = Sandbox::new();
    // The last rank fails after the others have ended.
    let rest = format!("[ $PMI_RANK = 2 ] || exit 0; {AWAIT_GO}; exit 3");
    for redirection in ["", ">/dev/null 2>&1"] {
        sandbox.write(
            "rank",
            format!("sleep 999 {redirection} & printf '%s\\n' $$ $!; {rest}"),
        );
        for options in ["", "-disable-auto-cleanup"] {
            sandbox.output("rm -f go");
            let mut job = sandbox.start(&format!("{EVERYWHERE} {options} rank"));
            let pids = [(); 6].map(|()| job.read_pid());
            eventually(|| pids.iter().filter(|&&pid| state(pid) == 'X').count() == 2);
            sandbox.write("go", "");
            assert_eq!(job.status(), Some(3));
            eventually(|| pids.map(state) == ['X'; 6]);
        }
    }
}
