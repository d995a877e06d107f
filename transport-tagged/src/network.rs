//! The [`Network`] that a [`Vendor`] becomes.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use oxmpi_sys::progress::Registration;
use oxmpi_sys::timer::Timer;
use oxmpi_transport::{
    BodyId, Bulk, Cookie, Fault, LONGEST_HOLD, Network, Peer, RemoteMemory, Sent, Setup, Sink, Wake,
};

use crate::background::Shared;
use crate::closing::{CHECKS, LINGER};
use crate::engine::Engine;
use crate::{Vendor, exit};

/// A network over a tag-matching library. Its label is empty.
pub struct Tagged<V: Vendor> {
    /// Sends the frames that the program has left held.
    timer: Timer,
    source: Option<Registration>,
    shared: Arc<Shared<V>>,
    timeout: Duration,
    has_rdma: bool,
}

impl<V: Vendor> Tagged<V> {
    /// What [`Component::open`](oxmpi_transport::Component::open) returns for an open endpoint.
    pub fn open(mut vendor: V, setup: &Setup) -> Result<Vec<Box<dyn Network>>, Fault> {
        let has_rdma = vendor.rdma().is_some();
        let shared = Shared::new(Engine::new(vendor, setup))?;
        exit::register(&shared)?;
        Ok(vec![Box::new(Self {
            timer: shared.start_timer()?,
            source: None,
            shared,
            timeout: setup.timeout,
            has_rdma,
        })])
    }

    /// Runs a call from the program, and wakes the progress thread if work is left over.
    #[inline]
    pub(crate) fn call<T>(&mut self, call: impl FnOnce(&mut Engine<V>) -> T) -> T {
        let engine = &mut self.shared.state.lock().engine;
        let result = call(engine);
        if engine.has_backlog() {
            self.timer.set(LONGEST_HOLD);
        }
        if engine.is_under_way() {
            self.shared.wake();
        }
        result
    }

    /// Drives the library, and drops what arrives, until `is_done` or a fault.
    fn drain_until(&mut self, is_done: impl Fn(&mut Engine<V>) -> bool) {
        let mut last_check = Instant::now();
        loop {
            let mut state = self.shared.state.lock();
            let is_unwatched = self.shared.must_stop.load(Relaxed);
            if is_unwatched && last_check.elapsed() >= self.timeout / CHECKS {
                last_check = Instant::now();
                state.engine.check_signs_of_life(self.timeout);
            }
            state.engine.polls += 1;
            let moved = state.engine.drive();
            state.engine.arrivals.clear();
            if is_done(&mut state.engine) || state.engine.has_failed() {
                return;
            }
            if !moved {
                state.nap();
            }
            // The progress thread must still get to notice a silent peer.
            parking_lot::MutexGuard::unlock_fair(state);
        }
    }
}

impl<V: Vendor> Network for Tagged<V> {
    fn address(&self) -> Vec<u8> {
        self.shared.state.lock().engine.vendor.address()
    }

    fn start(&mut self) -> Result<(), Fault> {
        self.call(|engine| {
            engine.me = engine.peers.name(engine.peers.me());
            engine.listen();
            engine.check()
        })?;
        self.source = Some(self.shared.register(self.timeout)?);
        Ok(())
    }

    fn connect(&mut self, to: Peer) -> Result<(), Fault> {
        self.call(|engine| match engine.ensure_connected(to) {
            Err(cause) if !engine.peers.has_parted(to) => Err(engine.peers.lost(to, cause)),
            _ => Ok(()),
        })
    }

    fn try_send(&mut self, to: Peer, head: &[u8], body: &[u8]) -> Sent {
        self.call(|engine| engine.try_send(to, head, body))
    }

    fn has_room(&mut self, to: Peer, _len: usize) -> bool {
        self.call(|engine| engine.has_room(to))
    }

    fn can_forget(&mut self, peer: Peer) -> bool {
        self.shared.state.lock().engine.can_forget(peer)
    }

    fn forget(&mut self, peer: Peer) {
        self.shared.state.lock().engine.forget(peer);
    }

    fn flush(&mut self) {
        self.call(Engine::attend);
        self.timer.cancel();
    }

    fn is_flushed(&mut self, to: Peer) -> bool {
        self.shared.state.lock().engine.is_flushed(to)
    }

    fn poll(&mut self, sink: &mut dyn Sink) -> Result<bool, Fault> {
        let state = &mut *self.shared.state.lock();
        let engine = &mut state.engine;
        if engine.is_closed {
            return Ok(false);
        }
        engine.polls += 1;
        state.alarm.count_poll();
        let mut any = std::mem::take(&mut state.alarm.has_missed_events);
        any |= !engine.arrivals.is_empty() || engine.drive();
        engine.check()?;
        engine.deliver(sink);
        any |= !engine.bodies.finished.is_empty();
        // SAFETY: the vendor has reported the end of every piece of these bodies.
        (engine.bodies.finished.drain(..)).for_each(|body_id| unsafe { sink.moved(body_id) });
        engine.attend();
        self.timer.cancel();
        if engine.has_backlog() {
            self.shared.wake();
        }
        Ok(any)
    }

    fn bulk(&mut self) -> Option<&mut dyn Bulk> {
        Some(self)
    }

    fn remote_memory(&mut self) -> Option<&mut dyn RemoteMemory> {
        self.has_rdma.then_some(self)
    }

    fn arm(&mut self) -> Result<Wake, Fault> {
        let mut state = self.shared.state.lock();
        if state.engine.is_closed {
            let (readable, within) = (None, None);
            return Ok(Wake::When { readable, within });
        }
        if state.engine.has_news() || state.alarm.has_missed_events {
            return Ok(Wake::Now);
        }
        let wake = state.arm();
        state.alarm.set();
        Ok(if state.engine.has_news() {
            Wake::Now
        } else {
            wake
        })
    }

    fn close(&mut self) -> Result<(), Fault> {
        if self.source.is_some() {
            self.shared.state.lock().alarm.is_set = false;
            self.call(Engine::begin_closing);
            self.drain_until(Engine::has_heard_all_goodbyes);
            let since = Instant::now();
            self.drain_until(|engine| engine.sending == 0 || since.elapsed() > LINGER);
            self.source = None;
        }
        self.call(|engine| {
            engine.release();
            engine.check()
        })
    }
}

impl<V: Vendor> Bulk for Tagged<V> {
    unsafe fn expect(
        &mut self,
        from: Peer,
        into: *mut u8,
        len: usize,
        body_id: BodyId,
    ) -> Option<Cookie> {
        // SAFETY: the caller guarantees this.
        self.call(|engine| unsafe { engine.expect(from, into, len, body_id) })
    }

    unsafe fn supply(
        &mut self,
        to: Peer,
        cookie: Cookie,
        body: *const u8,
        len: usize,
        body_id: BodyId,
    ) {
        // SAFETY: the caller guarantees this.
        self.call(|engine| unsafe { engine.supply(to, cookie, body, len, body_id) });
    }
}
