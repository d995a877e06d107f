//! A process's open networks, and which of them reaches each peer.

use std::sync::Arc;

use crate::selection::{EXCLUDE, INCLUDE};
use crate::{
    Address, BodyId, Bulk, Cookie, Directory, Fault, Opened, Peer, Peers, RemoteMemory, Sent, Sink,
    Wake,
};

/// Polling a network takes a system call, which would slow a wait for a rank of this host. So after
/// this many polls that found nothing, only one in [`POLLS_PER_LOOK`] reaches the networks.
const QUIET_AFTER: u32 = 64;
const POLLS_PER_LOOK: u32 = 32;

/// What [`Networks`] tells its owner.
pub trait Observer: Send {
    /// Frames from now on go to `peer` by `transport`.
    fn chose(&self, peer: &str, transport: &str);

    /// `transport` cannot reach `peer`, so a worse network is tried.
    fn passed_over(&self, _peer: &str, _transport: &str, _cause: &Fault) {}

    /// A poll took something that a sleeping thread may have been waiting for.
    fn moved(&self);
}

struct Lane {
    opened: Opened,
    bytes_sent: u64,
    /// Whether it has taken a frame since it was last polled or flushed.
    may_hold: bool,
    /// Whether it has carried anything. An unused lane is seldom polled, so that it does not slow
    /// the others.
    is_used: bool,
}

impl Lane {
    fn remote_memory(&mut self) -> Option<(&'static str, &mut dyn RemoteMemory)> {
        Some((self.opened.transport, self.opened.network.remote_memory()?))
    }
}

/// Counts the bytes, for a network that has [`Bulk`].
#[expect(unsafe_code, reason = "the caller's promises are passed on unchanged")]
impl Bulk for Lane {
    unsafe fn expect(
        &mut self,
        from: Peer,
        into: *mut u8,
        len: usize,
        body_id: BodyId,
    ) -> Option<Cookie> {
        // SAFETY: the caller guarantees the same.
        unsafe { (self.opened.network.bulk()?).expect(from, into, len, body_id) }
    }

    unsafe fn supply(
        &mut self,
        to: Peer,
        cookie: Cookie,
        body: *const u8,
        len: usize,
        body_id: BodyId,
    ) {
        self.bytes_sent += len as u64;
        if let Some(bulk) = self.opened.network.bulk() {
            // SAFETY: the caller guarantees the same.
            unsafe { bulk.supply(to, cookie, body, len, body_id) }
        }
    }
}

/// How a peer is reached.
#[derive(Clone, Copy, Default)]
struct Route {
    /// An index into [`Networks::lanes`], once it has been chosen.
    lane: Option<u8>,
    /// The number of the peer's [`Batch`], while it is in [`Networks::unflushed`].
    batch: Option<u32>,
}

/// The frames for one peer that may still be in this process.
#[derive(Clone, Copy)]
pub struct Batch {
    /// Where they go.
    pub peer: Peer,
    /// Frames that are sent after these have left get another number. The numbers wrap.
    pub number: u32,
    /// Whether the peer is [blocked](crate::Network::is_blocked).
    pub is_blocked: bool,
}

fn next_number(last: &mut u32) -> u32 {
    *last = last.wrapping_add(1);
    *last
}

/// Sends each peer's frames by the best network that both ends have.
pub struct Networks {
    lanes: Vec<Lane>,
    /// By peer.
    routes: Vec<Route>,
    /// The peers whose frames may still be in this process, each with its lane.
    unflushed: Vec<(Peer, u8)>,
    last_batch: u32,
    peers: Peers,
    observer: Box<dyn Observer>,
    fault: Option<Fault>,
    empty_polls: u32,
    polls_to_skip: u32,
    /// How many polls have skipped the unused lanes since the last that included them.
    narrow_looks: u32,
}

impl Networks {
    /// Starts the `opened` networks of peer `me`. Every card must be in `directory` by now.
    pub fn start(
        opened: Vec<Opened>,
        directory: Arc<dyn Directory>,
        me: Peer,
        observer: Box<dyn Observer>,
    ) -> Result<Self, Fault> {
        let lane = |mut opened: Opened| {
            opened.network.start()?;
            Ok(Lane {
                opened,
                bytes_sent: 0,
                may_hold: false,
                is_used: false,
            })
        };
        let usable = opened.into_iter().take(u8::MAX.into());
        Ok(Self {
            lanes: usable.map(lane).collect::<Result<_, Fault>>()?,
            routes: Vec::new(),
            unflushed: Vec::new(),
            last_batch: 0,
            peers: Peers::new(directory, "", me),
            observer,
            fault: None,
            empty_polls: 0,
            polls_to_skip: 0,
            narrow_looks: 0,
        })
    }

