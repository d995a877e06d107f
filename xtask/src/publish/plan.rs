//! Which crates a release holds, and in which order.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use cargo_metadata::semver::Version;

/// The workspace's publishable crates, by name.
pub type Crates = BTreeMap<String, Crate>;

pub struct Crate {
    pub version: Version,
    /// The workspace's crates that must be published before it.
    pub needs: Vec<String>,
    /// The version of its last tag.
    pub released: Option<Version>,
    /// Whether it differs from that release, or has had none.
    pub changed: bool,
}

/// `names` and all that they need, each after what it needs.
pub fn with_needs<'a>(
    crates: &'a Crates,
    names: impl IntoIterator<Item = &'a str>,
) -> Result<Vec<&'a str>> {
    let mut waiting = BTreeSet::new();
    let mut unseen = Vec::from_iter(names);
    while let Some(name) = unseen.pop() {
        let found = crates.get(name).with_context(|| {
            let known = Vec::from_iter(crates.keys().map(String::as_str)).join(", ");
            format!("{name} is not a crate that can be published; these are: {known}")
        })?;
        if waiting.insert(name) {
            for need in &found.needs {
                ensure!(
                    crates.contains_key(need),
                    "{name} needs {need}, which is never published"
                );
                unseen.push(need);
            }
        }
    }
    let mut order = Vec::new();
    while !waiting.is_empty() {
        let is_ready = |name: &&str| {
            crates[*name]
                .needs
                .iter()
                .all(|it| !waiting.contains(&**it))
        };
        let ready = waiting.iter().copied().find(is_ready).with_context(|| {
            format!("some of {waiting:?} need each other; give a dev-dependency only its path")
        })?;
        waiting.remove(ready);
        order.push(ready);
    }
    Ok(order)
}

/// What to publish for the crates `named`, or for all if there are none. A crate was tested with
/// what it needs as that is now, so those that have changed go with it.
pub fn release<'a>(crates: &'a Crates, named: &'a [String]) -> Result<Vec<&'a str>> {
    let wanted: Vec<_> = match named {
        [] => crates.keys().collect(),
        _ => named.iter().collect(),
    };
    let is_released = |name: &&str| crates.get(*name).is_some_and(|found| !found.changed);
    let wanted = wanted.into_iter().map(String::as_str);
    let mut order = with_needs(crates, wanted.filter(|name| !is_released(name)))?;
    order.retain(|name| !is_released(name));
    let faults = Vec::from_iter(order.iter().filter_map(|&name| {
        let Crate {
            version, released, ..
        } = &crates[name];
        let last = released.as_ref().filter(|&last| version <= last)?;
        Some(format!(
            "{name} has changed since {last}, and its version is {version}"
        ))
    }));
    ensure!(
        faults.is_empty(),
        "raise these versions first:\n  {}",
        faults.join("\n  ")
    );
    Ok(order)
}
