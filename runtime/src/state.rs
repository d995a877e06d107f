//! The process's one piece of global state, and the lock around it.
//!
//! The lock is never held while waiting, across an `.await`, or around a user's callback.
//! A signal handler that needs it while its own thread holds it ends the job with an error.

use oxmpi_sys::biased::{BiasedMutex, Favourite, Guard};

use crate::engine::Engine;
use crate::handle::{Stored, Table};
use crate::{Result, job};

macro_rules! tables {
    ($($field:ident: $kind:ty,)+) => {
        /// A table for each kind of object.
        pub struct Tables {
            $(pub(crate) $field: Table<$kind>,)+
        }

        impl Tables {
            const fn new() -> Self {
                Self { $($field: Table::new(),)+ }
            }
        }

        $(impl Stored for $kind {
            #[inline(always)]
            fn table(tables: &mut Tables) -> &mut Table<Self> {
                &mut tables.$field
            }
        })+
    };
}

tables! {
    comms: crate::comm::Comm,
    datatypes: crate::datatype::Datatype,
    errhandlers: crate::errhandler::Errhandler,
    groups: crate::group::Group,
    infos: crate::info::Info,
    keyvals: crate::attribute::Keyval,
    ops: crate::op::Op,
    sessions: crate::session::Session,
}

pub(crate) struct State {
    pub tables: Tables,
    /// Present from init to finalize.
    pub engine: Option<Engine>,
}

impl State {
    #[inline(always)]
    pub fn engine(&mut self) -> Result<&mut Engine> {
        self.engine.as_mut().ok_or_else(job::not_running)
    }
}

static STATE: BiasedMutex<State> = BiasedMutex::new(State {
    tables: Tables::new(),
    engine: None,
});

/// The state, while this thread holds the lock.
pub(crate) type Locked = Guard<'static, State>;

#[inline(always)]
pub(crate) fn lock() -> Locked {
    STATE.lock()
}

/// Whether a signal handler has interrupted this thread while it held the lock.
pub(crate) fn would_reenter() -> bool {
    STATE.would_reenter()
}

/// Makes the lock free for this thread, until another thread takes it.
pub(crate) fn favour_this_thread() {
    STATE.favour_this_thread();
}

/// The thread for which the lock is free now.
pub fn favourite() -> Favourite {
    STATE.favourite()
}

/// Makes the lock free again for the thread that a thread of the library took that from.
pub fn favour_again(favourite: Favourite) {
    STATE.favour_again(favourite);
}
