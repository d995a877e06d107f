//! Epochs in which the target takes no part: locks and flushes (MPI 5.0, sections 12.5.3 and 12.5.4).

use std::sync::atomic::{Ordering, fence};

use oxmpi_runtime::p2p::Dest;
use oxmpi_runtime::request::service;
use oxmpi_runtime::watch::{What, awaiting};
use oxmpi_runtime::{Error, Result, ensure, error};
use oxmpi_sys::shared_lock::{Hold, WaitSlot};

use crate::Window;
use crate::memory::Control;
use crate::origin::Reach;
use crate::window::{Epoch, Member, Pass};
use crate::wire::Signal;

/// Direct accesses need no progress, but a loop of them may be waiting for a rank that does.
const CALLS_PER_PROGRESS: u32 = 64;

impl Pass {
    pub(crate) fn hold(self) -> Option<Hold> {
        match self {
            Self::Shared => Some(Hold::Shared),
            Self::Exclusive => Some(Hold::Exclusive),
            Self::None | Self::Started | Self::Unchecked => None,
        }
    }

    #[inline(always)]
    fn is_lock(self) -> bool {
        !matches!(self, Self::None | Self::Started)
    }
}

fn unlocking(hold: Hold) -> Signal {
    match hold {
        Hold::Shared => Signal::UnlockShared,
        Hold::Exclusive => Signal::UnlockExclusive,
    }
}

#[cold]
fn not_locked(rank: usize) -> Error {
    error!(
        RmaSync,
        "this process has not called MPI_Win_lock for rank {rank}"
    )
}

impl Window {
    /// Opens an epoch of access to one member, once it has that member's lock. With `unchecked`
    /// (`MPI_MODE_NOCHECK`), the program asserts that no lock conflicts.
    #[inline]
    pub fn lock(&self, rank: Dest, hold: Hold, unchecked: bool) -> Result<()> {
        let Some((rank, member)) = self.member(rank)? else {
            return Ok(());
        };
        self.check_no_general_epoch()?;
        ensure!(
            member.pass.get() == Pass::None,
            RmaSync,
            "this process has already locked the window at rank {rank}"
        );
        self.epoch.set(Epoch::Closed);
        match unchecked {
            true => member.pass.set(Pass::Unchecked),
            false => self.acquire(rank, hold)?,
        }
        self.locks.fetch_add(1, Ordering::Relaxed);
        Ok(())
    }

    #[inline]
    fn acquire(&self, rank: usize, hold: Hold) -> Result<()> {
        let member = &self.members[rank];
        if let Some(control) = member.control {
            let ticket = control.epochs.join(hold);
            if !control.epochs.admits(ticket) {
                let own = self.comm.rank() as u32;
                let admitted = control.epochs.begin_wait(ticket, member.waiters, own);
                if admitted.is_some_and(|origin| !self.wake_if_direct(origin)) {
                    self.wake_server(rank)?;
                }
                let wait = || service::wait_until(|| control.epochs.admits(ticket));
                awaiting(What::Lock, &self.comm, Some(rank), wait)?;
                control.epochs.end_wait(ticket, member.waiters);
            }
        } else {
            awaiting(What::Lock, &self.comm, Some(rank), || {
                self.send_lock(rank, hold)
            })?;
        }
        member.pass.set(match hold {
            Hold::Shared => Pass::Shared,
            Hold::Exclusive => Pass::Exclusive,
        });
        Ok(())
    }

    /// Releases the lock of a member that is reached directly, if this process took it.
    #[inline]
    pub(crate) fn release(&self, rank: usize, member: &Member, pass: Pass) -> Result<()> {
        if let Some((control, hold)) = member.control.zip(pass.hold())
            && self.leave(control, member.waiters, hold)
        {
            self.wake_server(rank)?;
        }
        Ok(())
    }

    /// Tells a member's server that an origin on whose behalf it is waiting has got the lock.
    fn wake_server(&self, rank: usize) -> Result<()> {
        let signal = Some(Signal::LockPassed);
        self.complete_outboxes([(self.outbox(rank), signal)], Reach::Target)
    }

    /// Wakes an origin that has got a lock, if it is waiting for it directly and not through the
    /// server. Says whether it is.
    pub(crate) fn wake_if_direct(&self, origin: u32) -> bool {
        let is_direct = self.members[origin as usize].control.is_some();
        if is_direct {
            service::wake(self.group().process(origin as usize));
        }
        is_direct
    }

    /// Releases a lock, and wakes the direct origins that get it. Says whether it goes to an origin
    /// on whose behalf the member's server is waiting.
    #[inline]
    pub(crate) fn leave(&self, control: &Control, waiters: &[WaitSlot], hold: Hold) -> bool {
        let mut is_server_due = false;
        control.epochs.leave(hold, waiters, |origin| {
            is_server_due |= !self.wake_if_direct(origin);
        });
        is_server_due
    }

