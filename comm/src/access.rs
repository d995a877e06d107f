//! This crate's use of the engine's unsafe functions.
//!
//! They all ask for one thing: that a caller ends only the transfers that it has started.

use std::task::{Context, Poll};

use oxmpi_ch3::{Id, Outcome};
use oxmpi_engine::engine::{self, Engine};
use oxmpi_engine::progress;
use oxmpi_engine::request::task;
use oxmpi_objects::state::State;
use oxmpi_process::{Result, phase};

/// The engine, or an error that says why there is none.
#[inline(always)]
pub fn engine(state: &mut State) -> Result<&mut Engine> {
    // SAFETY: this crate retires only the transfers that it starts.
    unsafe { engine::get_mut(state) }.ok_or_else(phase::not_running)
}

/// Waits, inside a task, for a transfer that the caller has started, and retires it.
#[inline(always)]
pub fn finish(id: Id) -> impl Future<Output = Outcome> {
    // SAFETY: this crate passes only its own transfers.
    unsafe { task::finish(id) }
}

/// One poll of [`finish`].
#[inline(always)]
pub fn poll_finish(id: Id, context: &Context<'_>) -> Poll<Outcome> {
    // SAFETY: this crate passes only its own transfers.
    unsafe { task::poll_finish(id, context) }
}

/// As [`finish`], in a blocking call.
#[inline(always)]
pub fn finish_blocking(id: Id) -> Result<Outcome> {
    // SAFETY: this crate passes only its own transfers.
    unsafe { progress::finish(id) }
}
