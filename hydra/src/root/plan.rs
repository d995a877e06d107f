//! Turning a command line or a spawn request into sections, and a host for each rank.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use oxmpi_pmi::{MAX_RANKS, Spawn, mapping};

use crate::hosts::{Hosts, Slots, list};
use crate::options::{Layout, Universe};
use crate::protocol::{HostId, Section};

/// The sections of a world, and the host of each rank.
pub struct Plan {
    pub sections: Vec<Section>,
    pub hosts: Vec<HostId>,
}

pub struct Planner {
    pub hosts: Hosts,
    pub universe_size: Option<usize>,
    slots: Slots,
}

impl Planner {
    /// Also plans the first world.
    pub fn new(
        mut layout: Layout,
        mut hosts: Hosts,
        mut sections: Vec<Section>,
    ) -> Result<(Self, Plan)> {
        if layout.skip_own_host {
            layout.entries.retain(|(host, _)| !hosts.is_own(&host.name));
        }
        let mut slots = Slots::new(layout.entries, &mut hosts)?;
        if let Some(count) = layout.per_host {
            slots.set_per_host(count);
        }
        let total = slots.total();
        if layout.cyclic {
            slots.set_per_host(1);
        }
        for section in sections.iter_mut().filter(|section| section.count == 0) {
            section.count = total;
        }
        let size = size(sections.iter().map(|section| section.count))?;
        let placed = match &layout.rank_map {
            Some(map) => follow_map(map, size, hosts.len()).context("-rankmap")?,
            None => slots.deal(size),
        };
        let universe_size = match layout.universe {
            Universe::Unknown => None,
            Universe::Slots => Some(total),
            Universe::Size(size) => Some(size),
        };
        Ok((
            Self {
                hosts,
                universe_size,
                slots,
            },
            Plan {
                sections,
                hosts: placed,
            },
        ))
    }

    /// Plans a world that takes the next slots, and the directory and variables of `parent`.
    pub fn spawn(&mut self, request: &Spawn, parent: &Section) -> Result<Plan> {
        size(request.commands.iter().map(|command| command.count))?;
        let mut plan = Plan {
            sections: Vec::new(),
            hosts: Vec::new(),
        };
        let directory = Path::new(&parent.directory);
        for command in &request.commands {
            let info = |key: &str| {
                let pair = command.info.iter().find(|(name, _)| name == key);
                pair.map(|(_, value)| OsStr::from_bytes(value))
            };
            let entries = match (info("host").or(info("hosts")), info("hostfile")) {
                (Some(names), _) => Some(list::parse(&names.to_string_lossy())?),
                (None, Some(path)) => Some(list::read(&directory.join(path))?),
                (None, None) => None,
            };
            plan.hosts.extend(match entries {
                Some(entries) => Slots::new(entries, &mut self.hosts)?.deal(command.count),
                None => self.slots.deal(command.count),
            });
            let words = [&command.program].into_iter().chain(&command.args);
            plan.sections.push(Section {
                argv: words.cloned().map(OsString::from_vec).collect(),
                count: command.count,
                directory: info("wdir")
                    .map_or(directory.into(), |path| directory.join(path).into()),
                path: info("path").map(Into::into).or(parent.path.clone()),
                searches_directory: true,
                env: parent.env.clone(),
            });
        }
        Ok(plan)
    }
}

fn size(counts: impl Iterator<Item = usize>) -> Result<usize> {
    let size = counts.fold(0, usize::saturating_add);
    ensure!(
        (1..=MAX_RANKS).contains(&size),
        "a job has 1 to {MAX_RANKS} ranks, not {size}"
    );
    Ok(size)
}

fn follow_map(map: &str, size: usize, host_count: usize) -> Result<Vec<HostId>> {
    let hosts = mapping::decode(map, size).ok();
    let hosts = hosts.with_context(|| format!("{map:?} is not of the form (vector,1,0,1)"))?;
    let last = hosts.iter().max().copied().unwrap_or(0) as usize;
    ensure!(
        last < host_count,
        "host {last} is named, but the list has only {host_count}, from 0"
    );
    Ok(hosts)
}
