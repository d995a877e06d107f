//! MPI programs over the transport.

use std::process::Command;

use oxmpi_test_support::finish;
use oxmpi_transport_mock::trial::{Program, built, has_sdk};

const SOURCE: &str = "../tests/cases/any_source_from_near_and_far.c";

/// Two ranks on each of two hosts, which are both this one.
fn across_hosts(program: &Program) -> Command {
    let mut job = program.launch("-launcher fork -hosts one,two -ppn 2 -n 4");
    job.env("OXMPI_TRANSPORT_INCLUDE", "shm,mxm");
    job.envs((!has_sdk()).then(|| ("OXMPI_MXM_LIBRARY", built("libmxm_mock.so"))));
    job
}

#[test]
fn any_source_probes_and_communicators_work_across_shared_memory_and_mxm() {
    let Some(program) = Program::build(SOURCE, &[]) else {
        return;
    };
    let (status, text) = finish(across_hosts(&program).env("OXMPI_VERBOSE", "1"));
    assert!(
        status == 0 && text.lines().any(|line| line == "ok"),
        "{text}"
    );
    assert!(
        text.contains("rank 0: shm is chosen for the 2 rank(s)"),
        "{text}"
    );
    assert!(text.contains("rank 0: mxm is chosen for rank 2"), "{text}");
}

#[test]
fn a_failure_ends_the_job_and_a_missing_library_is_named() {
    let Some(program) = Program::build(SOURCE, &[]) else {
        return;
    };
    let mut job = across_hosts(&program);
    job.env("OXMPI_MXM_LIBRARY", built("libmxm_mock.so"));
    let (status, text) = finish(job.env("OXMPI_TEST_MOCK_FAIL", "mxm_req_send:20"));
    assert!(
        status == 1 && text.contains("mxm_req_send failed: MXM_ERR_IO_ERROR"),
        "{text}"
    );

    let (status, text) = finish(job.env("OXMPI_MXM_LIBRARY", "libnone.so"));
    assert!(
        status != 0 && text.contains("cannot load libnone.so"),
        "{text}"
    );
}

#[test]
fn signals_are_left_to_the_program_unless_the_user_says_otherwise() {
    let Some(program) = Program::build("../transport-tagged/testkit/programs/guest.c", &[]) else {
        return;
    };
    let mut job = program.launch("-launcher fork -hosts one,two -n 2");
    job.env("OXMPI_TRANSPORT_INCLUDE", "mxm");
    job.envs((!has_sdk()).then(|| ("OXMPI_MXM_LIBRARY", built("libmxm_mock.so"))));
    assert_eq!(finish(&mut job), (0, "started\n".into()));
    let (_, text) = finish(job.env("MXM_HANDLE_ERRORS", "bt"));
    assert!(text.contains("signal 4 is taken"), "{text}");
}

#[test]
fn a_deadlock_is_found() {
    let Some(program) = Program::build("../abi/tests/programs/stuck.c", &["-pthread".as_ref()])
    else {
        return;
    };
    let (status, text) = finish(across_hosts(&program).arg("after_traffic"));
    assert!(status == 1 && text.contains("deadlock: no rank"), "{text}");
}
