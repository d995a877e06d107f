//! A window, and what it knows of its members.

use std::sync::atomic::{AtomicU8, AtomicU32, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use oxmpi_runtime::attribute::Attributes;
use oxmpi_runtime::comm::Comm;
use oxmpi_runtime::errhandler::Errhandler;
use oxmpi_runtime::group::Group;
use oxmpi_runtime::info::Info;
use oxmpi_runtime::p2p::Dest;
use oxmpi_runtime::request::Request;
use oxmpi_runtime::request::service;
use oxmpi_runtime::{ErrorClass, Handle, Object, Result, ensure, error};
use oxmpi_sys::shared_lock::WaitSlot;
use oxmpi_sys::update_lock::Visitor;
use parking_lot::Mutex;

use crate::hints;
use crate::keys::Keys;
use crate::memory::{Control, ForeignPart, Memory};
use crate::outbox::{Failure, Outbox};
use crate::regions::Regions;
use crate::wire::tag;

/// Where a window's memory comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flavor {
    /// The program brought it.
    Created,
    /// The library allocated it.
    Allocated,
    /// The program attaches it piece by piece.
    Dynamic,
    /// The library allocated it, and every member can load and store all of it.
    Shared,
}

/// One member's part of a window, as this process can address it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct View {
    /// Its first byte.
    pub base: *mut u8,
    /// Its length in bytes.
    pub size: isize,
    /// The bytes in a unit of displacement.
    pub unit: isize,
}

// SAFETY: a view is only an address, and MPI's epochs order the accesses through it.
unsafe impl Send for View {}
// SAFETY: as for `Send`.
unsafe impl Sync for View {}

