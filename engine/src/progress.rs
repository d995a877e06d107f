//! The wait loop, which drives the engine while a call waits or tests.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use oxmpi_ch3::{Envelope, Id, Outcome, UnexpectedMessages};
use oxmpi_objects::state::{self, Locked, State};
use oxmpi_process::Result;
use oxmpi_sys::mutex::Mutex;

use crate::engine::{Device, HasEngine};
use crate::idle::{self, Idleness};
use crate::observer::Awaited;
use crate::request::{self, task};
use crate::{buffering, callbacks, job, pending, wake_ups};

/// A loop of tests that find nothing yields this often when it has a core to itself.
const TESTS_PER_YIELD: u32 = 256;

/// In an oversubscribed job, a sender is often a step ahead. So a wait leaves long unexpected messages in
/// the link for four yields, or this many polls, since their receives will be posted next.
const PATIENCE: u32 = 256;
const PATIENCE_PER_YIELD: u32 = PATIENCE / 4;

/// Makes progress until `check`, which runs under the lock, gives a result. `awaited` is the
/// transfer that it is looking at, if there is just one.
#[inline(always)]
pub fn wait_until<R>(
    awaited: Option<Id>,
    check: impl FnMut(&mut State) -> Result<Option<R>>,
) -> Result<R> {
    wait_for(awaited.map_or(Awaited::Unknown, Awaited::Transfer), check)
}

/// The same, for a caller that can tell a report `what` it waits for.
///
/// A thread asleep here counts as stuck, so only what ranks do inside MPI may change `check`'s answer.
#[inline(always)]
pub fn wait_for<R>(what: Awaited, check: impl FnMut(&mut State) -> Result<Option<R>>) -> Result<R> {
    wait_locked(state::lock(), what, check).map(|(_, result)| result)
}

/// The same, for a caller that holds the lock before and after. It is not held throughout.
#[inline(always)]
pub(crate) fn wait_locked<R>(
    mut state: Locked,
    what: Awaited,
    mut check: impl FnMut(&mut State) -> Result<Option<R>>,
) -> Result<(Locked, R)> {
    let awaited = match what {
        Awaited::Transfer(id) => Some(id),
        _ => None,
    };
    let mut idleness = Idleness::default();
    let mut patience = if awaited.is_some() && job::is_oversubscribed() {
        PATIENCE
    } else {
        0
    };
    let mut has_moved = false;
    pending::enter_wait(state.engine()?);
    loop {
        if let Some(result) = check(&mut state).transpose() {
            idleness.learn();
            let engine = state.engine()?;
            engine.flush();
            pending::leave_wait(engine);
            return Ok((state, result?));
        }
        if has_moved {
            // Release the lock, so that steady traffic does not keep other threads from it.
            drop(state);
            std::mem::take(&mut idleness).learn();
            patience = patience.saturating_sub(1);
            state = state::lock();
        }
        let engine = state.engine()?;
        if idleness.has_stopped_spinning() {
            engine.poll_networks_next();
        }
        let unexpected = if patience > 0 {
            UnexpectedMessages::LeaveLong
        } else {
            UnexpectedMessages::Take
        };
        has_moved = engine.step(awaited, unexpected);
        if let Some(task) = engine.next_task() {
            (state, has_moved) = (task::run_from(state, task), true);
        } else if !has_moved {
            drop(state);
            idleness.pass_time(what);
            // Nothing would wake a sleeper for a message that it had left in the link.
            patience = match idleness.is_armed() {
                true => 0,
                false => patience.saturating_sub(PATIENCE_PER_YIELD),
            };
            state = state::lock();
        }
    }
}

/// Whether a transfer has ended or is gone.
#[inline(always)]
pub(crate) fn has_ended(device: &Device, id: Id) -> bool {
    !device.knows(id) || device.is_done(id)
}

