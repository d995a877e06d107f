//! The CPU time that this process's control groups allow.

use std::fs::read_to_string;
use std::path::Path;

/// The tightest CPU quota over this process, in whole processors and at least 1, if it has one.
///
/// Unlike [`std::thread::available_parallelism`], this ignores the affinity mask: processes that
/// are each bound to one core still share one quota.
pub fn cpus() -> Option<usize> {
    tightest(
        &read_to_string("/proc/self/cgroup").ok()?,
        Path::new("/sys/fs/cgroup"),
    )
}

fn tightest(memberships: &str, mount: &Path) -> Option<usize> {
    let limits = memberships.lines().filter_map(|line| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        let limits = Path::new(group.trim_start_matches('/')).ancestors();
        if controllers.is_empty() {
            limits.filter_map(|group| unified(&mount.join(group))).min()
        } else if controllers.split(',').any(|name| name == "cpu") {
            limits
                .filter_map(|group| legacy(&mount.join("cpu").join(group)))
                .min()
        } else {
            None
        }
    });
    limits.min()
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
    }
}
