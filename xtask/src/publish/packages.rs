//! Makes packages, and unpacks them where they can be compiled with nothing of the checkout.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};

use super::cargo_in;
use crate::install::create_folder;
use crate::process::Run;
use crate::workspace::Workspace;

const FILES: [&str; 3] = ["LICENSE-APACHE", "LICENSE-MIT", "README.md"];

/// Packages the crates `names` of `copy`, which must include all of ours that they need.
///
/// The folder that it returns holds each `.crate` file, and a workspace of the same unpacked. Its
/// `patch.toml` is a cargo configuration that puts them in the registry's place.
pub fn make(workspace: &Workspace, copy: &Path, names: &[&str]) -> Result<PathBuf> {
    // Cargo's own check would take unchanged crates from the registry, and build the others twice.
    cargo_in(workspace, copy, "package --quiet --no-verify")
        .args(names.iter().map(|name| format!("--package={name}")))
        .run()?;
    let folder = workspace.target.join("publish");
    if folder.exists() {
        fs::remove_dir_all(&folder)?;
    }
    create_folder(&folder)?;

    let mut patch = "[patch.crates-io]\n".to_owned();
    let mut members = Vec::new();
    for name in names {
        let stem = format!("{name}-{}", workspace.package(name)?.version);
        let file = format!("{stem}.crate");
        fs::rename(
            workspace.target.join("outside/package").join(&file),
            folder.join(&file),
        )?;
        // A package's files all have one old date, and cargo would take them for unchanged.
        let mut unpack = Command::new("tar");
        unpack
            .args(["--touch", "-xf", &file])
            .current_dir(&folder)
            .run()?;
        is_complete(workspace, name, &folder.join(&stem))?;
        let path = toml::Value::from(folder.join(&stem).to_string_lossy().into_owned());
        patch += &format!("{name} = {{ path = {path} }}\n");
        members.push(stem);
    }
    let manifest = format!("[workspace]\nresolver = \"3\"\nmembers = {members:?}\n\n{patch}");
    fs::write(folder.join("Cargo.toml"), manifest)?;
    fs::write(folder.join("patch.toml"), patch)?;
    fs::copy(copy.join("Cargo.lock"), folder.join("Cargo.lock"))?;
    Ok(folder)
}

fn is_complete(workspace: &Workspace, name: &str, unpacked: &Path) -> Result<()> {
    let package = workspace.package(name)?;
    for (field, is_given) in [
        ("description", package.description.is_some()),
        ("license", package.license.is_some()),
        ("readme", package.readme.is_some()),
        ("rust_version", package.rust_version.is_some()),
        ("keywords", !package.keywords.is_empty()),
        ("categories", !package.categories.is_empty()),
    ] {
        ensure!(is_given, "the manifest of {name} has no {field}");
    }
    for file in FILES {
        ensure!(
            unpacked.join(file).exists(),
            "the package of {name} has no {file}"
        );
    }
    Ok(())
}