    /// Completes the accesses to a member, and ends the epoch of [`Self::lock`].
    #[inline]
    pub fn unlock(&self, rank: Dest) -> Result<()> {
        let Some((rank, member)) = self.member(rank)? else {
            return Ok(());
        };
        self.check_no_general_epoch()?;
        let pass = member.pass.get();
        if !pass.is_lock() {
            return Err(not_locked(rank));
        }
        member.pass.set(Pass::None);
        self.locks.fetch_sub(1, Ordering::Relaxed);
        if member.control.is_none() {
            let signal = pass.hold().map(unlocking);
            return self.complete_outboxes([(self.outbox(rank), signal)], Reach::Target);
        }
        fence(Ordering::SeqCst);
        self.release(rank, member, pass)?;
        self.keep_moving(rank == self.comm.rank())
    }

    /// Opens an epoch of shared access to every member.
    pub fn lock_all(&self, unchecked: bool) -> Result<()> {
        self.check_no_epoch()?;
        for (rank, member) in self.members.iter().enumerate() {
            if unchecked {
                member.pass.set(Pass::Unchecked);
            } else if member.control.is_some() {
                self.acquire(rank, Hold::Shared)?;
            }
        }
        self.epoch.set(Epoch::AllLocked);
        Ok(())
    }

    /// Called for an access to a member that this process has not locked. Under `MPI_Win_lock_all`
    /// it takes the deferred lock, and otherwise it fails.
    #[cold]
    pub(crate) fn gain_pass(&self, rank: usize) -> Result<()> {
        ensure!(
            self.epoch.get() == Epoch::AllLocked,
            RmaSync,
            "no epoch is open for access to rank {rank}; first call MPI_Win_fence, MPI_Win_start, \
             MPI_Win_lock or MPI_Win_lock_all"
        );
        let _alone = self.outbox(rank).locking.lock();
        match self.members[rank].pass.get() {
            Pass::None => self.acquire(rank, Hold::Shared),
            _ => Ok(()),
        }
    }

    /// Completes every access, and ends the epoch of [`Self::lock_all`].
    pub fn unlock_all(&self) -> Result<()> {
        ensure!(
            self.epoch.get() == Epoch::AllLocked,
            RmaSync,
            "no epoch has been opened by MPI_Win_lock_all"
        );
        self.epoch.set(Epoch::Closed);
        fence(Ordering::SeqCst);
        let mut served = Vec::new();
        for (rank, member) in self.members.iter().enumerate() {
            let pass = member.pass.get();
            member.pass.set(Pass::None);
            self.release(rank, member, pass)?;
            if let Some(outbox) = member.outbox.get().filter(|_| member.control.is_none()) {
                served.push((outbox, pass.hold().map(unlocking)));
            }
        }
        self.complete_outboxes(served, Reach::Target)?;
        self.keep_moving(true)
    }

    /// Completes the accesses so far to a member, as far as `reach`.
    #[inline(always)]
    pub fn flush(&self, rank: Dest, reach: Reach) -> Result<()> {
        let Some((rank, member)) = self.member(rank)? else {
            return Ok(());
        };
        if !self.epoch.is(Epoch::AllLocked) && !member.pass.get().is_lock() {
            return Err(not_locked(rank));
        }
        if member.control.is_none() {
            return self.flush_messages(rank, reach);
        }
        if reach == Reach::Target {
            fence(Ordering::SeqCst);
        }
        self.keep_moving(rank == self.comm.rank())
    }

    #[inline(never)]
    fn flush_messages(&self, rank: usize, reach: Reach) -> Result<()> {
        self.complete_outboxes([(self.outbox(rank), None)], reach)?;
        self.keep_moving(false)
    }

    /// As [`Self::flush`], for every member.
    pub fn flush_all(&self, reach: Reach) -> Result<()> {
        ensure!(
            self.epoch.get() == Epoch::AllLocked || self.locks.load(Ordering::Relaxed) > 0,
            RmaSync,
            "this process has not called MPI_Win_lock or MPI_Win_lock_all"
        );
        if reach == Reach::Target {
            fence(Ordering::SeqCst);
        }
        if self.is_served {
            self.complete_busy(reach)?;
        }
        self.keep_moving(false)
    }

    /// Orders this process's own loads and stores with the accesses of others.
    #[inline]
    pub fn sync(&self) -> Result<()> {
        self.keep_moving(true)?;
        fence(Ordering::SeqCst);
        Ok(())
    }

    /// Makes progress now and then, or each time if the program may be polling what the server writes.
    #[inline(always)]
    pub(crate) fn keep_moving(&self, looks_at_own_part: bool) -> Result<()> {
        let calls = (self.calls_since_progress.load(Ordering::Relaxed) + 1) % CALLS_PER_PROGRESS;
        self.calls_since_progress.store(calls, Ordering::Relaxed);
        if calls == 0 || self.is_served && looks_at_own_part {
            service::keep_up()?;
        }
        Ok(())
    }
}
