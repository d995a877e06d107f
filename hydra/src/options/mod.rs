//! What the user asked for: options first, then variables, then the default config file.

pub mod table;
mod words;

use std::collections::HashSet;
use std::ffi::OsString;
use std::io::IsTerminal;
use std::num::NonZeroUsize;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use oxmpi_env::{Environment, Inherit, Layers, settings};
use oxmpi_pmi::MAX_RANKS;

use crate::allocation::{SCHEDULERS, Scheduler};
use crate::binding::Parts;
use crate::hosts::{self, Entry, Host};
use crate::launcher::{KINDS, Kind, Launcher};
use crate::link::LinkTimeout;
use crate::pattern::Pattern;
use crate::protocol::{Config, Section};
use crate::text;
use table::Key;
use words::{Given, HOST_KEYS, Values, Words};

oxmpi_env::settings! {
    /// Seconds that mpiexec waits for a host to start its proxy; 0 waits for ever.
    LAUNCH_TIMEOUT: u64 = "120";
    /// How many proxies mpiexec, and each proxy, starts itself.
    LAUNCH_WIDTH: NonZeroUsize = "16";
}

pub enum Request {
    Print(String),
    Run(Box<Options>),
}

pub struct Options {
    pub config: Config,
    /// A section's count is 0 if the slots decide it.
    pub sections: Vec<Section>,
    pub layout: Layout,
    pub output: Output,
    /// The name by which other hosts reach this one.
    pub own_name: Option<String>,
    /// The host and port of the server that keeps published names.
    pub name_server: Option<(String, u16)>,
    pub timeout: Option<Duration>,
    pub launch_timeout: Option<Duration>,
    /// The folder for a profile.
    pub profile: Option<PathBuf>,
    /// Whether `--check` is on, by the option or its variable.
    pub checks: bool,
    pub keep_survivors: bool,
    pub print_statuses: bool,
    pub warnings: Vec<String>,
}

/// Where ranks go.
pub struct Layout {
    /// The job's hosts. There are none if those of the sections make up the list.
    pub entries: Vec<Entry>,
    pub per_host: Option<usize>,
    /// For each section, what replaces the job's hosts and its `-ppn`.
    pub sections: Vec<Placement>,
    /// Whether hosts take one rank each in turn, whatever their slots.
    pub cyclic: bool,
    pub rank_map: Option<String>,
    pub skip_own_host: bool,
    pub universe: Universe,
}

/// Where one section's own options put its ranks.
pub struct Placement {
    /// The section's hosts. There are none if it uses the job's.
    pub entries: Vec<Entry>,
    pub per_host: Option<usize>,
}

#[derive(Clone, Copy, Default)]
pub enum Universe {
    #[default]
    Unknown,
    Slots,
    Size(usize),
}

/// Where output goes.
pub struct Output {
    pub prefix: Option<Pattern>,
    pub out_file: Option<Pattern>,
    pub err_file: Option<Pattern>,
    /// The ranks whose output is kept, if not all.
    pub ranks: Option<HashSet<usize>>,
}

/// What `-map-by` asks for. Open MPI's values choose hosts, and Hydra's choose processors.
#[derive(Default)]
struct MapBy {
    step: Option<Parts>,
    per_host: Option<usize>,
    cyclic: bool,
}

/// Reads the words after `mpiexec`, whose environment is `own`.
pub fn parse(args: Vec<OsString>, own: Environment) -> Result<Request> {
    let mut words = Words::default();
    words.read(&args, &own)?;
    if let Some(text) = text_to_print(&words.values) {
        return Ok(Request::Print(text));
    }
    words.settle_placements();
    add_variables(&mut words, &own);
    add_default_file(&mut words, &own)?;
    ensure!(
        !words.sections.is_empty(),
        "no program to run; see mpiexec --help"
    );
    ensure!(!words.is_unfinished(), "the last section has no program");
    interpret(words, own).map(|options| Request::Run(options.into()))
}

