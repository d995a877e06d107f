//! `mpiexec --profile` on real jobs.

use std::fs;
use std::process::{Command, Output};

use oxmpi_test_support::{Hosts, output, prefix, root};
use serde_json::{Value, json};
use tempfile::TempDir;

const PROGRAM: &str = "abi/tests/programs/uneven.c";

/// A quarter of the time by which a rank is late, so that a busy machine changes nothing.
const NOTICEABLE: u64 = 100_000_000;

struct Run {
    output: Output,
    folder: TempDir,
}

impl Run {
    /// Runs `mpiexec` with these words in a folder that holds `./uneven`. `None` skips the test.
    fn new(compiler: &str, words: &str) -> Option<Self> {
        let (bin, folder) = (prefix()?.join("bin"), TempDir::new().unwrap());
        let mut compile = Command::new(bin.join(compiler));
        compile
            .arg(root().join(PROGRAM))
            .args(["-pthread", "-o", "uneven"]);
        output(compile.current_dir(&folder));
        let mut launch = Command::new(bin.join("mpiexec"));
        launch
            .args(["-timeout", "120", "-n", "4"])
            .args(words.split(' '));
        let output = launch.current_dir(&folder).output().unwrap();
        Some(Self { output, folder })
    }

    fn said(&self) -> &str {
        str::from_utf8(&self.output.stderr).unwrap()
    }

    fn read(&self, path: &str) -> Value {
        let bytes =
            fs::read(self.folder.path().join(path)).unwrap_or_else(|_| panic!("{}", self.said()));
        serde_json::from_slice(&bytes).unwrap()
    }

    fn figures(&self) -> Value {
        self.read("oxmpi-profile/oxmpi-profile.json")
    }
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().unwrap().iter()
}

fn count_of(figures: &Value, name: &str) -> Option<u64> {
    list(&figures["calls"]).find(|call| call["name"] == name)?["count"].as_u64()
}

#[track_caller]
fn check_waits(figures: &Value) {
    let has = |rank: u32, to: &str, waiter: u32| {
        let is_long = |it: &Value| it[0] == waiter && it[1].as_u64() > Some(NOTICEABLE);
        let mut waits = list(&figures["waits"]).filter(|it| it["rank"] == rank && it["to"] == to);
        let found = waits.find(|wait| list(&wait["longest"]).any(is_long));
        found.unwrap_or_else(|| {
            panic!(
                "{waiter} did not wait for {rank} to {to}: {}",
                figures["waits"]
            )
        })
    };
    has(1, "send", 0);
    has(3, "receive", 2);
    for waiter in 1..4 {
        has(0, "send", waiter);
    }
    for late in [0, 1, 3].map(|waiter| has(2, "arrive", waiter)) {
        let name =
            |table: &str, key: &str| &figures[table][late[key].as_u64().unwrap() as usize]["name"];
        assert_eq!(
            [name("calls", "call"), name("communicators", "communicator")],
            ["MPI_Allreduce", "solver"]
        );
    }
}

#[track_caller]
fn check_traffic(figures: &Value) {
    let traffic = &figures["traffic"];
    let each = |to: fn(u32) -> u32, count, bytes| {
        json!([0, 1, 2, 3].map(|from| [from, to(from), 1, count, bytes]))
    };
    assert_eq!(
        traffic["point_to_point"],
        each(|from| (from + 1) % 4, 2, 4008)
    );
    assert_eq!(traffic["one_sided"], each(|from| from ^ 2, 4, 300));
    let to_root = list(&traffic["collective"]).filter(|run| run[1] == 0);
    assert!(to_root.map(|run| run[4].as_u64().unwrap()).sum::<u64>() >= 12_000);
    assert_eq!(count_of(figures, "MPI_Sendrecv"), Some(8));
}

