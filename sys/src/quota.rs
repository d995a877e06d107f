//! The CPU time and memory that the host, and this process's control groups and limits, allow.

use std::fs::read_to_string;
use std::path::{Path, PathBuf};

use nix::sys::resource::Resource;

use crate::limits::limit;

const MEMBERSHIPS: &str = "/proc/self/cgroup";
const MOUNT: &str = "/sys/fs/cgroup";

/// The tightest CPU quota over this process, in whole processors and at least 1, if it has one.
///
/// Unlike [`std::thread::available_parallelism`], this ignores the affinity mask: processes that
/// are each bound to one core still share one quota.
pub fn cpus() -> Option<usize> {
    tightest(&read_to_string(MEMBERSHIPS).ok()?, Path::new(MOUNT))
}

/// Amounts of memory, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Memory {
    /// All that there is.
    pub total: usize,
    /// What is free, or holds only cached files.
    pub available: usize,
}

/// The host's memory, or that of the tightest control group over this process.
pub fn memory() -> Option<Memory> {
    let text = read_to_string("/proc/meminfo").ok()?;
    let host = Memory {
        total: field(&text, "MemTotal:")? << 10,
        available: field(&text, "MemAvailable:")? << 10,
    };
    let memberships = read_to_string(MEMBERSHIPS).unwrap_or_default();
    Some(memory_within(host, &memberships, Path::new(MOUNT)))
}

/// The lower of this process's limits on its address space and its data, if it has either.
pub fn address_space() -> Option<usize> {
    let limits = [Resource::RLIMIT_AS, Resource::RLIMIT_DATA].into_iter();
    Some(limits.filter_map(limit).min()? as usize)
}

/// The folders of this process's groups and of their ancestors, in the unified hierarchy and in the
/// legacy one of `controller`.
fn groups(memberships: &str, mount: &Path, controller: &str) -> impl Iterator<Item = PathBuf> {
    let own = memberships.lines().filter_map(move |line| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        let root = match controllers {
            "" => mount.to_owned(),
            _ => mount.join(controllers.split(',').find(|&name| name == controller)?),
        };
        Some((root, Path::new(group.trim_start_matches('/'))))
    });
    own.flat_map(|(root, group)| group.ancestors().map(move |group| root.join(group)))
}

fn tightest(memberships: &str, mount: &Path) -> Option<usize> {
    let quota = |group: PathBuf| unified(&group).or_else(|| legacy(&group));
    groups(memberships, mount, "cpu").filter_map(quota).min()
}

fn memory_within(host: Memory, memberships: &str, mount: &Path) -> Memory {
    let limits = groups(memberships, mount, "memory").filter_map(|group| {
        let read = |name| read_to_string(group.join(name)).ok();
        let limit = read("memory.max").or_else(|| read("memory.limit_in_bytes"))?;
        let (limit, stat) = (limit.trim().parse::<usize>().ok()?, read("memory.stat")?);
        // A group's usage includes cached files, which the kernel would give up.
        let used = match field(&stat, "anon") {
            Some(anon) => anon + field(&stat, "shmem").unwrap_or(0),
            None => {
                field(&stat, "total_rss").unwrap_or(0) + field(&stat, "total_shmem").unwrap_or(0)
            }
        };
        Some((limit, limit.saturating_sub(used)))
    });
    limits.fold(host, |memory, (total, available)| Memory {
        total: memory.total.min(total),
        available: memory.available.min(available),
    })
}

/// The number after `name`, in a text that has a name at the start of each line.
fn field(text: &str, name: &str) -> Option<usize> {
    text.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        words.next().filter(|&first| first == name)?;
        words.next()?.parse().ok()
    })
}

fn unified(group: &Path) -> Option<usize> {
    let text = read_to_string(group.join("cpu.max")).ok()?;
    let (quota, period) = text.split_once(' ')?;
    ratio(quota, period)
}

fn legacy(group: &Path) -> Option<usize> {
    let read = |name| read_to_string(group.join(name)).ok();
    ratio(&read("cpu.cfs_quota_us")?, &read("cpu.cfs_period_us")?)
}

/// "No limit" is written `max` or `-1`, and neither parses.
fn ratio(quota: &str, period: &str) -> Option<usize> {
    let quota: usize = quota.trim().parse().ok()?;
    Some(quota.checked_div(period.trim().parse().ok()?)?.max(1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tightest_ancestor_decides_in_either_hierarchy() {
        let mount = tempfile::tempdir().unwrap();
        for (file, text) in [
            ("a/cpu.max", "250000 100000\n"),
            ("a/b/cpu.max", "max 100000\n"),
            ("a/memory.max", "1000\n"),
            ("a/memory.stat", "anon 300\nfile 600\nshmem 100\n"),
            ("a/b/memory.max", "max\n"),
            ("memory/c/memory.limit_in_bytes", "9000\n"),
            ("memory/c/memory.stat", "rss 1\ntotal_rss 8000\n"),
            ("cpu/c/cpu.cfs_quota_us", "50000\n"),
            ("cpu/c/cpu.cfs_period_us", "100000\n"),
        ] {
            let file = mount.path().join(file);
            std::fs::create_dir_all(file.parent().unwrap()).unwrap();
            std::fs::write(file, text).unwrap();
        }
        assert_eq!(tightest("0::/a/b\n", mount.path()), Some(2));
        assert_eq!(tightest("3:cpu,cpuacct:/c\n0::/\n", mount.path()), Some(1));
        assert_eq!(tightest("2:cpuset:/c\n0::/\n", mount.path()), None);

        let memory = |total, available| Memory { total, available };
        let within = |memberships| memory_within(memory(5000, 4000), memberships, mount.path());
        assert_eq!(within("0::/a/b\n"), memory(1000, 600));
        assert_eq!(within("4:memory:/c\n0::/\n"), memory(5000, 1000));
        assert_eq!(within("0::/\n"), memory(5000, 4000));
    }
}
