//! The host that a process runs on: its name and clock (MPI 5.0, chapter 9).

use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use nix::time::ClockId;

use crate::{Result, error};

/// The processes of one host share this clock.
const CLOCK: ClockId = ClockId::CLOCK_MONOTONIC;

/// Seconds since some fixed time.
#[inline]
pub fn time() -> f64 {
    seconds(CLOCK.now())
}

/// The resolution of [`time`], in seconds.
pub fn tick() -> f64 {
    seconds(CLOCK.res())
}

#[inline]
fn seconds(time: nix::Result<nix::sys::time::TimeSpec>) -> f64 {
    Duration::from(time.expect("Linux has a monotonic clock")).as_secs_f64()
}

/// Gives `read` the host's name. It allocates nothing, so a signal handler may ask.
pub fn with_name<R>(read: impl FnOnce(&[u8]) -> R) -> Result<R> {
    let system = nix::sys::utsname::uname().map_err(|cause| error!(Other, "uname: {cause}"))?;
    Ok(read(system.nodename().as_bytes()))
}

/// The host's name.
pub fn name() -> Result<Vec<u8>> {
    with_name(<[u8]>::to_vec)
}