#[test]
fn each_kind_of_wait_is_put_down_to_the_late_rank() {
    let Some(run) = Run::new("mpicc", "--profile ./uneven waits") else {
        return;
    };
    assert!(run.output.status.success() && run.output.stdout.is_empty());
    assert!(
        run.said()
            .starts_with("mpiexec: profile of ./uneven waits: 4 ranks on 1 host")
    );
    check_waits(&run.figures());
}

#[test]
fn traffic_is_exact_on_both_abis_and_stops_while_paused() {
    for compiler in ["mpicc", "mpicc_abi"] {
        let Some(run) = Run::new(compiler, "--profile=a/b ./uneven traffic") else {
            return;
        };
        check_traffic(&run.read("a/b/oxmpi-profile.json"));
    }
}

#[test]
fn a_long_run_with_threads_keeps_its_totals_and_its_end() {
    let Some(run) = Run::new("mpicc", "--profile ./uneven many") else {
        return;
    };
    let counts =
        ["MPI_Comm_size", "MPI_Recv", "MPI_Initialized"].map(|name| count_of(&run.figures(), name));
    assert_eq!(counts, [Some(400_004), Some(1200), None]);

    let trace = run.read("oxmpi-profile/oxmpi-trace.json");
    let slices =
        Vec::from_iter(list(&trace["traceEvents"]).filter(|it| it["ph"] == "X" && it["pid"] == 1));
    let calls = slices
        .iter()
        .map(|slice| slice["args"]["calls"].as_u64().unwrap_or(1));
    assert!(slices.len() <= 32_768);
    assert_eq!(calls.sum::<u64>(), 100_000 + 600 + 4);
    assert_eq!(slices.chunk_by(|a, b| a["tid"] == b["tid"]).count(), 4);
}

#[test]
fn a_killed_job_gives_what_it_had() {
    let Some(run) = Run::new("mpicc", "--profile ./uneven crash") else {
        return;
    };
    assert_eq!(run.output.status.code(), Some(137));
    let figures = run.figures();
    assert!(list(&figures["ranks"]).all(|rank| rank["ending"] == "cut_short"));
    assert_eq!(count_of(&figures, "MPI_Sendrecv"), Some(4));
    assert!(count_of(&figures, "MPI_Recv").is_some());
}

#[test]
fn an_unwritable_folder_stops_the_start_and_a_job_without_mpi_has_no_profile() {
    let runs = ["--profile=uneven/out echo started", "--profile true"]
        .map(|words| Run::new("mpicc", words));
    let [Some(refused), Some(plain)] = runs else {
        return;
    };
    assert!(refused.output.stdout.is_empty());
    assert_eq!(
        [&refused, &plain].map(|run| run.output.status.code()),
        [Some(255), Some(0)]
    );
    assert_eq!(
        [refused.said(), plain.said()].concat(),
        "mpiexec: cannot write a profile in uneven/out: Not a directory (os error 20)\n\
         mpiexec: there is no profile: no rank started MPI with this oxmpi's library\n"
    );
}

#[test]
#[ignore = "heavy"]
fn hosts_whose_clocks_are_a_day_apart_agree() {
    let Some(hosts) = Hosts::up(3) else { return };
    hosts.build(PROGRAM);
    // Each proxy gets a clock of its own, and host3's starts below host2's.
    let figures = |scene: &str| {
        let text = hosts.run(&format!(
            r#"printf '#!/bin/sh\nexec unshare --time --fork --monotonic 86400 ssh "$@"\n' > skew
            chmod +x skew
            OXMPI_LAUNCH_WIDTH=1 mpiexec --profile=. -launcher-exec ./skew -n 4 -hosts host1,host2:2,host3 ./uneven {scene}
            cat oxmpi-profile.json"#
        ));
        serde_json::from_str::<Value>(&text).unwrap()
    };
    let waits = figures("waits");
    check_waits(&waits);
    assert!(
        list(&waits["hosts"])
            .skip(1)
            .all(|host| host["clock_error"] != 0)
    );
    assert!(waits["duration"].as_u64() < Some(300_000_000_000));
    check_traffic(&figures("traffic"));
}
