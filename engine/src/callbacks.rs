//! Work that higher crates register with the engine, so that the wait loop need not know them.

use std::ptr::fn_addr_eq;
use std::sync::OnceLock;

/// The functions to call on one kind of occasion. They run with no lock held.
pub struct Callbacks([OnceLock<fn()>; 4]);

/// Runs now and then while a wait, or a loop of tests, finds nothing to do. It must be quick.
pub static IDLE: Callbacks = Callbacks::new();

/// Runs before a wait sleeps, and seldom in a loop of tests. It is for the costly work of finding
/// out why nothing moves.
pub static STALLED: Callbacks = Callbacks::new();

impl Callbacks {
    const fn new() -> Self {
        Self([const { OnceLock::new() }; _])
    }

    /// Adds `callback`, unless it has been added already.
    ///
    /// # Panics
    /// If there are four others.
    pub fn add(&self, callback: fn()) {
        let mut slots = self.0.iter();
        let is_added = slots.any(|slot| fn_addr_eq(*slot.get_or_init(|| callback), callback));
        assert!(is_added, "there is no room for another callback");
    }

    /// Calls them, in the order in which they were added.
    #[inline]
    pub fn run(&self) {
        (self.0.iter().map_while(OnceLock::get)).for_each(|callback| callback());
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;

    use super::*;

    #[test]
    fn each_callback_runs_once_and_in_order() {
        static CALLS: Mutex<String> = Mutex::new(String::new());
        let first: fn() = || CALLS.lock().unwrap().push('a');
        let callbacks = Callbacks::new();
        for callback in [first, || CALLS.lock().unwrap().push('b'), first] {
            callbacks.add(callback);
        }
        callbacks.run();
        assert_eq!(*CALLS.lock().unwrap(), "ab");
    }
}
