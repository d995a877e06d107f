//! Options, config files and variables.

use crate::support::{HERE_AND_AWAY, Sandbox};

#[test]
fn help() {
    insta::assert_snapshot!(Sandbox::new().output("mpiexec --help"));
}

#[test]
fn refusals() {
    let sandbox = Sandbox::new();
    sandbox.write("hosts", "a\nb:x\n");
    sandbox.write("loop", "-configfile loop\n");
    sandbox.write("quote", "-n 1 true\n-n 1 echo 'a\n");
    sandbox.write("variables", "A=1\nB\n");
    let scripts = [
        "mpiexec",
        "mpiexec -n",
        "mpiexec -n two true",
        "mpiexec -n 99999999999 true",
        "mpiexec -n 1 -np 2 true",
        "mpiexec true : -n 2",
        "mpiexec --hostfiel x true",
        "mpiexec -zzzzzz true",
        "mpiexec -l=1 true",
        "mpiexec -host a -H b true",
        "mpiexec -host '' true",
        "mpiexec -hosts a -f hosts true",
        "mpiexec -f hosts true",
        "mpiexec -f absent true",
        "mpiexec -hosts 'a;b' true",
        "mpiexec -genvnone -genvall true",
        "mpiexec -genv =1 true",
        "mpiexec -genvfile variables true",
        "mpiexec -configfile quote",
        "mpiexec -configfile loop 2>&1 | sed 's/loop, line 1: //g' >&2",
        "mpiexec -bind-to cores true",
        "mpiexec -launcher persist true",
        "mpiexec -rankmap '(vector,0,1)' -n 2 true",
        "mpiexec -prepend-pattern %x true",
        "mpiexec -rmk slurm true",
        "mpiexec -skip-launch-node true",
        "mpiexec -ckpoint-num 1",
        "mpiexec -hosts localhost ./absent",
        "mpiexec -hosts localhost absent",
        "mpiexec -hosts localhost -wdir /absent true",
        "mpiexec -hosts localhost -bind-to user:1023 true",
        "mpiexec -hosts a -launcher-exec false -iface lo true",
        "mpiexec -hosts a -iface absent -localhost here true",
        "ulimit -n 100; mpiexec -hosts localhost -n 50 true",
        "MPIEXEC_TIMEOUT=soon mpiexec true",
        "MPIEXEC_PORT_RANGE=9:1 mpiexec true",
        "OXMPI_PMI=pmi3 mpiexec true",
        "OXMPI_LAUNCH_TIMOUT=1 mpiexec true",
    ];
    let report = scripts.map(|script| format!("$ {script}\n{}\n", sandbox.failure(script)));
    insta::assert_snapshot!(report.concat());
}

#[test]
fn sections_share_one_world() {
    let sandbox = Sandbox::new();
    sandbox.write("show", "echo $PMI_RANK/$PMI_SIZE \"$1\" $(basename $PWD)");
    let sections = "--np=2 -wdir /usr $HOME/show 'a  b' : -wdir /etc -path $HOME show -n";
    let expected = "0/3 a  b usr|1/3 a  b usr|2/3 -n etc";
    assert_eq!(sandbox.sorted(&format!("mpiexec {sections}")), expected);
    let file =
        "\u{feff}# all\r\n-n 2 \\\r\n -wdir /usr show 'a  b' # two\r\n\r\n-wdir /etc show -n";
    sandbox.write("config", file);
    assert_eq!(sandbox.sorted("mpiexec -configfile config"), expected);
    assert_eq!(sandbox.sorted("HYDRA_CONFIG_FILE=config mpiexec"), expected);
}

#[test]
fn options_beat_variables_which_beat_the_default_file() {
    let sandbox = Sandbox::new();
    sandbox.write(".mpiexec.hydra.conf", "-launcher fork -hosts default\n");
    sandbox.write("hosts", "variable\n");
    let script = "show='printenv PMI_HOSTNAME'; mpiexec $show
        export HYDRA_HOST_FILE=hosts; mpiexec $show; mpiexec -hosts option $show";
    assert_eq!(sandbox.output(script), "default\nvariable\noption\n");
}

#[test]
fn the_layers_of_the_environment() {
    let sandbox = Sandbox::new();
    sandbox.write("show", "echo $PMI_RANK: $A $B $C ${PMI_JOBID-}");
    sandbox.write("file", "\u{feff}# note\r\nA=file\r\nB=file\r\n");
    for hosts in HERE_AND_AWAY {
        let run = |words: &str| {
            let inherited = "A=own B=own C=own PMI_RANK=7 PMI_JOBID=outer";
            sandbox.sorted(&format!("{inherited} mpiexec {hosts} -n 1 {words}"))
        };
        assert_eq!(
            run(
                "-env C env -genv B=first -genv B genv -genv C=genv -env PMI_RANK 9 show : -n 1 show"
            ),
            "0: own genv env|1: own genv genv"
        );
        assert_eq!(
            run("-genvlist A -x C show : -n 1 -envnone show : -n 1 -envall show"),
            "0: own own|1:|2: own own own"
        );
        assert_eq!(run("-genvnone -genvfile file -x B=x show"), "0: file x");
    }
    assert_eq!(sandbox.output("A=own HYDRA_ENV=none mpiexec show"), "0:\n");
}

