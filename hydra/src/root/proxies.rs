//! The time limit and the progress reports for proxies that have not connected yet.

use std::collections::{BTreeSet, HashSet};
use std::io::{IsTerminal, stderr};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use crate::hosts::{HostId, Hosts};
use crate::text;

/// How often a slow start is looked at.
const INTERVAL: Duration = Duration::from_secs(2);

pub struct Proxies {
    started: HashSet<HostId>,
    awaited: BTreeSet<HostId>,
    /// When a proxy was last started or last connected.
    last_progress: Instant,
    next_check: Instant,
    timeout: Option<Duration>,
    /// How many were awaited at the last report.
    reported: usize,
}

impl Proxies {
    pub fn new(timeout: Option<Duration>) -> Self {
        Self {
            started: HashSet::new(),
            awaited: BTreeSet::new(),
            last_progress: Instant::now(),
            next_check: Instant::now(),
            timeout,
            reported: 0,
        }
    }

    /// Starts waiting for `host`, unless it has a proxy already. Tells whether it is new.
    pub fn expect(&mut self, host: HostId) -> bool {
        let is_new = self.started.insert(host);
        if is_new {
            self.awaited.insert(host);
            self.last_progress = Instant::now();
            self.next_check = self.last_progress + INTERVAL;
        }
        is_new
    }

    pub fn ready(&mut self, host: HostId) {
        self.awaited.remove(&host);
        self.last_progress = Instant::now();
    }

    pub fn deadline(&self) -> Option<Instant> {
        (!self.awaited.is_empty()).then_some(self.next_check)
    }

    /// Fails if the start has stalled. On a terminal, gives a line of progress when there is news.
    pub fn check(&mut self, now: Instant, hosts: &Hosts) -> Result<Option<String>> {
        if self.deadline().is_none_or(|deadline| now < deadline) {
            return Ok(None);
        }
        self.next_check = now + INTERVAL;
        let names = self.awaited.iter().map(|&id| &*hosts.get(id).name);
        let names = text::some_of(&Vec::from_iter(names));
        if let Some(limit) = self.timeout
            && now - self.last_progress >= limit
        {
            let seconds = limit.as_secs();
            bail!("gave up waiting for {names} after {seconds} s (OXMPI_LAUNCH_TIMEOUT)");
        }
        let (left, total) = (self.awaited.len(), self.started.len());
        let is_news = std::mem::replace(&mut self.reported, left) != left;
        let ready = total - left;
        let report = || format!("{ready} of {total} hosts have started; waiting for {names}");
        Ok((is_news && stderr().is_terminal()).then(report))
    }
}
