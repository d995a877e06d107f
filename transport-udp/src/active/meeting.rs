//! What all ranks do together, through the launcher. They must make these calls in the same order.

use std::sync::mpsc;

use oxmpi_bootstrap::Bootstrap;
use oxmpi_sys::thread;
use oxmpi_transport::Fault;

use super::message::{Draft, EXIT, SETTLE};
use super::{Endpoint, Error, Exit, MAX_EXCHANGE, Result};
use crate::statistics::Statistics;

const BROKEN: &str = "the endpoint has failed before";

impl<S> Endpoint<S> {
    /// Returns once every rank has called it, and all their earlier requests, and the replies to those,
    /// have been handled. It runs handlers while it waits.
    pub fn barrier(&mut self) -> Result<()> {
        self.check()?;
        self.meet()?;
        self.check()
    }

    /// A barrier that gives every rank the bytes of each, in the order of the ranks.
    pub fn exchange(&mut self, mine: &[u8]) -> Result<Vec<Vec<u8>>> {
        let key = self.publish(Some(mine))?;
        (0..self.size())
            .map(|rank| Ok(self.launcher()?.get(rank, &key)?))
            .collect()
    }

    /// A barrier that gives every rank the `bytes` of `root`. Those of the others are ignored.
    pub fn broadcast(&mut self, root: usize, bytes: &[u8]) -> Result<Vec<u8>> {
        if root >= self.size() {
            return Err(Error::Invalid(format!(
                "cannot broadcast from rank {root}: the job has {} ranks",
                self.size()
            )));
        }
        let key = self.publish((self.rank() == root).then_some(bytes))?;
        Ok(self.launcher()?.get(root, &key)?)
    }

    /// A barrier that gives every rank the sum of all their [`Self::statistics`].
    pub fn job_statistics(&mut self) -> Result<Statistics> {
        self.barrier()?;
        let mine = postcard::to_stdvec(&self.statistics()).map_err(Fault::from)?;
        let all = self.exchange(&mine)?;
        let decode =
            |bytes: &Vec<u8>| postcard::from_bytes::<Statistics>(bytes).map_err(Fault::from);
        Ok(all.iter().map(decode).sum::<Result<_, Fault>>()?)
    }

    /// Ends the job cleanly, from one rank. The calls of the others then return [`Error::Exit`],
    /// and they must call [`Self::finish`]. If several ranks exit at once, all see the lowest
    /// rank's request.
    pub fn exit(mut self, status: i32) -> Result<Exit> {
        let (rank, barriers) = (self.rank(), self.barriers);
        let wish = Exit { rank, status };
        if self.dispatcher.exit.is_none() {
            self.dispatcher.note_exit(wish, barriers);
            let arguments = [status.cast_unsigned(), barriers];
            for to in 0..self.size() {
                self.send(to, EXIT, Draft::short(0, &arguments))?;
            }
        }
        Ok(self.finish()?.unwrap_or(wish))
    }

    /// Leaves the job, after a barrier. It says if a rank has called [`Self::exit`].
    pub fn finish(mut self) -> Result<Option<Exit>> {
        // The barrier that follows an exit is the last, even for a rank that entered it for another
        // purpose.
        let exit = self.dispatcher.exit;
        if exit.is_none_or(|(_, before)| before == self.barriers) {
            self.meet()?;
        }
        let mut launcher = self.launcher.ok_or(Fault::from(BROKEN))?;
        self.links.close()?;
        launcher.finalize()?;
        let exit = self.dispatcher.exit.map(|(exit, _)| exit);
        self.dispatcher.first_error.map_or(Ok(exit), Err)
    }

    fn launcher(&mut self) -> Result<&mut dyn Bootstrap, Fault> {
        Ok(&mut **self.launcher.as_mut().ok_or(BROKEN)?)
    }

    /// Holds a barrier, after which `bytes` can be read under the key that it returns.
    fn publish(&mut self, bytes: Option<&[u8]>) -> Result<String> {
        let key = format!("am-{}", self.barriers);
        if let Some(len) = bytes.map(<[u8]>::len).filter(|&len| len > MAX_EXCHANGE) {
            return Err(Error::Invalid(format!(
                "cannot exchange {len} bytes: the limit is {MAX_EXCHANGE}"
            )));
        }
        self.check()?;
        if let Some(bytes) = bytes {
            self.launcher()?.put(&key, bytes)?;
        }
        self.barrier().map(|()| key)
    }

    /// Waits for the answers to all requests, and then for the launcher's barrier.
    fn meet(&mut self) -> Result<()> {
        for rank in 0..self.size() {
            if self.dispatcher.post.unanswered[rank] > 0 {
                self.send(rank, SETTLE, Draft::short(0, &[]))?;
            }
        }
        for rank in 0..self.size() {
            self.serve_until(|this| this.dispatcher.post.unanswered[rank] == 0)?;
        }
        self.barriers = self.barriers.wrapping_add(1);

        // The launcher's barrier blocks, so it runs on a thread: other ranks may need this one's
        // handlers before they can enter it.
        let mut launcher = self.launcher.take().ok_or(Fault::from(BROKEN))?;
        let ((done, outcome), bell) = (mpsc::channel(), self.links.bell.clone());
        let wait = move || {
            let _ = done.send((launcher.barrier(), launcher));
            bell.doorbell().ring();
        };
        thread::spawn("oxmpi-barrier", wait).map_err(Fault::from)?;
        let mut result = Ok(());
        self.serve_until(|this| {
            let keep = |(ended, launcher)| (result, this.launcher) = (ended, Some(launcher));
            outcome.try_recv().map(keep).is_ok()
        })?;
        Ok(result?)
    }
}
