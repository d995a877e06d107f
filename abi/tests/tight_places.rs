//! In a sandbox or under a limit, a job just works, or fails at once with the cause.

use oxmpi_test_support::Workshop;

const WORK: &str = "./random 1 0 1";

fn workshop() -> Option<Workshop> {
    Workshop::with(&["tests/random/random.c", "abi/tests/programs/deny.c"])
}

fn as_root() -> Option<Workshop> {
    workshop()?.needing("[ $UID = 0 ] && unshare -m -n -u true", "root")
}

#[test]
fn calls_that_sandboxes_deny_are_not_needed() {
    let Some(workshop) = workshop() else { return };
    for calls in [
        "membarrier,process_vm_readv,process_vm_writev,ptrace",
        "sched_setaffinity,sched_getaffinity,getcpu,madvise,fallocate,pidfd_open",
    ] {
        workshop.passes(&format!("./deny {calls} mpiexec -n 3 {WORK}"));
    }
    workshop.passes(&format!(
        "mpiexec -n 2 {WORK} : -n 1 ./deny membarrier {WORK}"
    ));
}

#[test]
fn a_rank_needs_few_descriptors_and_no_input() {
    let Some(workshop) = workshop() else { return };
    workshop.passes(&format!("mpiexec -n 3 prlimit --nofile=16 {WORK} <&-"));
}

#[test]
fn a_bare_container_is_enough() {
    let Some(workshop) = as_root() else { return };
    for setup in [
        "mount -t tmpfs -o size=4k,ro none /dev/shm",
        "hostname unlisted; mount --bind /dev/null /etc/hosts",
        // A quota of one processor, in both kinds of control group.
        "mount -t tmpfs none /sys; g=/sys/fs/cgroup; mkdir -p $g/cpu; echo 100000 100000 >$g/cpu.max
         echo 100000 | tee $g/cpu/cpu.cfs_quota_us >$g/cpu/cpu.cfs_period_us",
    ] {
        workshop.passes(&format!("unshare -m -n -u sh -ec '{setup}; mpiexec -n 2 {WORK}'"));
    }
}

/// Each rank's network, mounts, processes and host name are its own.
const CONTAINER: &str = "unshare -n -m -p -f -u -i --mount-proc";

#[test]
fn ranks_in_a_container_each_share_memory_and_spawn() {
    let Some(workshop) = as_root() else { return };
    workshop.passes(&format!(
        "mpiexec -n 1 unshare -n {WORK} : -n 1 {WORK} : -n 1 {CONTAINER} {WORK}"
    ));
    // The hosts talk over the network of their launchers.
    let hosts = "-launcher fork -hosts a:2,b";
    for network in ["tcp", "udp"] {
        let choice = format!("OXMPI_TRANSPORT_INCLUDE=shm,{network}");
        workshop.passes(&format!("{choice} mpiexec {hosts} {CONTAINER} {WORK}"));
    }
    for (case, ranks) in [
        ("window_objects", 3),
        ("window_epochs", 4),
        ("file_shared_and_atomic", 4),
        ("spawn_three_jobs", 2),
    ] {
        workshop.compile(format!("tests/cases/{case}.c"), "-O1", case);
        workshop.passes(&format!("mpiexec -n {ranks} {CONTAINER} $PWD/{case}"));
    }
}

#[test]
fn a_rank_names_the_limit_that_it_has_reached() {
    let Some(workshop) = Workshop::with(&["abi/tests/programs/exhaust.c"]) else {
        return;
    };
    let (_, printed) = workshop.run("mpiexec -n 2 prlimit --nofile=64 ./exhaust descriptors");
    assert!(printed.contains("may have 64 (see ulimit -n)"), "{printed}");
    // Some systems allow more mappings than there is memory for.
    if workshop
        .run("[ $(cat /proc/sys/vm/max_map_count) -le 1048576 ]")
        .0
    {
        let (_, printed) = workshop.run("mpiexec -n 2 ./exhaust mappings");
        assert!(
            printed.contains("vm.max_map_count") && !printed.contains("ulimit"),
            "{printed}"
        );
    }
}

/// Runs the installation from a copy that any user can reach.
const AS_NOBODY: &str =
    "cp -r $PREFIX/bin $PREFIX/lib .; chmod -R a+rX .; export LD_LIBRARY_PATH=$PWD/lib
    HOME=/ TMPDIR=/ setpriv --reuid 65534 --regid 65534 --clear-groups";

#[test]
fn a_user_needs_no_privilege_and_no_writable_folder() {
    let Some(workshop) = as_root() else { return };
    workshop.passes(&format!("{AS_NOBODY} bin/mpiexec -n 3 {WORK}"));
    let (succeeded, printed) = workshop.run(&format!(
        "{AS_NOBODY} prlimit --nproc=1 bin/mpiexec -n 3 {WORK}"
    ));
    assert!(!succeeded && printed.contains("ulimit -u"), "{printed}");
}

#[test]
fn what_cannot_work_says_why() {
    let Some(workshop) = workshop() else { return };
    let mixed = format!("mpiexec -n 2 {WORK} : -n 1 env OXMPI_TRANSPORT_INCLUDE=tcp");
    for (start, cause) in [
        ("prlimit --nofile=32 mpiexec -n 8", "(ulimit -Hn) is 32"),
        ("prlimit --fsize=1000000 mpiexec -n 3", "(ulimit -f)"),
        ("mpiexec -n 16 prlimit --as=80000000", "(see ulimit -v)"),
        ("./deny memfd_create mpiexec -n 3", "not permitted"),
        (&mixed, "only one of ranks 0 and 2"),
    ] {
        let (succeeded, printed) = workshop.run(&format!("{start} {WORK}"));
        assert!(!succeeded && printed.contains(cause), "{start}: {printed}");
    }
}