/// Defines an enum, and an atomic cell for it. The program orders the calls that change one.
macro_rules! state {
    ($(#[$doc:meta])* $name:ident in $cell:ident { $($(#[$variant_doc:meta])* $variant:ident,)+ }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum $name {
            $($(#[$variant_doc])* $variant,)+
        }

        /// Starts as the first variant.
        #[derive(Default)]
        pub(crate) struct $cell(AtomicU8);

        impl $cell {
            #[inline(always)]
            pub fn get(&self) -> $name {
                let value = self.0.load(Relaxed);
                $(if value == $name::$variant as u8 {
                    return $name::$variant;
                })+
                unreachable!("only variants are stored")
            }

            #[inline(always)]
            pub fn is(&self, value: $name) -> bool {
                self.0.load(Relaxed) == value as u8
            }

            #[inline(always)]
            pub fn set(&self, value: $name) {
                self.0.store(value as u8, Relaxed);
            }
        }
    };
}

state! {
    /// The access epoch that this process has open on the window as a whole.
    Epoch in EpochCell {
        Closed,
        Fence,
        Started,
        /// A member that is reached by messages is locked when it is first accessed.
        AllLocked,
    }
}

state! {
    /// What lets this process access one member.
    Pass in PassCell {
        None,
        Started,
        Shared,
        Exclusive,
        /// A lock that the program has said it need not take.
        Unchecked,
    }
}

pub(crate) struct Member {
    /// Its base is null unless the member is reached directly.
    pub view: View,
    /// An access that ends within this many bytes needs no further check. It is 0 while profiling,
    /// which turns the fast path off.
    pub unchecked: usize,
    /// The member's locks, if it is reached directly. They lie in the window's memory.
    pub control: Option<&'static Control>,
    /// Who waits for its lock, if it is reached directly. They lie there too.
    pub waiters: &'static [WaitSlot],
    pub pass: PassCell,
    /// Whether this process and the member can wake each other's progress threads.
    pub can_be_woken: bool,
    /// Its part, if that is the memory of a program on this host.
    pub foreign_part: Option<ForeignPart>,
    pub outbox: OnceLock<Arc<Outbox>>,
}

/// Who is at the other end of this process's open epochs.
#[derive(Default)]
pub(crate) struct Partners {
    /// The targets of a start.
    pub targets: Vec<usize>,
    pub exposure: Option<Exposure>,
}

/// The origins of a post.
#[derive(Clone, Default)]
pub(crate) struct Exposure {
    /// A receive for each that reaches this process directly.
    pub direct: Vec<Request>,
    /// How many origins reach this process by messages. The server counts their completions.
    pub served: usize,
}

/// What the server tells its own process.
#[derive(Default)]
pub(crate) struct Tally {
    /// How many fences every other member has signalled.
    pub fences: AtomicU32,
    /// How many origins have completed, and have not been waited for.
    pub completions: AtomicUsize,
    /// The error of an access whose origin asked for no reply.
    pub failure: Failure,
}

/// Memory that a group of processes access in one another.
pub struct Window {
    /// A private communicator.
    pub(crate) comm: Arc<Comm>,
    pub(crate) flavor: Flavor,
    pub(crate) members: Box<[Member]>,
    /// The locks of the members that are reached directly, and this process's presence among them. They
    /// lie in the window's memory.
    pub(crate) controls: &'static [Control],
    pub(crate) visitor: Visitor<'static>,
    pub(crate) epoch: EpochCell,
    /// How many members this process has locked one by one.
    pub(crate) locks: AtomicUsize,
    pub(crate) partners: Mutex<Partners>,
    /// Whether some member is reached by messages, so that this process also needs a server.
    pub(crate) is_served: bool,
    /// Whether a fence is one message to each member, in place of replies and a barrier.
    pub(crate) marks_fences: bool,
    /// How many such fences this process has finished.
    pub(crate) fences: AtomicU32,
    /// Present if some member's network has an adapter that reaches memory.
    pub(crate) keys: Option<Keys>,
    pub(crate) calls_since_progress: AtomicU32,
    /// How many cross-process copies it has tried since its last flush.
    pub(crate) copies_since_flush: AtomicU32,
    /// The outboxes that may have unfinished work.
    pub(crate) busy: Mutex<Vec<Arc<Outbox>>>,
    pub(crate) tally: Tally,
    pub(crate) server: Mutex<Option<Request>>,
    pub(crate) polling: Mutex<Option<service::Polling>>,
    pub(crate) regions: Regions,
    pub(crate) hints: Info,
    pub(crate) narrow_unit: i32,
    /// What its errors go to.
    pub errhandler: Mutex<Arc<Errhandler>>,
    /// The user's name for it.
    pub name: Mutex<Vec<u8>>,
    /// The user's cached values.
    pub attributes: Attributes,
    pub(crate) _memory: Memory,
}

impl Object for Window {
    const KIND: &'static str = "window";
    const CLASS: ErrorClass = ErrorClass::Win;
}

oxmpi_runtime::stored!(Window);

impl Window {
    /// Gives an error to a window's handler, and gives the code for the call to return.
    pub fn raise(handle: Handle<Self>, code: i32, message: &str) -> Result<i32> {
        let handler = handle.get()?.errhandler.lock().clone();
        Ok(handler.invoke(Some(handle), code, message))
    }

    /// Where its memory comes from.
    pub fn flavor(&self) -> Flavor {
        self.flavor
    }

    /// The processes that share it.
    pub fn group(&self) -> &Arc<Group> {
        self.comm.group()
    }

    /// This process's part. It stays at one address for as long as the window lives.
    pub fn own_view(&self) -> &View {
        &self.own().view
    }

    /// This process's displacement unit as an `int`, at a lasting address too.
    pub fn narrow_unit(&self) -> &i32 {
        &self.narrow_unit
    }

    /// A member's part, or for [`Dest::Null`] the first that is not empty. A part that this process
    /// cannot address is empty.
    pub fn view(&self, rank: Dest) -> Result<View> {
        ensure!(
            self.flavor != Flavor::Dynamic,
            RmaFlavor,
            "a dynamic window has no parts to query"
        );
        let seen = |member: &Member| View {
            size: member.control.map_or(0, |_| member.view.size),
            ..member.view
        };
        Ok(match self.member(rank)? {
            Some((_, member)) => seen(member),
            None => {
                let first = self.members.iter().find(|member| member.view.size > 0);
                seen(first.unwrap_or(&self.members[0]))
            }
        })
    }

    /// A copy of the hints in use.
    pub fn hints(&self) -> Info {
        self.hints.clone()
    }

    /// Takes the hints in `given` that mean something for a window.
    pub fn set_hints(self: &Arc<Self>, given: &Info) -> Result<()> {
        hints::adopt(&self.hints, given)?;
        self.engage_progress_thread()
    }

    /// Has the progress thread serve this window, if a lock may ever make this process a passive target.
    pub(crate) fn engage_progress_thread(&self) -> Result<()> {
        let mut polling = self.polling.lock();
        if polling.is_none() && self.is_served && !hints::is_true(&self.hints, hints::NO_LOCKS) {
            match self.members.iter().all(|member| member.can_be_woken) {
                true => service::start_progress_thread()?,
                false => *polling = Some(service::Polling::start()?),
            }
        }
        Ok(())
    }

    /// Adds memory to a dynamic window.
    ///
    /// # Safety
    /// It must stay readable and writable until it is detached or the window is freed.
    pub unsafe fn attach(&self, base: *mut u8, size: i64) -> Result<()> {
        self.check_dynamic()?;
        // SAFETY: the caller promises that, and the regions end with the window.
        unsafe { self.regions.attach(base, size) }
    }

    /// Takes away the memory that was attached at `base`.
    pub fn detach(&self, base: *const u8) -> Result<()> {
        self.check_dynamic()?;
        self.regions.detach(base)
    }

    fn check_dynamic(&self) -> Result<()> {
        ensure!(
            self.flavor == Flavor::Dynamic,
            RmaFlavor,
            "the window was not made by MPI_Win_create_dynamic"
        );
        Ok(())
    }

    pub(crate) fn batch_tag(&self) -> i32 {
        tag::BATCH[self.fences.load(Relaxed) as usize % 2]
    }

    #[inline(always)]
    pub(crate) fn own(&self) -> &Member {
        &self.members[self.comm.rank()]
    }

    #[inline(always)]
    pub(crate) fn member(&self, rank: Dest) -> Result<Option<(usize, &Member)>> {
        let Dest::Rank(rank) = rank else {
            return Ok(None);
        };
        match self.members.get(rank as usize) {
            Some(member) => Ok(Some((rank as usize, member))),
            None => Err(self.bad_rank(rank)),
        }
    }

    #[cold]
    fn bad_rank(&self, rank: i32) -> oxmpi_runtime::Error {
        let last = self.members.len() - 1;
        error!(
            Rank,
            "the target is {rank}, and the window's ranks are 0 to {last}"
        )
    }

    /// Fails unless every access epoch is closed. A fence's epoch ends by itself when another
    /// begins.
    pub fn check_no_epoch(&self) -> Result<()> {
        self.check_no_general_epoch()?;
        ensure!(
            self.locks.load(Relaxed) == 0,
            RmaSync,
            "an epoch of MPI_Win_lock is still open; end it with MPI_Win_unlock"
        );
        Ok(())
    }

    #[inline]
    pub(crate) fn check_no_general_epoch(&self) -> Result<()> {
        match self.epoch.get() {
            Epoch::Closed | Epoch::Fence => Ok(()),
            Epoch::Started => Err(error!(
                RmaSync,
                "the epoch of MPI_Win_start is still open; end it with MPI_Win_complete"
            )),
            Epoch::AllLocked => Err(error!(
                RmaSync,
                "the epoch of MPI_Win_lock_all is still open; end it with MPI_Win_unlock_all"
            )),
        }
    }
}
