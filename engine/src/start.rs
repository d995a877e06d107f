//! The end of a nonblocking call, and the start of a persistent request.

use oxmpi_objects::state;
use oxmpi_process::{Result, ensure, error};

use crate::engine::{Engine, HasEngine};
use crate::operation::{Operation, Plan, Request};
use crate::request::Kind;
use crate::{background, job, links, network_timer, pending};

/// Lets the operations that are pending advance while the program is outside MPI. Every call that
/// starts one and does not wait for it must end with this.
#[inline]
pub fn publish_pending() {
    if let Some(engine) = state::lock().running_engine() {
        publish_and_start_thread(engine);
    }
}

/// The same for a call that has just made `request`, which may be over already.
#[inline(always)]
pub fn publish_request(engine: &mut Engine, request: Request) {
    if !matches!(request.kind(), Kind::Finished(_)) {
        publish_and_start_thread(engine);
    }
}

/// The same for a receive of up to `len` bytes that has just been started.
#[inline(always)]
pub fn publish_receive(engine: &mut Engine, len: usize) {
    let is_long = len >= network_timer::LONG_MESSAGE;
    engine.expects_long_message |= is_long;
    if is_long || !engine.published.has_receives {
        publish_and_start_thread(engine);
    }
}

#[inline(never)]
fn publish_and_start_thread(engine: &mut Engine) {
    let has_networks = links::has_networks();
    if job::current().is_some_and(|job| job.has_async_progress && (job.size > 1 || has_networks)) {
        pending::publish(engine);
    }
    if engine.published.is_empty() {
        return;
    }
    if !std::mem::replace(&mut engine.has_asked_for_thread, true) {
        // Without the thread, the operations still advance in the program's calls.
        let _ = background::start();
    }
    if has_networks {
        network_timer::after_start(engine);
    }
}

impl Request {
    /// Starts a persistent request that is inactive.
    pub fn start(self) -> Result<()> {
        let mut state = state::lock();
        let engine = state.engine()?;
        let Some(Operation::Persistent(persistent)) = self.operation(engine) else {
            self.readiness_in(engine)?;
            return Err(error!(
                Request,
                "the request is not persistent, so it cannot be started"
            ));
        };
        ensure!(
            persistent.active.is_none(),
            Request,
            "the request has been started already; complete it before starting it again"
        );
        let active = match &persistent.plan {
            Plan::Transfer(step, buffer) => {
                let (step, buffer) = (*step, buffer.clone());
                engine.expects_long_message |= buffer.len() >= network_timer::LONG_MESSAGE;
                step.start(engine, buffer)?
            }
            Plan::Call(call) => {
                let call = call.clone();
                drop(state);
                let active = call.start()?;
                state = state::lock();
                active
            }
        };
        let engine = state.engine()?;
        if let Some(Operation::Persistent(persistent)) = self.operation(engine) {
            persistent.active = Some(active);
        }
        publish_request(engine, active);
        Ok(())
    }
}
