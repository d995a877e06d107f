//! Deadlock reports, jobs that must be left alone, `oxmpi status`, and crashes.
//!
//! The jobs mostly sleep, so each test runs its own side by side.

use std::fs;
use std::io::Write;
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use oxmpi_test_support::{Hosts, Workshop, output, require, root};
use tempfile::TempDir;

/// Long enough for a deadlock to be reported, if one were going to be.
const STILLNESS: Duration = Duration::from_secs(3);

/// Two hosts, which are both this one.
const APART: &str = "-launcher fork -iface lo -localhost 127.0.0.1 -hosts a,b";

/// An installation, and a folder with the compiled programs.
struct Lab {
    workshop: Workshop,
    stall_time: &'static str,
}

/// A running bash script, in an empty folder of its own.
struct Job {
    child: Child,
    folder: TempDir,
}

impl Lab {
    /// Compiles one of `abi/tests/programs`, and puts it on the scripts' path.
    fn with(name: &str) -> Option<Self> {
        let workshop = Workshop::empty()?;
        workshop.compile(format!("abi/tests/programs/{name}.c"), "-O0", name);
        // On a busy machine, a brief stall must not get a report of its own.
        let stall_time = if name == "slow" { "1" } else { "100" };
        Some(Self {
            workshop,
            stall_time,
        })
    }

    fn start(&self, script: &str) -> Job {
        let folder = TempDir::new().unwrap();
        let file = |name| fs::File::create(folder.path().join(name)).unwrap();
        let (bin, programs) = (
            self.workshop.prefix.join("bin"),
            self.workshop.folder.path(),
        );
        let path = format!(
            "{}:{}:{}",
            bin.display(),
            programs.display(),
            std::env::var("PATH").unwrap()
        );
        let mut command = Command::new("timeout");
        command.args(["200", "bash", "-c", &format!("ulimit -c 0\n{script}")]);
        command
            .env("PATH", path)
            .env("PROGRAMS", root().join("abi/tests/programs"));
        command
            .env("OXMPI_STALL_TIME", self.stall_time)
            .env("OXMPI_IFACE", "lo")
            .current_dir(folder.path());
        let child = command
            .stdin(Stdio::piped())
            .stdout(file("out"))
            .stderr(file("errors"))
            .spawn()
            .unwrap();
        Job { child, folder }
    }

    /// Each script, followed by what it printed.
    fn transcript(&self, scripts: &[impl AsRef<str>]) -> String {
        let jobs = Vec::from_iter(
            scripts
                .iter()
                .map(|it| (it.as_ref(), self.start(it.as_ref()))),
        );
        let parts = jobs
            .into_iter()
            .map(|(script, job)| format!("$ {script}\n{}", job.finish()));
        parts.collect::<Vec<_>>().join("\n")
    }
}

impl Job {
    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.folder.path().join(name)).unwrap()
    }

    fn wait_for(&self, name: &str, text: &str) {
        let start = Instant::now();
        while !self.read(name).contains(text) {
            assert!(
                start.elapsed().as_secs() < 150,
                "no {text:?} in {name}: {}",
                self.read("errors")
            );
            sleep(Duration::from_millis(50));
        }
    }

    fn go(&mut self) {
        fs::write(self.folder.path().join("go"), "").unwrap();
        let _ = self.child.stdin.as_mut().unwrap().write_all(b"\n");
    }

    fn finish(mut self) -> String {
        let code = self.child.wait().unwrap().code().unwrap_or(-1);
        let host = fs::read_to_string("/proc/sys/kernel/hostname").unwrap();
        let text = format!("{}{}exit {code}\n", self.read("out"), self.read("errors"));
        text.replace(&format!(" on {})", host.trim()), " on HOST)")
    }
}

fn deadlocks(cases: &[(usize, &str)]) -> Option<String> {
    let script = |(ranks, case): &(usize, &str)| format!("mpiexec -n {ranks} stuck {case}");
    Some(Lab::with("stuck")?.transcript(&Vec::from_iter(cases.iter().map(script))))
}

