//! The choice of transports, and jobs over TCP between test hosts.

mod udp;

use std::process::Command;

use oxmpi_test_support::{Hosts, output, prefix, root};

/// Starts `ring` in the background, and waits until the ranks named in `$RANKS` have paused.
const START: &str = r#"
    start() {
        mpiexec "$@" >out 2>errors & job=$!
        for rank in ${RANKS:-0 1}; do until [ -e pid.$rank ]; do kill -0 $job; sleep 0.05; done; done
    }"#;

fn with_ring(count: usize, script: &str) -> Option<String> {
    let hosts = Hosts::up(count)?;
    hosts.build("abi/tests/programs/ring.c");
    Some(hosts.run(&format!("{START}\n{script}")))
}

#[track_caller]
fn expect(count: usize, script: &str, expected: &str) {
    if let Some(printed) = with_ring(count, script) {
        assert_eq!(printed, expected);
    }
}

#[test]
fn the_choice_and_its_refusals_are_explained() {
    let Some(prefix) = prefix() else { return };
    let folder = tempfile::tempdir().unwrap();
    let ring = folder.path().join("ring");
    let mut compile = Command::new(prefix.join("bin/mpicc"));
    output(
        compile
            .arg(root().join("abi/tests/programs/ring.c"))
            .arg("-o")
            .arg(&ring),
    );
    let host = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap();
    let lines = |settings: &[(&str, &str)], wanted: &str| {
        let mut job = Command::new(prefix.join("bin/mpiexec"));
        job.args(["-n", "2"]).arg(&ring).arg("8");
        job.envs(
            settings
                .iter()
                .map(|(name, value)| (format!("OXMPI_{name}"), value)),
        );
        let job = job.output().unwrap();
        let errors = String::from_utf8(job.stderr).unwrap();
        let errors = errors.replace(&format!("on {}", host.trim()), "on HOST");
        let lines: Vec<_> = errors
            .lines()
            .filter(|line| line.contains(wanted))
            .collect();
        (job.status.success(), lines.join("\n"))
    };
    let (verbose, include, exclude) = (("VERBOSE", "1"), "TRANSPORT_INCLUDE", "TRANSPORT_EXCLUDE");
    insta::assert_snapshot!(lines(&[verbose], "rank 0:").1, @r"
    oxmpi: rank 0: shm is chosen for the 2 rank(s) of this host
    oxmpi: rank 0: no network is tried: the job is on one host
    ");
    let settings = [
        verbose,
        (include, " TCP, "),
        (exclude, "tcp"),
        ("IFACE", "lo"),
    ];
    insta::assert_snapshot!(lines(&settings, "rank 0: tcp").1, @r"
    oxmpi: rank 0: tcp is open
    oxmpi: rank 0: tcp is chosen for rank 1 on HOST
    ");
    for (settings, cause) in [
        (
            &[(include, "shm,tpc")][..],
            "names \"tpc\", which is not a transport; choose from shm, ",
        ),
        (
            &[(exclude, "infiniband")],
            "OXMPI_TRANSPORT_EXCLUDE names \"infiniband\"",
        ),
        (
            &[(exclude, "shm,tcp")],
            "take tcp out of OXMPI_TRANSPORT_EXCLUDE",
        ),
        (
            &[(include, "tcp"), ("IFACE", "none0")],
            "no interface named \"none0\" is up",
        ),
    ] {
        let (has_passed, lines) = lines(settings, cause);
        assert!(!has_passed && !lines.is_empty(), "{settings:?}");
    }
}

#[test]
#[ignore = "heavy"]
fn a_peer_with_no_link_ends_the_job_with_advice() {
    let script = "! OXMPI_TRANSPORT_INCLUDE=shm mpiexec -hosts host1,host2 ./ring 8 2>errors
        grep -m1 -o 'add one, such as tcp, to OXMPI_TRANSPORT_INCLUDE' errors
        ! mpiexec -hosts host1,host2 -n 1 -env OXMPI_TRANSPORT_INCLUDE shm,udp ./ring 8 : -n 1 ./ring 8 2>errors
        grep -m1 -o 'rank 0 on host1 has udp.* and rank 1 on host2 has tcp, so there is no link' errors | wc -l";
    expect(
        2,
        script,
        "add one, such as tcp, to OXMPI_TRANSPORT_INCLUDE\n1\n",
    );
}

#[test]
#[ignore = "heavy"]
fn a_ring_opens_only_its_own_connections_and_then_sleeps() {
    let script = r#"RANKS=$(seq 0 7) start -hosts $(seq -s, -f host%g 8) ./ring 100000 pause
        for host in $(seq -f host%g 8); do ssh $host ss -Htp state established | grep -c '"ring"'; done | uniq
        wakes() { cat /proc/$(cat pid.3)/task/*/status | grep ctxt_switches; }
        sleep 5; before=$(wakes); sleep 3; [ "$before" = "$(wakes)" ] && echo asleep
        touch go; wait $job; cat out"#;
    expect(8, script, "2\nasleep\nok\n");
}

#[test]
#[ignore = "heavy"]
fn bridges_and_dead_ends_are_passed_over() {
    // Both hosts have a container bridge with one address, and share a subnet that leads nowhere.
    let script = r#"for n in 1 2; do ssh host$n "
            ip link add docker0 up type veth peer name end0; ip addr add 172.17.0.1/16 dev docker0
            ip link add a0 up type veth peer name end1; ip addr add 10.1.0.$n/24 dev a0
            ip link set end0 up; ip link set end1 up; ip route add 10.9.0.0/24 dev end0
            ip addr flush dev eth0; ip addr add 10.1.1.$n/24 dev a0; ip addr add 10.77.0.$n/24 dev eth0"
        done
        mpiexec -localhost 10.77.0.1 -hosts host1,host2 -n 4 ./ring 300000
        mpiexec -iface eth0 -hosts host1,host2 -n 4 ./ring 300000"#;
    expect(2, script, "ok\nok\n");
}

#[test]
#[ignore = "heavy"]
fn ipv6_serves_where_it_is_all_that_an_interface_has() {
    let script = r#"ip link add six up type veth peer name six netns $(cat hosts/host2.pid)
        for n in 1 2; do ssh host$n "ip link set six up; ip addr add fd77::$n/64 dev six nodad"; done
        until ssh host2 ip link show six | grep -q 'state UP' && ip link show six | grep -q 'state UP'; do sleep 0.1; done
        OXMPI_IFACE=six start -hosts host1,host2 ./ring 300000 pause
        ss -Htp state established | grep '"ring"' | grep -c 'fd77::2'
        touch go; wait $job; cat out"#;
    expect(2, script, "1\nok\n");
}

/// `before` brings the job to the state in which the link is cut.
fn cut_link(mode: &str, before: &str, after: &str) {
    // Only the ranks' packets are dropped, so that they are the ones who must notice.
    let script = format!(
        r#"OXMPI_LINK_TIMEOUT=6 start -hosts host1,host2 ./ring 8 {mode}
        {before}
        ports=$(for host in host1 host2; do ssh $host ss -Hltnp; done | awk '/"ring"/ {{ sub(/.*:/, "", $4); print $4 }}' | paste -sd,)
        nft "table inet cut {{ chain input {{ type filter hook input priority 0; tcp sport {{$ports}} drop; tcp dport {{$ports}} drop; }}; }}"
        {after}
        if wait $job; then echo the job passed; fi
        grep -m1 -cE 'tcp link from rank . on host. to rank . on host. is down' errors"#
    );
    expect(2, &script, "1\n");
}

#[test]
#[ignore = "heavy"]
fn a_cut_link_is_reported_when_it_is_idle() {
    cut_link("pause", "", "");
}

#[test]
#[ignore = "heavy"]
fn a_cut_link_is_reported_when_data_is_on_its_way() {
    cut_link("flood", "", "touch go");
}

#[test]
#[ignore = "heavy"]
fn a_cut_link_is_reported_when_the_window_is_full() {
    cut_link("flood", "touch go; sleep 3", "");
}

#[test]
#[ignore = "heavy"]
fn nothing_outlives_a_job_whose_host_is_cut_off() {
    // The remote rank's report is then data that its proxy cannot deliver.
    let script = "OXMPI_LINK_TIMEOUT=6 start -hosts host1,host2 ./ring 8 pause
        ssh switch ip link set port2 nomaster
        if wait $job; then echo the job passed; fi
        timeout 60 sh -c 'while grep -qsx -e ring -e mpiexec /proc/[0-9]*/comm; do sleep 0.2; done'
        grep -c host2 errors | grep -cv '^0$'";
    expect(2, script, "1\n");
}

#[test]
#[ignore = "heavy"]
fn a_rank_that_is_stopped_for_a_minute_is_not_dead() {
    let script = "start -hosts host1,host2 ./ring 8 flood
        kill -STOP $(cat pid.1); touch go go-1; sleep 60; kill -CONT $(cat pid.1)
        wait $job; cat out";
    expect(2, script, "ok\n");
}

#[test]
#[ignore = "heavy"]
fn the_cases_pass_across_two_hosts() {
    let Some(hosts) = Hosts::up(2) else { return };
    let mut script = String::new();
    for entry in root().join("tests/cases").read_dir().unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_stem().unwrap().to_str().unwrap();
        if path.extension().is_none_or(|it| it != "c") {
            continue;
        }
        // Cases that take gigabytes are left to the step `transports`. Loopback reaches no other host.
        let uses_loopback = name.ends_with("port_connect")
            || name.ends_with("_over_tcp")
            || (std::fs::read_to_string(&path).unwrap()).contains("OXMPI_IFACE");
        if !name.ends_with("2gib") && !uses_loopback {
            hosts.build(&format!("tests/cases/{name}.c"));
            script += &format!("run {name}\n");
        }
    }
    let run = r#"run() {
        ranks=$(sed -n '1s/.*ranks: \([0-9]*\)\..*/\1/p' "$ROOT/tests/cases/$1.c")
        mkdir $1.d
        (program=$PWD/$1; cd $1.d; mpiexec -hosts host1:$(((ranks + 1) / 2)),host2:$ranks -n $ranks $program) | grep -qx ok || echo $1
    }"#;
    assert_eq!(hosts.run(&format!("{run}\n{script}")), "");
}
