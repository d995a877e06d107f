//! What each crate needs, and how it has changed since its last tag.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use cargo_metadata::semver::{Version, VersionReq};
use cargo_metadata::{DependencyKind, Package};
use toml::Table;

use super::HACK;
use super::plan::{Crate, Crates};
use crate::process::Run;
use crate::workspace::Workspace;

/// What comes before the version in a crate's tags.
pub fn tag_start(name: &str) -> String {
    format!("{name}-v")
}

/// Mocks and tooling say `publish = false`.
pub fn publishable(workspace: &Workspace) -> Result<Crates> {
    let tags = workspace.git("tag --list").read()?;
    let mut crates = Crates::new();
    for package in &workspace.packages {
        if package.publish.as_ref().is_some_and(Vec::is_empty) {
            continue;
        }
        let name = package.name.as_str();
        let start = tag_start(name);
        let released = (tags.lines())
            .filter_map(|tag| Version::parse(tag.strip_prefix(&start)?).ok())
            .max();
        let changed = match &released {
            Some(last) => changed(workspace, package, &format!("refs/tags/{start}{last}"))?,
            None => true,
        };
        let version = package.version.clone();
        let needs = needs(package);
        crates.insert(
            name.to_owned(),
            Crate {
                version,
                needs,
                released,
                changed,
            },
        );
    }
    Ok(crates)
}

/// Cargo drops a dev-dependency that has only a path.
fn needs(package: &Package) -> Vec<String> {
    (package.dependencies.iter())
        .filter(|used| used.path.is_some() && used.name != HACK)
        .filter(|used| used.kind != DependencyKind::Development || used.req != VersionReq::STAR)
        .map(|used| used.name.clone())
        .collect()
}

/// Compares the working tree with `tag`.
fn changed(workspace: &Workspace, package: &Package, tag: &str) -> Result<bool> {
    let own = folder(package)?;
    let mut paths = vec![format!(":(literal){}", own.display())];
    for other in &workspace.packages {
        let other = folder(other)?;
        if other != own && other.starts_with(own) {
            paths.push(format!(":(exclude,literal){}", other.display()));
        }
    }
    let list = |command: &str| workspace.git(command).arg("--").args(&paths).read();
    let files =
        list(&format!("diff --name-only {tag}"))? + &list("ls-files --others --exclude-standard")?;
    if !files.is_empty() {
        return Ok(true);
    }

    let manifest = fs::read_to_string(own.join("Cargo.toml"))?.parse()?;
    let now = fs::read_to_string(workspace.root.join("Cargo.toml"))?.parse()?;
    let then = workspace
        .git(&format!("show {tag}:./Cargo.toml"))
        .read()?
        .parse()?;
    Ok(inherited(&manifest, &now) != inherited(&manifest, &then))
}

fn folder(package: &Package) -> Result<&Path> {
    let folder = package.manifest_path.as_std_path().parent();
    folder.context("a package has a folder")
}

/// The values of the `root` manifest that publishing writes into `manifest`.
fn inherited<'a>(manifest: &Table, root: &'a Table) -> Vec<Option<&'a toml::Value>> {
    let mut values = Vec::new();
    for (section, entries) in manifest {
        let Some(entries) = entries.as_table() else {
            continue;
        };
        let source = match section.as_str() {
            "package" => "package",
            "dependencies" | "build-dependencies" | "dev-dependencies" => "dependencies",
            // Such as `target`, which holds more dependencies.
            _ => {
                values.extend(inherited(entries, root));
                continue;
            }
        };
        for (key, value) in entries {
            if value.get("workspace").is_some() {
                values.push(
                    root.get("workspace")
                        .and_then(|all| all.get(source)?.get(key)),
                );
            }
        }
    }
    values
}