#[test]
fn each_way_to_wait_is_reported() {
    let Some(reports) = deadlocks(&[
        (8, "ring"),
        (3, "wrong_tag"),
        (2, "wrong_communicator"),
        (2, "long_send"),
        (2, "synchronous_send"),
        (2, "no_credit"),
        (2, "buffered_send"),
        (2, "partitioned"),
        (4, "wait_all"),
        (2, "wait_any"),
        (4, "skipped_barrier"),
        (4, "skipped_in_area"),
        (3, "creation"),
        (2, "finalized_peer"),
        (2, "locks"),
        (2, "epochs"),
        (2, "file"),
        (2, "multiple_threads"),
        (2, "funneled_threads"),
        (1, "spawned"),
        (1, "spawned_and_gone"),
    ]) else {
        return;
    };
    insta::assert_snapshot!(reports);
}

#[test]
fn a_rank_that_has_slept_for_long_is_woken_to_answer() {
    let Some(lab) = Lab::with("stuck") else {
        return;
    };
    let jobs = ["", "env -u PMI_WATCH"].map(|wrapper| {
        lab.start(&format!(
            "mpiexec -n 3 {wrapper} stuck multiple_threads_late"
        ))
    });
    for report in jobs.map(|job| job.finish()) {
        let is_whole =
            report.contains("deadlock: no rank") && report.contains("another thread: in MPI_Recv");
        assert!(is_whole && report.ends_with("exit 1\n"), "{report}");
    }
}

#[test]
fn deadlocks_are_found_across_hosts_and_without_our_launcher() {
    let Some(lab) = Lab::with("stuck") else {
        return;
    };
    insta::assert_snapshot!(lab.transcript(&[
        format!("mpiexec {APART} -n 4 stuck skipped_in_area"),
        format!("mpiexec {APART} -n 2 stuck locks"),
        format!("mpiexec {APART} -n 2 stuck epochs"),
        "stuck ring".into(),
        // As under srun, which gives no page.
        "mpiexec -n 3 env -u PMI_WATCH stuck wrong_tag".into(),
    ]));
}

#[test]
fn every_network_s_counts_come_out_even() {
    let Some(lab) = Lab::with("stuck") else {
        return;
    };
    let libraries = output(Command::new("/sbin/ldconfig").arg("-p"));
    let has = |library: &str| require(libraries.contains(library), library).is_some();
    let networks = [
        ("tcp", ""),
        ("udp", ""),
        ("ucx", "libucp.so.0"),
        ("ofi", "libfabric.so.1"),
    ];
    let start = |(name, _)| {
        let script = format!("OXMPI_TRANSPORT_INCLUDE={name} mpiexec -n 3 stuck after_traffic");
        (name, lab.start(&script))
    };
    let jobs = Vec::from_iter(networks.into_iter().filter(|it| has(it.1)).map(start));
    for (name, job) in jobs {
        let report = job.finish();
        let is_found =
            report.contains("mpiexec: deadlock") && report.contains("rank 2: in MPI_Send");
        assert!(is_found && report.ends_with("exit 1\n"), "{name}: {report}");
    }
}

#[test]
fn the_place_is_the_program_s_own_in_each_language() {
    let Some(lab) = Lab::with("stuck") else {
        return;
    };
    let first_line = |build: &str| {
        format!("{build} -o it && ./it ring 2>&1 | grep -o 'rank 0: in .*' | sed 's/0x.*/0x/'")
    };
    let mut scripts = vec![
        first_line("mpicc -g -gz -O1 $PROGRAMS/stuck.c"),
        first_line("mpicc $PROGRAMS/stuck.c"),
        first_line("mpicc -s $PROGRAMS/stuck.c"),
        first_line("mpicc_abi -g -no-pie $PROGRAMS/stuck.c"),
        first_line("mpicxx -g $PROGRAMS/stuck.cc"),
    ];
    let has_fortran = Command::new("gfortran").arg("--version").output().is_ok();
    if require(has_fortran, "gfortran").is_none() {
        return;
    }
    // Its runtime's crash handler takes SIGQUIT and SIGXCPU, which must not prevent the report.
    scripts.push(first_line("mpifort -g $PROGRAMS/stuck.f90"));
    insta::assert_snapshot!(lab.transcript(&scripts));
}

