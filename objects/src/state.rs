//! The library's one lock, and the data behind it.
//!
//! The lock is never held while waiting, across an `.await`, or around a user's callback.
//! A signal handler that needs it while its own thread holds it ends the job with an error.

use std::cell::{Cell, UnsafeCell};
use std::marker::PhantomData;

use oxmpi_sys::biased::{BiasedMutex, Favourite, Guard};

/// Proof that this thread holds the lock. It gives access to every [`Guarded`] value.
pub struct State(PhantomData<Cell<()>>);

/// The lock, while this thread holds it.
pub type Locked = Guard<'static, State>;

static LOCK: BiasedMutex<State> = BiasedMutex::new(State(PhantomData));

/// A value behind the lock. Any crate can declare one as a static.
pub struct Guarded<T>(UnsafeCell<T>);

// SAFETY: the value is reached only through the one `State`, which its mutex lends to one thread.
// `State` is not `Sync`, so that thread cannot lend it to another.
unsafe impl<T: Send> Sync for Guarded<T> {}

impl<T> Guarded<T> {
    /// Puts `value` behind the lock.
    pub const fn new(value: T) -> Self {
        Self(UnsafeCell::new(value))
    }

    /// Reads the value.
    #[inline(always)]
    pub fn get<'a>(&'a self, _: &'a State) -> &'a T {
        // SAFETY: there is one `State`, and the result keeps it borrowed.
        unsafe { &*self.0.get() }
    }

    /// Changes the value.
    #[inline(always)]
    pub fn get_mut<'a>(&'a self, _: &'a mut State) -> &'a mut T {
        // SAFETY: there is one `State`, and the result keeps it borrowed exclusively.
        unsafe { &mut *self.0.get() }
    }
}

/// Takes the lock.
#[inline(always)]
pub fn lock() -> Locked {
    LOCK.lock()
}

/// Whether a signal handler has interrupted this thread while it held the lock.
pub fn would_reenter() -> bool {
    LOCK.would_reenter()
}

/// Biases the lock to this thread, which then takes it with no atomic read-modify-write.
/// The bias ends when another thread takes the lock.
pub fn favour_this_thread() {
    LOCK.favour_this_thread();
}

/// The thread that the lock is biased to now.
pub fn favourite() -> Favourite {
    LOCK.favourite()
}

/// Gives the bias back to the thread that had it before a progress thread took the lock.
pub fn favour_again(favourite: Favourite) {
    LOCK.favour_again(favourite);
}
