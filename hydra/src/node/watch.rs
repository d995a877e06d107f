//! This host's part in deadlock detection and `oxmpi status`. It reads the pages of shared memory
//! in which its ranks show what they are doing.

use std::time::Instant;

use oxmpi_pmi::server::Stage;
use oxmpi_watch::{HostWatcher, LastCall};

use super::Node;
use crate::protocol::{RankId, Up};

impl Node {
    pub(super) fn watch(&mut self, now: Instant) {
        // Nothing may follow a proxy's last message.
        if self.linger_until.is_some() {
            self.watcher = HostWatcher::default();
        }
        let updates = self.watcher.poll(now, &self.details.name);
        self.outbox.extend(updates.into_iter().map(Up::Watch));
    }

    /// Stops watching a rank that has ended. If it failed, returns what it was doing.
    pub(super) fn unwatch(&mut self, id: RankId, status: i32, stage: Stage) -> Option<LastCall> {
        let has_failed = matches!(stage, Stage::Joined) || libc::WIFSIGNALED(status);
        // The deaths that follow a kill are not reported.
        let is_wanted = has_failed && self.linger_until.is_none();
        let last_call = is_wanted.then(|| self.watcher.last_call(id));
        self.watcher.remove(id);
        last_call.flatten()
    }
}