#[test]
fn a_job_that_could_go_on_does() {
    let Some(lab) = Lab::with("slow") else { return };
    let thread = Some("uncertain because of rank 0: another thread may still call MPI");
    let cases = [
        ("sleeping", None),
        ("computing", None),
        ("reading", None),
        ("polling", None),
        ("stopped", None),
        ("multiple_sleeping", thread),
        ("single_sleeping", thread),
        ("multiple_interrupted", Some("a handler of SIGINT may")),
        ("handler_sends", Some("a handler of SIGUSR1 may")),
        ("handler_of_quit_sends", Some("a handler of SIGQUIT may")),
        ("multiple_shared_semaphore", thread),
        (
            "generalized",
            Some("uncertain because of rank 0: a generalized request"),
        ),
    ];
    let places = [
        "mpiexec -n 2".into(),
        format!("mpiexec {APART} -n 2"),
        "mpiexec -n 2 env -u PMI_WATCH".into(),
    ];
    let mut jobs = Vec::new();
    for launch in &places {
        jobs.extend(cases.map(|(case, doubt)| (format!("{launch} slow {case}"), doubt)));
    }
    let mut jobs = Vec::from_iter(
        jobs.iter()
            .map(|(script, doubt)| (script, doubt, lab.start(script))),
    );
    for (_, doubt, job) in &jobs {
        job.wait_for("out", "ready");
        job.wait_for("errors", doubt.unwrap_or_default());
    }
    sleep(STILLNESS);
    jobs.iter_mut().for_each(|it| it.2.go());
    for (script, doubt, job) in jobs {
        let text = job.finish();
        let reports = text.matches("every rank has been waiting").count();
        assert!(
            text.starts_with("ready\nok\n") && text.ends_with("exit 0\n"),
            "{script}: {text}"
        );
        assert!(
            reports == doubt.iter().count() && !text.contains("deadlock"),
            "{script}: {text}"
        );
    }
}

/// Requires each script's job to be ended for a deadlock.
fn all_deadlock(lab: &Lab, scripts: &[String]) {
    let jobs = Vec::from_iter(scripts.iter().map(|it| (it, lab.start(it))));
    for (script, job) in jobs {
        let text = job.finish();
        let is_ended = text.contains("mpiexec: deadlock") && text.ends_with("exit 1\n");
        assert!(is_ended, "{script}: {text}");
    }
}

#[test]
fn idle_openmp_workers_hide_no_deadlock_and_a_working_one_is_waited_for() {
    let Some(lab) = Lab::with("slow") else { return };
    let script = |policy: &str, case: &str| {
        format!(
            "mpicc -fopenmp $PROGRAMS/openmp.c -o it && OMP_WAIT_POLICY={policy} mpiexec -n 1 ./it {case}"
        )
    };
    let mut working = lab.start(&script("active", "working"));
    all_deadlock(
        &lab,
        &[
            script("passive", "after"),
            script("passive", "inside"),
            script("active", "after"),
        ],
    );
    working.wait_for("errors", "another thread may still call MPI");
    working.go();
    assert!(working.finish().ends_with("exit 0\n"));
}

