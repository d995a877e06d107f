//! Checks which crate uses which.
//!
//! The rule is stated by top-level folder. A crate may use the crates in its own folder, those
//! in the folders named here, and whatever they may use. Tests may use anything.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::workspace::Workspace;

const TRANSPORTS: &str = "transport-*";
const KIT: &str = "transport/testkit";

/// Crates linked into libmpi must not inherit the programs' dependencies through this one.
const HACK: &str = "workspace-hack";
const PROGRAMS: [&str; 2] = ["cli", "hydra"];

fn named_by(folder: &str) -> Option<&'static [&'static str]> {
    Some(match folder {
        "bootstrap" | "datatype" | "env" | "sys" | "transport" | HACK => &[],
        // It sleeps on a network's descriptor, as the runtime does.
        KIT => &["transport", "sys"],
        "pmi" => &["bootstrap", "env", "sys"],
        // `pmi` is optional, for the active-message library.
        "transport-udp" => &["transport-shm", "pmi"],
        "transport-tagged" => &["transport", "bootstrap", "env", "sys"],
        _ if is_transport(folder) => &["transport-tagged"],
        "ch3" => &["transport", "datatype", "sys"],
        "coll" => &["datatype"],
        "check" => &["coll"],
        "watch" => &["env", "sys"],
        "profile" => &["sys"],
        "runtime" => &["profile/record", "watch", "pmi", "ch3", "check", TRANSPORTS],
        "rma" | "io" => &["runtime"],
        "mpi" => &["runtime", "rma", "io", "hydra", "abi"],
        "abi" => &["runtime", "rma", "io"],
        "hydra" => &["profile", "watch", "pmi"],
        "cli" => &["hydra", "runtime"],
        // Only the table, for the headers: xtask must build in seconds.
        "xtask" => &["abi/table"],
        _ => return None,
    })
}

fn is_transport(folder: &str) -> bool {
    folder.starts_with("transport-")
}

fn top(path: &str) -> &str {
    path.split_once('/').map_or(path, |(folder, _)| folder)
}

/// `used` is a crate's path from the root.
fn may_use(folder: &str, used: &str) -> bool {
    if used == HACK {
        return PROGRAMS.contains(&folder);
    }
    let mut named = named_by(folder).unwrap_or_default().iter();
    folder == used
        || folder == top(used)
        || named.any(|&name| name == TRANSPORTS && is_transport(used) || may_use(name, used))
}

pub fn check(workspace: &Workspace) -> Result<()> {
    let relative = |path: &Value| {
        let path = Path::new(path.as_str()?).strip_prefix(&workspace.root);
        path.ok()?.to_str().map(str::to_owned)
    };
    let mut faults = Vec::new();
    for package in &workspace.packages {
        let name = &package["name"];
        let manifest = relative(&package["manifest_path"])
            .with_context(|| format!("{name} is outside the workspace's folder"))?;
        let folder = if manifest.starts_with(KIT) {
            KIT
        } else {
            top(&manifest)
        };
        if named_by(folder).is_none() {
            faults.push(format!("the folder {folder} has no rule"));
        }
        for dependency in package["dependencies"].as_array().into_iter().flatten() {
            if let Some(used) = relative(&dependency["path"])
                && dependency["kind"] != "dev"
                && !may_use(folder, &used)
            {
                faults.push(format!("{name} may not use {}", dependency["name"]));
            }
        }
    }
    ensure!(faults.is_empty(), "{} (see {})", faults.join("; "), file!());
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn permission_passes_down_the_layers() {
        for (folder, used) in [
            ("abi", "abi/table"),
            ("abi", "datatype"),
            ("runtime", "transport-tcp"),
            ("transport-udp", "sys"),
            ("xtask", "abi/table"),
            ("hydra", HACK),
        ] {
            assert!(may_use(folder, used), "{folder} -> {used}");
        }
    }

    #[test]
    fn nothing_reaches_up_or_across() {
        for (folder, used) in [
            ("ch3", "transport-shm"),
            ("transport-shm", "pmi"),
            ("transport-tcp", "transport-shm"),
            ("hydra", "runtime"),
            ("xtask", "abi"),
            ("mpi", HACK),
        ] {
            assert!(!may_use(folder, used), "{folder} -> {used}");
        }
    }
}
