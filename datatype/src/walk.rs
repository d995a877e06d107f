//! Follows a plan from any packed offset, handing whole stretches to the copy loops.
//!
//! Every function here is unsafe for one reason: the user bytes that the plan names in the given
//! range, and as many packed bytes, must be valid and must not overlap.
#![allow(unsafe_code)]

use crate::copy::{Any, Grid, Listed, Mover, Pattern, Strided};
use crate::plan::{Body, Plan, Run};

/// Arrays of records are copied a field at a time, in batches of about this many packed bytes,
/// which stay in the first-level cache from one field to the next.
const BATCH_BYTES: usize = 2048;

/// With fewer records in a batch, choosing a loop for each field costs more than it saves.
const FEWEST_IN_BATCH: usize = 8;

/// A range of a packed stream, and the memory that holds it.
#[derive(Clone, Copy)]
pub(crate) struct Window {
    pub skip: usize,
    pub len: usize,
    pub packed: *mut u8,
}

impl Window {
    /// Splits off what lies in the next `size` bytes of the stream, of which `skip` are skipped.
    #[inline(always)]
    fn take(&mut self, size: usize) -> Window {
        let len = self.len.min(size - self.skip);
        let taken = Window { len, ..*self };
        *self = Window {
            skip: 0,
            len: self.len - len,
            packed: self.packed.wrapping_add(len),
        };
        taken
    }

    /// Drops the whole units that are skipped, and returns their number.
    #[inline(always)]
    fn seek(&mut self, unit: usize) -> usize {
        let units = units_in(self.skip, unit);
        self.skip -= units * unit;
        units
    }

    /// Finds the item in which the window starts, given where each ends. Returns the items from
    /// there on and the offset at which they start.
    #[inline(always)]
    fn search<'a, T>(&mut self, items: &'a [T], end: impl Fn(&T) -> usize) -> (&'a [T], usize) {
        if self.skip == 0 {
            return (items, 0);
        }
        let (before, rest) = items.split_at(items.partition_point(|item| end(item) <= self.skip));
        let start = before.last().map_or(0, end);
        self.skip -= start;
        (rest, start)
    }

    /// Copies the window, which lies inside the run that starts at `run`.
    #[inline(always)]
    unsafe fn within<const PACKING: bool>(self, run: *mut u8) {
        // SAFETY: the caller guarantees the run.
        unsafe { Any::transfer::<PACKING>(run.wrapping_add(self.skip), self.packed, self.len) }
    }
}

#[inline(always)]
fn units_in(bytes: usize, unit: usize) -> usize {
    if bytes < unit { 0 } else { bytes / unit }
}

/// Copies a window of the repeats of a plan that is not empty. The window may pass `plan.count`.
pub(crate) unsafe fn walk<const PACKING: bool>(plan: &Plan, base: *mut u8, mut window: Window) {
    let Plan {
        offset,
        stride,
        unit,
        ..
    } = *plan;
    let after = |user: *mut u8, n: usize| user.wrapping_offset(stride.wrapping_mul(n as isize));
    let mut user = after(base.wrapping_offset(offset), window.seek(unit));
    // SAFETY: the three stretches divide the caller's window.
    unsafe {
        if window.skip > 0 {
            partial::<PACKING>(&plan.body, user, window.take(unit));
            user = after(user, 1);
        }
        let count = units_in(window.len, unit);
        if count > 0 {
            let packed = window.take(count * unit).packed;
            whole::<PACKING>(
                &plan.body,
                Strided {
                    user,
                    stride,
                    packed,
                    step: unit,
                    count,
                },
            );
        }
        if window.len > 0 {
            partial::<PACKING>(&plan.body, after(user, count), window);
        }
    }
}

