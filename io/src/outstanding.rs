//! Counts a file's nonblocking collective accesses, which closing the file must wait for.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::task::{Poll, Waker};

use oxmpi_runtime::Result;
use oxmpi_runtime::request::service;
use oxmpi_sys::mutex::Mutex;

#[derive(Default)]
pub struct Outstanding {
    count: AtomicUsize,
    /// The task that waits for the count to reach 0.
    waker: Mutex<Option<Waker>>,
}

/// Counts as one access until it is dropped.
pub struct Counted(Arc<Outstanding>);

impl Outstanding {
    pub fn add(self: &Arc<Self>) -> Counted {
        self.count.fetch_add(1, Relaxed);
        Counted(self.clone())
    }

    fn is_zero(&self) -> bool {
        self.count.load(Acquire) == 0
    }

    /// Waits until all have ended. Only a collective call may do that, since they need the other ranks.
    pub fn wait(&self) -> Result<()> {
        match self.is_zero() {
            true => Ok(()),
            false => service::wait_until(|| self.is_zero()),
        }
    }

    /// The same inside a task, of which there may be only one.
    pub fn ended(&self) -> impl Future<Output = ()> {
        std::future::poll_fn(|context| {
            *self.waker.lock() = Some(context.waker().clone());
            if !self.is_zero() {
                return Poll::Pending;
            }
            self.waker.lock().take();
            Poll::Ready(())
        })
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        if self.0.count.fetch_sub(1, Release) == 1 {
            let waker = self.0.waker.lock().take();
            waker.into_iter().for_each(Waker::wake);
            service::wake_own_threads();
        }
    }
}
