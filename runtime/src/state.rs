//! The process's one piece of global state, and the lock around it.
//!
//! The lock is never held while waiting, across an `.await`, or around a user's callback.

use oxmpi_sys::biased::{BiasedMutex, Guard};

use crate::handle::{Stored, Table};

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
}

pub(crate) struct State {
    pub tables: Tables,
}

static STATE: BiasedMutex<State> = BiasedMutex::new(State {
    tables: Tables::new(),
});

#[inline(always)]
pub(crate) fn lock() -> Guard<'static, State> {
    STATE.lock()
}
