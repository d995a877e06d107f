//! What the kernel says of processes and their threads.

use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::MetadataExt;

use crate::pools::Pool;
use crate::signals;

/// A thread's id.
pub type Tid = u32;

/// The library's threads. They cannot end a deadlock unnoticed: they send only what a network has
/// already taken, or else count the progress that they make.
const OWN_THREADS: [&str; 2] = [oxmpi_sys::progress::THREAD_NAME, "oxmpi-gasnet"];

/// A thread that uses less than this many of the kernel's 10 ms ticks is not computing.
const IDLE_TICKS: u64 = 10;

/// The text of a `status` file.
struct Status(String);

impl Status {
    fn read(folder: &str) -> Option<Self> {
        let bytes = fs::read(format!("{folder}/status")).ok()?;
        Some(Self(String::from_utf8_lossy(&bytes).into_owned()))
    }

    fn field(&self, name: &str) -> Option<&str> {
        let mut lines = self.0.lines();
        lines.find_map(|line| Some(line.strip_prefix(name)?.strip_prefix(':')?.trim()))
    }

    fn number(&self, name: &str) -> Option<u64> {
        self.field(name)?.parse().ok()
    }

    fn has_state(&self, letters: &[char]) -> bool {
        self.field("State")
            .is_some_and(|it| it.starts_with(letters))
    }
}

/// Whether a signal or a debugger has stopped the process `pid`.
pub(crate) fn is_stopped(pid: u64) -> bool {
    let status = Status::read(&format!("/proc/{pid}"));
    status.is_some_and(|it| it.has_state(&['T', 't']))
}

/// The process that started `pid`.
pub(crate) fn parent_of(pid: u32) -> Option<u32> {
    let parent = Status::read(&format!("/proc/{pid}"))?.number("PPid")?;
    Some(parent as u32).filter(|&parent| parent != 0)
}

/// Whether something such as gdb is attached to this process.
pub fn is_traced() -> bool {
    Status::read("/proc/self").is_some_and(|it| it.number("TracerPid") > Some(0))
}

/// The calling thread's id.
pub fn own_id() -> Tid {
    nix::unistd::gettid().as_raw() as Tid
}

/// Whether this process has just one thread.
pub fn is_alone() -> bool {
    // The folder has two links, and one more for each thread.
    fs::metadata("/proc/self/task").is_ok_and(|folder| folder.nlink() == 3)
}

/// This process's threads.
pub fn list() -> Vec<Tid> {
    let Ok(entries) = fs::read_dir("/proc/self/task") else {
        return Vec::new();
    };
    let id = |entry: fs::DirEntry| entry.file_name().to_str()?.parse().ok();
    entries.flatten().filter_map(id).collect()
}

/// Whether no other process can reach `address`.
fn is_private(address: u64) -> bool {
    let maps = fs::read("/proc/self/maps").unwrap_or_default();
    let sharing = String::from_utf8_lossy(&maps).lines().find_map(|line| {
        let mut words = line.split([' ', '-']);
        let mut bound = || u64::from_str_radix(words.next()?, 16).ok();
        let holds = (bound()?..bound()?).contains(&address);
        let mode = line.split(' ').nth(1).unwrap_or_default();
        holds.then(|| mode.ends_with('p'))
    });
    sharing == Some(true)
}

/// Whether a thread waits with no time limit for another of this process: to join it, or on a
/// mutex, a condition, a semaphore or a barrier.
fn is_parked(folder: &str) -> Option<bool> {
    let call = fs::read_to_string(format!("{folder}/syscall")).ok()?;
    let mut words = call.split_whitespace();
    let number: libc::c_long = words.next()?.parse().ok()?;
    let mut argument = || u64::from_str_radix(words.next()?.strip_prefix("0x")?, 16).ok();
    let (address, operation, _, limit) = (argument()?, argument()? as i32, argument(), argument()?);
    let waits = matches!(
        operation & libc::FUTEX_CMD_MASK,
        libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET
    );
    let is_local = || operation & libc::FUTEX_PRIVATE_FLAG != 0 || is_private(address);
    Some(number == libc::SYS_futex && waits && limit == 0 && is_local())
}

