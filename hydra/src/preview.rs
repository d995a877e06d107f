//! A look at a job's sections before they start, for a program that embeds the launcher.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use anyhow::Result;
use oxmpi_env::{Environment, Layers};

use crate::node::program;
use crate::options::Options;
use crate::protocol::Section;

/// One section, as this host would start it.
pub struct Preview<'a> {
    layers: &'a Layers,
    section: &'a mut Section,
}

impl Preview<'_> {
    /// The file of its program, if this host has one.
    pub fn program(&self) -> Option<PathBuf> {
        let path = program::find(self.section, &self.variables()).ok();
        path.filter(|path| path.is_file())
    }

    /// Its working directory.
    pub fn directory(&self) -> &Path {
        self.section.directory.as_ref()
    }

    /// The variables that its ranks get, on whichever host.
    pub fn variables(&self) -> Environment {
        let mut base = Environment::current();
        base.retain(|name| name == "PATH");
        self.layers.resolve(&base, &self.section.env)
    }

    /// Sets a variable for its ranks and for those that they spawn, as `-env` does.
    pub fn set(&mut self, name: &str, value: &OsStr) -> Result<()> {
        Ok(self.section.env.user.set(name, value)?)
    }
}

pub fn each(options: &mut Options, mut see: impl FnMut(&mut Preview) -> Result<()>) -> Result<()> {
    let layers = &options.config.env;
    (options.sections.iter_mut()).try_for_each(|section| see(&mut Preview { layers, section }))
}
