//! Epochs in which the target takes part: fences, and post, start, complete and wait (MPI 5.0,
//! sections 12.5.1 and 12.5.2).

use std::sync::atomic::{Ordering, fence};

use oxmpi_runtime::coll::Collective;
use oxmpi_runtime::comm::Kind;
use oxmpi_runtime::group::Group;
use oxmpi_runtime::layout::Buffer;
use oxmpi_runtime::request::{self, service};
use oxmpi_runtime::watch::{What, awaiting};
use oxmpi_runtime::{Result, ensure, error, flush};

use crate::Window;
use crate::origin::Reach;
use crate::window::{Epoch, Exposure, Pass};
use crate::wire::{Signal, tag};

impl Window {
    /// Completes every member's accesses. Unless this fence is the last, it then opens a new epoch.
    pub fn fence(&self, is_last: bool) -> Result<()> {
        self.check_no_epoch()?;
        self.epoch
            .set(if is_last { Epoch::Closed } else { Epoch::Fence });
        if self.marks_fences {
            return self.exchange_marks();
        }
        // The others need us in the barrier even if a target refused an access.
        let confirmed = self.confirm_all();
        self.comm
            .run_for(Kind::Fence, &Collective::Barrier)
            .and(confirmed)
    }

    /// Sends each member a fence signal after its last batch, and waits until our server has had
    /// one from every member.
    fn exchange_marks(&self) -> Result<()> {
        let (me, size) = (self.comm.rank(), self.members.len());
        let others = (me + 1..size).chain(0..me).map(|rank| self.outbox(rank));
        let mut fetched = Ok(());
        // A get may store into our own window, which the others may read once they have our signal.
        // So gets complete first.
        if others.clone().any(|outbox| self.awaits_results(outbox)) {
            fetched = self.complete_outboxes(others.clone().map(|it| (it, None)), Reach::Origin);
        }
        let marked =
            self.complete_outboxes(others.map(|it| (it, Some(Signal::Fence))), Reach::Origin);
        // By the time that we check, the others may have signalled the next fence too.
        let before = self.fences.load(Ordering::Relaxed);
        let wait = || service::wait_until(|| self.tally.fences.load(Ordering::Acquire) != before);
        awaiting(What::Collective, &self.comm, None, wait)?;
        self.fences.store(before.wrapping_add(1), Ordering::Relaxed);
        fetched.and(marked).and(self.tally.failure.take())
    }

    fn ranks_of(&self, group: &Group) -> Result<Vec<usize>> {
        let rank = |(place, process)| {
            (self.group().rank_of(process))
                .ok_or_else(|| error!(Group, "rank {place} of the group is not in the window"))
        };
        group.processes().enumerate().map(rank).collect()
    }

    pub(crate) fn check_not_exposed(&self) -> Result<()> {
        ensure!(
            self.partners.lock().exposure.is_none(),
            RmaSync,
            "the epoch of MPI_Win_post is still open; end it with MPI_Win_wait"
        );
        Ok(())
    }

    /// Lets `origins` access this process's part. With `unchecked` (`MPI_MODE_NOCHECK`), they are
    /// sent no message about it.
    pub fn post(&self, origins: &Group, unchecked: bool) -> Result<()> {
        self.check_not_exposed()?;
        let (comm, mut exposure) = (&self.comm, Exposure::default());
        for origin in self.ranks_of(origins)? {
            if !unchecked {
                service::send(comm, origin, tag::POSTED, Buffer::empty())?.free()?;
            }
            if self.members[origin].control.is_some() {
                let end = service::receive(comm, Some(origin), tag::COMPLETED, Buffer::empty())?;
                exposure.direct.push(end);
            } else {
                exposure.served += 1;
            }
        }
        self.partners.lock().exposure = Some(exposure);
        flush::to(|process| origins.contains(process))
    }

    /// Opens an epoch of access to `targets`, once they have posted. With `unchecked`
    /// (`MPI_MODE_NOCHECK`), the program asserts that they have.
    pub fn start(&self, targets: &Group, unchecked: bool) -> Result<()> {
        self.check_no_epoch()?;
        let targets = self.ranks_of(targets)?;
        for &target in &targets {
            if !unchecked {
                service::receive(&self.comm, Some(target), tag::POSTED, Buffer::empty())?.wait()?;
            }
            self.members[target].pass.set(Pass::Started);
        }
        self.partners.lock().targets = targets;
        self.epoch.set(Epoch::Started);
        Ok(())
    }

    /// Ends the epoch of [`Self::start`].
    pub fn complete(&self) -> Result<()> {
        ensure!(
            self.epoch.get() == Epoch::Started,
            RmaSync,
            "no epoch has been opened by MPI_Win_start"
        );
        self.epoch.set(Epoch::Closed);
        let mut targets = std::mem::take(&mut self.partners.lock().targets);
        for &target in &targets {
            self.members[target].pass.set(Pass::None);
            if self.members[target].control.is_some() {
                service::send(&self.comm, target, tag::COMPLETED, Buffer::empty())?.wait()?;
            }
        }
        targets.retain(|&target| self.members[target].control.is_none());
        let served = targets.iter().map(|&target| self.outbox(target));
        self.complete_outboxes(served.map(|it| (it, Some(Signal::Complete))), Reach::Origin)
    }

    fn exposure(&self) -> Result<Exposure> {
        let exposure = self.partners.lock().exposure.clone();
        exposure.ok_or_else(|| error!(RmaSync, "no epoch has been opened by MPI_Win_post"))
    }

    fn has_served(&self, exposure: &Exposure) -> bool {
        self.tally.completions.load(Ordering::Acquire) >= exposure.served
    }

    /// Ends the epoch of [`Self::post`], once its origins have completed.
    pub fn wait(&self) -> Result<()> {
        let exposure = self.exposure()?;
        for end in &exposure.direct {
            end.wait()?;
        }
        let wait = || service::wait_until(|| self.has_served(&exposure));
        awaiting(What::Peer, &self.comm, None, wait)?;
        (self.tally.completions).fetch_sub(exposure.served, Ordering::Relaxed);
        self.partners.lock().exposure = None;
        fence(Ordering::Acquire);
        self.tally.failure.take()
    }

    /// As [`Self::wait`] if that would not wait. Says whether it did.
    pub fn test(&self) -> Result<bool> {
        let exposure = self.exposure()?;
        if !self.has_served(&exposure) {
            service::poll()?;
        }
        let ends = exposure.direct.iter().map(|&end| Ok(Some(end)));
        let is_over = self.has_served(&exposure) && request::test_all(ends)?;
        if is_over {
            self.wait()?;
        }
        Ok(is_over)
    }
}
