//! Opening and closing a window's epochs.
//!
//! These calls do not count a reference to their window, so it must not be freed during one.
#![expect(clippy::missing_safety_doc, reason = "they share the one above")]

use std::ops::Deref;
use std::sync::Arc;

use oxmpi_rma::{Hold, Reach};

use crate::prelude::*;

/// The window, without the cost of counting a reference.
#[inline(always)]
pub(super) fn window<A: Abi>(win: CWin<A>) -> Result<impl Deref<Target = Arc<Window>>> {
    // SAFETY: MPI forbids freeing a window while another call is using it.
    unsafe { win.handle()?.borrow() }
}

/// Whether the program asserts `mode`.
#[inline]
fn asserts<A: Abi>(assert: c_int, mode: c_int) -> Result<bool> {
    let known =
        A::MODE_NOCHECK | A::MODE_NOSTORE | A::MODE_NOPUT | A::MODE_NOPRECEDE | A::MODE_NOSUCCEED;
    ensure!(
        assert & !known == 0,
        Assert,
        "assert is {assert:#x}, which has bits that are no mode of a window"
    );
    Ok(assert & mode != 0)
}

pub unsafe fn win_fence<A: Abi>(assert: c_int, win: CWin<A>) -> Result<()> {
    window(win)?.fence(asserts::<A>(assert, A::MODE_NOSUCCEED)?)
}

pub unsafe fn win_start<A: Abi>(group: CGroup<A>, assert: c_int, win: CWin<A>) -> Result<()> {
    window(win)?.start(&*group.get()?, asserts::<A>(assert, A::MODE_NOCHECK)?)
}

pub unsafe fn win_complete<A: Abi>(win: CWin<A>) -> Result<()> {
    window(win)?.complete()
}

pub unsafe fn win_post<A: Abi>(group: CGroup<A>, assert: c_int, win: CWin<A>) -> Result<()> {
    window(win)?.post(&*group.get()?, asserts::<A>(assert, A::MODE_NOCHECK)?)
}

pub unsafe fn win_wait<A: Abi>(win: CWin<A>) -> Result<()> {
    window(win)?.wait()
}

pub fn win_test<A: Abi>(win: CWin<A>, flag: Out<c_int>) -> Result<()> {
    flag.set(window(win)?.test()?);
    Ok(())
}

pub unsafe fn win_lock<A: Abi>(
    lock_type: c_int,
    rank: CRank<A>,
    assert: c_int,
    win: CWin<A>,
) -> Result<()> {
    let window = window(win)?;
    let hold = match lock_type {
        _ if lock_type == A::LOCK_SHARED => Hold::Shared,
        _ if lock_type == A::LOCK_EXCLUSIVE => Hold::Exclusive,
        _ => {
            return Err(error!(
                Locktype,
                "lock_type is {lock_type}, which is neither MPI_LOCK_SHARED nor MPI_LOCK_EXCLUSIVE"
            ));
        }
    };
    window.lock(rank.dest(), hold, asserts::<A>(assert, A::MODE_NOCHECK)?)
}

pub unsafe fn win_lock_all<A: Abi>(assert: c_int, win: CWin<A>) -> Result<()> {
    window(win)?.lock_all(asserts::<A>(assert, A::MODE_NOCHECK)?)
}

pub unsafe fn win_unlock<A: Abi>(rank: CRank<A>, win: CWin<A>) -> Result<()> {
    window(win)?.unlock(rank.dest())
}

pub unsafe fn win_unlock_all<A: Abi>(win: CWin<A>) -> Result<()> {
    window(win)?.unlock_all()
}

#[inline(always)]
pub unsafe fn win_flush<A: Abi>(rank: CRank<A>, win: CWin<A>) -> Result<()> {
    window(win)?.flush(rank.dest(), Reach::Target)
}

pub unsafe fn win_flush_all<A: Abi>(win: CWin<A>) -> Result<()> {
    window(win)?.flush_all(Reach::Target)
}

#[inline(always)]
pub unsafe fn win_flush_local<A: Abi>(rank: CRank<A>, win: CWin<A>) -> Result<()> {
    window(win)?.flush(rank.dest(), Reach::Origin)
}

pub unsafe fn win_flush_local_all<A: Abi>(win: CWin<A>) -> Result<()> {
    window(win)?.flush_all(Reach::Origin)
}

pub unsafe fn win_sync<A: Abi>(win: CWin<A>) -> Result<()> {
    window(win)?.sync()
}