    #[inline]
    fn lane(&mut self, to: Peer) -> Option<&mut Lane> {
        (self.empty_polls, self.polls_to_skip) = (0, 0);
        let known = self.routes.get(to).and_then(|route| route.lane);
        let route = known.or_else(|| self.choose(to).map_err(|it| self.fault = Some(it)).ok())?;
        Some(&mut self.lanes[usize::from(route)])
    }

    #[cold]
    fn choose(&mut self, to: Peer) -> Result<u8, Fault> {
        let (name, mut candidates) = (self.peers.describe(to), self.shared_lanes(to)?.into_iter());
        let route = loop {
            let route = candidates
                .next()
                .expect("the last one's failure is returned");
            let Opened { transport, network } = &mut self.lanes[route].opened;
            match network.connect(to) {
                Ok(()) => break route,
                Err(cause) if candidates.len() == 0 => return Err(cause),
                Err(cause) => self.observer.passed_over(&name, transport, &cause),
            }
        };
        (self.observer).chose(&name, self.lanes[route].opened.transport);
        self.lanes[route].is_used = true;
        (self.routes).resize(self.routes.len().max(to + 1), Route::default());
        Ok(*self.routes[to].lane.insert(route as u8))
    }

    /// The lanes that a peer has too, best first. There is at least one.
    fn shared_lanes(&self, to: Peer) -> Result<Vec<usize>, Fault> {
        let (peers, me) = (&self.peers, self.peers.me());
        let (mine, theirs) = (peers.card(me)?, peers.card(to)?);
        // The two ends may rank their interfaces differently, so both use the order of the one with
        // the lower name.
        let [leader, follower] = if peers.name(me) < peers.name(to) {
            [&mine, &theirs]
        } else {
            [&theirs, &mine]
        };
        let lane_of = |address: &Address| {
            follower.address(&address.transport, &address.label)?;
            self.lanes.iter().position(|Lane { opened, .. }| {
                address.transport == opened.transport && address.label == opened.network.label()
            })
        };
        let lanes = Vec::from_iter(leader.addresses.iter().filter_map(lane_of));
        Some(lanes).filter(|it| !it.is_empty()).ok_or_else(|| {
            format!(
                "{} has {} and {} has {}, so there is no link between them; \
                 give both the same {INCLUDE} and {EXCLUDE}, with a transport such as tcp",
                peers.describe(me),
                mine.transports(),
                peers.describe(to),
                theirs.transports(),
            )
            .into()
        })
    }

    /// As [`Network::can_forget`](crate::Network::can_forget), of the network that reaches `peer`.
    pub fn can_forget(&mut self, peer: Peer) -> bool {
        let chosen = self.routes.get(peer).and_then(|route| route.lane);
        let lane = chosen
            .map(usize::from)
            .or_else(|| Some(self.shared_lanes(peer).ok()?[0]));
        lane.is_none_or(|lane| self.lanes[lane].opened.network.can_forget(peer))
    }

    pub(crate) fn forget(&mut self, peer: Peer) {
        // The peer's card has gone, so its lane is unknown. Tell them all: the others have nothing
        // to drop.
        for lane in &mut self.lanes {
            lane.opened.network.forget(peer);
        }
        if let Some(route) = self.routes.get_mut(peer)
            && std::mem::take(route).batch.is_some()
        {
            self.unflushed.retain(|&(other, _)| other != peer);
        }
    }

    #[inline(never)]
    pub(crate) fn try_send(&mut self, to: Peer, head: &[u8], body: &[u8]) -> Sent {
        let Some(lane) = self.lane(to) else {
            return Sent::Busy;
        };
        let sent = lane.opened.network.try_send(to, head, body);
        if let Sent::Took(len) = sent {
            lane.bytes_sent += len as u64;
            lane.may_hold = true;
            let route = &mut self.routes[to];
            if route.batch.is_none() {
                route.batch = Some(next_number(&mut self.last_batch));
                self.unflushed.extend(route.lane.map(|lane| (to, lane)));
            }
        }
        sent
    }

    #[inline(never)]
    pub(crate) fn is_blocked(&mut self, to: Peer) -> bool {
        let lane = self.routes.get(to).and_then(|route| route.lane);
        lane.is_some_and(|lane| self.lanes[usize::from(lane)].opened.network.is_blocked(to))
    }

    #[inline(never)]
    pub(crate) fn has_room(&mut self, to: Peer, len: usize) -> bool {
        (self.lane(to)).is_some_and(|lane| lane.opened.network.has_room(to, len))
    }

