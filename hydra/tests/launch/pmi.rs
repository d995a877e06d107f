//! The Rust clients against our server.

use std::collections::HashSet;

use oxmpi_pmi::client::{self, Client};
use oxmpi_pmi::{Command, Spawn};

use crate::support::{HERE_AND_AWAY, Sandbox};

const AWKWARD: &[u8] = b"a b;c=d\\\n%20\xff";

/// As a test this is a world of one. Other tests run it under launchers, as `$RANK`, with
/// `ALSO` naming more for it to do.
#[test]
fn rank() {
    let mut pmi = client::connect().unwrap();
    let (rank, size) = (pmi.rank(), pmi.size());
    for round in 0..2 {
        let value = |rank: usize| [AWKWARD, format!("{round}{rank}").as_bytes()].concat();
        pmi.put(&format!("key {round}-{rank}"), &value(rank))
            .unwrap();
        pmi.barrier().unwrap();
        for other in [(rank + 1) % size, (rank + size / 2) % size] {
            let owner = Some(other).filter(|_| round == 0);
            assert_eq!(
                pmi.get(owner, &format!("key {round}-{other}")).unwrap(),
                Some(value(other))
            );
        }
    }
    assert_eq!(pmi.get(Some(0), "absent").unwrap(), None);
    let also = std::env::var("ALSO").unwrap_or_default();
    if pmi.spawned() {
        assert_eq!(pmi.get(None, "parent").unwrap().unwrap(), b"a port");
        println!(
            "\nchild {rank} of {size} in section {:?}",
            pmi.appnum().unwrap()
        );
    } else if rank == 0 {
        also.contains("names").then(|| names(&mut *pmi));
        also.contains("spawn")
            .then(|| spawn(&mut *pmi, also.contains("failures")));
    }
    let (is_speaker, protocol) = (rank == 0 && !pmi.spawned(), pmi.protocol());
    let mut pmi = oxmpi_pmi::bootstrap(pmi);
    let hosts = HashSet::<u32>::from_iter(pmi.hosts().unwrap());
    let card = |rank: usize| vec![rank as u8; 1000];
    pmi.put("card", &card(rank)).unwrap();
    pmi.barrier().unwrap();
    assert_eq!(
        pmi.get(size - 1 - rank, "card").unwrap(),
        card(size - 1 - rank)
    );
    if is_speaker {
        println!("\nworld of {size} on {} by {protocol}", hosts.len());
    }
    pmi.barrier().unwrap();
    pmi.finalize().unwrap();
}

fn names(pmi: &mut dyn Client) {
    assert_eq!(pmi.lookup(b"a service").unwrap(), None);
    pmi.publish(b"a service", AWKWARD).unwrap();
    assert_eq!(pmi.lookup(b"a service").unwrap().unwrap(), AWKWARD);
    pmi.unpublish(b"a service").unwrap();
    assert_eq!(pmi.lookup(b"a service").unwrap(), None);
}

fn spawn(pmi: &mut dyn Client, with_failures: bool) {
    let mut words = std::env::args().map(String::into_bytes);
    let first = Command {
        program: words.next().unwrap(),
        args: words.collect(),
        count: 1,
        info: vec![],
    };
    let mut request = Spawn {
        commands: vec![first.clone(), Command { count: 2, ..first }],
        preput: vec![("parent".into(), b"a port".into())],
    };
    if with_failures {
        // A host that has no proxy yet.
        request.commands[1].info.push(("host".into(), b"c".into()));
        let mut doomed = request.clone();
        doomed.commands[1].program = b"./absent".into();
        let refusal = pmi.spawn(&doomed).unwrap_err().to_string();
        assert!(refusal.contains("cannot start ./absent on c"), "{refusal}");
    }
    pmi.spawn(&request).unwrap();
}

/// What `$RANK` prints for the children of its spawn, as `grep` and `sorted` leave it.
pub const CHILDREN: &str = "child 0 of 3 in section Some(0)|child 1 of 3 in section Some(1)|child 2 of 3 in section Some(1)";

#[test]
fn every_mode_exchanges_spawns_and_publishes() {
    let sandbox = Sandbox::new();
    for (hosts, count) in HERE_AND_AWAY.into_iter().zip(1..) {
        for (protocol, options) in [
            ("pmi1", ""),
            ("pmi2", ""),
            ("pmi1", "-pmi-port"),
            ("pmi2", "-pmi-port"),
        ] {
            let script = format!(
                "export OXMPI_PMI={protocol} HYDRA_LAUNCHER=fork ALSO=names,spawn,failures
                mpiexec {hosts} {options} -n 5 $RANK | grep '^world\\|^child'"
            );
            assert_eq!(
                sandbox.sorted(&script),
                format!("{CHILDREN}|world of 5 on {count} by {protocol}")
            );
        }
    }
}

#[test]
fn a_launcher_that_cannot_be_reached_is_never_a_world_of_one() {
    let sandbox = Sandbox::new();
    let settings = [
        "SLURM_STEP_NUM_TASKS=4",
        "PMI_RANK=0 PMI_SIZE=2",
        "OMPI_COMM_WORLD_SIZE=2",
        "PMI_FD=99 PMI_RANK=0 PMI_SIZE=2",
        "PMI_FD=0 PMI_RANK=0 PMI_SIZE=2",
        "PMI_FD=x",
        "PMIX_RANK=0 OXMPI_PMIX_LIBRARY=/absent.so",
        "OXMPI_PMI=pmi2",
    ];
    let report = settings.map(|setting| {
        let script =
            format!("! {setting} $RANK 2>errors >/dev/null; grep -o 'Unreachable.*' errors");
        format!("$ {setting}\n{}", sandbox.output(&script))
    });
    insta::assert_snapshot!(report.concat());
    let script = "SLURM_STEP_NUM_TASKS=4 OXMPI_PMI=singleton ALSO=names $RANK | grep world";
    assert_eq!(sandbox.output(script), "world of 1 on 1 by singleton\n");
}