/// The processor time that a thread has used, in ticks.
fn ticks(folder: &str) -> Option<u64> {
    let stat = fs::read(format!("{folder}/stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    let times = stat.rsplit_once(')')?.1.split_whitespace().skip(11).take(2);
    times.map(|time| time.parse::<u64>().ok()).sum()
}

/// The program's threads that are not asleep in MPI.
pub struct Others {
    /// Whether all are blocked so that only a thread that is asleep in MPI, or a signal handler,
    /// could wake them.
    pub are_idle: bool,
    /// Counters that change when a blocked thread wakes, or when another computes.
    pub counters: Vec<u64>,
    threads: Vec<Tid>,
}

impl Others {
    /// Looks at every thread of this process but the library's, the `vendors`' and the `sleepers`,
    /// of which the caller is one.
    pub fn survey(sleepers: &[Tid], vendors: &[Tid]) -> Self {
        let (all, process) = (list(), Status::read("/proc/self"));
        let process_name = process.as_ref().and_then(|it| it.field("Name"));
        let is_known = |thread| sleepers.contains(thread) || vendors.contains(thread);
        let (mut threads, mut unparked, mut counters) = (Vec::new(), Vec::new(), Vec::new());
        let mut is_own_running = false;
        for &thread in all.iter().filter(|&thread| !is_known(thread)) {
            let folder = folder_of(thread);
            let is_parked = is_parked(&folder) == Some(true);
            let status = Status::read(&folder);
            let name = status.as_ref().and_then(|it| it.field("Name"));
            if name != process_name && name.is_some_and(|name| OWN_THREADS.contains(&name)) {
                is_own_running |= !status.is_some_and(|it| it.has_state(&['S']));
                continue;
            }
            threads.push(thread);
            match status.and_then(|it| it.number("voluntary_ctxt_switches")) {
                Some(sleeps) if is_parked => counters.extend([thread.into(), sleeps]),
                _ => unparked.push(thread),
            }
        }
        if sleepers.len() == 1 && !unparked.is_empty() {
            forget_idle_workers(&threads, &mut unparked);
        }
        for &thread in &unparked {
            let work = ticks(&folder_of(thread)).unwrap_or_default() / IDLE_TICKS;
            counters.extend([thread.into(), work]);
        }
        // A blocked thread may be joining a thread of the library, or waiting for a lock that such
        // a thread holds.
        let mut are_idle = unparked.is_empty() && (counters.is_empty() || !is_own_running);
        // The listing can miss a thread that starts meanwhile, but the count cannot.
        let count = Status::read("/proc/self").and_then(|it| it.number("Threads"));
        are_idle &= count == Some(all.len() as u64);
        Self {
            are_idle,
            counters,
            threads,
        }
    }

    /// Whether one of them may be Python's main thread.
    pub fn may_include_python(&self) -> bool {
        match signals::is_python() {
            true => self.threads.contains(&std::process::id()),
            false => self.threads.iter().any(|&it| Pool::of(it).is_none()),
        }
    }
}

fn folder_of(thread: Tid) -> String {
    format!("/proc/self/task/{thread}")
}

/// Removes from `unparked` the pool workers that only spin, provided that all the `others` are pool
/// workers.
fn forget_idle_workers(others: &[Tid], unparked: &mut Vec<Tid>) {
    let pools = others.iter().map(|&it| Some((it, Pool::of(it)?)));
    if let Some(pools) = pools.collect::<Option<HashMap<_, _>>>() {
        unparked.retain(|thread| !pools[thread].is_idle());
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;
    use std::time::{Duration, Instant};

    use super::*;

    /// What [`is_parked`] says of a thread once it has blocked in `wait`.
    fn verdict_on(wait: fn(&mpsc::Receiver<()>)) -> bool {
        let ((tell, told), (release, released)) = (mpsc::channel(), mpsc::channel());
        std::thread::spawn(move || {
            tell.send(own_id()).unwrap();
            wait(&released);
        });
        let (folder, start) = (folder_of(told.recv().unwrap()), Instant::now());
        loop {
            if let Some(verdict) = is_parked(&folder) {
                drop::<mpsc::Sender<()>>(release);
                return verdict;
            }
            assert!(start.elapsed() < Duration::from_secs(60));
            std::thread::yield_now();
        }
    }

    #[test]
    fn only_a_wait_with_no_time_limit_is_parked() {
        assert!(verdict_on(|it| _ = it.recv()));
        assert!(!verdict_on(
            |it| _ = it.recv_timeout(Duration::from_secs(100))
        ));
        assert!(!verdict_on(|_| std::thread::sleep(Duration::from_secs(
            100
        ))));
    }

    #[test]
    fn shared_memory_is_not_private() {
        let memory = oxmpi_sys::mapping::create("test", 4096).unwrap();
        let shared = oxmpi_sys::mapping::Mapping::new(memory, 4096).unwrap();
        assert!(!is_private(shared.base().addr() as u64));
        assert!(is_private((&raw const shared).addr() as u64));
    }
}
