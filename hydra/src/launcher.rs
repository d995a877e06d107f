//! The command that starts a proxy on another host.

use std::env::{args_os, current_exe};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use oxmpi_pmi::client::EMBEDDED_NAME;
use serde::{Deserialize, Serialize};

use crate::hosts::{Host, HostId};

oxmpi_env::settings! {
    /// The path of mpiexec on other hosts. Unset, it is the same as here.
    PROXY: Option<String> = "";
}

/// The first word on a proxy's command line. Only in a step of Slurm is there another, which numbers the hosts.
pub const PROXY_FLAG: &str = "--proxy";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    Ssh,
    Rsh,
    /// Starts every proxy on this machine, whatever its host is called.
    Fork,
    Slurm,
    Lsf,
    Sge,
    /// The user starts each proxy.
    Manual,
}

pub const KINDS: [(&str, Kind); 7] = [
    ("ssh", Kind::Ssh),
    ("rsh", Kind::Rsh),
    ("fork", Kind::Fork),
    ("slurm", Kind::Slurm),
    ("lsf", Kind::Lsf),
    ("sge", Kind::Sge),
    ("manual", Kind::Manual),
];

/// A step of one task a host, which shares the allocation, sees all of its processors and reads stdin. One
/// proxy's failure ends the others, but its ordinary end does not.
const SRUN_OPTIONS: [&str; 8] = [
    "--ntasks-per-node=1",
    "--overlap",
    "--whole",
    "--cpu-bind=none",
    "--mpi=none",
    "--input=all",
    "--kill-on-bad-exit=1",
    "--wait=0",
];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Launcher {
    pub kind: Kind,
    /// Runs in place of the kind's usual program.
    pub program: Option<OsString>,
    pub extra_args: Vec<String>,
    pub forward_x: bool,
}

impl Launcher {
    /// Whether one command starts all the proxies. Slingshot gives each step of Slurm a network of its own.
    pub fn starts_all_at_once(&self) -> bool {
        self.kind == Kind::Slurm
    }

    /// The command for `hosts`, which is one host unless it [starts all at once](Self::starts_all_at_once).
    /// Only the path of `proxy` can meet a shell, and it is quoted.
    pub fn command(&self, hosts: &[(HostId, Host)], proxy: &Path) -> Result<Command> {
        let host = &hosts[0].1;
        let start = |usual: &str, options: &[&str]| {
            let mut command = Command::new(self.program.as_deref().unwrap_or(usual.as_ref()));
            command.args(options).args(&self.extra_args);
            command
        };
        let mut command = match self.kind {
            Kind::Ssh => start("ssh", &[if self.forward_x { "-X" } else { "-x" }]),
            Kind::Rsh => start("rsh", &[]),
            Kind::Slurm => start("srun", &SRUN_OPTIONS),
            Kind::Lsf => start("blaunch", &[]),
            Kind::Sge => start("qrsh", &["-inherit", "-V"]),
            Kind::Fork | Kind::Manual => Command::new(proxy),
        };
        if let (Kind::Ssh | Kind::Rsh, Some(user)) = (self.kind, &host.user) {
            command.args(["-l", user]);
        }
        match self.kind {
            Kind::Fork | Kind::Manual => &mut command,
            Kind::Slurm => {
                let names = Vec::from_iter(hosts.iter().map(|(_, host)| &*host.name)).join(",");
                let counts =
                    ["--nodes", "--ntasks"].map(|option| format!("{option}={}", hosts.len()));
                command
                    .args(counts)
                    .arg(format!("--nodelist={names}"))
                    .arg(proxy)
            }
            _ => {
                let quoted = shlex::bytes::try_quote(proxy.as_os_str().as_bytes())?;
                command.arg(&host.name).arg(OsStr::from_bytes(&quoted))
            }
        }
        .arg(PROXY_FLAG)
        .args(self.starts_all_at_once().then(|| step_hosts(hosts)));
        Ok(command)
    }

    /// Whether a proxy starts from a fresh login, and not from a copy of its parent's variables.
    pub fn logs_in(&self) -> bool {
        matches!(self.kind, Kind::Ssh | Kind::Rsh | Kind::Manual)
    }

    /// Whether the launcher gives each host its own value of the variable `name`.
    pub fn manages(&self, name: &OsStr) -> bool {
        match self.kind {
            Kind::Ssh => name == "DISPLAY",
            Kind::Slurm => ["SLURM_", "SLURMD_", "SBATCH_"]
                .iter()
                .any(|prefix| name.as_bytes().starts_with(prefix.as_bytes())),
            _ => false,
        }
    }
}

/// The word from which each proxy of a step learns its host's number, as in `a=0,b=1`.
fn step_hosts(hosts: &[(HostId, Host)]) -> String {
    Vec::from_iter(hosts.iter().map(|(id, host)| format!("{}={id}", host.name))).join(",")
}

/// The number of this proxy's host, among the [`step_hosts`].
pub fn own_host_in(step_hosts: &str) -> Result<HostId> {
    let own = std::env::var("SLURMD_NODENAME").context("srun has not set SLURMD_NODENAME")?;
    let mut hosts = step_hosts.split(',').filter_map(|it| it.split_once('='));
    let (_, id) = (hosts.find(|(name, _)| name.eq_ignore_ascii_case(&own))).with_context(|| {
        format!("Slurm calls this host {own}, which is not in the job's list; use Slurm's names")
    })?;
    Ok(id.parse()?)
}

/// Whether this launcher is a copy of the program that asked for the job, and not `mpiexec`.
pub fn is_embedded() -> bool {
    args_os().next().is_some_and(|name| name == EMBEDDED_NAME)
}

/// The program to start as the proxy of another host.
pub fn proxy_program() -> Result<PathBuf> {
    ensure!(
        !is_embedded(),
        "a job that its program launched stays on one host; start the program with mpiexec"
    );
    match PROXY.get()? {
        Some(path) => Ok(path.into()),
        None => current_exe().context("cannot find mpiexec's own path"),
    }
}
