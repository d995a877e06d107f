//! A section's program and environment, ready to exec on this host.

use std::ffi::{CString, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use nix::unistd::{AccessFlags, access};
use oxmpi_env::Environment;

use crate::protocol::Section;

/// Variables that describe one rank. Inherited ones would describe a rank of an outer job.
const PER_RANK: [&str; 15] = [
    oxmpi_profile::record::DESCRIPTOR_VARIABLE,
    oxmpi_pmi::server::LIBRARY_VARIABLE,
    "MPI_LOCALNRANKS",
    "MPI_LOCALRANKID",
    "PMIX_NAMESPACE",
    "PMIX_RANK",
    "PMI_FD",
    "PMI_HOSTNAME",
    "PMI_ID",
    "PMI_JOBID",
    "PMI_PORT",
    "PMI_RANK",
    "PMI_SIZE",
    "PMI_SPAWNED",
    oxmpi_watch::VARIABLE,
];

pub const GPU_VARIABLE: &str = "CUDA_VISIBLE_DEVICES";
const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

pub struct Program {
    pub path: CString,
    pub argv: Vec<CString>,
    pub env: Vec<CString>,
    pub directory: CString,
    /// The GPUs that the job may use, if its environment limits them.
    gpus: Option<Vec<String>>,
}

impl Program {
    pub fn new(section: &Section, mut env: Environment, deals_gpus: bool) -> Result<Self> {
        let directory = Path::new(&section.directory);
        let facts = directory.metadata();
        let facts = facts.with_context(|| format!("cannot enter {}", directory.display()))?;
        ensure!(facts.is_dir(), "{} is not a directory", directory.display());
        // A shell's PWD may name the same directory through a link, and then it stays.
        let names_it =
            |path: &Path| path == directory || path.canonicalize().is_ok_and(|it| it == directory);
        if env.get("PWD").is_some_and(|path| !names_it(path.as_ref())) {
            env.set("PWD", directory)?;
        }
        let split = |list: &OsStr| list.to_string_lossy().split(',').map(Into::into).collect();
        let gpus = env.get(GPU_VARIABLE).map(split);
        env.retain(|name| {
            !(PER_RANK.iter().any(|&ours| ours == name) || deals_gpus && name == GPU_VARIABLE)
        });
        let pair = |(name, value)| assignment(name, value);
        Ok(Self {
            path: c_string(find(section, &env)?)?,
            argv: section.argv.iter().map(c_string).collect::<Result<_>>()?,
            env: env.iter().map(pair).collect::<Result<_>>()?,
            directory: c_string(directory)?,
            gpus,
        })
    }

    /// The `count` GPUs of the host's `index`th rank, as a list.
    pub fn gpus(&self, index: usize, count: usize) -> Result<String> {
        let name = |number: usize| match &self.gpus {
            None => Ok(number.to_string()),
            Some(all) => (all.get(number).cloned())
                .with_context(|| format!("{GPU_VARIABLE} lists only {} GPUs", all.len())),
        };
        let names = (index * count..(index + 1) * count).map(name);
        Ok(names.collect::<Result<Vec<_>>>()?.join(","))
    }
}

pub fn assignment(name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Result<CString> {
    c_string([name.as_ref(), value.as_ref()].join(OsStr::new("=")))
}

fn c_string(text: impl AsRef<OsStr>) -> Result<CString> {
    let text = text.as_ref();
    CString::new(text.as_bytes()).with_context(|| format!("{text:?} holds a zero byte"))
}

pub fn find(section: &Section, env: &Environment) -> Result<PathBuf> {
    let name = &section.argv[0];
    let directory = Path::new(&section.directory);
    let here = directory.join(name);
    if name.as_bytes().contains(&b'/') {
        return Ok(here);
    }
    let usual = env.get("PATH").unwrap_or(DEFAULT_PATH.as_ref());
    let lists = section.path.as_deref().into_iter().chain([usual]);
    let runs = |path: &PathBuf| path.is_file() && access(path, AccessFlags::X_OK).is_ok();
    let folders = lists.flat_map(std::env::split_paths);
    let mut candidates = folders.map(|folder| directory.join(folder).join(name));
    match candidates.find(runs) {
        Some(path) => Ok(path),
        None if runs(&here) && section.searches_directory => Ok(here),
        None if runs(&here) => bail!("it is not in PATH; did you mean ./{}?", name.display()),
        None => bail!("it is not in PATH"),
    }
}