    #[inline(never)]
    pub(crate) fn bulk(&mut self, peer: Peer) -> Option<&mut dyn Bulk> {
        let lane = self.lane(peer)?;
        lane.opened.network.bulk().is_some().then_some(lane)
    }

    /// The best network that has [`RemoteMemory`], and the name of its transport.
    pub fn remote_memory(&mut self) -> Option<(&'static str, &mut dyn RemoteMemory)> {
        self.lanes.iter_mut().find_map(Lane::remote_memory)
    }

    /// The same, of the network that reaches `peer`.
    pub fn remote_memory_of(
        &mut self,
        peer: Peer,
    ) -> Option<(&'static str, &mut dyn RemoteMemory)> {
        self.lane(peer)?.remote_memory()
    }

    /// With `may_skip`, the caller also polls another link, so quiet networks may be polled less
    /// often.
    #[inline(never)]
    pub(crate) fn poll(&mut self, sink: &mut dyn Sink, may_skip: bool) -> Result<bool, Fault> {
        if self.polls_to_skip > 0 {
            self.polls_to_skip -= 1;
            return Ok(false);
        }
        self.fault.take().map_or(Ok(()), Err)?;
        let mut any = false;
        let is_wide = self.narrow_looks == 0;
        self.narrow_looks = (self.narrow_looks + 1) % POLLS_PER_LOOK;
        for (index, lane) in self.lanes.iter_mut().enumerate() {
            if index == 0 || lane.is_used || is_wide {
                lane.may_hold = false;
                let moved = lane.opened.network.poll(sink)?;
                lane.is_used |= moved;
                any |= moved;
            }
        }
        if any {
            self.empty_polls = 0;
            self.observer.moved();
        } else if self.empty_polls < QUIET_AFTER {
            self.empty_polls += 1;
        } else if may_skip {
            self.polls_to_skip = POLLS_PER_LOOK - 1;
        }
        Ok(any)
    }

    /// Makes sure that the next poll looks at the networks.
    #[inline]
    pub fn hurry(&mut self) {
        self.polls_to_skip = 0;
    }

    /// Sends any frames that were held back for batching.
    pub fn flush(&mut self) {
        for lane in &mut self.lanes {
            if std::mem::take(&mut lane.may_hold) {
                lane.opened.network.flush();
            }
        }
    }

    /// The number of the [`Batch`] for `peer`, if frames for it may still be in this process.
    #[inline]
    pub fn batch(&self, peer: Peer) -> Option<u32> {
        self.routes.get(peer)?.batch
    }

    /// Flushes, and says whether the `chosen` batches have left this process, as
    /// [`Network::is_flushed`](crate::Network::is_flushed) defines that.
    pub fn try_flush(&mut self, chosen: impl Fn(Batch) -> bool) -> bool {
        self.flush();
        let mut is_done = true;
        self.unflushed.retain(|&(peer, lane)| {
            let network = &mut self.lanes[usize::from(lane)].opened.network;
            let (batch, is_blocked) = (&mut self.routes[peer].batch, network.is_blocked(peer));
            if network.is_flushed(peer) {
                // `is_flushed` ignores a frame while it is blocked, so that frame starts a batch.
                *batch = is_blocked.then(|| next_number(&mut self.last_batch));
            } else if let Some(number) = *batch {
                is_done &= !chosen(Batch {
                    peer,
                    number,
                    is_blocked,
                });
            }
            batch.is_some()
        });
        is_done
    }

    /// Arms each network before a sleep.
    pub fn arm(&mut self) -> impl Iterator<Item = Result<Wake, Fault>> {
        self.hurry();
        self.narrow_looks = 0;
        let fault = self.fault.take().map(Err);
        (fault.into_iter()).chain(self.lanes.iter_mut().map(|lane| lane.opened.network.arm()))
    }

    /// The name of each network's transport, and the bytes of the bodies that it has taken.
    pub fn traffic(&self) -> impl Iterator<Item = (&'static str, u64)> {
        (self.lanes.iter()).map(|lane| (lane.opened.transport, lane.bytes_sent))
    }

    /// Leaks the networks of all other transports than these, and never calls them again.
    pub fn abandon_all_but(&mut self, transports: &[&str]) {
        let is_other = |lane: &mut Lane| !transports.contains(&lane.opened.transport);
        self.lanes
            .extract_if(.., is_other)
            .for_each(std::mem::forget);
    }

    /// Closes each network.
    pub fn close(self) -> Result<(), Fault> {
        (self.lanes.into_iter()).try_for_each(|mut lane| lane.opened.network.close())
    }
}