fn text_to_print(values: &Values) -> Option<String> {
    let version = format!("mpiexec (oxmpi) {}\n", env!("CARGO_PKG_VERSION"));
    if values.has(Key::Help) {
        Some(table::help())
    } else if values.has(Key::Info) {
        let launchers = KINDS.map(|(name, _)| name).join(" ");
        let schedulers = SCHEDULERS.map(|(name, _)| name).join(" ");
        Some(format!(
            "{version}Launchers: {launchers}\nResource managers: {schedulers}\nPMI: 1.1 2.0\n"
        ))
    } else {
        values.has(Key::Version).then_some(version)
    }
}

fn add_variables(words: &mut Words, own: &Environment) {
    for spec in table::all() {
        let is_off = |value| spec.value.is_empty() && settings::Value::parse(value) == Some(false);
        let given = spec.variables.iter().find_map(|&name| {
            let value = own.get(name).filter(|value| !value.is_empty())?;
            let (spelling, is_off) = (name.into(), value.to_str().is_some_and(is_off));
            (!is_off).then(|| Given {
                spelling,
                value: value.into(),
            })
        });
        add_default(words, spec.key, given);
    }
    if let (None, Some(choice)) = (&words.inherit, own.get("HYDRA_ENV")) {
        let all = choice.is_empty() || choice.eq_ignore_ascii_case("all");
        words.inherit = Some(match all {
            true => Inherit::All,
            false => Inherit::Only(Vec::new()),
        });
    }
}

fn add_default(words: &mut Words, key: Key, given: Option<Given>) {
    if let Some(given) = given
        && !(HOST_KEYS.contains(&key) && words.has_hosts())
    {
        words.values.0.entry(key).or_insert(given);
    }
}

/// The default file's options yield to all others, and its programs run only if no other is named.
fn add_default_file(words: &mut Words, own: &Environment) -> Result<()> {
    let named = own.get("HYDRA_CONFIG_FILE").filter(|path| !path.is_empty());
    let at_home = || Some(Path::new(own.get("HOME")?).join(".mpiexec.hydra.conf"));
    let path = (named.map(PathBuf::from)).or_else(|| at_home().filter(|path| path.exists()));
    let Some(path) = path.filter(|_| !words.values.has(Key::ConfigFile)) else {
        return Ok(());
    };
    let mut defaults = Words::default();
    defaults.read_file(&path, own)?;
    defaults.settle_placements();
    for (key, given) in defaults.values.0 {
        add_default(words, key, Some(given));
    }
    defaults.env.overlay(&words.env);
    words.env = defaults.env;
    words.inherit = words.inherit.take().or(defaults.inherit);
    if words.sections.is_empty() {
        (words.sections, words.placements) = (defaults.sections, defaults.placements);
    }
    Ok(())
}

