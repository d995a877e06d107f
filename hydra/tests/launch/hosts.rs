//! Placement, allocations and proxies, with stand-ins for the programs that reach other hosts.

use std::io::{Read, Write};
use std::net::TcpStream;

use crate::support::{Sandbox, eventually};

/// Logs its name and its arguments but the last two, and runs those two here. srun runs three, for each host.
const STAND_IN: &str = r#"#!/bin/bash
if [ "${0##*/}" = srun ]; then
    echo "srun ${*:1:$#-3}" >>$HOME/calls
    read -r credential
    for name in $(sed 's/.*--nodelist=//; s/ .*//; s/,/ /g' <<<"$*"); do
        SLURMD_NODENAME=$name "${@: -3}" <<<"$credential" &
    done
    wait
    exit
fi
echo "${0##*/} ${*:1:$#-2}" >>$HOME/calls
exec sh -c "exec ${*: -2}"
"#;

fn with_stand_ins() -> Sandbox {
    let mut sandbox = Sandbox::new();
    for name in ["ssh", "rsh", "srun", "blaunch", "qrsh"] {
        sandbox.write(name, STAND_IN);
    }
    sandbox.env.push(("HYDRA_IFACE", "lo".into()));
    sandbox
}

/// The host of each rank, then the calls of the stand-ins.
fn placement(sandbox: &Sandbox, variables: &str, options: &str) -> String {
    sandbox.output(&format!(
        ">calls; {variables} mpiexec -l {options} printenv PMI_HOSTNAME | sort | cut -d' ' -f2 | xargs
        sort calls"
    ))
}

#[test]
fn placement_follows_the_options() {
    let sandbox = with_stand_ins();
    sandbox.write("hosts", "a slots=2\nb user=me\n");
    let options = [
        "-f hosts -n 5",
        "-f hosts --map-by node",
        "-hosts a,b,a -launcher rsh",
        "-H a,b -ppn 2 -enable-x -launcher-extra-args '-p 22'",
        "--host a,b --map-by ppr:2:node --oversubscribe --allow-run-as-root --mca btl self -n 3",
        "-hosts a,b,c -rankmap '(vector,1,0,1)'",
        "-hosts localhost,a",
        "-hosts localhost,a -skip-launch-node",
    ];
    let report =
        options.map(|options| format!("$ {options}\n{}", placement(&sandbox, "", options)));
    insta::assert_snapshot!(report.concat());
}

#[test]
fn each_schedulers_allocation_is_used() {
    let sandbox = with_stand_ins();
    sandbox.write("lines", "n1\nn1\nn2\n");
    sandbox.write("queues", "n1 2 all.q@n1 UNDEFINED\nn2 1 all.q@n2 <NULL>\n");
    let allocations = [
        "SLURM_JOB_NODELIST='n[08-10]' SLURM_TASKS_PER_NODE='2(x2),1'",
        "SLURM_NODELIST=n1,n2",
        "PBS_NODEFILE=lines",
        "LSB_MCPU_HOSTS='n1 2 n2 1 '",
        "PE_HOSTFILE=queues",
        "COBALT_NODEFILE=lines",
        "LOADL_HOSTFILE=lines",
        "SLURM_NODELIST=other PBS_NODEFILE=lines HYDRA_RMK=pbs HYDRA_LAUNCHER=fork",
    ];
    let report = allocations
        .map(|variables| format!("$ {variables}\n{}", placement(&sandbox, variables, "")));
    insta::assert_snapshot!(report.concat());
}

#[test]
fn a_deep_tree_fences_with_few_descriptors() {
    let script = "ulimit -n 64; export OXMPI_LAUNCH_WIDTH=3
        mpiexec -launcher fork -hosts $(seq -s, -f h%g 100) -n 150 $RANK | grep world";
    assert_eq!(
        Sandbox::new().output(script),
        "world of 150 on 100 by pmi1\n"
    );
}

#[test]
fn a_proxy_takes_hydras_variables_and_its_path_may_be_awkward() {
    let sandbox = with_stand_ins();
    sandbox.write(
        "login",
        "#!/bin/sh\necho $2 $HYDRA_NOTE; shift 2; exec env -i sh -c \"exec $*\"",
    );
    let script = r#"mkdir "it's \$here"; cp mpiexec "it's \$here"; export OXMPI_LAUNCH_WIDTH=1
        HYDRA_NOTE=seen "./it's \$here/mpiexec" -genvnone -launcher-exec ./login -hosts a,b true 2>&1"#;
    assert_eq!(sandbox.output(script), "a seen\nb seen\n");
}

#[test]
fn a_host_that_never_answers_is_named() {
    let sandbox = with_stand_ins();
    sandbox.write("ssh", "#!/bin/sh\nexec sleep 999");
    assert_eq!(
        sandbox.failure("OXMPI_LAUNCH_TIMEOUT=1 mpiexec -hosts localhost,a,b sleep 999"),
        "255 mpiexec: gave up waiting for a, b after 1 s (OXMPI_LAUNCH_TIMEOUT)"
    );
}

/// Says each wrong thing to a port of our own job, and returns callers that stay silent.
fn intrude(address: &str, wrong: &[&str]) -> Vec<TcpStream> {
    for words in ["GET / HTTP/1.1\r\n\r\n", &"x".repeat(5000)]
        .iter()
        .chain(wrong)
    {
        let mut stranger = TcpStream::connect(address).unwrap();
        let _ = stranger.write_all(words.as_bytes());
        assert_eq!(stranger.read(&mut [0]).unwrap_or(0), 0, "{words}");
    }
    (0..100)
        .map(|_| TcpStream::connect(address).unwrap())
        .collect()
}

#[test]
fn a_stranger_on_the_proxy_port_is_dropped() {
    let sandbox = with_stand_ins();
    let mut job = sandbox.start("mpiexec -launcher manual -hosts localhost,a echo ran 2>&1");
    let instruction = (0..2)
        .map(|_| job.read_line())
        .find(|line| line != "ran")
        .unwrap();
    let credential = instruction.split_once("type: ").unwrap().1;
    let [_, host, address, port, secret] = credential.split(' ').collect::<Vec<_>>()[..] else {
        panic!("{credential}");
    };
    let address = format!("{address}:{port}");
    let _silent = intrude(&address, &[&format!("{host} {}\n", "0".repeat(64))]);
    let forged = credential.replace(secret, &"1".repeat(64));
    assert!(
        sandbox
            .failure(&format!("echo {forged} | mpiexec --proxy"))
            .contains("did not answer")
    );
    sandbox.output(&format!("echo {credential} | mpiexec --proxy"));
    assert_eq!(job.status(), Some(0));
}

#[test]
fn a_stranger_on_a_pmi_port_is_dropped() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "late",
        "echo $PMI_PORT; until [ -e go ]; do sleep 0.05; done; $RANK >>out",
    );
    let mut job = sandbox.start("mpiexec -pmi-port -launcher fork -hosts a,b late");
    let _silent = [job.read_line(), job.read_line()].map(|address| {
        assert!(address.starts_with("127.0.0.1:"));
        intrude(
            &address,
            &["cmd=initack pmiid=7\n", "cmd=abort exitcode=1\n"],
        )
    });
    sandbox.write("go", "");
    assert_eq!(job.status(), Some(0));
    eventually(|| sandbox.output("cat out").contains("world of 2 on 2"));
}
