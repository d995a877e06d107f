//! The fast path for the commonest accesses: one named datatype on both sides, and a target that is
//! reached directly. It never fails. It declines, and the general path then performs or refuses the
//! access.

use std::ptr;

use oxmpi_runtime::Handle;
use oxmpi_runtime::datatype::{Datatype, Named};
use oxmpi_runtime::layout::{Kernel, Operation, Primitive};

use crate::Window;
use crate::element::{Change, Element};
use crate::updater::Updater;
use crate::window::{Epoch, Pass};

/// The primitive and size of each named datatype that has no padding.
static DENSE: [Option<(Primitive, u8)>; Named::ALL.len()] = {
    let mut table = [None; Named::ALL.len()];
    let mut index = 0;
    while index < table.len() {
        if let Some(primitive) = Named::ALL[index].primitive()
            && primitive.size() == primitive.stride()
        {
            table[index] = Some((primitive, primitive.size() as u8));
        }
        index += 1;
    }
    table
};

/// Adjacent elements of a window, which this process may access now by loads and stores.
pub struct Run<'a> {
    start: *mut u8,
    count: usize,
    len: usize,
    primitive: Primitive,
    updater: Updater<'a>,
}

impl Window {
    /// The `count` elements at a displacement in a member's part, if the fast path can access them.
    #[inline(always)]
    pub fn run(
        &self,
        rank: i32,
        displacement: i64,
        count: i64,
        datatype: Handle<Datatype>,
    ) -> Option<Run<'_>> {
        let (primitive, size) = (*DENSE.get(datatype.index() as usize)?)?;
        let member = self.members.get(rank as usize)?;
        let count = u32::try_from(count).ok()? as usize;
        let (len, view) = (count * usize::from(size), &member.view);
        let offset = (displacement as usize).checked_mul(view.unit as usize)?;
        let is_open = !member.pass.is(Pass::None) || self.epoch.is(Epoch::Fence);
        (is_open && offset.checked_add(len)? <= member.unchecked).then_some(Run {
            start: view.base.wrapping_add(offset),
            count,
            len,
            primitive,
            updater: self.updater(rank as usize)?,
        })
    }
}

/// Copies `len` bytes, which may overlap, with no call if they are few.
#[inline(always)]
unsafe fn copy(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: the caller guarantees both ranges.
    unsafe {
        match len {
            8 => ptr::copy(from, to, 8),
            4 => ptr::copy(from, to, 4),
            _ => oxmpi_copy::overlapping(from, to, len),
        }
    }
}

/// Each method's pointers must be valid for as many elements as the run has, and not be null.
#[expect(clippy::missing_safety_doc, reason = "they share the one above")]
impl Run<'_> {
    /// As [`Window::put`].
    #[inline(always)]
    pub unsafe fn put(&self, data: *const u8) {
        // SAFETY: the run is inside the window, and the caller guarantees the data.
        unsafe { copy(data, self.start, self.len) }
    }

    /// As [`Window::get`].
    #[inline(always)]
    pub unsafe fn get(&self, into: *mut u8) {
        // SAFETY: as in `put`.
        unsafe { copy(self.start, into, self.len) }
    }

    /// As [`Window::get_accumulate`], or with no result as [`Window::accumulate`]. `None` means that
    /// it declined.
    #[inline(always)]
    pub unsafe fn update(
        &self,
        data: *const u8,
        result: Option<*mut u8>,
        operation: Operation,
    ) -> Option<()> {
        let writes = operation != Operation::NoOp;
        if result.map_or(!writes, |result| ptr::eq(result, data)) {
            return None;
        }
        let kernel = Kernel::find(operation, self.primitive)?;
        if let Some(element) = Element::new(self.start, self.len, kernel.stride()) {
            let change = Change::of(operation, self.primitive, kernel, data);
            // SAFETY: as in `put`.
            unsafe { self.updater.change(element, change, result) };
            return Some(());
        }
        let _held = self.updater.exclude();
        // SAFETY: as in `put`, and the kernel is the one for these elements.
        unsafe {
            if let Some(result) = result {
                self.get(result);
            }
            if writes {
                kernel.apply(data, self.start, self.start, self.count);
            }
        }
        Some(())
    }
}
