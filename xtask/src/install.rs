//! Builds the programs and libraries and lays out an installation.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use cargo_metadata::Message;
use tempfile::{NamedTempFile, TempDir};

use crate::layout::{Content, LAYOUT};
use crate::portable::{self, Processor};
use crate::process::Run;
use crate::workspace::Workspace;

pub const READABLE: u32 = 0o644;
const RUNNABLE: u32 = 0o755;

#[derive(Clone, Copy, clap::Args)]
pub struct Profile {
    /// Build quickly: unoptimised, with assertions
    #[arg(long)]
    pub debug: bool,
    #[arg(skip)]
    pub portable: Option<Processor>,
}

impl Profile {
    pub const RELEASE: Self = Self {
        debug: false,
        portable: None,
    };
    pub const DEBUG: Self = Self {
        debug: true,
        portable: None,
    };
}

/// Each file is replaced by a rename, so jobs that run from `prefix` keep the files they opened.
pub fn install(workspace: &Workspace, prefix: &Path, profile: Profile) -> Result<()> {
    create_folder(prefix)?;
    let packages = LAYOUT.iter().filter_map(|(_, content)| match content {
        Content::Built(package, _) => Some(*package),
        _ => None,
    });
    let artifacts = build(workspace, &Vec::from_iter(packages), profile)?;
    for (place, content) in LAYOUT {
        let place = prefix.join(place);
        match *content {
            Content::Built(_, name) => copy_program(artifact(&artifacts, name)?, &place)?,
            Content::Source(path) => copy(&workspace.root.join(path), &place, READABLE)?,
            Content::Generated(text) => write(&place, text().as_bytes(), READABLE)?,
            Content::Written(program, arguments) => {
                let folder = TempDir::new()?;
                let program = prefix.join(program);
                let mut writer =
                    (profile.portable).map_or(Command::new(&program), |it| it.command(&program));
                writer.args(arguments).arg(folder.path()).run()?;
                for entry in fs::read_dir(&folder)? {
                    let entry = entry?;
                    copy(&entry.path(), &place.join(entry.file_name()), READABLE)?;
                }
            }
            Content::Link(target) => replace(&place, |folder| {
                tempfile::Builder::new().make_in(folder, |path| symlink(target, path))
            })?,
        }
    }
    profile.portable.map_or(Ok(()), |_| portable::check(prefix))
}

/// An installation that holds nothing from earlier builds, and is removed when dropped.
pub fn fresh(workspace: &Workspace, profile: Profile) -> Result<TempDir> {
    let prefix = TempDir::with_prefix_in("prefix-", &workspace.target)?;
    install(workspace, prefix.path(), profile)?;
    Ok(prefix)
}

/// Returns the files that cargo built or found fresh.
pub fn build(workspace: &Workspace, packages: &[&str], profile: Profile) -> Result<Vec<PathBuf>> {
    let mut cargo = workspace.cargo("build --message-format=json-render-diagnostics");
    if let Some(processor) = profile.portable {
        processor.configure(workspace, &mut cargo)?;
    }
    let messages = cargo
        .args(packages.iter().map(|name| format!("--package={name}")))
        .args((!profile.debug).then_some("--release"))
        .read()?;
    let mut artifacts = Vec::new();
    for message in Message::parse_stream(messages.as_bytes()) {
        if let Message::CompilerArtifact(artifact) = message? {
            artifacts.extend(artifact.filenames.into_iter().map(PathBuf::from));
        }
    }
    Ok(artifacts)
}

/// The file called `name` among those that [`build`] returned.
pub fn artifact<'a>(artifacts: &'a [PathBuf], name: &str) -> Result<&'a PathBuf> {
    let found = artifacts.iter().find(|path| path.ends_with(name));
    found.with_context(|| format!("cargo built no {name}"))
}

/// Puts a program or a shared library in its place.
pub fn copy_program(source: &Path, place: &Path) -> Result<()> {
    copy(source, place, RUNNABLE)
}

fn copy(source: &Path, place: &Path, mode: u32) -> Result<()> {
    let bytes = fs::read(source).with_context(|| format!("cannot read {}", source.display()))?;
    write(place, &bytes, mode)
}

pub fn write(place: &Path, bytes: &[u8], mode: u32) -> Result<()> {
    replace(place, |folder| {
        let mut file = NamedTempFile::new_in(folder)?;
        file.write_all(bytes)?;
        fs::set_permissions(&file, Permissions::from_mode(mode))?;
        Ok(file)
    })
}

pub fn create_folder(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))
}

/// Has `make` create a file in the folder of `path`, then renames it to `path`.
fn replace<F>(path: &Path, make: impl FnOnce(&Path) -> io::Result<NamedTempFile<F>>) -> Result<()> {
    let folder = path.parent().context("an installed file has a folder")?;
    create_folder(folder)?;
    make(folder)
        // Closed first: Linux will not run a program that is open for writing.
        .and_then(|file| Ok(file.into_temp_path().persist(path)?))
        .with_context(|| format!("cannot write {}", path.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reader_keeps_the_file_that_it_opened() {
        let folder = TempDir::new().unwrap();
        let path = folder.path().join("library");
        write(&path, b"old", READABLE).unwrap();
        let reader = fs::File::open(&path).unwrap();
        write(&path, b"new", READABLE).unwrap();
        assert_eq!(io::read_to_string(reader).unwrap(), "old");
        assert_eq!(fs::read_to_string(&path).unwrap(), "new");
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    }
}
