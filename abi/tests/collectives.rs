//! Collectives between test hosts, with the ranks placed in several ways.

use oxmpi_test_support::Hosts;

/// Runs cases from `tests/cases`, each with every one of `launches` as the options of `mpiexec`.
#[track_caller]
fn pass(hosts: usize, cases: &[&str], launches: &[&str]) {
    let Some(hosts) = Hosts::up(hosts) else {
        return;
    };
    for case in cases {
        hosts.build(&format!("tests/cases/{case}.c"));
        for launch in launches {
            let script = format!("mpiexec {launch} ./{case}");
            assert_eq!(hosts.run(&script), "ok\n", "{script}");
        }
    }
}

#[test]
#[ignore = "heavy"]
fn the_cases_pass_on_uneven_hosts_and_round_robin() {
    let cases = [
        "collective_inter",
        "collective_movement",
        "collective_reductions",
        "reductions_repeat_their_bits",
    ];
    let launches = [
        "-n 5 -hosts host1:1,host2:3,host3:1",
        "-n 5 -hosts host1,host2,host3",
    ];
    pass(3, &cases, &launches);
}

#[test]
#[ignore = "heavy"]
fn a_host_may_have_too_many_ranks_for_a_shared_area() {
    pass(
        3,
        &["collective_many_ranks"],
        &["-n 70 -hosts host1:3,host2:66,host3:1"],
    );
}

#[test]
#[ignore = "heavy"]
fn sixty_four_ranks_agree_on_thirty_two_hosts() {
    let launch = "-n 64 -ppn 2 -hosts $(seq -s, -f host%g 32)";
    pass(32, &["collective_many_ranks"], &[launch]);
}
