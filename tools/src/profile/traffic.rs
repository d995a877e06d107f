//! Counting messages and accesses, and noticing which of them ends a wait.

use oxmpi_ch3::TraceEvent;
use oxmpi_comm::comm::{Comm, Context};
use oxmpi_profile_record::{Kind, now};
use rustc_hash::FxHashSet;

use super::calls::with_current;
use super::{Profile, is_paused, with};

/// An event that may have ended a wait: a peer's message arrived, or a peer received one.
#[derive(Clone, Copy)]
pub struct WaitEnd {
    pub time: u64,
    pub peer: u32,
    pub context: u64,
    is_receive: bool,
}

impl WaitEnd {
    /// Counts the time waited against the peer.
    #[inline]
    pub fn charge(self, profile: &mut Profile, waited: u64) {
        let kind = profile.traffic.kind_of(self.context) as usize;
        let peer = profile.recorder.peer(self.peer);
        match self.is_receive {
            true => peer.waited_for_send[kind] += waited,
            false => peer.waited_for_receive[kind] += waited,
        }
    }
}

#[derive(Default)]
pub struct Traffic {
    /// The contexts of windows' own communicators.
    pub windows: FxHashSet<u64>,
    /// The last such event that was seen by a thread which was not waiting for it.
    unclaimed: Option<WaitEnd>,
}

impl Traffic {
    #[inline]
    fn kind_of(&self, context: u64) -> Kind {
        if Context::is_for_collectives(context) {
            Kind::Collective
        } else if self.windows.contains(&context) {
            Kind::OneSided
        } else {
            Kind::PointToPoint
        }
    }

    #[inline]
    pub fn wait_end_since(&self, start: u64) -> Option<WaitEnd> {
        self.unclaimed.filter(|wait_end| wait_end.time > start)
    }
}

/// The device's trace hook.
pub fn record_event(news: TraceEvent) {
    if is_paused() {
        return;
    }
    with(|profile| match news {
        TraceEvent::Sent { to, context, len } => match profile.traffic.kind_of(context) {
            // These carry accesses, which their origins have counted.
            Kind::OneSided => {}
            kind => {
                count(profile, kind, to as u32, len);
                with_current(|call| call.context = Some(context));
            }
        },
        TraceEvent::Freed {
            peer,
            context,
            is_receive,
            is_awaited,
        } => {
            let wait_end = Some(WaitEnd {
                time: now(),
                peer: peer as u32,
                context,
                is_receive,
            });
            if is_awaited {
                with_current(|call| call.wait_end = wait_end);
            } else {
                profile.traffic.unclaimed = wait_end;
            }
        }
    });
}

#[inline]
fn count(profile: &mut Profile, kind: Kind, to: u32, len: usize) {
    profile.recorder.sent(kind, to, len as u64);
    with_current(|call| call.span.note_sent(len as u64, to));
}

/// Counts an access to `len` bytes of the part that a rank of a window's communicator has.
pub fn note_access(comm: &Comm, target: usize, len: usize) {
    if super::is_wanted() && !is_paused() {
        with(|profile| count(profile, Kind::OneSided, comm.group().process(target), len));
    }
}
