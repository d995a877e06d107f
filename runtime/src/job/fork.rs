//! A child that a rank forks shares the rank's links, and must not send through them.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::sync::Once;

use oxmpi_objects::state::{self, Locked};
use oxmpi_process::member;

thread_local! {
    /// The library's lock while this thread forks. Were the progress thread to hold it, the child could
    /// never get it. It has no destructor, so that an exit handler may fork too.
    static HELD: Cell<Option<ManuallyDrop<Locked>>> = const { Cell::new(None) };
}

/// Has any later child of this process take the slow path at its next call, where it gives up the engine.
pub(super) fn watch_for_children() {
    extern "C" fn before() {
        HELD.set((!state::would_reenter()).then(|| ManuallyDrop::new(state::lock())));
    }

    extern "C" fn in_parent() {
        drop(HELD.take().map(ManuallyDrop::into_inner));
    }

    extern "C" fn in_child() {
        if let Some(held) = HELD.take() {
            // SAFETY: a new child has one thread.
            unsafe { ManuallyDrop::into_inner(held).release_in_child() };
        }
        // SAFETY: the C library calls this only in a child.
        unsafe { member::note_forked() };
        oxmpi_tools::call::slow_down_next();
    }

    static REGISTERED: Once = Once::new();
    REGISTERED.call_once(|| {
        // SAFETY: the child's handler only stores to memory, and the C library drops all three with this code.
        unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
    });
}
