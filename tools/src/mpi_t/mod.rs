//! The tools interface (MPI 5.0, section 15.3). It works before MPI starts and after it ends.

pub mod category;
pub mod control;
pub mod event;
pub mod performance;

use std::collections::BTreeMap;
use std::sync::Arc;

use oxmpi_process::ErrorClass;
use oxmpi_process::phase::ThreadLevel;
use oxmpi_sys::mutex::{Mutex, MutexGuard};

use category::Category;

/// The result of a call of this interface.
pub type Result<T> = std::result::Result<T, Refusal>;

/// Why a call failed. Each is one of the `MPI_T_ERR_` codes, and no error handler sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
#[rustfmt::skip]
pub enum Refusal {
    NotInitialized, Memory, Invalid, InvalidIndex, InvalidName, InvalidHandle, InvalidSession,
    OutOfHandles, OutOfSessions, SetNotNow, SetNever, NoStartStop, NoWrite,
}

impl From<oxmpi_process::Error> for Refusal {
    fn from(error: oxmpi_process::Error) -> Self {
        match error.class() {
            ErrorClass::NoMem => Self::Memory,
            _ => Self::Invalid,
        }
    }
}

/// How a variable or an event presents itself.
#[derive(Clone, Debug)]
pub struct Label {
    /// Its name.
    pub name: String,
    /// What it means.
    pub about: String,
    /// Where it is listed.
    pub category: Category,
}

impl Label {
    fn new(name: impl Into<String>, about: impl Into<String>, category: Category) -> Self {
        let (name, about) = (name.into(), about.into());
        Self {
            name,
            about,
            category,
        }
    }
}

/// The entry at an index that a tool gave.
pub fn at<T>(list: &[T], index: i32) -> Result<&T> {
    let entry = usize::try_from(index).ok().and_then(|it| list.get(it));
    entry.ok_or(Refusal::InvalidIndex)
}

/// The most handles of one kind, and the most sessions.
const HANDLE_LIMIT: usize = 1 << 20;

/// The objects of one kind that tools hold. A number is used once, so a stale one is refused.
struct Held<T>(BTreeMap<usize, T>);

impl<T> Held<T> {
    const fn new() -> Self {
        Self(BTreeMap::new())
    }

    fn add(&mut self, object: T) -> Result<usize> {
        use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
        /// 0 is every null handle, and 1 is `MPI_T_PVAR_ALL_HANDLES` in the standard ABI.
        static NEXT: AtomicUsize = AtomicUsize::new(2);
        if self.0.len() == HANDLE_LIMIT {
            return Err(Refusal::OutOfHandles);
        }
        let number = NEXT.fetch_add(1, Relaxed);
        self.0.insert(number, object);
        Ok(number)
    }

    fn get(&mut self, number: usize) -> Result<&mut T> {
        self.0.get_mut(&number).ok_or(Refusal::InvalidHandle)
    }

    fn remove(&mut self, number: usize) -> Result<T> {
        self.0.remove(&number).ok_or(Refusal::InvalidHandle)
    }
}

/// What tools have made. Its lock is taken before the runtime's, and never held around a callback.
pub struct Tools {
    /// How many initializations have yet to be finalized.
    users: usize,
    thread_level: ThreadLevel,
    controls: Held<&'static control::Variable>,
    sessions: Held<performance::Session>,
    registrations: Held<Arc<event::Registration>>,
    instances: Held<event::Instance>,
}

impl Tools {
    const fn new() -> Self {
        Self {
            users: 0,
            thread_level: ThreadLevel::Single,
            controls: Held::new(),
            sessions: Held::new(),
            registrations: Held::new(),
            instances: Held::new(),
        }
    }
}

static TOOLS: Mutex<Tools> = Mutex::new(Tools::new());

/// Opens the interface for one more user. `transports` lists the transports by name.
pub fn init(thread_level: ThreadLevel, transports: fn() -> Vec<&'static str>) {
    performance::TRANSPORTS.get_or_init(|| transports);
    let mut tools = TOOLS.lock();
    tools.users += 1;
    tools.thread_level = tools.thread_level.max(thread_level);
}

/// Undoes one [`init`]. The last frees whatever tools still hold.
pub fn finalize() -> Result<()> {
    let mut tools = lock()?;
    tools.users -= 1;
    if tools.users == 0 {
        *tools = Tools::new();
    }
    Ok(())
}

/// The interface, if it is open.
pub fn lock() -> Result<MutexGuard<'static, Tools>> {
    Some(TOOLS.lock())
        .filter(|tools| tools.users > 0)
        .ok_or(Refusal::NotInitialized)
}