fn interpret(words: Words, own: Environment) -> Result<Options> {
    let has_hosts = words.has_hosts();
    let Words {
        values,
        placements,
        env: user,
        inherit,
        mut sections,
        ..
    } = words;
    let mut warnings = settings::check(&own)?;
    warnings.extend(settings::check(&user)?);
    for section in &mut sections {
        warnings.extend(settings::check(&section.env.user)?);
        section.directory = std::path::absolute(Path::new(".").join(&section.directory))
            .context("cannot find the current directory")?
            .into();
    }
    let scheduler = (values.get(Key::Scheduler, |name| text::choice(name, &SCHEDULERS))?)
        .unwrap_or_else(|| Scheduler::detect(&own));
    let map_by = values.get(Key::MapBy, map_by)?.unwrap_or_default();
    let placements: Vec<_> = placements.iter().map(placement).collect::<Result<_>>()?;
    let entries = match (named_hosts(&values)?, scheduler) {
        (Some(entries), _) => entries,
        (None, Some(scheduler)) if !has_hosts => scheduler.hosts(&own)?,
        _ if placements.iter().any(|it| !it.entries.is_empty()) => Vec::new(),
        _ => vec![(Host::own()?, 1)],
    };
    let layout = Layout {
        entries,
        sections: placements,
        per_host: values.get(Key::PerHost, text::count)?.or(map_by.per_host),
        cyclic: map_by.cyclic,
        rank_map: values.get(Key::RankMap, |map| Ok(map.into()))?,
        skip_own_host: values.has(Key::SkipLaunchHost),
        universe: values.get(Key::Universe, universe)?.unwrap_or_default(),
    };
    let launcher = launcher(&values, scheduler)?;
    let interface = values.get(Key::Interface, |name| Ok(name.to_owned()))?;
    let mut system = Environment::default();
    // gfortran would otherwise hold back output that does not go to a terminal.
    system.set("GFORTRAN_UNBUFFERED_PRECONNECTED", "y")?;
    if values.has(Key::Check) {
        system.set(settings::CHECK.name, "on")?;
    }
    if let Some(name) = &interface {
        system.set(settings::IFACE.name, name)?;
        system.set("MPIR_CVAR_NEMESIS_TCP_NETWORK_IFACE", name)?;
    }
    let config = Config {
        width: match launcher.kind {
            Kind::Manual => usize::MAX,
            _ => LAUNCH_WIDTH.get()?.get(),
        },
        env: Layers {
            inherited: own,
            inherit: inherit.unwrap_or_default(),
            user,
            system,
        },
        launcher,
        interface,
        link_timeout: LinkTimeout::within(settings::link_timeout()?),
        ports: values.get(Key::Ports, ports)?.flatten(),
        pmi_port: values.has(Key::PmiPort),
        binding: values.get(Key::BindTo, str::parse)?.unwrap_or_default(),
        map_by: map_by.step,
        memory: values.get(Key::Memory, str::parse)?.unwrap_or_default(),
        gpus_per_rank: values.get(Key::Gpus, gpus)?,
        report_bindings: values.has(Key::ReportBindings),
        show_prompts: std::io::stdout().is_terminal(),
        verbose: values.has(Key::Verbose),
        profile: values.has(Key::Profile),
    };
    let variables = (config.env).resolve(&Environment::default(), &Default::default());
    let level = variables
        .get(settings::CHECK.name)
        .and_then(|it| it.to_str());
    let checks = level.and_then(settings::Value::parse) == Some(settings::Checks::All);
    let launch_timeout = Duration::from_secs(LAUNCH_TIMEOUT.get()?);
    Ok(Options {
        config,
        sections,
        layout,
        output: output(&values)?,
        own_name: values.get(Key::LocalHost, |name| Ok(Host::named(name)?.name))?,
        name_server: values.get(Key::NameServer, name_server)?,
        timeout: values.get(Key::Timeout, timeout)?.flatten(),
        launch_timeout: Some(launch_timeout).filter(|limit| !limit.is_zero()),
        profile: values.raw(Key::Profile).map(profile_folder),
        checks,
        keep_survivors: values.has(Key::KeepSurvivors),
        print_statuses: values.has(Key::ExitCodes),
        warnings,
    })
}

fn placement(values: &Values) -> Result<Placement> {
    Ok(Placement {
        entries: named_hosts(values)?.unwrap_or_default(),
        per_host: values.get(Key::PerHost, text::count)?,
    })
}

fn named_hosts(values: &Values) -> Result<Option<Vec<Entry>>> {
    let mut given = HOST_KEYS.into_iter().filter(|&key| values.has(key));
    match (given.next(), given.next()) {
        (Some(first), Some(second)) => {
            let [first, second] = [first, second].map(|key| &values.0[&key].spelling);
            bail!("{first} and {second} both give the hosts; keep one")
        }
        (Some(key @ Key::HostFile), _) => {
            hosts::list::read(values.0[&key].value.as_ref()).map(Some)
        }
        (Some(key), _) => values.get(key, hosts::list::parse),
        (None, _) => Ok(None),
    }
}

