//! Every option: its spellings, its variables and its line of help.

use std::fmt::Write;

/// One option.
pub struct Spec {
    pub(crate) key: Key,
    /// Its names, without the one or two dashes that are typed. Help shows the first.
    pub names: &'static [&'static str],
    /// What its value is called, or nothing if it takes none.
    pub value: &'static str,
    /// The variables that give its value when the option is absent. The first that is set counts.
    pub variables: &'static [&'static str],
    /// What it does.
    pub help: &'static str,
    /// Whether `--help` leaves it to the manual page.
    is_rare: bool,
}

impl Spec {
    /// Whether its value may be left out, and so must be attached by `=`.
    pub fn has_optional_value(&self) -> bool {
        self.value.starts_with("[=")
    }
}

macro_rules! options {
    ($($group:literal { $($(#[$rare:ident])? $key:ident [$($name:literal)|+] $value:literal $(or $($variable:ident)|+)? => $help:literal;)+ })+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Key { $($($key),+),+ }

        /// The options of `mpiexec`, under their headings.
        pub const GROUPS: &[(&str, &[Spec])] = &[$(($group, &[$(Spec {
            key: Key::$key,
            names: &[$($name),+],
            value: $value,
            variables: &[$($(stringify!($variable)),+)?],
            help: $help,
            is_rare: !stringify!($($rare)?).is_empty(),
        }),+])),+];
    };
}

options! {
    "For one section" {
        Count ["n" | "np" | "c"] "N" => "number of ranks (default: one for each slot)";
        Directory ["wdir" | "wd"] "DIR" => "working directory";
        #[rare] Path ["path"] "DIRS" => "folders to search for the program before PATH";
        SectionHosts ["host" | "H"] "A:2,B" => "hosts and their slots";
        Env ["env"] "NAME=VALUE" => "set a variable; also -envlist A,B, -envnone, -envall";
        #[rare] Export ["x"] "NAME[=VALUE]" => "set a variable, or pass it on; before the first -n, for every section";
        #[rare] EnvList ["envlist"] "A,B" => "inherit only these variables";
        #[rare] EnvNone ["envnone"] "" => "inherit no variable";
        #[rare] EnvAll ["envall"] "" => "inherit every variable";
    }
    "Hosts" {
        Hosts ["hosts" | "hostlist"] "A:2,B" => "the job's hosts and their slots";
        HostFile ["f" | "hostfile" | "machinefile" | "machine"] "FILE" or HYDRA_HOST_FILE => "host file";
        PerHost ["ppn" | "N" | "npernode" | "perhost"] "N" => "ranks for each host";
        #[rare] RankMap ["rankmap"] "MAP" => "the host of each rank, as in (vector,1,0,1)";
        #[rare] SkipLaunchHost ["skip-launch-node" | "nolocal"] "" => "put no rank on this host";
        #[rare] Scheduler ["rmk"] "NAME" or HYDRA_RMK => "the scheduler to ask for hosts, or user for none";
        Launcher ["launcher" | "bootstrap"] "NAME" or HYDRA_LAUNCHER | HYDRA_BOOTSTRAP => "ssh, rsh, fork, slurm, lsf, sge or manual";
        LauncherProgram ["launcher-exec" | "bootstrap-exec"] "PROGRAM" or HYDRA_LAUNCHER_EXEC | HYDRA_BOOTSTRAP_EXEC => "run this in the launcher's place";
        #[rare] LauncherArgs ["launcher-extra-args"] "WORDS" or HYDRA_LAUNCHER_EXTRA_ARGS | HYDRA_LAUNCH_EXTRA_ARGS => "more options for the launcher";
        Interface ["iface"] "NAME" or HYDRA_IFACE => "network interface that proxies and ranks use";
        #[rare] LocalHost ["localhost"] "NAME" => "the name by which other hosts reach this one";
        #[rare] Ports ["port-range"] "LOW:HIGH" or MPIEXEC_PORT_RANGE | MPICH_PORT_RANGE | MPIR_CVAR_CH3_PORT_RANGE => "ports that mpiexec and its proxies listen on";
        #[rare] EnableX ["enable-x"] "" => "have ssh forward X";
        #[rare] DisableX ["disable-x"] "" => "have ssh not forward X (default)";
    }
    "Variables" {
        GlobalEnv ["genv"] "NAME=VALUE" => "set a variable for every section";
        EnvFile ["genvfile"] "FILE" => "set those in a file of NAME=VALUE lines";
        GlobalEnvList ["genvlist"] "A,B" => "inherit only these; also -genvnone, -genvall";
        #[rare] GlobalEnvNone ["genvnone"] "" => "inherit no variable";
        #[rare] GlobalEnvAll ["genvall"] "" => "inherit every variable (default)";
    }
    "Binding" {
        BindTo ["bind-to" | "binding"] "PART[:N]" or HYDRA_BINDING => "auto (default), none, hwthread, core, l3cache, numa, socket";
        MapBy ["map-by"] "PART[:N]" or HYDRA_MAPPING => "step between the ranks of a host";
        #[rare] Memory ["membind"] "POLICY" or HYDRA_MEMBIND => "none, firsttouch, bind:NODES or interleave:NODES";
        #[rare] Gpus ["gpus-per-proc"] "N" => "deal out CUDA_VISIBLE_DEVICES, N to each rank of a host";
        ReportBindings ["report-bindings"] "" => "print each rank's processors";
    }
    "Output" {
        Label ["l" | "prepend-rank" | "tag-output"] "" => "start each line with [RANK]";
        #[rare] Output ["output"] "tag" => "the same as -l";
        Prefix ["prepend-pattern"] "PATTERN" => "start each line so: %r is the rank, %h the host";
        OutFile ["outfile-pattern" | "outfile"] "PATTERN" => "write stdout to files; also -errfile-pattern";
        #[rare] ErrFile ["errfile-pattern" | "errfile"] "PATTERN" => "write stderr to files";
        #[rare] OutputFrom ["output-from"] "RANKS" => "keep only these ranks' output, as in 0,2-3";
        #[rare] ExitCodes ["print-all-exitcodes"] "" => "print each rank's wait status";
        Verbose ["verbose" | "v"] "" or HYDRA_DEBUG => "describe the launch";
    }
    "Job" {
        ConfigFile ["configfile" | "app"] "FILE" => "read sections from a file, one a line";
        Check ["check"] "" => "also check type signatures, the use of buffers, and leaks";
        Timeout ["timeout"] "SECONDS" or MPIEXEC_TIMEOUT => "kill the job after this long";
        Profile ["profile"] "[=DIR]" => "show where the time went; files go in DIR (oxmpi-profile)";
        KeepSurvivors ["disable-auto-cleanup"] "" => "let the other ranks live when one fails";
        #[rare] Universe ["usize"] "N" => "the universe size; also SYSTEM or INFINITE (default)";
        #[rare] NameServer ["nameserver"] "HOST[:PORT]" => "keep published names in that hydra_nameserver";
        #[rare] PmiPort ["pmi-port"] "" => "serve PMI on a loopback port";
        #[rare] Ignored ["oversubscribe" | "allow-run-as-root" | "use-hwthread-cpus" | "enable-auto-cleanup"] "" => "accepted and ignored";
        #[rare] Tuning ["mca" | "gmca" | "omca" | "prtemca" | "pmixmca"] "NAME VALUE" => "accepted and ignored";
        #[rare] Info ["info"] "" => "print the launchers and schedulers";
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
        for spec in specs.iter().filter(|spec| !spec.is_rare) {
            let space = if spec.has_optional_value() { "" } else { " " };
            let form = format!("-{}{space}{}", spec.names[0], spec.value);
            let _ = writeln!(text, "  {form:<26}{}", spec.help);
        }
    }
    text + "\nThe rarer options, and Open MPI's spellings, are in docs/launching.md.\n"
}
