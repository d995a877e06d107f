//! Watching the job: deadlocks, `oxmpi status`, and the time limit.

use std::time::{Duration, Instant};

use anyhow::Result;
use oxmpi_watch::status_socket::StatusSocket;
use oxmpi_watch::{Action, DEADLOCKED, DeadlockDetector};

use super::{LAUNCH_FAILED, Phase, Root};
use crate::poller::{Poller, Source};
use crate::protocol::Down;

pub struct Watch {
    pub detector: DeadlockDetector,
    status_socket: StatusSocket,
    /// The time limit, once it has passed. The job ends once the hosts have said what their ranks are doing.
    timed_out: Option<Duration>,
}

impl Watch {
    pub fn new(poller: &mut Poller) -> Result<Self> {
        let status_socket = StatusSocket::open()?;
        poller.watch(&status_socket, Source::Owner)?;
        Ok(Self {
            detector: DeadlockDetector::from_settings()?,
            status_socket,
            timed_out: None,
        })
    }
}

impl Root {
    /// Ends the job, after a look at what its ranks are doing if any has started MPI.
    pub(super) fn time_out(&mut self, limit: Duration) -> Result<()> {
        self.may_drop_output = true;
        self.watch.timed_out = Some(limit);
        self.watch.detector.want_status();
        match self.worlds.iter().any(|world| world.joined) {
            true => Ok(()),
            false => self.end_timed_out(None),
        }
    }

    fn end_timed_out(&mut self, status: Option<&str>) -> Result<()> {
        let Some(limit) = self.watch.timed_out.take() else {
            return Ok(());
        };
        let status = status.map(|it| format!("; {it}")).unwrap_or_default();
        let text = format!("the job timed out after {} s{status}", limit.as_secs_f64());
        self.end(LAUNCH_FAILED, &text)
    }

    pub(super) fn run_detector(&mut self, now: Instant) -> Result<()> {
        if let Some(is_admitted) = self.watch.status_socket.admit() {
            // More connections may be waiting.
            self.node.poller.requeue(Source::Owner);
            if is_admitted {
                self.watch.detector.want_status();
            }
        }
        if self.phase != Phase::Running {
            self.watch.status_socket.answer("the job is ending");
            return self.end_timed_out(None);
        }
        for action in self.watch.detector.actions(now) {
            match action {
                Action::Ask(question) => self.node.handle(Down::Ask(question))?,
                Action::Status(status) => {
                    (self.watch.status_socket)
                        .answer(status.as_deref().unwrap_or("no rank has started MPI"));
                    self.end_timed_out(status.as_deref())?;
                }
                Action::Print(report) => self.console.say(&report)?,
                Action::End(report) => self.end(DEADLOCKED, &report)?,
            }
        }
        Ok(())
    }
}
