//! What runs before `main`, in every program that can launch.
#![allow(unsafe_code)]

use std::fs::File;
use std::io::{self, Write, stdout};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Mutex;

use oxmpi_runtime::job;

use super::replay::Target;

#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = before_main;

/// The real stdout of a rank that has yet to reach its launch, and the rank's process id.
static SILENCED: Mutex<Option<(OwnedFd, u32)>> = Mutex::new(None);

extern "C" fn before_main() {
    oxmpi_hydra::embedded::take_over();
    if let Some(target) = Target::of_this_process() {
        target.adopt_hash_keys();
        silence().unwrap_or_else(|cause| job::fail(&cause));
        // SAFETY: the handler takes no arguments. The C library has room for the first 32.
        unsafe { libc::atexit(refuse_to_end_early) };
    }
}

/// Discards stdout, because the first process has already printed whatever comes before the launch.
fn silence() -> io::Result<()> {
    let real = stdout().as_fd().try_clone_to_owned()?;
    nix::unistd::dup2_stdout(File::options().write(true).open("/dev/null")?)?;
    *SILENCED.lock().unwrap() = Some((real, std::process::id()));
    Ok(())
}

/// Notes that the rank has reached its launch, and gives it its stdout.
pub fn arrive() -> io::Result<()> {
    if let Some((real, _)) = SILENCED.lock().unwrap().take() {
        stdout().flush()?;
        // SAFETY: a null stream means every stream.
        unsafe { libc::fflush(std::ptr::null_mut()) };
        nix::unistd::dup2_stdout(real)?;
    }
    Ok(())
}

/// Fails the job if a rank exits before it reaches its launch. Otherwise a test whose ranks never
/// ran its closure would pass.
extern "C" fn refuse_to_end_early() {
    if let Ok(silenced) = SILENCED.try_lock()
        && let Some((_, rank)) = *silenced
        && rank == std::process::id()
        && let Some(target) = Target::of_this_process()
    {
        job::abort(1, &target.wrong_path_message("ended before it got there"));
    }
}
