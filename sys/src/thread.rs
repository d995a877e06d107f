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
    let usual = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK)?;
    let thread = Builder::new().name(name.into()).spawn(body);
    usual.thread_set_mask()?;
    thread.map_err(|cause| crate::limits::explain_thread(cause, STACK))
}
