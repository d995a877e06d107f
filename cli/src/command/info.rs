//! `oxmpi info`: the installation, this host, and the settings.

use std::env;
use std::fmt::{self, Display, Formatter};
use std::io::{Write, stdin, stdout};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::{Command, ExitCode, Stdio};

use anyhow::{Context, Result};
use oxmpi_env::{Environment, settings};
use oxmpi_sys::topology::{self, Level};
use oxmpi_sys::{interfaces, quota};
use serde::Serialize;

use crate::library::Mpi;

/// The only argument of a process that tries the transports.
pub const PROBE_FLAG: &str = "--probe-transports";

/// The start of the library's message that a transport works.
const OPEN: &str = "is open";

#[derive(clap::Args)]
pub struct Arguments {
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Print only the folder that holds bin, include and lib
    #[arg(long, conflicts_with = "json")]
    prefix: bool,
}

#[derive(Serialize)]
struct Info {
    format: u32,
    version: &'static str,
    prefix: String,
    transports: Vec<Transport>,
    topology: Topology,
    settings: Vec<Setting>,
    warnings: Vec<String>,
}

#[derive(Serialize)]
struct Transport {
    name: String,
    available: bool,
    /// What the library says about it.
    detail: String,
}

/// What this process may use. A count is absent where the kernel does not tell.
#[derive(Serialize)]
struct Topology {
    sockets: Option<usize>,
    numa_nodes: Option<usize>,
    l3_caches: Option<usize>,
    cores: Option<usize>,
    threads: usize,
    /// The processors' worth of time that the cgroup allows.
    cpu_quota: Option<usize>,
    interfaces: Vec<Interface>,
}

#[derive(Serialize)]
struct Interface {
    name: String,
    address: String,
    speed_mbit_s: Option<u32>,
}

#[derive(Serialize)]
struct Setting {
    name: &'static str,
    value: String,
    /// Whether the value is the environment's, and not the default.
    set: bool,
    about: &'static str,
}

pub fn run(arguments: Arguments) -> Result<ExitCode> {
    let prefix = crate::prefix()?;
    if arguments.prefix {
        stdout().write_all(&[prefix.as_os_str().as_encoded_bytes(), b"\n"].concat())?;
        return Ok(ExitCode::SUCCESS);
    }
    // A mistake in a setting is what the user may be looking for, so it must not end the report.
    let mut warnings = Vec::new();
    let info = Info {
        format: 1,
        version: env!("CARGO_PKG_VERSION"),
        prefix: prefix.to_string_lossy().into(),
        settings: all_settings(&mut warnings),
        transports: transports(&mut warnings)?,
        topology: topology()?,
        warnings,
    };
    match arguments.json {
        true => writeln!(stdout(), "{}", serde_json::to_string_pretty(&info)?)?,
        false => stdout().write_all(info.to_string().as_bytes())?,
    }
    Ok(ExitCode::SUCCESS)
}

fn all_settings(warnings: &mut Vec<String>) -> Vec<Setting> {
    let mut variables = Environment::current();
    let read = |declared: &settings::Setting| {
        let given = variables.get(declared.name).unwrap_or_default();
        let given = given.to_string_lossy();
        Setting {
            name: declared.name,
            set: !given.trim().is_empty(),
            value: declared.get().unwrap_or_else(|error| {
                warnings.push(error.to_string());
                given.into()
            }),
            about: declared.about,
        }
    };
    let all: Vec<_> = settings::ALL.iter().map(read).collect();
    variables.retain(|name| all.iter().all(|setting| setting.name != name));
    warnings.extend(settings::check(&variables).unwrap_or_default());
    all
}

/// Lists the transports on stdout, and connects to a second probe over stdin. That makes the library
/// open its networks, and report on each to stderr.
pub fn probe() -> Result<ExitCode> {
    let mpi = Mpi::init()?;
    for (transport, _) in mpi.traffic()? {
        println!("{transport}");
    }
    mpi.visit(stdin().as_raw_fd())?;
    mpi.finalize().map(|()| ExitCode::SUCCESS)
}

