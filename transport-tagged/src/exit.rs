//! What becomes of a network that is still open when the process exits.
//!
//! A later exit handler may still use and close it, or none may. So its peers are notified that it
//! may disappear, and the progress thread stops calling it before the library's destructors run.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::Instant;

use oxmpi_transport::Fault;
use parking_lot::Mutex;

use crate::Vendor;
use crate::background::Shared;
use crate::closing::LINGER;

trait Open: Send + Sync {
    fn give_notice(&self);
}

/// Each with the process that opened it: the child of a fork must leave it alone.
static OPEN: Mutex<Vec<(u32, Weak<dyn Open>)>> = Mutex::new(Vec::new());

/// Whether this process has a [`Tagged`](crate::Tagged) network already.
pub fn is_any_open() -> bool {
    OPEN.lock().iter().any(|(_, it)| it.strong_count() > 0)
}

pub fn register<V: Vendor>(shared: &Arc<Shared<V>>) -> Result<(), Fault> {
    extern "C" fn handler() {
        let open = OPEN.try_lock().map(|mut open| std::mem::take(&mut *open));
        let ours = open
            .into_iter()
            .flatten()
            .filter(|it| it.0 == std::process::id());
        ours.filter_map(|(_, it)| it.upgrade())
            .for_each(|it| it.give_notice());
    }

    let mut open = OPEN.lock();
    open.retain(|(_, it)| it.strong_count() > 0);
    open.push((std::process::id(), Arc::downgrade(shared) as _));
    // SAFETY: the handler takes no arguments, and the C library runs it before it unloads this code.
    // It is added for each network, so as to run before any handler of that network's library.
    match unsafe { nix::libc::atexit(handler) } {
        0 => Ok(()),
        _ => Err("there is no room for an exit handler".into()),
    }
}

impl<V: Vendor> Open for Shared<V> {
    fn give_notice(&self) {
        self.must_stop.store(true, Relaxed);
        // This thread may be exiting from a signal handler, inside a call.
        let Some(mut state) = self.state.try_lock_for(LINGER) else {
            return;
        };
        if state.engine.is_closed || !state.engine.give_notice() {
            return;
        }
        let since = Instant::now();
        while state.engine.awaits_notes() && since.elapsed() < LINGER {
            if !state.engine.drive() {
                state.nap();
            }
        }
    }
}
