//! Sorting the words of a command line or config file into options and sections.

use std::collections::{BTreeMap, VecDeque};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use oxmpi_env::{Environment, Inherit, dotenv, nearest, split_assignment};

use super::table::{self, Key, Spec};
use crate::protocol::Section;
use crate::text;

/// How deep config files may name each other.
const MAX_NESTING: usize = 8;

/// The options that give hosts.
pub const HOST_KEYS: [Key; 3] = [Key::SectionHosts, Key::Hosts, Key::HostFile];

/// The value of an option, and how the user spelt the option.
pub struct Given {
    pub spelling: String,
    pub value: OsString,
}

/// Options that may be given once.
#[derive(Default)]
pub struct Values(pub BTreeMap<Key, Given>);

impl Values {
    fn add(&mut self, key: Key, given: Given) -> Result<()> {
        let spelling = given.spelling.clone();
        match self.0.insert(key, given) {
            Some(earlier) => bail!("{spelling} repeats {}", earlier.spelling),
            None => Ok(()),
        }
    }

    /// Whether hosts are given, by a list or a file.
    pub fn has_hosts(&self) -> bool {
        HOST_KEYS.into_iter().any(|key| self.has(key))
    }

    pub fn has(&self, key: Key) -> bool {
        self.0.contains_key(&key)
    }

    pub fn raw(&self, key: Key) -> Option<OsString> {
        self.0.get(&key).map(|given| given.value.clone())
    }

    /// The value of `key` as `parse` reads it. An error names the option or variable.
    pub fn get<T>(&self, key: Key, parse: impl FnOnce(&str) -> Result<T>) -> Result<Option<T>> {
        let read = |given: &Given| {
            let text = given.value.to_str().context("the value is not UTF-8");
            text.and_then(parse).context(given.spelling.clone())
        };
        self.0.get(&key).map(read).transpose()
    }
}

/// What has been read so far.
#[derive(Default)]
pub struct Words {
    pub values: Values,
    pub env: Environment,
    pub inherit: Option<Inherit>,
    pub sections: Vec<Section>,
    /// For each section, the options that say where its ranks go.
    pub placements: Vec<Values>,
    /// The section whose program has yet to come.
    section_values: Values,
    section_placement: Values,
    section_exports: Environment,
    section_env: oxmpi_env::Section,
    nesting: usize,
}

impl Words {
    /// Reads words, in which a lone `:` ends a section. `own` is the launcher's environment.
    pub fn read(&mut self, words: &[OsString], own: &Environment) -> Result<()> {
        for part in words.split(|word| word == ":") {
            let mut rest: VecDeque<_> = part.iter().cloned().collect();
            while let Some(word) = rest.pop_front_if(|word| word.as_bytes().starts_with(b"-")) {
                if word == "--" {
                    break;
                }
                self.option(&word, &mut rest, own)?;
            }
            if !rest.is_empty() {
                self.end_section(rest.into())?;
                continue;
            }
            self.give_to_job()?;
            if part.len() < words.len() {
                let number = self.sections.len() + 1;
                ensure!(!self.is_unfinished(), "section {number} has no program");
            }
        }
        Ok(())
    }

    /// Gives the whole job those options of a section that no program follows.
    fn give_to_job(&mut self) -> Result<()> {
        self.env.overlay(&std::mem::take(&mut self.section_exports));
        let mut options = std::mem::take(&mut self.section_placement).0.into_iter();
        options.try_for_each(|(key, given)| self.values.add(key, given))
    }

    /// In Hydra, `-hosts`, `-f` and `-ppn` are for the job wherever they stand. So they are a
    /// section's own only if another section, or the job, has them too.
    pub fn settle_placements(&mut self) {
        for keys in [&[Key::Hosts, Key::HostFile][..], &[Key::PerHost]] {
            let has = |values: &Values| keys.iter().any(|&key| values.has(key));
            let mut givers = self.placements.iter_mut().filter(|values| has(values));
            if let (Some(only), None, false) = (givers.next(), givers.next(), has(&self.values)) {
                (self.values.0).extend(keys.iter().filter_map(|key| only.0.remove_entry(key)));
            }
        }
    }

    /// Whether no section needs a list of hosts from a variable, a scheduler or the default file.
    pub fn has_hosts(&self) -> bool {
        let sections = &self.placements;
        self.values.has_hosts() || !sections.is_empty() && sections.iter().all(Values::has_hosts)
    }

    /// Whether options were given for a section that has no program.
    pub fn is_unfinished(&self) -> bool {
        !self.section_values.0.is_empty() || self.section_env.user != Environment::default()
    }

    /// Reads a file in which each line is a section. A final `\` continues the line.
    pub fn read_file(&mut self, path: &Path, own: &Environment) -> Result<()> {
        self.nesting += 1;
        ensure!(
            self.nesting <= MAX_NESTING,
            "config files nest over {MAX_NESTING} deep"
        );
        let mut whole = String::new();
        for (line, number) in text::read(path)?.lines().chain([""]).zip(1..) {
            if line.trim_start().starts_with('#') {
                continue;
            }
            if let Some(start) = line.trim_end().strip_suffix('\\') {
                whole.extend([start, " "]);
                continue;
            }
            shlex::split(&(std::mem::take(&mut whole) + line))
                .context("a quote is not closed")
                .and_then(|words| self.read(&Vec::from_iter(words.iter().map(Into::into)), own))
                .with_context(|| format!("{}, line {number}", path.display()))?;
        }
        self.nesting -= 1;
        Ok(())
    }

