//! Every option: its spellings, its variables and its line of help.

use std::fmt::Write;

/// One option.
pub struct Spec {
    pub key: Key,
    /// Without dashes; one or two may be typed. The first is the one shown.
    pub names: &'static [&'static str],
    /// What its value is called, or nothing if it takes none.
    pub value: &'static str,
    /// Variables that stand in for it, the first that is set.
    pub variables: &'static [&'static str],
    /// Empty for an option that `--help` leaves out.
    help: &'static str,
}

macro_rules! options {
    ($($group:literal { $($key:ident [$($name:literal)|+] $value:literal $(or $($variable:ident)|+)? => $help:literal;)+ })+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Key { $($($key),+),+ }

        const GROUPS: &[(&str, &[Spec])] = &[$(($group, &[$(Spec {
            key: Key::$key,
            names: &[$($name),+],
            value: $value,
            variables: &[$($(stringify!($variable)),+)?],
            help: $help,
        }),+])),+];
    };
}

options! {
    "For one section" {
        Count ["n" | "np" | "c"] "N" => "number of ranks (default: one for each slot)";
        Directory ["wdir" | "wd"] "DIR" => "working directory";
        Path ["path"] "DIRS" => "";
        Env ["env"] "NAME=VALUE" => "set a variable; also -envlist A,B, -envnone, -envall";
        EnvList ["envlist"] "A,B" => "";
        EnvNone ["envnone"] "" => "";
        EnvAll ["envall"] "" => "";
    }
    "Hosts" {
        Hosts ["hosts" | "host" | "hostlist" | "H"] "A:2,B" => "hosts and their slots";
        HostFile ["f" | "hostfile" | "machinefile" | "machine"] "FILE" or HYDRA_HOST_FILE => "host file";
        PerHost ["ppn" | "N" | "npernode" | "perhost"] "N" => "ranks for each host";
        RankMap ["rankmap"] "MAP" => "";
        SkipLaunchHost ["skip-launch-node" | "nolocal"] "" => "";
        Scheduler ["rmk"] "NAME" or HYDRA_RMK => "";
        Launcher ["launcher" | "bootstrap"] "NAME" or HYDRA_LAUNCHER | HYDRA_BOOTSTRAP => "ssh, rsh, fork, slurm, lsf, sge or manual";
        LauncherProgram ["launcher-exec" | "bootstrap-exec"] "PROGRAM" or HYDRA_LAUNCHER_EXEC | HYDRA_BOOTSTRAP_EXEC => "run this in the launcher's place";
        LauncherArgs ["launcher-extra-args"] "WORDS" or HYDRA_LAUNCHER_EXTRA_ARGS | HYDRA_LAUNCH_EXTRA_ARGS => "";
        Interface ["iface"] "NAME" or HYDRA_IFACE => "network interface that proxies and ranks use";
        LocalHost ["localhost"] "NAME" => "";
        Ports ["port-range"] "LOW:HIGH" or MPIEXEC_PORT_RANGE | MPICH_PORT_RANGE | MPIR_CVAR_CH3_PORT_RANGE => "";
        EnableX ["enable-x"] "" => "";
        DisableX ["disable-x"] "" => "";
    }
    "Variables" {
        GlobalEnv ["genv"] "NAME=VALUE" => "set a variable for every section";
        Export ["x"] "NAME[=VALUE]" => "";
        EnvFile ["genvfile"] "FILE" => "set those in a file of NAME=VALUE lines";
        GlobalEnvList ["genvlist"] "A,B" => "inherit only these; also -genvnone, -genvall";
        GlobalEnvNone ["genvnone"] "" => "";
        GlobalEnvAll ["genvall"] "" => "";
    }
    "Binding" {
        BindTo ["bind-to" | "binding"] "PART[:N]" or HYDRA_BINDING => "none (default), hwthread, core, l3cache, numa, socket";
        MapBy ["map-by"] "PART[:N]" or HYDRA_MAPPING => "step between the ranks of a host";
        Memory ["membind"] "POLICY" or HYDRA_MEMBIND => "";
        Gpus ["gpus-per-proc"] "N" => "";
        ReportBindings ["report-bindings"] "" => "print each rank's processors";
    }
    "Output" {
        Label ["l" | "prepend-rank" | "tag-output"] "" => "start each line with [RANK]";
        Output ["output"] "tag" => "";
        Prefix ["prepend-pattern"] "PATTERN" => "start each line so: %r is the rank, %h the host";
        OutFile ["outfile-pattern" | "outfile"] "PATTERN" => "write stdout to files; also -errfile-pattern";
        ErrFile ["errfile-pattern" | "errfile"] "PATTERN" => "";
        OutputFrom ["output-from"] "RANKS" => "";
        ExitCodes ["print-all-exitcodes"] "" => "";
        Verbose ["verbose" | "v"] "" or HYDRA_DEBUG => "describe the launch";
    }
    "Job" {
        ConfigFile ["configfile" | "app"] "FILE" => "read sections from a file, one a line";
        Timeout ["timeout"] "SECONDS" or MPIEXEC_TIMEOUT => "kill the job after this long";
        KeepSurvivors ["disable-auto-cleanup"] "" => "let the other ranks live when one fails";
        Universe ["usize"] "N" => "";
        NameServer ["nameserver"] "HOST[:PORT]" => "";
        PmiPort ["pmi-port"] "" => "";
        Ignored ["oversubscribe" | "allow-run-as-root" | "use-hwthread-cpus" | "enable-auto-cleanup"] "" => "";
        Tuning ["mca" | "gmca" | "omca" | "prtemca" | "pmixmca"] "NAME VALUE" => "";
        Info ["info"] "" => "";
        Version ["version" | "V"] "" => "print the version";
        Help ["help" | "h"] "" => "print this";
    }
}

pub fn all() -> impl Iterator<Item = &'static Spec> {
    GROUPS.iter().flat_map(|&(_, specs)| specs)
}

pub fn help() -> String {
    let mut text = "Usage: mpiexec [OPTION...] PROGRAM [ARG...] [: [OPTION...] PROGRAM [ARG...]]...\n\
                    Starts the ranks of a parallel job. The sections, separated by ':', share one world.\n"
        .to_owned();
    for (group, specs) in GROUPS {
        let _ = writeln!(text, "\n{group}:");
        for spec in specs.iter().filter(|spec| !spec.help.is_empty()) {
            let form = format!("-{} {}", spec.names[0], spec.value);
            let _ = writeln!(text, "  {form:<26}{}", spec.help);
        }
    }
    text + "\nThe rarer options, and Open MPI's spellings, are in docs/launching.md.\n"
}
