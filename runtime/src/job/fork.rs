//! A child that a rank forks shares the rank's links, and must not speak through them.

use std::sync::Once;

use oxmpi_objects::state;
use oxmpi_process::member;

use crate::{engine, observer};

/// Has any later child of this process take the observers' slow path at its next call.
pub(super) fn watch_for_children() {
    extern "C" fn in_child() {
        member::note_forked();
        observer::turn_on();
    }

    static REGISTERED: Once = Once::new();
    REGISTERED.call_once(|| {
        // SAFETY: the handler only stores to atomics, and the C library drops it with this code.
        unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
    });
}

/// Leaves a child with no engine, so that it can still ask its rank but cannot communicate.
pub(crate) fn disown_if_child() {
    if member::is_child() {
        // Closing the links would tell the peers that the rank has gone.
        std::mem::forget(engine::replace(&mut state::lock(), None));
    }
}
