//! The host that a process runs on: its name, clock and hardware (MPI 5.0, chapter 9).

use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use nix::time::ClockId;
use oxmpi_sys::topology::{self, Level};

use crate::info::Info;
use crate::{Result, error};

/// The processes of one host share this clock.
const CLOCK: ClockId = ClockId::CLOCK_MONOTONIC;

/// The kinds of hardware, outermost first, by the names that MPI programs know from hwloc.
pub const RESOURCES: [(&str, Level); 8] = [
    ("hwloc://Machine", Level::Machine),
    ("hwloc://Package", Level::Socket),
    ("hwloc://NUMANode", Level::Numa),
    ("hwloc://L3Cache", Level::Cache(3)),
    ("hwloc://L2Cache", Level::Cache(2)),
    ("hwloc://L1Cache", Level::Cache(1)),
    ("hwloc://Core", Level::Core),
    ("hwloc://PU", Level::Thread),
];

/// Seconds since some fixed time.
#[inline]
pub fn time() -> f64 {
    seconds(CLOCK.now())
}

/// The resolution of [`time`], in seconds.
pub fn tick() -> f64 {
    seconds(CLOCK.res())
}

#[inline]
fn seconds(time: nix::Result<nix::sys::time::TimeSpec>) -> f64 {
    Duration::from(time.expect("Linux has a monotonic clock")).as_secs_f64()
}

/// The host's name.
pub fn name() -> Result<Vec<u8>> {
    let system = nix::sys::utsname::uname().map_err(|cause| error!(Other, "uname: {cause}"))?;
    Ok(system.nodename().as_bytes().to_vec())
}

/// The kind of hardware that a value of `mpi_hw_resource_type` names, in any case.
pub fn resource(name: &[u8]) -> Option<Level> {
    let name = name.trim_ascii().to_ascii_lowercase();
    let name = match name.strip_prefix(b"hwloc://").unwrap_or(&name) {
        b"mpi_shared_memory" | b"node" => b"machine",
        b"socket" => b"package",
        b"hwthread" => &b"pu"[..],
        name => name,
    };
    let is_named = |(known, _): &&(&str, Level)| known.as_bytes()[8..].eq_ignore_ascii_case(name);
    RESOURCES.iter().find(is_named).map(|(_, level)| *level)
}

/// The lowest processor of the one part at `level` that the calling thread is confined to, if any.
pub fn confinement(level: Level) -> Option<usize> {
    if level == Level::Machine {
        return Some(0);
    }
    let allowed = topology::affinity().ok()?;
    let part = topology::part_holding(*allowed.first()?, level)?;
    part.first().copied().filter(|_| allowed.is_subset(&part))
}

/// Says, for each kind of hardware, whether the calling thread is confined to one part of that kind.
pub fn resource_info() -> Result<Info> {
    let info = Info::default();
    for (name, level) in RESOURCES {
        info.set(name, confinement(level).is_some().to_string())?;
    }
    Ok(info)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn resources_are_found_by_any_of_their_names() {
        assert_eq!(resource(b"hwloc://NUMANode"), Some(Level::Numa));
        assert_eq!(resource(b" Socket "), Some(Level::Socket));
        assert_eq!(resource(b"mpi_shared_memory"), Some(Level::Machine));
        assert_eq!(resource(b"teapot"), None);
    }
}
