//! An installation as a Python wheel. pip puts its files in the environment's own `bin`, `lib`
//! and so on, which is where mpi4py looks.

use std::fs;
use std::io::{Cursor, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;
use walkdir::WalkDir;
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use super::{platform, version};
use crate::install::{self, READABLE};
use crate::portable::{self, Processor};
use crate::process::Run;
use crate::workspace::Workspace;

const LICENCES: [&str; 2] = ["LICENSE-APACHE", "LICENSE-MIT"];

/// Packs `prefix` into a file in `output`.
pub fn wheel(
    workspace: &Workspace,
    prefix: &Path,
    processor: Processor,
    output: &Path,
) -> Result<PathBuf> {
    // A hyphen separates the fields of a wheel's name; `1.0.0-rc.1` is `1.0.0rc1` in Python.
    let version = match version(workspace)?.split_once('-') {
        Some((release, early)) => format!("{release}{}", early.replace('.', "")),
        None => version(workspace)?,
    };
    let name = format!("oxmpi-{version}");
    let (archive, record) = (ZipWriter::new(Cursor::default()), String::new());
    let mut wheel = Wheel { archive, record };
    for entry in WalkDir::new(prefix).sort_by_file_name() {
        let path = entry?.into_path();
        if path.is_dir() {
            continue;
        }
        let place = path.strip_prefix(prefix)?;
        let bytes = match path.is_symlink() {
            true => stand_in(place, &path.canonicalize()?, processor)?,
            false => fs::read(&path)?,
        };
        let mode = path.metadata()?.permissions().mode();
        wheel.add(
            &format!("{name}.data/data/{}", place.display()),
            &bytes,
            mode,
        )?;
    }
    let platform = platform::tag(&portable::needs_of(prefix)?, |library| {
        prefix.join("lib").join(library).exists()
    });
    let tag = format!("py3-none-{platform}_{}", processor.name());

    let about = format!("{name}.dist-info");
    for licence in LICENCES {
        let text = fs::read(workspace.root.join(licence))?;
        wheel.add(&format!("{about}/licenses/{licence}"), &text, READABLE)?;
    }
    let metadata = metadata(workspace, &version)?;
    wheel.add(&format!("{about}/METADATA"), metadata.as_bytes(), READABLE)?;
    let form =
        format!("Wheel-Version: 1.0\nGenerator: xtask\nRoot-Is-Purelib: false\nTag: {tag}\n");
    wheel.add(&format!("{about}/WHEEL"), form.as_bytes(), READABLE)?;

    let path = output.join(format!("{name}-{tag}.whl"));
    install::write(&path, &wheel.finish(&format!("{about}/RECORD"))?, READABLE)?;
    Ok(path)
}

fn metadata(workspace: &Workspace, version: &str) -> Result<String> {
    let licence = workspace.package("oxmpi-commands")?.license.as_ref();
    let licence = licence.context("the manifest of oxmpi-commands has no license")?;
    let files = LICENCES
        .map(|name| format!("License-File: {name}\n"))
        .concat();
    let readme = fs::read_to_string(workspace.root.join("README.md"))?;
    Ok(format!(
        "Metadata-Version: 2.4\nName: oxmpi\nVersion: {version}\n\
         Summary: An MPI library and launcher written in Rust\n\
         License-Expression: {licence}\n{files}\
         Description-Content-Type: text/markdown\n\n{readme}"
    ))
}

/// What takes the place of a link to `target`, since a wheel holds no links. A copy of a library
/// would be a second MPI in the process, and a copy of a wrapper would pick its language by the wrong name.
fn stand_in(place: &Path, target: &Path, processor: Processor) -> Result<Vec<u8>> {
    let file_name = |path: &Path| Some(path.file_name()?.to_str()?.to_owned());
    let (name, real) = (file_name(place).zip(file_name(target))).context("a link has no name")?;
    if place.starts_with("bin") {
        let script =
            format!("#!/bin/sh\nself=$(readlink -f \"$0\")\nexec \"${{self%/*}}/{real}\" \"$@\"\n");
        Ok(script.into())
    } else if name.ends_with(".so") {
        // A script for the linker, which alone uses this name.
        Ok(format!("INPUT({real})\n").into())
    } else if name.contains(".so.") {
        // An empty library that loads the real one from beside itself.
        let library = NamedTempFile::new()?;
        Command::new(processor.compiler())
            .args([
                "-shared",
                "-nostdlib",
                "-Wl,-rpath,$ORIGIN,--disable-new-dtags",
            ])
            .arg(format!("-Wl,--no-as-needed,-soname,{name}"))
            .args([target, Path::new("-o"), library.path()])
            .run()?;
        Ok(fs::read(library.path())?)
    } else {
        Ok(fs::read(target)?)
    }
}

/// The archive, and the `RECORD` of what it holds so far.
struct Wheel {
    archive: ZipWriter<Cursor<Vec<u8>>>,
    record: String,
}

impl Wheel {
    fn add(&mut self, path: &str, bytes: &[u8], mode: u32) -> Result<()> {
        let hash = URL_SAFE_NO_PAD.encode(Sha256::digest(bytes));
        self.record += &format!("{path},sha256={hash},{}\n", bytes.len());
        let options = SimpleFileOptions::default().unix_permissions(mode);
        self.archive.start_file(path, options)?;
        Ok(self.archive.write_all(bytes)?)
    }

    /// The record lists itself with no hash.
    fn finish(mut self, path: &str) -> Result<Vec<u8>> {
        let record = format!("{}{path},,\n", self.record);
        self.add(path, record.as_bytes(), READABLE)?;
        Ok(self.archive.finish()?.into_inner())
    }
}
