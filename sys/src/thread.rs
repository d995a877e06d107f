//! Background threads that stay out of the program's way.

use std::io;
use std::thread::{Builder, JoinHandle};

use nix::sys::signal::{SigSet, SigmaskHow};

/// The stack that Rust gives a thread by default.
const STACK: usize = 2 << 20;

/// Starts a thread that blocks every signal, so that the program's handlers never run on it.
pub fn spawn<T: Send + 'static>(
    name: &str,
    body: impl FnOnce() -> T + Send + 'static,
) -> io::Result<JoinHandle<T>> {
    without_signals(|| Builder::new().name(name.into()).spawn(body))
        .map_err(|cause| crate::limits::explain_thread(cause, STACK))
}

/// Runs `action` with every signal blocked on this thread.
pub fn without_signals<R>(action: impl FnOnce() -> R) -> R {
    let usual = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK);
    let result = action();
    (usual.and_then(|usual| usual.thread_set_mask()))
        .expect("only an unknown way of masking fails");
    result
}
