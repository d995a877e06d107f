//! GASNet allows one node in a process, so each test starts a job.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::Command;

use oxmpi_bootstrap::Bootstrap;
use oxmpi_test_support::{finish, prefix};
use oxmpi_transport_gasnet::{Gasnet, launcher};
use oxmpi_transport_mock::trial::{Program, built, has_sdk, headers};
use oxmpi_transport_testkit::conform_rank;
use tempfile::TempDir;

const RANKS: usize = 3;
const LIBRARY: &str = "OXMPI_GASNET_LIBRARY";

/// The shim that is under test: the SDK's, or one that is built against the mock.
struct Shim {
    file: PathBuf,
    _folder: TempDir,
}

impl Shim {
    fn new() -> Self {
        let _folder = TempDir::new().unwrap();
        if has_sdk() {
            let file = std::env::var_os(LIBRARY).unwrap().into();
            return Self { file, _folder };
        }
        let file = _folder.path().join("liboxmpi_gasnet.so");
        let mut compiler = Command::new("cc");
        compiler.args([
            "-shared",
            "-fPIC",
            "-Wall",
            "-Werror",
            "-Imock/include",
            "shim/shim.c",
        ]);
        let (status, text) = finish(
            compiler
                .arg(built("libgasnet_mock.so"))
                .arg("-o")
                .arg(&file),
        );
        assert_eq!(status, 0, "{text}");
        Self { file, _folder }
    }

    /// With an SDK, the installation's `mpiexec` is GASNet's launcher, which is detected.
    fn launch(&self, program: &Program, argument: &str) -> Command {
        let mut job = program.launch(&format!("-n {RANKS}"));
        job.arg(argument).env(LIBRARY, &self.file);
        job.env("OXMPI_TRANSPORT_INCLUDE", "gasnet");
        job.envs((!has_sdk()).then_some(("OXMPI_GASNET_LAUNCH", "1")));
        job
    }
}

fn conform_as_rank(mut launcher: Box<dyn Bootstrap>) {
    let (rank, size) = (launcher.rank(), launcher.size());
    let card = |rank: usize| vec![rank as u8; rank * 20_000];
    launcher.put("card", &card(rank)).unwrap();
    launcher.barrier().unwrap();
    for other in 0..size {
        assert!(launcher.get(other, "card").unwrap() == card(other));
    }
    conform_rank(&Gasnet, rank, size, 1, || launcher.barrier().unwrap());
    println!("rank {rank} conforms");
}

/// It starts itself again as each rank.
#[test]
fn it_conforms() {
    if let Some(launcher) = launcher().unwrap() {
        return conform_as_rank(launcher);
    }
    let (shim, own) = (Shim::new(), std::env::current_exe().unwrap());
    let command = |launcher: &[&OsStr]| {
        let mut command = Command::new("timeout");
        command.arg("120s").args(launcher).arg(&own);
        command.args(["--exact", "it_conforms", "--nocapture"]);
        command.env(LIBRARY, &shim.file);
        command
    };
    let endings = if has_sdk() {
        let mpiexec = prefix().unwrap().join("bin/mpiexec");
        let ranks = RANKS.to_string();
        let job = || command(&[mpiexec.as_ref(), "-n".as_ref(), ranks.as_ref()]);
        ["0", "0.05"]
            .map(|loss| finish(job().env("GASNET_FAULT_RATE", loss)))
            .to_vec()
    } else {
        let rank = |rank: usize| {
            let mut command = command(&[]);
            command
                .env("PMI_RANK", rank.to_string())
                .env("PMI_SIZE", RANKS.to_string());
            command.env("OXMPI_TEST_MOCK_JOB", &shim.file);
            std::thread::spawn(move || finish(command.env("OXMPI_GASNET_LAUNCH", "1")))
        };
        let ranks: Vec<_> = (0..RANKS).map(rank).collect();
        ranks.into_iter().map(|rank| rank.join().unwrap()).collect()
    };
    for (status, text) in endings {
        assert!(status == 0 && text.contains("conforms"), "{status}: {text}");
    }
}

#[test]
fn a_job_ends_as_its_ranks_ask() {
    let Some(program) = Program::build("tests/endings.c", &[]) else {
        return;
    };
    let shim = Shim::new();
    for (way, expected, words) in [
        ("linger", 3, "rank 1 ran its exit handler"),
        ("abort", 7, "MPI_Abort"),
        ("desert", 1, "rank 1 exited without calling MPI_Finalize"),
    ] {
        let (status, text) = finish(&mut shim.launch(&program, way));
        assert!(
            status == expected && text.contains(words),
            "{way}: {status}: {text}"
        );
    }
}

