//! Jobs over UDP between test hosts.

/// Selects UDP, and defines `drop`, which has both hosts drop the arriving packets that match, and
/// `ports`, which lists the ranks' ports.
const PRELUDE: &str = r#"export OXMPI_TRANSPORT_INCLUDE=shm,udp
    drop() {
        echo "table inet lose { chain input { type filter hook input priority 0; iifname eth0 $* counter drop; }; }" >rules
        for host in host1 host2; do ssh $host $(command -v nft) -f $PWD/rules; done
    }
    dropped() { nft list ruleset | grep -q 'packets [1-9]' && echo dropped; }
    ports() { for host in host1 host2; do ssh $host ss -Hlunp; done | awk '{ sub(/.*:/, "", $4); print $4 }' | paste -sd,; }"#;

#[track_caller]
fn expect(script: &str, expected: &str) {
    super::expect(2, &format!("{PRELUDE}\n{script}"), expected);
}

#[test]
#[ignore = "heavy"]
fn every_byte_arrives_under_loss_and_none_in_fragments() {
    // Without offload on the link, single datagrams are lost as well as whole trains.
    let script = "drop meta l4proto udp numgen random mod 100 '<' 5
        ssh host2 ip link set eth0 gso_max_segs 1
        for bytes in 8 3000 20000000; do mpiexec -hosts host1:2,host2:2 -n 8 ./ring $bytes; done
        touch go go-1; mpiexec -hosts host1,host2 ./ring 8 flood
        dropped; for host in host1 host2; do ssh $host nstat -asz IpFragCreates; done | awk '/^Ip/ { print $2 }'";
    expect(script, "ok\nok\nok\nok\ndropped\n0\n0\n");
}

#[test]
#[ignore = "heavy"]
fn a_path_that_silently_drops_long_datagrams_is_used_with_short_ones() {
    let script = "for host in host1 host2; do ssh $host ip link set eth0 gso_max_segs 1; done
        drop udp length '>' 1300; mpiexec -hosts host1,host2 ./ring 1000000; dropped";
    expect(script, "ok\ndropped\n");
}

#[test]
#[ignore = "heavy"]
fn a_dead_end_is_passed_over_and_ipv6_serves() {
    let script = r#"for n in 1 2; do ssh host$n "
            ip link add a0 up type veth peer name end; ip link set end up; ip addr add 10.1.0.$n/24 dev a0
            ip addr flush dev eth0; ip addr add fd77::$n/64 dev eth0 nodad; ip addr add 10.77.0.$n/24 dev eth0"
        done
        mpiexec -localhost 10.77.0.1 -hosts host1,host2 -n 4 ./ring 300000
        ip link add six up type veth peer name six netns $(cat hosts/host2.pid)
        for n in 1 2; do ssh host$n "ip link set six up; ip addr add fd78::$n/64 dev six nodad"; done
        until ssh host2 ip link show six | grep -q 'state UP' && ip link show six | grep -q 'state UP'; do sleep 0.1; done
        OXMPI_IFACE=six mpiexec -localhost 10.77.0.1 -hosts host1,host2 ./ring 300000"#;
    expect(script, "ok\nok\n");
}

#[test]
#[ignore = "heavy"]
fn an_idle_rank_never_wakes() {
    let script = r#"start -hosts host1,host2 ./ring 100000 pause
        wakes() { cat /proc/$(cat pid.1)/task/*/status | grep ctxt_switches; }
        sleep 5; before=$(wakes); sleep 3; [ "$before" = "$(wakes)" ] && echo asleep
        touch go; wait $job; cat out"#;
    expect(script, "asleep\nok\n");
}

/// Drops the ranks' packets of `protocols`, runs `after`, and expects the job to end with `cause`.
fn cut(mode: &str, protocols: &str, after: &str, cause: &str) {
    let script = format!(
        r#"OXMPI_LINK_TIMEOUT=6 start -hosts host1,host2 ./ring 8 {mode}
        sleep 1; drop "meta l4proto {{ {protocols} }} th dport {{ $(ports) }}"
        {after}
        if wait $job; then echo the job passed; fi
        grep -m1 -cE 'udp link from rank . on host. to rank . on host. is down: .*{cause}' errors"#
    );
    expect(&script, "1\n");
}

#[test]
#[ignore = "heavy"]
fn a_cut_link_is_reported_when_it_is_idle() {
    cut("pause", "tcp, udp", "", "no answer from 10.77.0");
}

#[test]
#[ignore = "heavy"]
fn a_cut_link_is_reported_when_data_is_on_its_way() {
    cut("flood", "tcp, udp", "touch go", "no answer from 10.77.0");
}

#[test]
#[ignore = "heavy"]
fn a_firewall_that_drops_only_udp_is_reported() {
    cut("flood", "udp", "touch go", "answers by TCP but not by UDP");
}

#[test]
#[ignore = "heavy"]
fn a_rank_that_is_stopped_for_a_minute_is_not_dead() {
    let script = "start -hosts host1,host2 ./ring 8 flood
        kill -STOP $(cat pid.1); touch go go-1; sleep 60; kill -CONT $(cat pid.1)
        wait $job; cat out";
    expect(script, "ok\n");
}
