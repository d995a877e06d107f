//! Which other jobs this process depends on, and disconnecting from them (MPI 5.0, section 11.10.4).

use std::sync::Arc;
use std::time::Duration;

use oxmpi_check::Kind;
use oxmpi_coll::Collective;
use oxmpi_engine::progress;
use oxmpi_engine::request::Readiness;
use oxmpi_engine::sockets::SocketWait;
use oxmpi_objects::Handle;
use oxmpi_objects::group::{Process, other_jobs};
use oxmpi_process::Result;
use oxmpi_sys::mutex::Mutex;

use super::{Comm, Members, prepare_to_free};
use crate::access;

/// Only a member that dies while it disconnects makes the others wait this long.
const DISCONNECT_TIME: Duration = Duration::from_secs(10);

/// A communicator's members from other jobs.
pub struct ForeignMembers(Mutex<Vec<Process>>);

impl ForeignMembers {
    pub(super) fn with(members: &Members) -> Self {
        let groups = [&members.local].into_iter().chain(&members.remote);
        let outsiders: Vec<_> = groups.flat_map(|group| other_jobs::among(group)).collect();
        other_jobs::bind(&outsiders);
        Self(Mutex::new(outsiders))
    }

    /// Says whether there was anything to undo.
    fn undo(&self, is_disconnected: bool) -> bool {
        let outsiders = std::mem::take(&mut *self.0.lock());
        other_jobs::unbind(&outsiders, is_disconnected);
        !outsiders.is_empty()
    }
}

impl Drop for ForeignMembers {
    fn drop(&mut self) {
        self.undo(false);
    }
}

impl Comm {
    /// Runs a barrier on a new intercommunicator, if it spans jobs. Links are made on first use, and
    /// without one the failure of a job would leave the other waiting.
    pub(super) fn connect_jobs(self: Arc<Self>) -> Result<Arc<Self>> {
        if !self.foreign.0.lock().is_empty() {
            self.run_for(Kind::Other, &Collective::Barrier)?;
        }
        Ok(self)
    }

    /// Does all of [`disconnect`] but freeing the handle.
    pub fn disconnect(self: &Arc<Self>) -> Result<()> {
        let context = self.context().point_to_point();
        progress::wait_until(None, |state| {
            let device = &access::engine(state)?.device;
            Ok((!device.is_sending(|_, sent_on| sent_on == context)).then_some(()))
        })?;
        self.run_for(Kind::Disconnect, &Collective::Barrier)?;
        if self.foreign.undo(true) {
            // A member may fail as soon as it returns. This second barrier makes sure that the others
            // have stopped depending on it by then.
            let parted = self.start(Collective::Barrier)?;
            let mut waiter = SocketWait::lasting(Some(DISCONNECT_TIME));
            while parted.readiness()? == Readiness::Pending && waiter.wait(&mut []).is_ok() {}
            parted.free()?;
        }
        Ok(())
    }
}

/// Frees a communicator, once every member has called this and its sends on it are over. Jobs that
/// share no other communicator then outlive each other's failures.
pub fn disconnect(handle: Handle<Comm>) -> Result<()> {
    prepare_to_free(handle)?.disconnect()?;
    handle.remove().map(drop)
}