    fn end_section(&mut self, argv: Vec<OsString>) -> Result<()> {
        let values = std::mem::take(&mut self.section_values);
        let count = |text: &str| match text {
            "0" => Ok(0),
            _ => text::count(text),
        };
        let mut env = std::mem::take(&mut self.section_env);
        self.section_exports.overlay(&env.user);
        env.user = std::mem::take(&mut self.section_exports);
        (self.placements).push(std::mem::take(&mut self.section_placement));
        self.sections.push(Section {
            argv,
            count: values.get(Key::Count, count)?.unwrap_or(0),
            directory: values.raw(Key::Directory).unwrap_or_default(),
            path: values.raw(Key::Path),
            searches_directory: false,
            env,
        });
        Ok(())
    }

    fn option(
        &mut self,
        word: &OsStr,
        rest: &mut VecDeque<OsString>,
        own: &Environment,
    ) -> Result<()> {
        let (spelling, attached) = split_assignment(word);
        let spelling = spelling.to_string_lossy().into_owned();
        let spec = find(&spelling)?;
        let mut next = || {
            let value = rest.pop_front();
            value.with_context(|| format!("{spelling} must be followed by {}", spec.value))
        };
        let value = match attached {
            Some(_) if spec.value.is_empty() => bail!("{spelling} takes no value"),
            Some(value) => value.into(),
            None if spec.value.is_empty() || spec.has_optional_value() => OsString::new(),
            None => next()?,
        };
        match spec.key {
            Key::Env | Key::GlobalEnv | Key::Export => {
                let (name, value) = match split_assignment(&value) {
                    (name, Some(value)) => (name, Some(value.into())),
                    (name, None) if spec.key == Key::Export => {
                        (name, own.get(name).map(Into::into))
                    }
                    (name, None) => (name, Some(next()?)),
                };
                // Open MPI's command line starts with the options for the whole job.
                let is_leading = self.nesting == 0
                    && self.sections.is_empty()
                    && !self.section_values.has(Key::Count);
                let env = match spec.key {
                    Key::Env => &mut self.section_env.user,
                    Key::Export if !is_leading => &mut self.section_exports,
                    _ => &mut self.env,
                };
                (value.map_or(Ok(()), |value| env.set(name, value))).context(spelling)?;
            }
            Key::EnvFile => self.env.overlay(&dotenv::read(value.as_ref())?),
            Key::EnvAll | Key::EnvNone | Key::EnvList => {
                choose_inherited(&mut self.section_env.inherit, spec.key, &value, &spelling)?;
            }
            Key::GlobalEnvAll | Key::GlobalEnvNone | Key::GlobalEnvList => {
                choose_inherited(&mut self.inherit, spec.key, &value, &spelling)?;
            }
            Key::Tuning => drop(next()?),
            Key::Ignored => {}
            Key::Count | Key::Directory | Key::Path => {
                self.section_values
                    .add(spec.key, Given { spelling, value })?;
            }
            Key::SectionHosts | Key::Hosts | Key::HostFile | Key::PerHost => {
                self.section_placement
                    .add(spec.key, Given { spelling, value })?;
            }
            Key::ConfigFile => {
                self.give_to_job()?;
                self.read_file(value.as_ref(), own)?;
                self.values.0.insert(spec.key, Given { spelling, value });
            }
            key if spec.value.is_empty() => {
                drop(self.values.0.insert(key, Given { spelling, value }))
            }
            key => self.values.add(key, Given { spelling, value })?,
        }
        Ok(())
    }
}

fn find(spelling: &str) -> Result<&'static Spec> {
    let name = spelling.strip_prefix("--").unwrap_or(&spelling[1..]);
    if let Some(spec) = table::all().find(|spec| spec.names.contains(&name)) {
        return Ok(spec);
    }
    if name.starts_with("ckpoint") {
        bail!("{spelling} is not supported: it needed the BLCR kernel module, which is gone");
    }
    match nearest(name, table::all().flat_map(|spec| spec.names).copied()) {
        Some(near) => bail!("unknown option {spelling}; did you mean -{near}?"),
        None => bail!("unknown option {spelling}; see mpiexec --help"),
    }
}

fn choose_inherited(
    choice: &mut Option<Inherit>,
    key: Key,
    list: &OsStr,
    spelling: &str,
) -> Result<()> {
    ensure!(
        choice.is_none(),
        "{spelling} follows another choice of inherited variables"
    );
    let names = list.as_bytes().split(|&byte| byte == b',');
    let names = names.map(|name| OsStr::from_bytes(name.trim_ascii()).into());
    *choice = Some(match key {
        Key::EnvAll | Key::GlobalEnvAll => Inherit::All,
        _ => Inherit::Only(names.collect()),
    });
    Ok(())
}
