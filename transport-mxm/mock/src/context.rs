//! What a context keeps, and its progress.

use std::collections::HashMap;
use std::sync::Arc;

use oxmpi_transport_mock::{Live, Nic, Pattern, Region, require};
use parking_lot::{Mutex, MutexGuard};

use crate::requests;

/// Requests go by their addresses. These two numbers are the library's own halves of a disconnect.
pub const ASKED_TO_PART: u64 = 1;
pub const ASKING_TO_PART: u64 = 2;

/// Above the bits of the queue and the tag.
pub const PARTING: u64 = 1 << 63;

pub struct Pending {
    /// The peer, for a send.
    pub to: Option<u64>,
    pub was_asked_to_cancel: bool,
}

pub struct State {
    pub nic: Nic,
    pub pending: HashMap<u64, Pending>,
    /// By peer.
    pub connections: HashMap<u64, Box<Object>>,
    pub has_endpoint: bool,
    pub has_queue: bool,
    pub is_parting: bool,
    is_in_callback: bool,
}

/// A context, or something made from one.
pub struct Object {
    state: Arc<Mutex<State>>,
    /// A queue's id, or a connection's peer.
    pub id: u64,
    _live: Live,
}

pub fn nothing() -> Region {
    // SAFETY: there are no bytes.
    unsafe { Region::new(std::ptr::null_mut(), 0) }
}

impl State {
    fn await_parting(&mut self) {
        let (from, bits, mask) = (None, PARTING, PARTING);
        (self.nic).receive(ASKED_TO_PART, Pattern { from, bits, mask }, nothing());
    }
}

impl Object {
    pub fn context(nic: Nic) -> Box<Self> {
        let mut state = State {
            nic,
            pending: HashMap::new(),
            connections: HashMap::new(),
            has_endpoint: false,
            has_queue: false,
            is_parting: false,
            is_in_callback: false,
        };
        state.await_parting();
        Box::new(Self {
            state: Arc::new(Mutex::new(state)),
            id: 0,
            _live: Live::default(),
        })
    }

    pub fn child(&self, id: u64) -> Box<Self> {
        let (state, _live) = (self.state.clone(), Live::default());
        Box::new(Self { state, id, _live })
    }

    pub fn lock(&self) -> MutexGuard<'_, State> {
        let state = self.state.lock();
        require!(!state.is_in_callback, "a callback called the library");
        state
    }

    /// Runs a callback, which may not call back.
    pub fn call_out(&self, callback: impl FnOnce()) {
        self.lock().is_in_callback = true;
        callback();
        self.state.lock().is_in_callback = false;
    }

    /// Says whether anything happened.
    pub fn progress(&self) -> bool {
        let mut has_moved = self.lock().nic.progress();
        loop {
            let Some(completion) = self.lock().nic.reap(|_| true) else {
                return has_moved;
            };
            has_moved = true;
            match completion.request {
                ASKED_TO_PART => self.lock().await_parting(),
                ASKING_TO_PART => self.lock().is_parting = false,
                _ => requests::finish(self, completion),
            }
        }
    }
}
