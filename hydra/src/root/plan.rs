//! Turning a command line or a spawn request into sections, and a host for each rank.

use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use oxmpi_pmi::{MAX_RANKS, Spawn, mapping};

use crate::hosts::{Entry, Hosts, Slots, list};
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
        let mut list = |mut entries: Vec<Entry>| {
            entries.retain(|(host, _)| !(layout.skip_own_host && hosts.is_own(&host.name)));
            Slots::new(entries, &mut hosts)
        };
        let of_job = Some(layout.entries).filter(|entries| !entries.is_empty());
        let of_job = of_job.map(&mut list).transpose()?;
        let own_lists = (layout.sections.iter_mut())
            .map(|placement| placement.entries.take().map(&mut list).transpose())
            .collect::<Result<Vec<_>>>()?;
        let of_job = of_job.unwrap_or_else(|| {
            let mut seen = HashSet::new();
            Slots::joined((own_lists.iter().flatten()).filter(|it| seen.insert(it.entries())))
        });
        // Gives the slots to deal from, and how many ranks they stand for.
        let arrange = |mut slots: Slots, per_host: Option<usize>| {
            if let Some(count) = per_host.or(layout.per_host) {
                slots.set_per_host(count);
            }
            let total = slots.total();
            if layout.cyclic {
                slots.set_per_host(1);
            }
            (slots, total)
        };
        let (slots, total) = arrange(of_job.clone(), None);
        let mut lists = Vec::new();
        for ((section, own), placement) in sections.iter_mut().zip(own_lists).zip(&layout.sections)
        {
            let own = own.or_else(|| placement.per_host.map(|_| of_job.clone()));
            let (own, total) = match own.map(|own| arrange(own, placement.per_host)) {
                Some((own, total)) => (Some(own), total),
                None => (None, total),
            };
            if section.count == 0 {
                section.count = total;
            }
            lists.push(own);
        }
        let size = size(sections.iter().map(|section| section.count))?;
        let (slots, placed) = match &layout.rank_map {
            Some(map) => (
                slots,
                follow_map(map, size, hosts.len()).context("-rankmap")?,
            ),
            None => deal(slots, &sections, lists),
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

/// Places each section on its own list, or else on the job's. Sections with equal lists go on from
/// where the last one stopped. Returns the job's list, as spawned ranks will find it, and the hosts.
fn deal(
    mut of_job: Slots,
    sections: &[Section],
    lists: Vec<Option<Slots>>,
) -> (Slots, Vec<HostId>) {
    let (mut others, mut placed) = (HashMap::new(), Vec::new());
    for (section, list) in sections.iter().zip(lists) {
        let slots = match list.filter(|list| list.entries() != of_job.entries()) {
            Some(list) => others.entry(list.entries().to_vec()).or_insert(list),
            None => &mut of_job,
        };
        placed.extend(slots.deal(section.count));
    }
    (of_job, placed)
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
        "it names host {last}, but hosts are counted from 0 and the job has {host_count}"
    );
    Ok(hosts)
}
