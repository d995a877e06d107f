//! Turning a command line or a spawn request into sections, and a host for each rank.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use oxmpi_pmi::{MAX_RANKS, Spawn, mapping};

use crate::hosts::{Entry, HostId, Hosts, Slots, list};
use crate::options::{Layout, Placement, Universe};
use crate::protocol::Section;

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
        let (mut of_job, own_lists) = host_lists(&mut layout, &mut hosts)?;
        for (section, own) in sections.iter_mut().zip(&own_lists) {
            if section.count == 0 {
                section.count = own.as_ref().unwrap_or(&of_job).total;
            }
        }
        let size = size(sections.iter().map(|section| section.count))?;
        let placed = match &layout.rank_map {
            Some(map) => follow_map(map, size, hosts.len()).context("-rankmap")?,
            None => deal(&mut of_job.slots, &sections, own_lists),
        };
        let universe_size = match layout.universe {
            Universe::Unknown => None,
            Universe::Slots => Some(of_job.total),
            Universe::Size(size) => Some(size),
        };
        let planner = Self {
            hosts,
            universe_size,
            slots: of_job.slots,
        };
        let hosts = placed;
        Ok((planner, Plan { sections, hosts }))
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

/// A list of hosts that ranks are assigned to.
struct HostList {
    slots: Slots,
    /// How many ranks the list stands for. `--map-by node` changes the slots, but not this.
    total: usize,
}

impl HostList {
    fn new(mut slots: Slots, per_host: Option<usize>, cyclic: bool) -> Self {
        if let Some(count) = per_host {
            slots.set_per_host(count);
        }
        let total = slots.total();
        if cyclic {
            slots.set_per_host(1);
        }
        Self { slots, total }
    }
}

/// The job's list, and that of each section which has its own hosts or its own `-ppn`.
fn host_lists(layout: &mut Layout, hosts: &mut Hosts) -> Result<(HostList, Vec<Option<HostList>>)> {
    let mut slots_of = |entries: &mut Vec<Entry>| {
        if entries.is_empty() {
            return Ok(None);
        }
        entries.retain(|(host, _)| !(layout.skip_own_host && hosts.is_own(&host.name)));
        Slots::new(std::mem::take(entries), hosts).map(Some)
    };
    let of_job = slots_of(&mut layout.entries)?;
    let of_sections = (layout.sections.iter_mut())
        .map(|placement| slots_of(&mut placement.entries))
        .collect::<Result<Vec<_>>>()?;
    let of_job = of_job.map_or_else(|| Slots::joined(of_sections.iter().flatten()), Ok)?;
    let own_list = |(own, placement): (Option<Slots>, &Placement)| {
        let slots = own.or_else(|| placement.per_host.map(|_| of_job.clone()))?;
        let per_host = placement.per_host.or(layout.per_host);
        Some(HostList::new(slots, per_host, layout.cyclic))
    };
    let own_lists = of_sections.into_iter().zip(&layout.sections);
    let own_lists = own_lists.map(own_list).collect();
    let of_job = HostList::new(of_job, layout.per_host, layout.cyclic);
    Ok((of_job, own_lists))
}

/// The host of each rank, from its section's own list or else from the job's. Sections with equal
/// lists go on from where the last one stopped.
fn deal(of_job: &mut Slots, sections: &[Section], own_lists: Vec<Option<HostList>>) -> Vec<HostId> {
    let (mut others, mut placed) = (HashMap::new(), Vec::new());
    for (section, own) in sections.iter().zip(own_lists) {
        let slots = match own.map(|list| list.slots) {
            Some(own) if own.entries() != of_job.entries() => {
                others.entry(own.entries().to_vec()).or_insert(own)
            }
            _ => &mut *of_job,
        };
        placed.extend(slots.deal(section.count));
    }
    placed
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