fn launcher(values: &Values, scheduler: Option<Scheduler>) -> Result<Launcher> {
    let kind = values.get(Key::Launcher, |name| text::choice(name, &KINDS))?;
    let split = |words: &str| shlex::split(words).context("a quote is not closed");
    // Proxies run it from other directories.
    let anchor = |program: OsString| match program.as_encoded_bytes().contains(&b'/') {
        true => std::path::absolute(program).map(Into::into),
        false => Ok(program),
    };
    let kind = kind.or(scheduler.map(Scheduler::launcher));
    Ok(Launcher {
        kind: kind.unwrap_or(Kind::Ssh),
        program: values.raw(Key::LauncherProgram).map(anchor).transpose()?,
        extra_args: values.get(Key::LauncherArgs, split)?.unwrap_or_default(),
        forward_x: values.has(Key::EnableX) && !values.has(Key::DisableX),
    })
}

fn output(values: &Values) -> Result<Output> {
    let tagged = values.get(Key::Output, |word| text::choice(word, &[("tag", ())]))?;
    let label = (tagged.is_some() || values.has(Key::Label)).then(|| "[%r] ".parse());
    let ranks = values.get(Key::OutputFrom, |list| text::numbers(list, ',', MAX_RANKS))?;
    Ok(Output {
        prefix: values.get(Key::Prefix, str::parse)?.or(label.transpose()?),
        out_file: values.get(Key::OutFile, str::parse)?,
        err_file: values.get(Key::ErrFile, str::parse)?,
        ranks: ranks.map(HashSet::from_iter),
    })
}

fn map_by(spec: &str) -> Result<MapBy> {
    let spec = spec.to_ascii_lowercase();
    let mut words: Vec<_> = spec.split(':').collect();
    words.retain(|&word| word != "oversubscribe");
    let mut map = MapBy::default();
    match words[..] {
        [] | ["" | "none" | "slot"] => {}
        ["node"] => map.cyclic = true,
        ["ppr", count, "node"] => map.per_host = Some(text::count(count)?),
        ["ppr", ..] => bail!("of the ppr forms, only ppr:N:node is supported"),
        _ => map.step = Some(words.join(":").parse()?),
    }
    Ok(map)
}

fn universe(word: &str) -> Result<Universe> {
    match word.to_ascii_lowercase().as_str() {
        "system" => Ok(Universe::Slots),
        "infinite" => Ok(Universe::Unknown),
        _ => text::count(word).map(Universe::Size),
    }
}

fn profile_folder(given: OsString) -> PathBuf {
    if given.is_empty() {
        "oxmpi-profile".into()
    } else {
        given.into()
    }
}

fn gpus(word: &str) -> Result<usize> {
    let count = word.parse::<u8>().ok().map(usize::from);
    count.with_context(|| format!("{word:?} is not a number from 0 to 255"))
}

fn name_server(address: &str) -> Result<(String, u16)> {
    let (host, port) = address.rsplit_once(':').unwrap_or((address, "6392"));
    let Ok(port) = port.parse() else {
        bail!("{port:?} is not a port");
    };
    Ok((Host::named(host.trim_matches(['[', ']']))?.name, port))
}

/// `0:0` means any port.
fn ports(range: &str) -> Result<Option<RangeInclusive<u16>>> {
    let ends = range.split_once(':');
    match ends.map(|(low, high)| (low.trim().parse(), high.trim().parse())) {
        Some((Ok(0), Ok(0))) => Ok(None),
        Some((Ok(low @ 1..), Ok(high))) if low <= high => Ok(Some(low..=high)),
        _ => bail!("{range:?} is not a range of ports, LOW:HIGH"),
    }
}

/// Zero or less means no limit.
fn timeout(seconds: &str) -> Result<Option<Duration>> {
    match seconds.trim().parse::<f64>() {
        Ok(..=0.0) => Ok(None),
        Ok(seconds @ ..1e9) => Ok(Some(Duration::from_secs_f64(seconds))),
        _ => bail!("{seconds:?} is not a number of seconds"),
    }
}