/// Waits until [`has_ended`]. It is the one copy of the loop that hot paths share.
#[inline(never)]
pub(crate) fn await_end(state: Locked, id: Id) -> Result<Locked> {
    let waited = wait_locked(
        state,
        Awaited::Transfer(id),
        #[inline(always)]
        |state| Ok(has_ended(&state.engine()?.device, id).then_some(())),
    );
    waited.map(|(state, ())| state)
}

/// Waits for a transfer to end, and retires it. Inlined, its outcome stays in registers.
///
/// # Safety
/// The caller must have started the transfer, and not yet retired it.
#[inline(always)]
pub unsafe fn finish(id: Id) -> Result<Outcome> {
    let mut state = state::lock();
    loop {
        let engine = state.engine()?;
        if !engine.device.knows(id) {
            return Err(request::invalid());
        }
        if engine.device.is_done(id) {
            let outcome = engine.device.finish(id);
            engine.flush();
            return Ok(outcome);
        }
        state = await_end(state, id)?;
    }
}

/// Moves what can be moved without waiting, within a bound. Says whether anything did.
pub fn catch_up() -> Result<bool> {
    catch_up_until(None, |_| false)
}

/// The same, but it stops once `is_enough` holds, because polling once more costs as much as a short
/// message.
#[inline(always)]
fn catch_up_until(awaited: Option<Id>, is_enough: impl Fn(&mut Device) -> bool) -> Result<bool> {
    const ROUNDS: usize = 64;
    for round in 0..ROUNDS {
        let mut state = state::lock();
        let engine = state.engine()?;
        engine.poll_networks_next();
        let moved = engine.step(awaited, UnexpectedMessages::Take);
        match engine.next_task() {
            Some(task) => drop(task::run_from(state, task)),
            None if moved && is_enough(&mut engine.device) => break,
            None if moved => {}
            None => return Ok(buffering::grow_if_due(engine) || round > 0),
        }
    }
    Ok(true)
}

/// Makes progress for a test whose answer is "not yet". It yields now and then, since a loop of tests
/// must let other ranks run.
pub fn poll() -> Result<()> {
    poll_until(None, |_| false)
}

/// The same for a test that can tell when its answer has changed.
pub(crate) fn poll_until(
    awaited: Option<Id>,
    is_enough: impl Fn(&mut Device) -> bool,
) -> Result<()> {
    static FRUITLESS: AtomicU32 = AtomicU32::new(0);
    let fruitless = if catch_up_until(awaited, is_enough)? {
        0
    } else {
        FRUITLESS.load(Ordering::Relaxed) % TESTS_PER_YIELD + 1
    };
    FRUITLESS.store(fruitless, Ordering::Relaxed);
    wake_ups::note_test(fruitless == 0);
    if fruitless == TESTS_PER_YIELD {
        note_stalled_tests();
    }
    if fruitless == TESTS_PER_YIELD || fruitless > 0 && job::is_oversubscribed() {
        callbacks::IDLE.run();
        idle::rest_between_tests();
    }
    Ok(())
}

/// A loop of tests never sleeps, so it runs the callbacks for a stall on a timer.
#[cold]
fn note_stalled_tests() {
    const INTERVAL: Duration = Duration::from_millis(100);
    static LAST: Mutex<Option<Instant>> = Mutex::new(None);
    if let Some(mut last) = LAST.try_lock()
        && last.is_none_or(|last| last.elapsed() > INTERVAL)
    {
        callbacks::STALLED.run();
        *last = Some(Instant::now());
    }
}

/// Makes progress for a probe that has not found a message that fits `pattern`.
pub fn poll_for_message(pattern: Envelope) -> Result<()> {
    poll_until(None, |device| device.probe(pattern).is_some())
}

/// Drops the engine, with whatever is still pending. Waits fail from then on.
///
/// # Safety
/// The links must have been closed, so that no network still uses a buffer.
pub unsafe fn stop() {
    drop(task::take_idle_engine());
}
