//! Real sshd, a real Slurm and other MPIs, each in namespaces of its own. These need root.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use oxmpi_test_support::{peers, require, require_namespaces};

use crate::pmi::CHILDREN;
use crate::support::Sandbox;

/// An installation, with `world` built by it.
fn ours(tools: &str) -> Option<Sandbox> {
    let sandbox = Sandbox::with_prefix()?;
    require_namespaces(tools)?;
    sandbox.output(r#""$PREFIX/bin/mpicc" "$PROGRAMS/world.c" -o world"#);
    Some(sandbox)
}

/// Hosts `host1` to `hostN`, which are removed when this is dropped.
pub struct Cluster(Sandbox);

impl Cluster {
    /// `$PEER` is the installation of `peer`, if one is named.
    pub fn up(count: usize, peer: Option<&str>) -> Option<Self> {
        let mut sandbox = ours("sshd ssh ss")?;
        if let Some(name) = peer {
            let peer = peers().join(name);
            require(
                peer.join("bin/mpiexec").exists(),
                &format!("tests/scripts/peers.sh {name}"),
            )?;
            sandbox
                .env
                .extend([("PEER", peer.clone()), ("I_MPI_ROOT", peer)]);
        }
        sandbox.env.extend([
            ("HOSTS_DIR", sandbox.path("cluster")),
            ("TMPDIR", sandbox.path("")),
        ]);
        let cluster = Self(sandbox);
        cluster
            .0
            .output(&format!(r#""$SCRIPTS/two-hosts.sh" up {count}"#));
        Some(cluster)
    }

    /// The output of `script` on the first host.
    #[track_caller]
    pub fn output(&self, script: &str) -> String {
        self.0.write("script", script);
        self.0
            .output(r#""$SCRIPTS/two-hosts.sh" exec host1 bash -e -o pipefail script"#)
    }

    /// Builds a program with the peer's compiler.
    fn build(&self, name: &str) {
        self.0.output(&format!(
            r#"MPICH_CC=cc "$PEER/bin/mpicc" "$PROGRAMS/{name}.c" -o peer-{name} -Wl,-rpath,"$PEER/lib""#
        ));
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        let _ = self.0.command(r#""$SCRIPTS/two-hosts.sh" down"#).status();
    }
}

#[test]
#[ignore = "heavy"]
fn mpichs_programs_run_over_ssh() {
    let Some(cluster) = Cluster::up(2, Some("mpich")) else {
        return;
    };
    cluster.build("world");
    cluster.build("spawn");
    let script = "export UCX_LOG_LEVEL=fatal
        mpiexec -hosts host1:2,host2 peer-world; mpiexec -hosts host1,host2 -pmi-port peer-world
        mpiexec -hosts host1,host2 peer-world 9 >/dev/null 2>&1 || echo status $?
        mpiexec -hosts host1,host2 -n 1 peer-spawn";
    assert_eq!(
        cluster.output(script),
        "world of 3 on 2\nworld of 2 on 2\nstatus 9\nspawned 2\n"
    );
}

#[test]
#[ignore = "heavy"]
fn intels_programs_run_over_ssh() {
    // Not every package index can supply it, so even a full run does without.
    if !peers().join("impi/bin/mpicc").exists() {
        return println!("skipped: this test needs tests/scripts/peers.sh impi");
    }
    let Some(cluster) = Cluster::up(2, Some("impi")) else {
        return;
    };
    cluster.build("world");
    let script = r#"fabric=$(realpath "$PEER/lib/libfabric.so.1")
        LD_LIBRARY_PATH="$PEER/lib:${fabric%/*}" mpiexec -hosts host1,host2 -n 3 peer-world"#;
    assert_eq!(cluster.output(script), "world of 3 on 2\n");
}

#[test]
#[ignore = "heavy"]
fn ours_run_under_mpichs_launcher() {
    let Some(cluster) = Cluster::up(2, Some("mpich")) else {
        return;
    };
    let script = r#"launch() { "$PEER/bin/mpiexec" "$@"; }
        launch -n 4 ./world; launch -pmi-port -n 3 ./world; OXMPI_PMI=pmi2 launch -n 2 ./world
        launch -n 2 ./world 9 >/dev/null 2>&1 || echo status $?
        ALSO=names launch -hosts host1,host2 -n 5 $RANK | grep ^world"#;
    insta::assert_snapshot!(cluster.output(script), @r"
    world of 4 on 1
    world of 3 on 1
    world of 2 on 1
    status 9
    world of 5 on 2 by pmi1
    ");
}

#[test]
#[ignore = "heavy"]
fn ours_run_under_open_mpis_launcher() {
    let Some(cluster) = Cluster::up(2, Some("ompi")) else {
        return;
    };
    let script = r#"launch() { "$PEER/bin/mpiexec" --allow-run-as-root --bind-to none "$@"; }
        launch -H host1:4 -n 4 ./world
        launch -H host1:2 -n 2 ./world 9 >/dev/null 2>&1 || echo status $?
        launch -H host1:2,host2:2 -n 4 $RANK | grep ^world
        ALSO=names,spawn launch -H host1:8 -n 2 $RANK | grep '^world\|^child' | sort | paste -sd'|'"#;
    assert_eq!(
        cluster.output(script),
        format!(
            "world of 4 on 1\nstatus 9\nworld of 4 on 2 by pmix\n{CHILDREN}|world of 2 on 1 by pmix\n"
        )
    );
}

#[test]
#[ignore = "heavy"]
fn names_can_live_in_mpichs_name_server() {
    let Some(cluster) = Cluster::up(1, Some("mpich")) else {
        return;
    };
    let script = r#""$PEER/bin/hydra_nameserver" >/dev/null 2>&1 &
        until [ "$(ss -Hltn 'sport = :6392')" ]; do sleep 0.1; done
        ALSO=names mpiexec -nameserver localhost $RANK | grep ^world
        kill $!; wait $! || true
        ALSO=names mpiexec -nameserver localhost $RANK 2>&1 | grep -om1 'name server.*refused' || true"#;
    assert_eq!(
        cluster.output(script),
        "world of 1 on 1 by pmi1\nname server localhost:6392: Connection refused\n"
    );
}

#[test]
#[ignore = "heavy"]
fn a_tree_starts_on_32_hosts() {
    let Some(cluster) = Cluster::up(32, None) else {
        return;
    };
    // Each rank says where it is, and from where its host was reached.
    let script = r#"hosts=$(seq -s, -f host%g 32)
        mpiexec -hosts $hosts -n 64 $RANK | grep ^world
        OXMPI_LAUNCH_WIDTH=4 mpiexec -hosts $hosts sh -c 'echo $(hostname) ${SSH_CLIENT%% *}' >seen
        cut -d' ' -f1 seen | sort -u | wc -l; grep -c ' 10.77.0.1$' seen"#;
    assert_eq!(cluster.output(script), "world of 64 on 32 by pmi1\n32\n4\n");
}

#[test]
#[ignore = "heavy"]
fn awkward_words_arrive_intact() {
    let Some(cluster) = Cluster::up(2, None) else {
        return;
    };
    let long = [b'x'; 100_000];
    let words: [&[u8]; 8] = [
        b"a  b ",
        b"",
        b"it's \"so\"",
        b"one\ntwo\n",
        b"$HOME `id` \\ * ;",
        b"'-n'",
        b"\xff\xfe=",
        &long,
    ];
    let show = r#"hostname; printf '%s\0' "$@" "${PWD##*/}" "$V0" "$V1" "$V2" "$V3" "$V4" "$V5" "$V6" "$V7""#;
    cluster.0.write("show", show);
    let directory = b"a 'b' $c\n\xff";
    std::fs::create_dir(cluster.0.path("").join(OsStr::from_bytes(directory))).unwrap();
    let script = r#""$SCRIPTS/two-hosts.sh" exec host1 mpiexec -hosts host2 -wdir "$0" -genv V4 "$5" show "$@""#;
    let mut command = cluster.0.command(script);
    command
        .arg(OsStr::from_bytes(directory))
        .args(words.map(OsStr::from_bytes));
    for (index, word) in words.iter().enumerate().filter(|&(index, _)| index != 4) {
        command.env(format!("V{index}"), OsStr::from_bytes(word));
    }
    let output = command.output().unwrap();
    let listed = [&words[..], &[&directory[..]], &words[..]]
        .concat()
        .join(&0);
    assert!(
        output.stdout == [b"host2\n", &listed[..], b"\0"].concat(),
        "{}",
        output.stderr.escape_ascii()
    );
}

#[test]
#[ignore = "heavy"]
fn strangers_on_every_port_of_a_two_host_job() {
    let Some(cluster) = Cluster::up(2, None) else {
        return;
    };
    cluster.0.write(
        "pause",
        "#!/bin/sh\ntouch $1.asked; until [ -e $1.go ]; do sleep 0.1; done; shift; exec \"$@\"",
    );
    cluster.0.write(
        "slow-ssh",
        "#!/bin/sh\ntee credential | pause ssh ssh \"$@\"",
    );
    cluster.0.write("knock", r#"#!/bin/bash
        for address in $(ss -Hltn 'sport != :22' | awk '{print $4}'); do
            echo "$(hostname) $address"
            exec 3<>/dev/tcp/127.0.0.1/${address##*:}; printf 'GET / HTTP/1.1\r\n\r\n' >&3; cat <&3 2>/dev/null
        done; true"#);
    let script = r#"await() { until [ -s $1 ] || [ -e $1.asked ]; do sleep 0.1; done; }
        MPIEXEC_PORT_RANGE=7000:7009 mpiexec -hosts host1,host2 -pmi-port -launcher-exec slow-ssh \
            -n 1 pause first $RANK : -n 1 pause second $RANK >out &
        await first; await credential; knock | sort
        touch ssh.go; await second
        knock; ssh host2 "$PWD/knock"
        cut -d' ' -f5 credential >secret; grep -lsaFf secret /proc/[0-9]*/{cmdline,environ} || true
        touch first.go second.go; wait $!; grep ^world out"#;
    let output = cluster.output(script).replace("0.0.0.0:", "*:");
    insta::assert_snapshot!(output, @r"
    host1 *:7000
    host1 127.0.0.1:7001
    host1 127.0.0.1:7001
    host2 127.0.0.1:7000
    world of 2 on 2 by pmi1
    ");
}

#[test]
#[ignore = "heavy"]
fn ours_run_under_slurm() {
    let Some(sandbox) = ours("slurmctld slurmd munged srun") else {
        return;
    };
    // The last allocation is used from a host that is not in it, so srun starts the proxy.
    let script = r#"srun --mpi=pmi2 -n 4 ./world; srun --mpi=pmix -n 4 ./world
        OXMPI_PMI=pmi1 srun --mpi=pmi2 -n 3 ./world
        for kind in pmi2 pmix; do srun --mpi=$kind -n 2 $RANK | grep ^world; done
        PMI_DLL_NAME=libpmi.so.0 srun --mpi=none -n 4 ./world
        srun --mpi=none -n 2 ./world 2>errors || grep -om1 'no PMI server.*' errors
        salloc -Q -n 4 mpiexec ./world
        salloc -Q -n 4 unshare -u sh -c 'hostname login; mpiexec -iface eth0 sh -c "echo step \$SLURM_STEP_ID >&2; exec ./world" 2>steps'
        grep ^step steps | uniq -c | xargs"#;
    sandbox.write("script", script);
    insta::assert_snapshot!(sandbox.output(r#""$SCRIPTS/slurm.sh" bash -e -o pipefail script"#), @r"
    world of 4 on 1
    world of 4 on 1
    world of 3 on 1
    world of 2 on 1 by pmi2
    world of 2 on 1 by pmix
    world of 4 on 1
    no PMI server is offered; give srun --mpi=pmi2 or --mpi=pmix
    world of 4 on 1
    world of 4 on 1
    4 step 0
    ");
}

/// mpiexec runs on the first node, whose ranks must be in the step too.
#[test]
#[ignore = "heavy"]
fn one_step_of_slurm_holds_every_host() {
    let Some(sandbox) = ours("slurmctld slurmd munged srun") else {
        return;
    };
    let script = r#"job() { salloc -Q -N 3 -n 6 --ntasks-per-node 2 mpiexec -iface eth0 "$@"; }
        job ./world
        job sh -c 'echo $PMI_RANK $SLURMD_NODENAME step $SLURM_STEP_ID' | sort
        echo typed | job cat"#;
    sandbox.write("script", script);
    insta::assert_snapshot!(sandbox.output(r#"NODES=3 "$SCRIPTS/slurm.sh" bash -e -o pipefail script"#), @r"
    world of 6 on 3
    0 node1 step 0
    1 node1 step 0
    2 node2 step 0
    3 node2 step 0
    4 node3 step 0
    5 node3 step 0
    typed
    ");
}

#[test]
#[ignore = "heavy"]
fn hundreds_of_ranks_start_meet_and_stop() {
    let Some(sandbox) = Sandbox::with_prefix() else {
        return;
    };
    sandbox.output(r#""$PREFIX/bin/mpicc" "$PROGRAMS/barrier.c" -o barrier"#);
    for size in [16, 64, 256] {
        let job = format!(r#""$PREFIX/bin/mpiexec" -n {size} barrier"#);
        let time = |_| {
            let output = sandbox.output(&format!("TIMEFORMAT=%R; {{ time {job}; }} 2>&1"));
            let seconds = output.strip_prefix(&format!("world of {size}\n"));
            seconds.expect(&output).trim().parse::<f64>().unwrap()
        };
        let mut times = [(); 5].map(time);
        times.sort_by(f64::total_cmp);
        let memory = sandbox.sorted(&format!("{job} memory | tail -1"));
        println!("{size} ranks: {:.3} s, {memory}", times[2]);
    }
}

#[test]
#[ignore = "heavy"]
fn a_host_that_is_cut_off_ends_the_job_on_both_sides() {
    let Some(cluster) = Cluster::up(2, None) else {
        return;
    };
    let script = r#"mpiexec -hosts host2 sh -c 'echo $$; exec sleep 999' >pid 2>errors &
        until [ -s pid ]; do sleep 0.1; done; sleep 1
        ip link set eth0 down
        wait $! || echo status $?
        grep -o 'lost the proxy on host2' errors
        while [ -e /proc/$(cat pid) ]; do sleep 0.1; done"#;
    assert_eq!(
        cluster.output(script),
        "status 255\nlost the proxy on host2\n"
    );
}