#[test]
fn signals_are_left_to_the_program_unless_the_user_says_otherwise() {
    let Some(program) = Program::build("../transport-tagged/testkit/programs/guest.c", &[]) else {
        return;
    };
    let shim = Shim::new();
    let mut job = program.launch("-n 2");
    job.env(LIBRARY, &shim.file)
        .env("OXMPI_TRANSPORT_INCLUDE", "gasnet");
    job.envs((!has_sdk()).then_some(("OXMPI_GASNET_LAUNCH", "1")));
    let (status, text) = finish(&mut job);
    assert!(status == 0 && !text.contains("is taken"), "{text}");
    let (_, text) = finish(job.env("GASNET_NO_CATCH_SIGNAL", "SIGSEGV"));
    assert!(text.contains("signal 4 is taken"), "{text}");
}

#[test]
fn a_deadlock_is_found() {
    // GASNet's own launcher does not watch its job.
    let source = "../abi/tests/programs/stuck.c";
    let Some(program) = Program::build(source, &["-pthread".as_ref()]).filter(|_| !has_sdk())
    else {
        return;
    };
    let (status, text) = finish(&mut Shim::new().launch(&program, "after_traffic"));
    assert!(status == 1 && text.contains("deadlock: no rank"), "{text}");
}

#[test]
fn spawning_is_refused_clearly() {
    let Some(program) = Program::build("tests/endings.c", &[]) else {
        return;
    };
    let shim = Shim::new();
    let mut job = shim.launch(&program, "spawn");
    let (status, text) = finish(&mut job);
    assert!(
        status != 0 && text.contains("GASNet started this job, and cannot spawn"),
        "{text}"
    );
    for transports in ["gasnet", "shm,gasnet"].into_iter().filter(|_| !has_sdk()) {
        job.env("OXMPI_TRANSPORT_INCLUDE", transports);
        let (status, text) = finish(job.env("OXMPI_GASNET_LAUNCH", "0"));
        assert!(
            status != 0 && text.contains("connecting need another transport"),
            "{text}"
        );
    }
}

fn guest(shim: &Shim) -> Option<Program> {
    let include = headers(env!("CARGO_MANIFEST_DIR"));
    let (conduit, mock) = (include.join("udp-conduit"), built("libgasnet_mock.so"));
    let mut flags = ["-fPIC", "-DGASNET_SEQ", "-D_GNU_SOURCE", "-I"]
        .map(OsStr::new)
        .to_vec();
    flags.extend([
        include.as_os_str(),
        "-I".as_ref(),
        conduit.as_ref(),
        shim.file.as_ref(),
    ]);
    flags.extend((!has_sdk()).then_some(mock.as_os_str()));
    Program::build("tests/guest.c", &flags)
}

#[test]
fn it_joins_a_gasnet_that_the_application_started() {
    let shim = Shim::new();
    let Some(program) = guest(&shim) else { return };
    let (status, text) = finish(&mut shim.launch(&program, ""));
    let is_right = (0..RANKS).all(|rank| text.contains(&format!("ok {rank} of {RANKS}")));
    assert!(status == 0 && is_right, "{status}: {text}");
}

#[test]
fn each_failure_is_named_and_ends_the_job() {
    if has_sdk() {
        return eprintln!("skipped: only the mock can be made to fail");
    }
    let shim = Shim::new();
    let source = "../tests/cases/any_source_from_near_and_far.c";
    let (Some(host), Some(guest)) = (Program::build(source, &[]), guest(&shim)) else {
        return;
    };
    for (program, fault, error) in [
        (&host, "gasnet_init", "RESOURCE"),
        (&host, "gasnet_attach", "RESOURCE"),
        (&host, "gasnet_getNodeInfo", "RESOURCE"),
        (&host, "gasnet_AMRequestMedium3", "RESOURCE"),
        (&host, "gasnet_AMRequestMedium3:100", "RESOURCE"),
        (&host, "gasnet_AMReplyMedium3", "RESOURCE"),
        (&host, "gasnet_AMGetMsgSource:100", "BAD_ARG"),
        (&host, "gasnet_AMPoll:20", "RESOURCE"),
        (&guest, "gasnet_registerHandlers", "RESOURCE"),
        (&guest, "gasnet_barrier_wait", "RESOURCE"),
    ] {
        let (status, text) = finish(shim.launch(program, "").env("OXMPI_TEST_MOCK_FAIL", fault));
        let call = fault.split(':').next().unwrap();
        let is_named = text.contains(&format!("{call} failed: GASNET_ERR_{error}"));
        assert!(
            is_named && !matches!(status, 0 | 124),
            "{fault}: {status}: {text}"
        );
    }
}
