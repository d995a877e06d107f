//! The machine's processors and caches, read from sysfs.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use nix::sched::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};
use nix::unistd::Pid;

/// Logical processors, by the kernel's numbers.
pub type Cpus = BTreeSet<usize>;

/// A kind of part that processors share, from the largest to the smallest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    /// The whole host.
    Machine,
    /// A processor package.
    Socket,
    /// A memory node.
    Numa,
    /// A data or unified cache of this level.
    Cache(u8),
    /// A core, with its hardware threads.
    Core,
    /// One logical processor.
    Thread,
}

fn cpu_folder(cpu: usize) -> PathBuf {
    format!("/sys/devices/system/cpu/cpu{cpu}").into()
}

fn read(path: impl AsRef<Path>) -> Option<String> {
    Some(std::fs::read_to_string(path).ok()?.trim().to_owned())
}

/// Parses the kernel's list form, such as `0-3,8`.
fn parse_list(list: &str) -> Option<Cpus> {
    let mut cpus = Cpus::new();
    for item in list.split(',') {
        let (first, last) = item.split_once('-').unwrap_or((item, item));
        cpus.extend(first.parse::<usize>().ok()?..=last.parse().ok()?);
    }
    Some(cpus)
}

fn cache_folder(cpu: usize, level: u8) -> Option<PathBuf> {
    (0..)
        .map(|index| cpu_folder(cpu).join(format!("cache/index{index}")))
        .map_while(|folder| Some((read(folder.join("level"))?, folder)))
        .find(|(found, folder)| {
            found.parse() == Ok(level)
                && read(folder.join("type")).as_deref() != Some("Instruction")
        })
        .map(|(_, folder)| folder)
}

/// The processors that the calling thread may run on.
pub fn affinity() -> io::Result<Cpus> {
    let mask = sched_getaffinity(Pid::from_raw(0))?;
    Ok((0..CpuSet::count())
        .filter(|&cpu| mask.is_set(cpu) == Ok(true))
        .collect())
}

/// The processor that the calling thread is on.
pub fn current() -> io::Result<usize> {
    Ok(sched_getcpu()?)
}

/// Lets the calling thread run on `cpus`, as far as its control group allows, and nowhere else.
pub fn set_affinity(cpus: &Cpus) -> io::Result<()> {
    let mut mask = CpuSet::new();
    cpus.iter().try_for_each(|&cpu| mask.set(cpu))?;
    Ok(sched_setaffinity(Pid::from_raw(0), &mask)?)
}

/// Moves the calling thread to `cpu` now, and leaves its affinity as it was.
pub fn visit(cpu: usize) -> io::Result<()> {
    let before = affinity()?;
    set_affinity(&Cpus::from([cpu]))?;
    set_affinity(&before)
}

/// The kernel's number for the memory node of `cpu`, if it has one.
pub fn numa_node(cpu: usize) -> Option<usize> {
    let mut entries = cpu_folder(cpu).read_dir().ok()?.flatten();
    entries.find_map(|it| it.file_name().to_str()?.strip_prefix("node")?.parse().ok())
}

/// The processors of the part at `level` that holds `cpu`, if the kernel describes one.
pub fn part_holding(cpu: usize, level: Level) -> Option<Cpus> {
    let list = match level {
        Level::Machine => "/sys/devices/system/cpu/online".into(),
        Level::Socket => cpu_folder(cpu).join("topology/core_siblings_list"),
        Level::Numa => cpu_folder(cpu).join(format!("node{}/cpulist", numa_node(cpu)?)),
        Level::Cache(level) => cache_folder(cpu, level)?.join("shared_cpu_list"),
        Level::Core => cpu_folder(cpu).join("topology/thread_siblings_list"),
        Level::Thread => return Some(Cpus::from([cpu])),
    };
    read_list(list)
}

/// The processors in a file of sysfs that lists some.
pub fn read_list(path: impl AsRef<Path>) -> Option<Cpus> {
    parse_list(&read(path)?)
}

/// Divides `cpus` among the parts at `level`, in the order of their lowest processors.
pub fn parts(cpus: &Cpus, level: Level) -> Option<Vec<Cpus>> {
    let mut left = cpus.clone();
    let mut parts = Vec::new();
    while let Some(first) = left.pop_first() {
        let mut part = part_holding(first, level)?;
        part.retain(|cpu| left.remove(cpu));
        part.insert(first);
        parts.push(part);
    }
    Some(parts)
}

/// The size in bytes of the outermost cache of `cpu`, if the kernel describes it.
pub fn last_cache_size(cpu: usize) -> Option<usize> {
    (1..=3).rev().find_map(|level| cache_size(cpu, level))
}

/// The same for the cache of one level.
pub fn cache_size(cpu: usize, level: u8) -> Option<usize> {
    let folder = cache_folder(cpu, level)?;
    let kib: usize = read(folder.join("size"))?.strip_suffix('K')?.parse().ok()?;
    Some(kib << 10)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_hold_ranges_and_single_numbers() {
        assert_eq!(parse_list("0-2,8"), Some(Cpus::from([0, 1, 2, 8])));
        assert_eq!(parse_list("0-x"), None);
    }

    #[test]
    fn parts_cover_the_allowed_processors_once() {
        let allowed = affinity().unwrap();
        for level in [Level::Machine, Level::Socket, Level::Core, Level::Thread] {
            let mut seen: Vec<_> = parts(&allowed, level)
                .unwrap()
                .into_iter()
                .flatten()
                .collect();
            seen.sort_unstable();
            assert!(seen.iter().eq(&allowed), "{level:?}");
        }
    }
}
