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
        "reductions_ignore_hosts_on_request",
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
fn a_host_with_many_ranks_has_groups() {
    pass(
        3,
        &["collective_many_ranks"],
        &[
            "-n 70 -hosts host1:3,host2:66,host3:1",
            "-genv OXMPI_OVERSUBSCRIBED 0 -n 29 -hosts host1:3,host2:25,host3:1",
        ],
    );
}

/// The ranks act as if each had a core, so they form two groups.
#[test]
#[ignore = "heavy"]
fn the_cases_pass_in_groups_on_one_host() {
    let cases = [
        "collective_after_refusal",
        "collective_many_ranks",
        "collective_mismatches",
        "reductions_ignore_hosts_on_request",
    ];
    pass(1, &cases, &["-genv OXMPI_OVERSUBSCRIBED 0 -n 26"]);
}

#[test]
#[ignore = "heavy"]
fn sixty_four_ranks_agree_on_thirty_two_hosts() {
    let launch = "-n 64 -ppn 2 -hosts $(seq -s, -f host%g 32)";
    pass(32, &["collective_many_ranks"], &[launch]);
}
