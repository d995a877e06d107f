//! Checks which crate uses which, and that the library's crates stay small and free of cycles.
//!
//! The rule is stated by top-level folder. A crate may use the crates in its own folder, those
//! in the folders named here, and whatever they may use. Tests may use anything.

use anyhow::{Context, Result, ensure};
use cargo_metadata::camino::Utf8Path;
use cargo_metadata::{DependencyKind, Package};

use crate::modules::Modules;
use crate::workspace::Workspace;

const TRANSPORTS: &str = "transport-*";
const KIT: &str = "transport/testkit";

/// Besides tests, only crates that are not published may use this one.
const SUPPORT: &str = "test-support";

/// Crates linked into libmpi must not inherit the programs' dependencies through this one.
const HACK: &str = "workspace-hack";

const PROGRAMS: [&str; 2] = ["cli", "hydra"];

/// The folders of the crates whose top-level modules may not import each other in a cycle.
const ACYCLIC: &[&str] = &[
    "check", "coll", "comm", "dynamic", "engine", "hydra", "io", "objects", "p2p", "process",
    "rma", "runtime", "tools",
];

/// The most lines of source, tests aside, in each of those that is not one of the [`PROGRAMS`].
const MAX_LINES: usize = 6000;

fn named_by(folder: &str) -> Option<&'static [&'static str]> {
    Some(match folder {
        "bootstrap" | "copy" | "env" | "sys" | "transport" | HACK | SUPPORT => &[],
        // It sleeps on a network's descriptor, as the runtime does.
        KIT => &["transport", "sys"],
        "pmi" => &["bootstrap", "env", "sys"],
        // `pmi` is optional, for the active-message library.
        "transport-udp" => &["transport-shm", "pmi"],
        "transport-tagged" => &["transport", "bootstrap", "env", "sys"],
        "transport-shm" => &["transport", "bootstrap", "sys", "copy"],
        _ if is_transport(folder) => &["transport-tagged"],
        "datatype" => &["copy"],
        "ch3" => &["transport", "datatype"],
        "coll" => &["datatype"],
        "check" => &["coll"],
        "watch" => &["env", "sys"],
        "profile" => &["sys"],
        "process" => &["bootstrap", "datatype", "watch"],
        "objects" => &["process", "coll"],
        "engine" => &["objects", "ch3", "transport-shm"],
        "comm" => &["engine", "check"],
        "p2p" | "dynamic" => &["comm"],
        "tools" => &["dynamic", "profile/record"],
        "runtime" => &["tools", "p2p", "pmi", TRANSPORTS],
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
        return ["cli", "xtask", SUPPORT].contains(&folder);
    }
    let mut named = named_by(folder).unwrap_or_default().iter();
    folder == used
        || folder == top(used)
        || named.any(|&name| name == TRANSPORTS && is_transport(used) || may_use(name, used))
}

pub fn check(workspace: &Workspace) -> Result<()> {
    let relative = |path: &Utf8Path| Some(path.strip_prefix(&workspace.root).ok()?.to_string());
    let mut faults = Vec::new();
    for package in &workspace.packages {
        let name = &package.name;
        let path = (package.manifest_path.parent().and_then(relative))
            .with_context(|| format!("{name} is outside the workspace's folder"))?;
        let folder = if path == KIT { KIT } else { top(&path) };
        if named_by(folder).is_none() {
            faults.push(format!("the folder {folder} has no rule"));
        }
        for dependency in &package.dependencies {
            if let Some(used) = dependency.path.as_deref().and_then(relative)
                && dependency.kind != DependencyKind::Development
                && !(used == SUPPORT && package.publish == Some(Vec::new()))
                && !may_use(folder, &used)
            {
                faults.push(format!("{name} may not use {}", dependency.name));
            }
        }
        if ACYCLIC.contains(&&*path) {
            faults.extend(module_faults(&path, &modules_of(package)?));
        }
    }
    ensure!(faults.is_empty(), "{} (see {})", faults.join("; "), file!());
    Ok(())
}

fn modules_of(package: &Package) -> Result<Modules> {
    let library = package.targets.iter().find(|target| target.is_lib());
    let library = library.with_context(|| format!("{} is not a library", package.name))?;
    Modules::read(library.src_path.as_ref())
}

fn module_faults(folder: &str, modules: &Modules) -> Vec<String> {
    let (lines, mut faults) = (modules.lines, Vec::new());
    if let Some(cycle) = modules.cycle() {
        let cycle = cycle.join(" -> ");
        faults.push(format!("{folder} has an import cycle: {cycle}"));
    }
    if lines > MAX_LINES && !PROGRAMS.contains(&folder) {
        faults.push(format!(
            "{folder} has {lines} lines of source, and may have {MAX_LINES}"
        ));
    }
    faults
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
            ("xtask", HACK),
        ] {
            assert!(may_use(folder, used), "{folder} -> {used}");
        }
    }

    #[test]
    fn a_cycle_and_a_long_library_are_faults() {
        let faults = |folder, text: &str| {
            let root = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(&root, text).unwrap();
            module_faults(folder, &Modules::read(root.path()).unwrap())
        };
        let cycle = "mod a { use crate::b; } mod b { use crate::a; }";
        assert_eq!(
            faults("hydra", cycle),
            ["hydra has an import cycle: a -> b -> a"]
        );
        let long = "\n".repeat(MAX_LINES + 1);
        assert_eq!(
            faults("coll", &long),
            ["coll has 6001 lines of source, and may have 6000"]
        );
        assert!(faults("coll", &long[1..]).is_empty());
        assert!(faults("hydra", &long).is_empty());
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
            ("hydra", HACK),
        ] {
            assert!(!may_use(folder, used), "{folder} -> {used}");
        }
    }
}