/// Tries the transports in child processes, because a vendor's library may end the one that opens it.
fn transports(warnings: &mut Vec<String>) -> Result<Vec<Transport>> {
    let start = |end: UnixStream, output: fn() -> Stdio| {
        Command::new(env::current_exe()?)
            .arg(PROBE_FLAG)
            .env("OXMPI_VERBOSE", "1")
            .env("OXMPI_PMI", "singleton")
            .stdin(OwnedFd::from(end))
            .stdout(output())
            .stderr(output())
            .spawn()
    };
    let try_both = || {
        let (near, far) = UnixStream::pair()?;
        let mut partner = start(far, Stdio::null)?;
        let probe = start(near, Stdio::piped)?.wait_with_output();
        partner.wait().and(probe)
    };
    let probe = try_both().context("cannot try the transports")?;
    let errors = String::from_utf8_lossy(&probe.stderr);
    if !probe.status.success() {
        let (status, last) = (probe.status, errors.lines().last().unwrap_or_default());
        warnings.push(format!("trying the transports failed ({status}): {last}"));
    }
    let transport = |name: &str| {
        let start = format!("oxmpi: rank 0: {name} ");
        let said = errors.lines().filter_map(|line| line.strip_prefix(&start));
        let (chosen, mut said): (Vec<_>, Vec<_>) = said.partition(|it| it.starts_with("is chosen"));
        // The library reports that shared memory was chosen, never that it works.
        if said.is_empty() && !chosen.is_empty() {
            said.push(OPEN);
        }
        Transport {
            name: name.into(),
            available: said.iter().any(|it| it.starts_with(OPEN)),
            detail: said.join("; "),
        }
    };
    let names = String::from_utf8_lossy(&probe.stdout);
    Ok(names.lines().map(transport).collect())
}

fn topology() -> Result<Topology> {
    let cpus = topology::affinity().context("cannot read the processors")?;
    let count = |level| Some(topology::parts(&cpus, level)?.len());
    let interface = |found: interfaces::Interface| Interface {
        address: format!("{}/{}", found.address, found.prefix),
        speed_mbit_s: Some(found.speed).filter(|&speed| speed > 0),
        name: found.name,
    };
    let found = interfaces::list(None).unwrap_or_default();
    Ok(Topology {
        sockets: count(Level::Socket),
        numa_nodes: count(Level::Numa),
        l3_caches: count(Level::Cache(3)),
        cores: count(Level::Core),
        threads: cpus.len(),
        cpu_quota: quota::cpus(),
        interfaces: found.into_iter().map(interface).collect(),
    })
}

impl Display for Info {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        writeln!(out, "oxmpi {}, in {}", self.version, self.prefix)?;
        writeln!(out, "\nTransports")?;
        for Transport { name, detail, .. } in &self.transports {
            writeln!(out, "  {name:8}{detail}")?;
        }
        writeln!(out, "\nTopology")?;
        let topology = &self.topology;
        for (name, count) in [
            ("sockets", topology.sockets),
            ("NUMA nodes", topology.numa_nodes),
            ("L3 caches", topology.l3_caches),
            ("cores", topology.cores),
            ("threads", Some(topology.threads)),
            ("CPU quota", topology.cpu_quota),
        ] {
            count.map_or(Ok(()), |count| writeln!(out, "  {name:16}{count}"))?;
        }
        for interface in &topology.interfaces {
            let (name, address) = (&interface.name, &interface.address);
            let speed = interface.speed_mbit_s.map(|it| format!(", {it} Mbit/s"));
            writeln!(out, "  {name:16}{address}{}", speed.unwrap_or_default())?;
        }
        writeln!(out, "\nSettings (* marks one that the environment sets)")?;
        for setting in &self.settings {
            let (name, value, about) = (setting.name, &setting.value, setting.about);
            let mark = if setting.set { '*' } else { ' ' };
            writeln!(out, "{mark} {name}={value}\n        {about}")?;
        }
        (self.warnings.iter()).try_for_each(|warning| writeln!(out, "\nWarning: {warning}"))
    }
}
