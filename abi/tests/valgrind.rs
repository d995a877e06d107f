//! Programs are clean under valgrind's memcheck and leak check, with no suppressions.

use oxmpi_test_support::Workshop;

const VALGRIND: &str = "valgrind -q --default-suppressions=no --leak-check=full --error-exitcode=9";

fn is_clean(source: &str, job: &str, arguments: &str) {
    let workshop = Workshop::with(&[source]);
    let Some(workshop) = workshop.and_then(|it| it.needing("hash valgrind", "valgrind")) else {
        return;
    };
    let program = source.rsplit('/').next().unwrap().trim_end_matches(".c");
    let printed = workshop.passes(&format!("{job} {VALGRIND} ./{program} {arguments}"));
    assert!(!printed.contains("=="), "{printed}");
}

#[test]
fn padding_that_a_rank_has_sent_does_not_taint_what_it_receives() {
    is_clean("abi/tests/programs/padding.c", "mpiexec -n 2", "");
}

#[test]
#[ignore = "heavy"]
fn random_programs_on_each_transport() {
    for (transport, threads) in [("shm", 2), ("tcp", 1), ("udp", 1)] {
        let job = format!("OXMPI_TRANSPORT_INCLUDE={transport} mpiexec -iface lo -n 2");
        is_clean("tests/random/random.c", &job, &format!("1 1 {threads}"));
    }
}

#[test]
#[ignore = "heavy"]
fn objects_that_outlive_finalize() {
    for (case, ranks) in [
        ("attribute_callbacks", 2),
        ("info_objects", 2),
        ("session_after_finalize", 3),
    ] {
        let job = format!("mpiexec -n {ranks}");
        is_clean(&format!("tests/cases/{case}.c"), &job, "");
    }
}
