//! A link's part in [giving out and taking back](crate::lease) pair rings.

use oxmpi_transport::Peer;

use super::{Incoming, Route, ShmLink};
use crate::forecast::Prefetcher;
use crate::inbox;
use crate::lease::{self, IDLE_LINES, InboxUse, REVIEW_LINES};
use crate::record::{self, Kind};
use crate::ring::{Consumer, Producer};
use crate::segment::{Mailbox, Segment};

/// What a receiver knows of one sender's use of a ring.
pub struct Lease {
    index: u8,
    /// The ring's position at the last review, once there has been one.
    reviewed_at: Option<u64>,
    is_recalled: bool,
}

/// Writes a record of one line to an inbox, if there is room. Only then is `body` called.
fn post(to: &Mailbox, me: Peer, kind: Kind, body: impl FnOnce() -> Option<u8>) -> bool {
    let Some(position) = inbox::claim(&to.inbox, 1) else {
        return false;
    };
    // SAFETY: this line was just claimed.
    unsafe { record::write(to.inbox.record(position), kind, &[], body().as_slice()) };
    inbox::publish(&to.inbox, position, me);
    to.doorbell.ring();
    true
}

/// The peer reads the new ring only after the record that announces it, which keeps the order.
#[cold]
pub fn take_pair_ring(segment: &'static Segment, me: Peer, to: Peer, route: &mut Route) {
    let mailbox = segment.mailbox(to);
    if mailbox.leases.are_all_taken() {
        return;
    }
    post(mailbox, me, Kind::Move, || {
        let index = mailbox.leases.take()?;
        let ring = &segment.rings(to)[usize::from(index)];
        let producer = Producer::resuming(ring);
        *route = Route::Pair { ring, producer };
        Some(index)
    });
}

impl ShmLink {
    #[cold]
    pub(super) fn add_pair_ring(&mut self, from: Peer, announcement: &[u8]) {
        let &[index] = announcement else { return };
        let ring = &self.segment.rings(self.me)[usize::from(index)];
        self.incoming.push(Incoming {
            from,
            ring,
            consumer: Consumer::resuming(ring),
            forecast: Prefetcher::default(),
            lease: Lease {
                index,
                reviewed_at: None,
                is_recalled: false,
            },
        });
    }

    #[cold]
    pub(super) fn leave_pair_ring(&mut self, to: Peer) {
        let inbox = Route::Inbox(InboxUse::default());
        if let Route::Pair { ring, .. } = std::mem::replace(&mut self.routes[to].1, inbox) {
            lease::leave(ring);
        }
    }

    /// Whether a ring that `from` has left still holds records, which come before any in the inbox.
    #[cold]
    pub(super) fn has_earlier_records_from(&self, from: Peer) -> bool {
        let mut rings = self.incoming.iter().filter(|it| it.from == from);
        rings.any(|it| lease::is_left(it.ring) && it.consumer.is_ready(it.ring))
    }

    #[inline(always)]
    pub(super) fn review_pair_rings(&mut self) {
        if self.recalled > 0 {
            self.free_drained_rings();
        }
        if self.inbox.position() - self.reviewed_at >= REVIEW_LINES {
            self.recall_idle_rings();
        }
    }

    #[cold]
    fn free_drained_rings(&mut self) {
        let (leases, before) = (&self.own.leases, self.incoming.len());
        self.incoming.retain(|it| {
            !(it.lease.is_recalled && leases.end_if_drained(it.lease.index, it.ring, &it.consumer))
        });
        if self.incoming.len() < before {
            self.recalled -= before - self.incoming.len();
            self.turn = 0;
        }
    }

    #[cold]
    fn recall_idle_rings(&mut self) {
        self.reviewed_at = self.inbox.position();
        let are_needed = self.own.leases.are_all_taken();
        for it in &mut self.incoming {
            let now = it.consumer.position();
            let then = it.lease.reviewed_at.replace(now);
            let is_idle = then.is_some_and(|then| now - then < IDLE_LINES);
            if are_needed && is_idle && !it.lease.is_recalled {
                let sender = self.segment.mailbox(it.from);
                it.lease.is_recalled = post(sender, self.me, Kind::Recall, || None);
                self.recalled += usize::from(it.lease.is_recalled);
            }
        }
    }
}
