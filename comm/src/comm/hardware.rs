//! Splitting a communicator by the hardware that its members share (MPI 5.0, section 7.4.2).

use std::sync::Arc;

use oxmpi_check::Kind;
use oxmpi_engine::job;
use oxmpi_objects::Handle;
use oxmpi_objects::info::Info;
use oxmpi_process::Result;
use oxmpi_sys::topology::{self, Level};

use super::Comm;
use super::collective::allgather;

/// A job, a host of that job, and a part of that host.
type Place = [u64; 3];
const NOWHERE: Place = [u64::MAX; 3];

const RESOURCE_KEY: &str = "mpi_hw_resource_type";

/// The kinds of part, from the largest, with the names that MPICH takes from hwloc.
const PARTS: [(Level, &[&str]); 8] = [
    (Level::Machine, &["Machine", "mpi_shared_memory"]),
    (Level::Socket, &["Package", "Socket"]),
    (Level::Numa, &["NUMANode", "NUMA"]),
    (Level::Cache(3), &["L3Cache", "L3dCache", "L3uCache"]),
    (Level::Cache(2), &["L2Cache", "L2dCache", "L2uCache"]),
    (Level::Cache(1), &["L1Cache", "L1dCache", "L1uCache"]),
    (Level::Core, &["Core"]),
    (Level::Thread, &["PU", "HWThread"]),
];

/// What the members of each new communicator are to have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SplitType {
    /// Memory.
    Shared,
    /// The kind of part that the hints name.
    HardwareGuided,
    /// The largest kind of part that divides the communicator.
    HardwareUnguided,
    /// The kind of part, or the process set, that the hints name.
    ResourceGuided,
}

/// Names the one part at `level` that this process is bound within, by its lowest processor.
fn enclosing(level: Level) -> Option<i32> {
    if level == Level::Machine {
        return Some(0);
    }
    let allowed = topology::affinity().ok()?;
    let part = topology::part_holding(*allowed.first()?, level)?;
    part.first()
        .filter(|_| allowed.is_subset(&part))
        .map(|&cpu| cpu as i32)
}

fn named_part(hints: &Info) -> Option<i32> {
    let value = hints.get(RESOURCE_KEY)?;
    let name = value.strip_prefix(b"hwloc://").unwrap_or(&value);
    let is_it = |known: &&str| known.as_bytes().eq_ignore_ascii_case(name);
    enclosing(PARTS.iter().find(|(_, names)| names.iter().any(is_it))?.0)
}

/// For each kind of part, its name and whether this process is bound within one.
pub fn bindings() -> impl Iterator<Item = (String, bool)> {
    PARTS
        .iter()
        .map(|(level, names)| (format!("hwloc://{}", names[0]), enclosing(*level).is_some()))
}

impl Comm {
    /// Divides the members by what they share. `None` takes part and joins nothing.
    pub fn split_type(
        self: &Arc<Self>,
        kind: Option<SplitType>,
        key: i32,
        hints: Option<&Info>,
    ) -> Result<Option<Handle<Self>>> {
        // Ranks that give no kind cannot tell which the others gave, so all take the same steps.
        let is_unguided = kind == Some(SplitType::HardwareUnguided);
        let job = job::running()?;
        let me = self.own_process();
        let host = job.host_of(me).unwrap_or_default();
        let on_host = |part: i32| [job.name_of(me).job, host.into(), part as u64];
        let places = PARTS.map(|(level, _)| {
            let part = is_unguided.then(|| enclosing(level)).flatten();
            part.map_or(NOWHERE, on_host)
        });
        let everyones = allgather(self, Kind::Split, places)?;
        let place = match kind {
            None => None,
            Some(SplitType::Shared) => enclosing(Level::Machine).map(on_host),
            Some(SplitType::HardwareGuided) => hints.and_then(named_part).map(on_host),
            Some(SplitType::ResourceGuided) => {
                hints.and_then(|hints| match hints.get("mpi_pset_name").as_deref() {
                    Some(b"mpi://WORLD") => Some([job.name_of(me).job, 0, 0]),
                    Some(b"mpi://SELF") => Some(on_host(me as i32)),
                    _ => named_part(hints).map(on_host),
                })
            }
            Some(SplitType::HardwareUnguided) => {
                let divides =
                    |&part: &usize| everyones.iter().any(|theirs| theirs[part] != places[part]);
                let part = (0..PARTS.len())
                    .find(divides)
                    .filter(|&part| places[part] != NOWHERE);
                if let Some((hints, part)) = hints.zip(part) {
                    hints.set(RESOURCE_KEY, format!("hwloc://{}", PARTS[part].1[0]))?;
                }
                part.map(|part| places[part])
            }
        };
        let color = self.number_among_all(place.unwrap_or(NOWHERE))?;
        self.split(place.map(|_| color), key)
    }

    /// A number that the members which give the same place share, in both groups.
    fn number_among_all(&self, place: Place) -> Result<i32> {
        let mut all = allgather(self, Kind::Split, place)?;
        if self.is_inter {
            all.extend(self.gather_in_own_group(place)?);
        }
        Ok(all.iter().filter(|&&other| other < place).count() as i32)
    }
}
