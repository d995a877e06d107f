//! Names the limit behind a failure. The kernel gives the same error for several different ones.

use std::fs::File;
use std::io::{self, Read};

use nix::sys::resource::{RLIM_INFINITY, Resource, getrlimit};

/// A thread's stack and its guard page are two mappings, and a split may need one more.
const MAPPINGS_NEEDED: u64 = 3;

/// The value of a limit, unless there is none.
pub(crate) fn limit(resource: Resource) -> Option<u64> {
    let (soft, _) = getrlimit(resource).ok()?;
    (soft != RLIM_INFINITY).then_some(soft)
}

/// The first number in a file.
fn number_in(path: &str) -> Option<u64> {
    let text = std::fs::read_to_string(path).ok()?;
    text.split_whitespace().next()?.parse().ok()
}

/// Counts this process's mappings. The list is long, and no memory can be mapped to hold it.
fn count_mappings() -> Option<u64> {
    let (mut list, mut buffer) = (File::open("/proc/self/maps").ok()?, [0; 4096]);
    let mut count = 0;
    loop {
        match list.read(&mut buffer).ok()? {
            0 => return Some(count),
            len => count += buffer[..len].iter().filter(|&&it| it == b'\n').count() as u64,
        }
    }
}

/// The limit that keeps this process from mapping `len` more bytes, if one does.
fn on_mapping(len: usize) -> Option<String> {
    if let Some((count, most)) = count_mappings().zip(number_in("/proc/sys/vm/max_map_count"))
        && count + MAPPINGS_NEEDED > most
    {
        return Some(format!(
            "this process has reached the limit of {most} memory mappings (see sysctl vm.max_map_count)"
        ));
    }
    let most = limit(Resource::RLIMIT_AS)?;
    let page = nix::unistd::sysconf(nix::unistd::SysconfVar::PAGE_SIZE).ok()?? as u64;
    let used = number_in("/proc/self/statm").map(|pages| pages * page);
    let is_over = used.is_none_or(|used| used.saturating_add(len as u64) > most);
    is_over.then(|| {
        format!(
            "{len} more bytes do not fit this process's {} KiB of address space (see ulimit -v)",
            most >> 10
        )
    })
}

/// Explains why `mmap` refused `len` bytes.
pub fn explain_mapping(cause: io::Error, len: usize) -> io::Error {
    if cause.raw_os_error() != Some(libc::ENOMEM) {
        return cause;
    }
    let too_large = || format!("{len} bytes are more than the kernel will map");
    io::Error::new(cause.kind(), on_mapping(len).unwrap_or_else(too_large))
}

/// Explains why a process could not be created.
pub fn explain_process(cause: io::Error) -> io::Error {
    if cause.raw_os_error() != Some(libc::EAGAIN) {
        return cause;
    }
    let which = match limit(Resource::RLIMIT_NPROC) {
        // That limit does not bind root.
        Some(most) if !nix::unistd::getuid().is_root() => {
            format!("ulimit -u, which is {most}, and the cgroup's pids.max")
        }
        _ => "the cgroup's pids.max, and sysctl kernel.threads-max".into(),
    };
    io::Error::other(format!(
        "the limit on processes and threads has been reached (see {which})"
    ))
}

/// Explains why a thread with a stack of `stack` bytes could not be started.
pub fn explain_thread(cause: io::Error, stack: usize) -> io::Error {
    // The C library gives the same error for a stack that it cannot map as for too many threads.
    let is_shortage = matches!(cause.raw_os_error(), Some(libc::EAGAIN | libc::ENOMEM));
    match is_shortage.then(|| on_mapping(stack)).flatten() {
        Some(why) => io::Error::other(why),
        None => explain_process(cause),
    }
}

/// Adds the limit to a message that reports a lack of descriptors.
///
/// Nearly any call can meet that limit, so this looks at finished messages instead of at each call.
pub fn explain_descriptors(message: String) -> String {
    // These are how std and nix print the error.
    let reports = |code: i32, name: &str| {
        message.contains(&format!("(os error {code})")) || message.contains(name)
    };
    let (advice, setting) = if reports(libc::EMFILE, "EMFILE: ") {
        let most = limit(Resource::RLIMIT_NOFILE).unwrap_or(RLIM_INFINITY);
        (format!("a process may have {most}"), "ulimit -n")
    } else if reports(libc::ENFILE, "ENFILE: ") {
        ("the whole host has run out".into(), "sysctl fs.file-max")
    } else {
        return message;
    };
    // A message may be wrapped in another, here or on another rank.
    match message.contains(setting) {
        true => message,
        false => format!("{message}; {advice} (see {setting})"),
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn a_lack_of_descriptors_is_explained_once() {
        for cause in [
            io::Error::from_raw_os_error(libc::EMFILE).to_string(),
            nix::Error::EMFILE.to_string(),
        ] {
            let once = explain_descriptors(format!("cannot open it: {cause}"));
            assert!(once.ends_with("(see ulimit -n)"), "{once}");
            assert_eq!(explain_descriptors(once.clone()), once);
        }
        let other = io::Error::from_raw_os_error(libc::ENOENT).to_string();
        assert_eq!(explain_descriptors(other.clone()), other);
    }
}