#[test]
fn python_s_handler_is_a_doubt_only_while_its_main_thread_could_run() {
    let Some(lab) = Lab::with("slow") else { return };
    let has_python = lab.start("python3 -c 'import ctypes'").finish() == "exit 0\n";
    if require(has_python, "python3").is_none() {
        return;
    }
    let library = lab.workshop.prefix.join("lib/libmpi.so.12");
    let script = |case| {
        let library = library.display();
        format!("mpiexec -n 1 python3 $PROGRAMS/service.py {library} {case}")
    };
    let service = lab.start(&script("until_interrupted"));
    all_deadlock(&lab, &[script("stuck")]);
    service.wait_for("errors", "a handler of SIGINT may still run");
    output(Command::new("bash").args(["-c", &format!("kill -INT {}", service.read("pid"))]));
    assert!(service.finish().ends_with("exit 0\n"));
}

#[test]
fn a_thread_that_computes_is_not_even_reported() {
    let Some(lab) = Lab::with("slow") else { return };
    let mut job = lab.start("OXMPI_STALL_TIME=3 mpiexec -n 2 slow multiple_computing");
    job.wait_for("out", "ready");
    sleep(2 * STILLNESS);
    job.go();
    assert_eq!(job.finish(), "ready\nok\nexit 0\n");
}

#[test]
fn an_open_port_and_a_connected_job_are_reported_once() {
    let Some(lab) = Lab::with("slow") else { return };
    let client = "until [ -L port ]; do sleep 0.1; done; mpiexec -n 2 slow client >/dev/null";
    let late = lab.start(&format!(
        "(until [ -e go ]; do sleep 0.1; done; {client}) & mpiexec -n 2 slow server"
    ));
    let early = lab.start(&format!(
        "({client}) & OXMPI_STALL_TIME=4 mpiexec -n 2 slow server"
    ));
    for (mut job, doubt) in [
        (late, "rank 0: another job may still connect"),
        (early, "uncertain"),
    ] {
        job.wait_for("errors", doubt);
        sleep(STILLNESS);
        job.go();
        let text = job.finish();
        assert!(
            text.starts_with("ready\nok\n") && text.ends_with("exit 0\n"),
            "{text}"
        );
        assert_eq!(
            text.matches("every rank has been waiting").count(),
            1,
            "{text}"
        );
    }
}

#[test]
fn a_message_on_a_link_that_loses_it_for_a_while_is_waited_for() {
    let Some(hosts) = Hosts::up(2) else { return };
    hosts.build("abi/tests/programs/slow.c");
    // The launchers' own messages are short, and still pass.
    let script = r#"
        for name in tcp udp; do
            mkdir $name
            (cd $name; OXMPI_TRANSPORT_INCLUDE=$name OXMPI_STALL_TIME=1 OXMPI_LINK_TIMEOUT=200 \
                mpiexec -hosts host1,host2 -n 2 ../slow in_flight >out 2>errors) &
            until grep -qs ready $name/out; do sleep 0.1; done
        done
        printf '%s\n' 'table inet loss {' 'chain input {' 'type filter hook input priority 0; ip length > 1000 drop' } } >rules
        ssh host2 $(command -v nft) -f $PWD/rules
        touch tcp/go udp/go
        for name in tcp udp; do until grep -q uncertain $name/errors; do sleep 0.1; done; done
        ssh host2 $(command -v nft) flush ruleset
        wait
        grep -h uncertain */errors; cat */out"#;
    let doubt = "  uncertain because of rank 0: data that was sent is still on the network\n";
    assert_eq!(
        hosts.run(script),
        doubt.repeat(2) + &"ready\nok\n".repeat(2)
    );
}

#[test]
fn a_setting_or_a_debugger_leaves_a_deadlock_running() {
    let Some(lab) = Lab::with("stuck") else {
        return;
    };
    let until = |text| {
        format!(" & until grep -q '{text}' errors; do sleep 0.1; done; sleep 2; kill -KILL $!")
    };
    let mut scripts = vec![
        format!(
            "OXMPI_DEADLOCK=report mpiexec -n 2 stuck ring{}",
            until("cycle")
        ),
        "OXMPI_DEADLOCK=off mpiexec -n 2 stuck ring & sleep 5; kill -KILL $!".into(),
        "OXMPI_DEADLOCK=maybe mpiexec -n 2 stuck ring".into(),
    ];
    let can_trace = Command::new("strace")
        .args(["-o", "/dev/null", "true"])
        .status();
    if require(can_trace.is_ok_and(|it| it.success()), "strace").is_none() {
        return;
    }
    scripts.push(format!(
        "OXMPI_STALL_TIME=1 mpiexec -n 1 strace -o /dev/null stuck ring{}",
        until("uncertain")
    ));
    insta::assert_snapshot!(lab.transcript(&scripts));
}

