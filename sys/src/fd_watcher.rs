//! Calls a function when a descriptor becomes readable, on behalf of a thread that sleeps on
//! something else.

use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::sync::Arc;
use std::thread::JoinHandle;

use nix::errno::Errno;
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout};
use nix::sys::eventfd::{EfdFlags, EventFd};

const STOP: u64 = 1;

/// A thread that waits for descriptors. It ends when this is dropped.
pub struct FdWatcher {
    epoll: Arc<Epoll>,
    stop: EventFd,
    thread: Option<JoinHandle<()>>,
}

impl FdWatcher {
    /// Starts the thread, which will call `alarm`.
    pub fn start(alarm: impl Fn() + Send + 'static) -> io::Result<Self> {
        let epoll = Arc::new(Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?);
        let stop = EventFd::from_flags(EfdFlags::EFD_CLOEXEC)?;
        epoll.add(&stop, EpollEvent::new(EpollFlags::EPOLLIN, STOP))?;
        let watched = epoll.clone();
        let thread = crate::thread::spawn("oxmpi-fd-watch", move || {
            let mut event = [EpollEvent::empty()];
            // Stopping and continuing the process interrupts the wait. A spurious call of `alarm`
            // does no harm.
            while watched.wait(&mut event, EpollTimeout::NONE).is_err() || event[0].data() != STOP {
                alarm();
            }
        })?;
        Ok(Self {
            epoll,
            stop,
            thread: Some(thread),
        })
    }

    /// Calls `alarm` once, as soon as `descriptor` is readable, which it may be already.
    pub fn watch(&self, descriptor: RawFd) -> io::Result<()> {
        let control = |operation| {
            let events = (libc::EPOLLIN | libc::EPOLLONESHOT) as u32;
            let mut event = libc::epoll_event { events, u64: 0 };
            let epoll = self.epoll.0.as_raw_fd();
            // SAFETY: the event outlives the call, and a wrong descriptor is only an error.
            Errno::result(unsafe { libc::epoll_ctl(epoll, operation, descriptor, &mut event) })
        };
        match control(libc::EPOLL_CTL_MOD) {
            Err(Errno::ENOENT) => control(libc::EPOLL_CTL_ADD)?,
            result => result?,
        };
        Ok(())
    }
}

impl Drop for FdWatcher {
    fn drop(&mut self) {
        if let (Ok(_), Some(thread)) = (self.stop.write(1), self.thread.take()) {
            let _ = thread.join();
        }
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use std::sync::mpsc;
    use std::time::Duration;

    use super::*;

    #[test]
    fn each_watch_raises_one_alarm() {
        let (alarm, alarms) = mpsc::channel();
        let fd_watcher = FdWatcher::start(move || alarm.send(()).unwrap()).unwrap();
        let readable = EventFd::from_value(1).unwrap();
        for _ in 0..3 {
            fd_watcher.watch(readable.as_raw_fd()).unwrap();
            alarms.recv_timeout(Duration::from_secs(60)).unwrap();
        }
        drop(fd_watcher);
        assert_eq!(alarms.iter().count(), 0);
    }
}
