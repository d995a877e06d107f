use std::collections::HashSet;
use std::error::Error;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use oxmpi::{Comm, launch, launch_multiple, try_launch};
use oxmpi_test_support::{require_namespaces, root};

use crate::support::{outcome, output, tests, under_mpiexec};

/// Passes `value` round the ring, and gives the last rank's.
fn shift(world: &Comm, value: usize) -> oxmpi::Result<usize> {
    let (rank, size, mut got) = (world.rank(), world.size(), 0);
    world.sendrecv(
        &value,
        (rank + 1) % size,
        &mut got,
        (rank + size - 1) % size,
        0,
    )?;
    Ok(got)
}

/// Waits for a message that never comes.
fn hang(world: &Comm) -> Result<(), Box<dyn Error>> {
    Ok(world.recv_one::<u8>(oxmpi::Any, 99).map(drop)?)
}

fn failure(ranks: usize, body: impl FnOnce(&oxmpi::World) -> Result<(), Box<dyn Error>>) -> String {
    try_launch(ranks, body).unwrap_err().to_string()
}

fn is_alive(pid: &str) -> bool {
    std::fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

#[test]
fn ranks_are_processes_that_capture_values() {
    let (offset, mut ran_here) = (100, false);
    println!("before the launch");
    launch(4, |world| {
        ran_here = true;
        let last = (world.rank() + world.size() - 1) % world.size();
        assert_eq!(shift(world, offset + world.rank())?, offset + last);
        let pid = std::process::id() as usize;
        assert_ne!(shift(world, pid)?, pid);
        println!("rank {} of {}", world.rank(), world.size());
        Ok(())
    });
    println!("after the launch, which ran here: {ran_here}");
}

const RING: &str = "launch::ranks_are_processes_that_capture_values";

#[test]
fn output_is_captured_and_not_repeated() {
    assert!(!output(&mut tests(&[RING])).contains("rank 0"));
    let text = output(tests(&[RING]).arg("--show-output"));
    for once in [
        "running 1 test",
        "before the",
        "rank 0 of 4",
        "rank 3 of 4",
        "ran here: false",
    ] {
        assert_eq!(text.matches(once).count(), 1, "{once} in {text}");
    }
}

#[test]
fn each_launch_of_a_loop_gets_its_own_values() {
    for size in 1..=3 {
        let message = failure(size, |world| {
            Err(format!("{size} is {}", world.size()).into())
        });
        assert!(
            message.contains(&format!("failed: {size} is {size}")),
            "{message}"
        );
        launch(size, |world| {
            assert_eq!(world.size(), size);
            Ok(())
        });
    }
}

#[test]
#[should_panic(expected = "rank 2 panicked: the cat is out")]
fn a_panic_fails_the_test() {
    launch(3, |world| match world.rank() {
        2 => panic!("the {} is out", String::from("cat")),
        _ => hang(world),
    });
}

#[test]
#[should_panic(expected = "rank 1 failed: invalid digit")]
fn an_error_fails_the_test() {
    launch(2, |world| match world.rank() {
        1 => Ok("x".parse::<u8>().map(drop)?),
        _ => hang(world),
    });
}

#[test]
fn a_deadlock_is_reported_at_the_program_s_own_line() {
    let message = failure(2, |world| hang(world));
    let place = message
        .lines()
        .find(|line| line.contains("rank 0: in MPI_") || line.contains("ranks 0-1: in MPI_"));
    assert!(
        message.contains("deadlock") && place.is_some_and(|it| it.contains(" at launch.rs:")),
        "{message}"
    );
}

#[test]
fn a_death_is_named_and_leaves_no_process() {
    let message = failure(3, |world| {
        let child = Command::new("sleep").arg("600").spawn()?.id();
        eprintln!("pid {child}\npid {}", std::process::id());
        shift(world, shift(world, 0)?)?;
        match world.rank() {
            1 => std::process::abort(),
            _ => hang(world),
        }
    });
    assert!(
        message.contains("rank 1 (") && message.contains("SIGABRT"),
        "{message}"
    );
    let pids: Vec<_> = message
        .lines()
        .filter_map(|line| Some(line.split_once("pid ")?.1))
        .collect();
    assert_eq!(pids.len(), 6, "{message}");
    await_deaths(&pids);
}

fn await_deaths(pids: &[impl AsRef<str>]) {
    let start = Instant::now();
    while pids.iter().any(|pid| is_alive(pid.as_ref())) {
        assert!(
            start.elapsed() < Duration::from_secs(60),
            "a process is left"
        );
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[test]
fn the_job_dies_with_the_first_process() {
    const IS_VICTIM: &str = "OXMPI_TEST_VICTIM";
    if std::env::var_os(IS_VICTIM).is_some() {
        return launch(2, |_| {
            println!(
                "\npid {}\npid {}",
                std::process::id(),
                std::os::unix::process::parent_id()
            );
            std::thread::sleep(Duration::from_secs(600));
            Ok(())
        });
    }
    let mut command = tests(&["launch::the_job_dies_with_the_first_process"]);
    command
        .arg("--nocapture")
        .env(IS_VICTIM, "1")
        .stdout(Stdio::piped());
    let mut victim = command.spawn().unwrap();
    let lines = BufReader::new(victim.stdout.take().unwrap()).lines();
    let pids = lines.filter_map(|line| Some(line.ok()?.strip_prefix("pid ")?.to_owned()));
    let pids: Vec<_> = pids.take(4).collect();
    assert!(pids.len() == 4 && pids.iter().all(|pid| is_alive(pid)));
    victim.kill().unwrap();
    victim.wait().unwrap();
    await_deaths(&pids);
}

fn is_rank() -> bool {
    std::env::var_os("PMI_RANK").is_some()
}

#[test]
#[should_panic(expected = "ended before it got there")]
fn ranks_that_miss_the_launch_fail_it() {
    if !is_rank() {
        launch(2, |_| Ok(()));
    }
}

#[test]
#[should_panic(expected = "came to the one at")]
fn ranks_that_come_to_another_launch_fail_it() {
    if is_rank() {
        launch(2, |_| Ok(()));
    }
    launch(2, |_| Ok(()));
}

#[test]
fn a_loop_over_a_hash_set_runs_each_case() {
    // The second set is made after launches, which the ranks skip.
    for _ in 0..2 {
        for case in HashSet::<u32>::from_iter(0..5) {
            let message = failure(2, |_| Err(format!("case {case}").into()));
            let cases = message.matches("failed: case").count();
            let right = message.matches(&format!("failed: case {case}")).count();
            assert!(cases > 0 && right == cases, "{case}: {message}");
        }
    }
}

#[test]
#[should_panic(expected = "took the cases of its loop in another order")]
fn ranks_that_take_a_loop_in_another_order_fail_it() {
    let cases = if is_rank() { ["b", "a"] } else { ["a", "b"] };
    for case in cases {
        launch(2, |world| {
            Ok(world.allgather_vec(case.as_bytes()).map(drop)?)
        });
    }
}

#[test]
#[should_panic(expected = "asks for 3 ranks there, and the first process for 2")]
fn ranks_that_ask_for_another_size_fail_it() {
    launch(2 + usize::from(is_rank()), |_| Ok(()));
}

#[test]
#[should_panic(expected = "came there with another closure")]
fn ranks_that_bring_another_closure_fail_it() {
    // `failure` has one call of `try_launch` for both.
    let message = match is_rank() {
        true => failure(1, |_| Ok(())),
        false => failure(1, |world| hang(world)),
    };
    panic!("{message}");
}

#[test]
fn captures_may_differ_between_processes() {
    for turn in 0..3 {
        let (pid, now) = (std::process::id() + turn, Instant::now());
        let folder = tempfile::tempdir().unwrap();
        launch(2, |_| {
            assert!(pid > 0 && now <= Instant::now() && folder.path().exists());
            // A rank exits with no destructors run.
            Ok(std::fs::remove_dir(folder.path())?)
        });
    }
}

#[test]
fn misuse_is_refused() {
    let nested = failure(1, |_| {
        launch(1, |_| Ok(()));
        Ok(())
    });
    assert!(nested.contains("began during another"), "{nested}");
    let empty = failure(0, |_| Ok(()));
    assert!(
        empty.contains("cannot start: a job needs a rank"),
        "{empty}"
    );
    let elsewhere = std::thread::spawn(|| failure(1, |_| Ok(())))
        .join()
        .unwrap();
    assert!(elsewhere.contains("on the main thread"), "{elsewhere}");
}

#[test]
fn threads_may_call_under_launch_multiple() {
    launch_multiple(2, |world| {
        let (rank, size) = (world.rank(), world.size());
        let comm: &Comm<_> = world;
        std::thread::scope(|scope| {
            scope.spawn(|| comm.send(&7_u8, (rank + 1) % size, 0).unwrap());
            assert_eq!(comm.recv_one::<u8>(oxmpi::Any, 0)?.0, 7);
            Ok(())
        })
    });
}

#[test]
fn under_a_launcher_every_rank_runs_every_launch() {
    let both = [RING, "launch::threads_may_call_under_launch_multiple"];
    let text = output(under_mpiexec(3, &both).arg("--nocapture"));
    for (line, count) in [
        ("rank 2 of 3", 1),
        ("ran here: true", 3),
        ("ok. 2 passed", 3),
    ] {
        assert_eq!(text.matches(line).count(), count, "{line} in {text}");
    }
    let (succeeded, text) = outcome(&mut under_mpiexec(3, &["launch::a_panic_fails_the_test"]));
    assert!(
        !succeeded && text.contains("rank 2 panicked: the cat"),
        "{text}"
    );
}

#[test]
#[ignore = "heavy"]
fn it_runs_under_slurm() {
    if require_namespaces("slurmctld slurmd munged srun").is_none() {
        return;
    }
    let script = r#"srun --mpi=pmi2 -n 3 "$@"; srun --mpi=pmix -n 2 "$@"; salloc -Q -n 2 "$@""#;
    let ring = tests(&[RING]);
    let mut slurm = Command::new(root().join("tests/scripts/slurm.sh"));
    slurm
        .args(["bash", "-ec", script, "-"])
        .arg(ring.get_program())
        .args(ring.get_args());
    let text = output(slurm.arg("--nocapture"));
    for line in ["rank 2 of 3", "rank 1 of 2", "rank 3 of 4"] {
        assert_eq!(text.matches(line).count(), 1, "{line} in {text}");
    }
}

/// A doctest runs it.
#[test]
fn the_readme_has_a_short_program() {
    let (_, rest) = include_str!("../project-readme.md")
        .split_once("```rust\n")
        .unwrap();
    let (program, _) = rest.split_once("```").unwrap();
    assert!(program.contains("oxmpi::launch") && program.lines().count() <= 15);
}