#[test]
fn a_status_shows_each_rank_and_disturbs_none() {
    let Some(lab) = Lab::with("slow") else { return };
    let show = |launch: &str, case: &str, settled: &str| {
        format!(
            "{launch} slow {case} >printed & \
             until oxmpi status $! 2>&1 | tee status | grep -c '{settled}' >/dev/null; do sleep 0.1; done; \
             sed 's/^job [0-9]*/job PID/' status; touch go; wait; cat printed"
        )
    };
    insta::assert_snapshot!(lab.transcript(&[
        show("mpiexec -n 2", "sleeping", "in MPI_Recv at"),
        show(
            &format!("timeout 100 mpiexec {APART} -n 2"),
            "stopped",
            "waits for a message from rank 1"
        ),
        "oxmpi status 4194305".into(),
        "oxmpi status $$ 2>&1 | sed 's/[0-9]\\+/PID/'".into(),
        // A busy machine may need longer to get rank 1 to sleep.
"for limit in 2 8 32; do mpiexec -timeout $limit -n 2 slow sleeping >printed 2>&1; status=$?; \
             grep -q waits printed && break; done; sed 's/[0-9]* s;/N s;/' printed; exit $status".into(),
    ]));
}

#[test]
fn another_user_gets_no_status() {
    let Some(lab) = Lab::with("slow") else { return };
    let other = "setpriv --reuid=65534 --regid=65534 --clear-groups";
    let works = lab
        .start(&format!("{other} /usr/bin/python3 -c ''"))
        .finish()
        == "exit 0\n";
    if require(works, "root, setpriv and python3").is_none() {
        return;
    }
    let ask = "import socket, sys; s = socket.socket(socket.AF_UNIX); s.connect(chr(0) + sys.argv[1]); print(s.recv(99))";
    let script = format!(
        "mpiexec -n 2 slow sleeping >printed & until grep -qs ready printed; do sleep 0.1; done
         cp $(which oxmpi) .; chmod 755 . oxmpi; {other} ./oxmpi status $! 2>&1 | sed 's/[0-9]\\+/PID/'
         {other} /usr/bin/python3 -c '{ask}' $(grep -o -m1 \"oxmpi-status-$!-.*\" /proc/net/unix)
         touch go; wait $!"
    );
    let refusals = "oxmpi: process PID belongs to another user\nb''\nexit 0\n";
    assert_eq!(lab.start(&script).finish(), refusals);
}

#[test]
fn a_crash_is_named_with_its_last_call() {
    let Some(lab) = Lab::with("stuck") else {
        return;
    };
    insta::assert_snapshot!(lab.transcript(&[
        "mpiexec -n 3 stuck crash_inside".into(),
        format!("mpiexec {APART} -n 4 stuck crash_after"),
    ]));
}

#[test]
fn a_handler_may_ask_and_abort_and_is_told_of_other_calls() {
    let Some(lab) = Lab::with("handlers") else {
        return;
    };
    insta::assert_snapshot!(lab.transcript(&[
        "mpiexec -n 2 handlers ask",
        "mpiexec -n 2 handlers ask threads",
        "mpiexec -n 2 handlers ask_and_crash",
        "mpiexec -n 2 handlers send",
        "mpiexec -n 2 handlers send threads",
        "mpiexec -n 2 handlers tool",
        "mpiexec -n 2 handlers ask locked_stream 2>/dev/null",
        "mpiexec --profile -n 2 handlers ask 2>&1 | head -n 2",
    ]));
}
