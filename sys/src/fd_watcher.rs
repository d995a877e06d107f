//! Calls a function when a descriptor becomes readable, on behalf of a thread that sleeps on
//! something else.

use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::sync::Arc;

use nix::errno::Errno;
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollTimeout};

use crate::progress::{self, Next, Registration, Waker};

/// Has the progress thread wait for descriptors, until this is dropped.
pub struct FdWatcher {
    epoll: Arc<Epoll>,
    _source: Registration,
}

impl FdWatcher {
    /// A watcher that will call `alarm` on the progress thread.
    pub fn start(alarm: impl Fn() + Send + 'static) -> io::Result<Self> {
        let epoll = Arc::new(Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?);
        let watched = epoll.clone();
        let _source = progress::register(&Waker::default(), move |_| {
            if watched.wait(&mut [EpollEvent::empty()], EpollTimeout::ZERO) != Ok(0) {
                alarm();
            }
            Next {
                readable: Some(watched.0.as_raw_fd()),
                within: None,
            }
        })?;
        Ok(Self { epoll, _source })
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

#[cfg(all(test, not(loom)))]
mod tests {
    use std::sync::mpsc;
    use std::time::Duration;

    use nix::sys::eventfd::EventFd;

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