#[test]
fn a_section_has_its_own_exports() {
    let sandbox = Sandbox::new();
    sandbox.write("show", "echo $PMI_RANK=$A");
    sandbox.write(
        "own",
        "-x A=red -n 1 show\n-n 1 show\n-n 1 -x A=blue show\n",
    );
    sandbox.write(
        "shared",
        "-x A=all\n-n 1 show\n-n 1 -x A=blue show\n-n 1 show",
    );
    for (words, values) in [
        (
            "-n 1 -x A=red show : -n 1 show : -x A=blue -n 1 show",
            "0=red|1=|2=blue",
        ),
        (
            "-x A=all -n 1 show : -n 1 -x A=blue show : -n 1 show",
            "0=all|1=blue|2=all",
        ),
        ("-n 1 -env A env -x A=red show", "0=env"),
        ("--app own", "0=red|1=|2=blue"),
        ("-x A=all --app own", "0=red|1=all|2=blue"),
        ("-configfile shared", "0=all|1=blue|2=all"),
    ] {
        assert_eq!(
            sandbox.sorted(&format!("mpiexec {words}")),
            values,
            "{words}"
        );
    }
}

#[test]
fn a_section_has_its_own_hosts() {
    let sandbox = Sandbox::new();
    sandbox.write("show", "echo $PMI_RANK$PMI_HOSTNAME");
    sandbox.write("cd", "c\nd\n");
    sandbox.write("app", "-n 2 -host a show\n-H b:2,a show\n");
    for (variables, words, places) in [
        ("", "-n 2 -host a show : -n 1 -host b show", "0a|1a|2b"),
        ("", "-host a,b -n 1 show : -n 2 show", "0a|1b|2a"),
        ("", "-hosts a show : -hostfile cd show", "0a|1c|2d"),
        (
            "",
            "-n 1 show : -n 1 -host a show : -f cd -n 1 show",
            "0c|1a|2d",
        ),
        (
            "",
            "-host a,b -N 2 show : -host c -N 1 show",
            "0a|1a|2b|3b|4c",
        ),
        ("", "-f cd -host d show", "0d"),
        ("", "--app app", "0a|1a|2b|3b|4a"),
        ("SLURM_NODELIST=c,d", "-host a show : show", "0a|1c|2d"),
        (
            "HYDRA_HOST_FILE=absent",
            "-host a show : -host b show",
            "0a|1b",
        ),
    ] {
        let script = format!("{variables} mpiexec -launcher fork {words}");
        assert_eq!(sandbox.sorted(&script), places, "{words}");
    }
}

#[test]
fn ranks_get_the_original_descriptor_limit() {
    let script = "ulimit -Sn 64; mpiexec -n 40 sh -c 'ulimit -Sn' | uniq -c";
    assert_eq!(Sandbox::new().output(script).trim(), "40 64");
}

#[test]
fn ranks_are_bound_only_when_asked() {
    let sandbox = Sandbox::new();
    let show = "awk '/^Cpus_allowed_list/ {print $2}' /proc/self/status";
    let all = sandbox.sorted(show);
    assert_eq!(
        sandbox.sorted(&format!("mpiexec -n 2 {show}")),
        format!("{all}|{all}")
    );
    let cpus = Vec::from_iter(oxmpi_sys::topology::affinity().unwrap());
    let turns = format!(
        "[0] {}|[1] {}|[2] {}",
        cpus[0],
        cpus[1 % cpus.len()],
        cpus[2 % cpus.len()]
    );
    for binding in ["rr", "hwthread"] {
        assert_eq!(
            sandbox.sorted(&format!("mpiexec -l -n 3 -bind-to {binding} {show}")),
            turns
        );
    }
    let last = cpus[cpus.len() - 1];
    sandbox.write("hosts", format!("localhost:2 binding=user:{last}"));
    assert_eq!(
        sandbox.sorted(&format!("mpiexec -l -f hosts -bind-to core {show}")),
        format!("[0] {last}|[1] {all}")
    );
    assert_eq!(
        sandbox.failure("mpiexec -f hosts -n 1 -report-bindings true"),
        format!("0 mpiexec: rank 0 on localhost is bound to {last}")
    );
}

#[test]
fn gpus_are_dealt_from_those_that_are_visible() {
    let script = "export CUDA_VISIBLE_DEVICES=4,5,6,7
        mpiexec -l -n 2 -gpus-per-proc 2 printenv CUDA_VISIBLE_DEVICES";
    assert_eq!(Sandbox::new().sorted(script), "[0] 4,5|[1] 6,7");
}
