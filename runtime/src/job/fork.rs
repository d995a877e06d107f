//! A child that a rank forks shares the rank's links, and must not send through them.

use std::sync::Once;

use oxmpi_process::member;

/// Has any later child of this process take the slow path at its next call, where it gives up the engine.
pub(super) fn watch_for_children() {
    extern "C" fn in_child() {
        // SAFETY: the C library calls this only in a child.
        unsafe { member::note_forked() };
        oxmpi_tools::call::slow_down_next();
    }

    static REGISTERED: Once = Once::new();
    REGISTERED.call_once(|| {
        // SAFETY: the handler only stores to atomics, and the C library drops it with this code.
        unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
    });
}
