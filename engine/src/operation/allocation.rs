//! The memory of a task that has ended, kept for the next. A collective's future is kilobytes long,
//! and allocating and moving one takes as long as a short message.

use std::alloc::{self, Layout};
use std::pin::Pin;
use std::ptr::NonNull;

use crate::status::Completion;

pub type Work = Pin<Box<dyn Future<Output = Completion> + Send>>;

/// The allocation of a future that has been dropped.
pub struct Allocation {
    start: NonNull<u8>,
    layout: Layout,
}

// SAFETY: it owns its memory.
unsafe impl Send for Allocation {}

impl Allocation {
    /// Drops `work`, and keeps the memory if it had any.
    #[inline]
    pub fn left_by(work: Work) -> Option<Self> {
        let layout = Layout::for_value(&*work);
        if layout.size() == 0 {
            return None;
        }
        // SAFETY: the future is dropped where it is, and never used again.
        unsafe {
            let future = NonNull::from(Box::leak(Pin::into_inner_unchecked(work)));
            let start = future.cast();
            let allocation = Self { start, layout };
            future.drop_in_place();
            Some(allocation)
        }
    }

    /// Builds a future in its place, which is `allocation` if that has just its size.
    #[inline(always)]
    pub fn fill<F>(allocation: Option<Self>, make: impl FnOnce() -> F) -> Work
    where
        F: Future<Output = Completion> + Send + 'static,
    {
        let place = match allocation.filter(|allocation| allocation.layout == Layout::new::<F>()) {
            Some(allocation) => {
                let start = std::mem::ManuallyDrop::new(allocation).start;
                // SAFETY: a box with this layout allocated it, and the allocation no longer owns it.
                unsafe { Box::from_raw(start.cast().as_ptr()) }
            }
            None => Box::<F>::new_uninit(),
        };
        Box::into_pin(Box::write(place, make()) as Box<F>)
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: a box allocated it with this layout, which is not empty.
        unsafe { alloc::dealloc(self.start.as_ptr(), self.layout) };
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    async fn holding<T>(value: T) -> Completion {
        drop(value);
        Completion::INACTIVE
    }

    #[test]
    fn a_room_drops_its_last_tenant_and_takes_only_one_that_fits() {
        let held = Arc::new(());
        let allocation = Allocation::left_by(Allocation::fill(None, || holding(held.clone())));
        assert_eq!(Arc::strong_count(&held), 1);
        let start = allocation.as_ref().unwrap().start.addr().get();
        let same = Allocation::fill(allocation, || holding(held.clone()));
        assert_eq!(std::ptr::from_ref(&*same).addr(), start);
        let larger = Allocation::fill(Allocation::left_by(same), || holding([7_u8; 4096]));
        assert!(Allocation::left_by(larger).unwrap().layout.size() >= 4096);
        assert_eq!(Arc::strong_count(&held), 1);
    }
}
