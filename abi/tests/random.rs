//! Brief runs of the random-program tester.

use oxmpi_test_support::Workshop;

fn passes(transports: &str, hosts: &str) {
    let Some(workshop) = Workshop::with(&["tests/random/random.c"]) else {
        return;
    };
    for (ranks, arguments) in [(5, "1 1.5 1 stop"), (2, "2 1 3")] {
        let printed = workshop.passes(&format!(
            "OXMPI_TRANSPORT_INCLUDE={transports} mpiexec -iface lo {hosts} -n {ranks} ./random {arguments}"
        ));
        assert!(!printed.contains("mpiexec"), "{printed}");
    }
}

#[test]
fn over_shared_memory() {
    passes("shm", "");
}

#[test]
fn over_tcp() {
    passes("tcp", "");
}

#[test]
fn over_udp() {
    passes("udp", "");
}

#[test]
fn across_hosts() {
    passes(
        "shm,tcp",
        "-launcher fork -localhost 127.0.0.1 -hosts a,b:2",
    );
}
