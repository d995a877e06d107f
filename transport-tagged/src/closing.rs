//! How routes end: by an exchange of goodbye packets, or by a time-out.

use std::time::{Duration, Instant};

use crate::Vendor;
use crate::engine::{Engine, RouteId};
use crate::packet::kind;

/// How long a last packet is given to arrive. A peer that has gone will never confirm it.
pub const LINGER: Duration = Duration::from_secs(1);

/// [`Engine::check_signs_of_life`] is called this many times in a time-out.
pub const CHECKS: u32 = 10;
const SILENCES_BEFORE_PROBE: u32 = 2;
const SILENCES_BEFORE_INQUIRY: u32 = 4;
const SILENCES_BEFORE_FAULT: u32 = 8;

impl<V: Vendor> Engine<V> {
    /// Says goodbye and disconnects, each when it is due.
    ///
    /// A goodbye is ordered with the frames, so whoever has received one has every frame before it.
    /// It is answered only when nothing is moving either way, so an end that has sent one and
    /// received one may disconnect.
    pub fn part(&mut self, id: RouteId) {
        let route = &mut self.routes[id];
        let is_due = self.is_closing || route.heard_goodbye && route.expecting == 0;
        if is_due && !route.said_goodbye && route.sending == 0 {
            route.said_goodbye = true;
            self.send_bare(id, kind::GOODBYE);
        }
        let route = &mut self.routes[id];
        if route.said_goodbye
            && route.heard_goodbye
            && route.sending == 0
            && let Some(connection) = route.connection.take()
            && let Err(error) = self.vendor.disconnect(connection, !route.is_abandoned)
        {
            self.fail(error);
        }
    }

    pub fn begin_closing(&mut self) {
        self.is_closing = true;
        for id in 0..self.routes.len() {
            if self.routes[id].is_used() {
                self.list(id);
            }
        }
    }

    /// Whether every peer has had all our frames.
    pub fn has_heard_all_goodbyes(&mut self) -> bool {
        let mut has_heard_all = true;
        for id in 0..self.routes.len() {
            let route = &mut self.routes[id];
            if route.is_used() && !route.heard_goodbye {
                has_heard_all = false;
                if route.may_vanish {
                    (route.trouble).get_or_insert_with(|| (Instant::now(), String::new()));
                }
                if let Some((_, cause)) = route.trouble.take_if(|it| it.0.elapsed() > LINGER) {
                    self.give_up(id, cause);
                }
            }
        }
        has_heard_all
    }

    /// Tells the peers that this process is exiting, and says whether there are any.
    pub fn give_notice(&mut self) -> bool {
        self.attend();
        for id in 0..self.routes.len() {
            let route = &mut self.routes[id];
            if route.is_used() && !route.is_ending() {
                route.awaits_note = true;
                self.send_bare(id, kind::NOTICE);
            }
        }
        self.awaits_notes()
    }

    pub fn awaits_notes(&self) -> bool {
        !self.has_failed() && (self.routes.iter()).any(|it| it.awaits_note && !it.heard_goodbye)
    }

    /// Probes silent peers, and reports those that stay silent. It counts checks and not time, so
    /// that a job which was suspended as a whole does not fail.
    pub fn check_signs_of_life(&mut self, timeout: Duration) {
        for id in 0..self.routes.len() {
            let route = &mut self.routes[id];
            if !route.is_used() || route.may_vanish || route.heard_goodbye && route.expecting == 0 {
                continue;
            }
            route.silences += 1;
            if route.silences >= SILENCES_BEFORE_INQUIRY
                && self.peers.is_stopped(route.peer, timeout)
            {
                route.silences = SILENCES_BEFORE_INQUIRY;
            }
            if route.silences > SILENCES_BEFORE_FAULT {
                let silence = (timeout / CHECKS * SILENCES_BEFORE_FAULT).as_secs_f64();
                self.give_up(id, format_args!("it has not answered for {silence:.1} s"));
            } else if route.silences >= SILENCES_BEFORE_PROBE {
                route.owes_probe = true;
                self.list(id);
            }
        }
    }

    /// Gives up the remaining connections and the endpoint, unless that has been done.
    pub fn release(&mut self) {
        if std::mem::replace(&mut self.is_closed, true) {
            return;
        }
        let connections = (self.routes.iter_mut()).filter_map(|route| route.connection.take());
        let mut outcome = Ok(());
        for connection in connections {
            outcome = outcome.and(self.vendor.disconnect(connection, false));
        }
        if let Err(error) = outcome.and(self.vendor.close()) {
            self.fail(error);
        }
    }
}
