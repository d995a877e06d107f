//! Hosts, and which ranks go on them.

pub mod list;

use std::collections::{HashMap, HashSet};
use std::net::IpAddr;

use anyhow::{Context, Result, ensure};
use oxmpi_sys::interfaces;
use serde::{Deserialize, Serialize};

use crate::binding::Binding;

/// A host's index in the job's [`Hosts`].
pub type HostId = u32;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Host {
    pub name: String,
    /// The login to use there.
    pub user: Option<String>,
    /// Replaces the job's binding there.
    pub binding: Option<Binding>,
}

impl Host {
    /// A host with no login or binding of its own. The name is not checked.
    pub fn new(name: String) -> Self {
        Self {
            name,
            ..Self::default()
        }
    }

    /// This host. Its name needs no check, since it is never passed to ssh or a shell.
    pub fn own() -> Result<Self> {
        own_name().map(Self::new)
    }

    /// Refuses a name that a launcher could take for an option or a shell for syntax.
    pub fn named(name: &str) -> Result<Self> {
        plain(name, "host").map(Self::new)
    }
}

fn plain(name: &str, what: &str) -> Result<String> {
    let allowed = |letter: char| letter.is_ascii_alphanumeric() || "._-:%@".contains(letter);
    let valid = !name.is_empty() && !name.starts_with('-') && name.chars().all(allowed);
    ensure!(valid, "{name:?} is not a {what} name");
    Ok(name.into())
}

/// A host as a list gives it, with its number of slots.
pub type Entry = (Host, usize);

/// The name that the kernel has for this host.
pub fn own_name() -> Result<String> {
    Ok(nix::unistd::gethostname()?.to_string_lossy().into())
}

/// An address of the network interface `name`, IPv4 if it has one.
pub fn interface_address(name: &str) -> Result<IpAddr> {
    let best = interfaces::list(Some(name))
        .ok()
        .and_then(|all| Some(all.first()?.address));
    best.with_context(|| format!("there is no interface {name:?} with an address"))
}

/// The hosts of a job. Every mention of one host gives the same id, so its ranks share memory.
pub struct Hosts {
    /// The names of the launching host.
    own_names: Vec<String>,
    hosts: Vec<Host>,
    /// By name in lower case, with the launching host under the empty name.
    ids: HashMap<String, HostId>,
    is_own_proxied: bool,
}

impl Hosts {
    pub fn new(own_names: Vec<String>) -> Self {
        Self {
            own_names,
            hosts: Vec::new(),
            ids: HashMap::new(),
            is_own_proxied: false,
        }
    }

    pub fn get(&self, id: HostId) -> &Host {
        &self.hosts[id as usize]
    }

    pub fn len(&self) -> usize {
        self.hosts.len()
    }

    /// The launching host, if it has been added and is to have no proxy.
    pub fn own_id(&self) -> Option<HostId> {
        self.ids.get("").copied().filter(|_| !self.is_own_proxied)
    }

    /// Gives the launching host a proxy as the others have, if it is listed by one of these names.
    pub fn proxy_own(&mut self, allocation: &[Entry]) {
        let is_allocated = |id| {
            allocation
                .iter()
                .any(|(host, _)| host.name == self.get(id).name)
        };
        self.is_own_proxied = self.own_id().is_some_and(is_allocated);
    }

    pub fn add(&mut self, host: Host) -> HostId {
        let key = match self.is_own(&host.name) {
            true => String::new(),
            false => host.name.to_ascii_lowercase(),
        };
        let id = *self.ids.entry(key).or_insert(self.hosts.len() as HostId);
        match self.hosts.get_mut(id as usize) {
            Some(known) => {
                known.user = known.user.take().or(host.user);
                known.binding = known.binding.take().or(host.binding);
            }
            None => self.hosts.push(host),
        }
        id
    }

    /// Whether `name` is the launching host. It does not ask DNS, which may be slow or absent.
    pub fn is_own(&self, name: &str) -> bool {
        if let Ok(ip) = name.parse::<IpAddr>() {
            let is_listed =
                || interfaces::list(None).is_ok_and(|all| all.iter().any(|it| it.address == ip));
            return ip.is_loopback() || is_listed();
        }
        let shortens = |full: &str, short: &str| {
            (full.split_once('.')).is_some_and(|(first, _)| first.eq_ignore_ascii_case(short))
        };
        let names = self.own_names.iter().map(String::as_str);
        (names.chain(["localhost"]))
            .any(|own| own.eq_ignore_ascii_case(name) || shortens(own, name) || shortens(name, own))
    }
}

/// Assigns ranks to hosts: each entry takes as many as it has slots, and then the list repeats.
#[derive(Clone)]
pub struct Slots {
    entries: Vec<(HostId, usize)>,
    /// The entry whose turn it is, and how many ranks it has taken this turn.
    turn: (usize, usize),
}

impl Slots {
    pub fn new(entries: Vec<Entry>, hosts: &mut Hosts) -> Result<Self> {
        let add = |(host, slots)| (hosts.add(host), slots);
        Self::of(entries.into_iter().map(add).collect())
    }

    fn of(entries: Vec<(HostId, usize)>) -> Result<Self> {
        ensure!(!entries.is_empty(), "there is no host to run on");
        Ok(Self {
            entries,
            turn: (0, 0),
        })
    }

    /// The entries of all the `lists`, in order. Equal lists count once.
    pub fn joined<'a>(lists: impl Iterator<Item = &'a Self>) -> Result<Self> {
        let mut seen = HashSet::new();
        let distinct = lists.map(Self::entries).filter(|&it| seen.insert(it));
        Self::of(distinct.flatten().copied().collect())
    }

    /// Each entry's host and slots.
    pub fn entries(&self) -> &[(HostId, usize)] {
        &self.entries
    }

    pub fn total(&self) -> usize {
        self.entries.iter().map(|&(_, slots)| slots).sum()
    }

    /// Gives each host one entry of `slots` slots, however often it was listed.
    pub fn set_per_host(&mut self, slots: usize) {
        let mut seen = HashSet::new();
        self.entries.retain(|&(host, _)| seen.insert(host));
        self.entries.iter_mut().for_each(|entry| entry.1 = slots);
    }

    /// The hosts of the next `count` ranks.
    pub fn deal(&mut self, count: usize) -> Vec<HostId> {
        let next = |_| {
            let (entry, taken) = self.turn;
            let (host, slots) = self.entries[entry];
            self.turn = match taken + 1 < slots {
                true => (entry, taken + 1),
                false => ((entry + 1) % self.entries.len(), 0),
            };
            host
        };
        (0..count).map(next).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn slots(text: &str) -> Slots {
        let mut hosts = Hosts::new(vec!["me.example".into()]);
        Slots::new(list::parse(text).unwrap(), &mut hosts).unwrap()
    }

    #[test]
    fn hosts_fill_in_turn_and_the_list_repeats() {
        assert_eq!(slots("a:2,b").deal(5), [0, 0, 1, 0, 0]);
        assert_eq!(slots("a,b").deal(5), [0, 1, 0, 1, 0]);
    }

    #[test]
    fn every_name_for_a_host_is_that_host() {
        assert_eq!(slots("a,b,A").deal(3), [0, 1, 0]);
        assert_eq!(
            slots("me,me.other,localhost,127.0.0.1").deal(4),
            [0, 1, 0, 0]
        );
        let mut repeated = slots("a,a,b");
        repeated.set_per_host(1);
        assert_eq!(repeated.deal(3), [0, 1, 0]);
    }
}