/// Copies a window of one body.
unsafe fn partial<const PACKING: bool>(body: &Body, user: *mut u8, mut window: Window) {
    // SAFETY: each arm divides the caller's window among the pieces of the body.
    unsafe {
        match body {
            Body::Run => window.within::<PACKING>(user),
            Body::Even { len, offsets } => even::<PACKING>(*len, offsets, user, window),
            Body::Uneven(runs) => uneven::<PACKING>(runs, user, window),
            Body::Nest(plan) => walk::<PACKING>(plan, user, window),
            Body::Parts(parts) => {
                for part in window.search(parts, |part| part.end).0 {
                    if window.len == 0 {
                        break;
                    }
                    walk::<PACKING>(&part.plan, user, window.take(part.plan.size()));
                }
            }
        }
    }
}

unsafe fn even<const PACKING: bool>(
    len: usize,
    offsets: &[isize],
    user: *mut u8,
    mut window: Window,
) {
    let mut offsets = &offsets[window.seek(len)..];
    // SAFETY: the three stretches divide the caller's window.
    unsafe {
        if window.skip > 0 {
            window
                .take(len)
                .within::<PACKING>(user.wrapping_offset(offsets[0]));
            offsets = &offsets[1..];
        }
        let (offsets, rest) = offsets.split_at(units_in(window.len, len));
        let packed = window.take(offsets.len() * len).packed;
        let rows = Strided {
            user,
            stride: 0,
            packed,
            step: 0,
            count: 1,
        };
        Listed { rows, offsets }.transfer::<PACKING>(len);
        if window.len > 0 {
            window.within::<PACKING>(user.wrapping_offset(rest[0]));
        }
    }
}

unsafe fn uneven<const PACKING: bool>(runs: &[Run], user: *mut u8, mut window: Window) {
    let (runs, mut start) = window.search(runs, |run| run.end);
    for run in runs {
        if window.len == 0 {
            break;
        }
        // SAFETY: this is the part of the caller's window that lies in this run.
        unsafe {
            window
                .take(run.end - start)
                .within::<PACKING>(user.wrapping_offset(run.offset))
        };
        start = run.end;
    }
}

/// Copies a whole body at each of `places`, whose step is the size of the body.
unsafe fn whole<const PACKING: bool>(body: &Body, mut places: Strided) {
    let size = places.step;
    // SAFETY: each arm visits exactly the runs of the body, at each of the caller's places.
    unsafe {
        match body {
            Body::Run => places.transfer::<PACKING>(size),
            Body::Even { len, offsets } => Listed {
                rows: places,
                offsets,
            }
            .transfer::<PACKING>(*len),
            Body::Nest(row) if matches!(row.body, Body::Run) => {
                let rows = Strided {
                    user: places.user.wrapping_offset(row.offset),
                    ..places
                };
                Grid {
                    rows,
                    count: row.count,
                    stride: row.stride,
                }
                .transfer::<PACKING>(row.unit);
            }
            Body::Uneven(runs)
                if places.count >= FEWEST_IN_BATCH && size <= BATCH_BYTES / FEWEST_IN_BATCH =>
            {
                records::<PACKING>(runs, places);
            }
            _ => {
                while places.count > 0 {
                    let (user, packed) = places.advance();
                    partial::<PACKING>(
                        body,
                        user,
                        Window {
                            skip: 0,
                            len: size,
                            packed,
                        },
                    );
                }
            }
        }
    }
}

unsafe fn records<const PACKING: bool>(fields: &[Run], mut places: Strided) {
    let batch = BATCH_BYTES / places.step;
    while places.count > 0 {
        let count = places.count.min(batch);
        let mut start = 0;
        for field in fields {
            let user = places.user.wrapping_offset(field.offset);
            let packed = places.packed.wrapping_add(start);
            // SAFETY: this is one field of the next `count` of the caller's records.
            unsafe {
                Strided {
                    user,
                    packed,
                    count,
                    ..places
                }
                .transfer::<PACKING>(field.end - start)
            };
            start = field.end;
        }
        places.user = places
            .user
            .wrapping_offset(places.stride.wrapping_mul(count as isize));
        places.packed = places.packed.wrapping_add(places.step * count);
        places.count -= count;
    }
}
