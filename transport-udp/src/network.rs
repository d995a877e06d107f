//! The transport that carries MPI's frames.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::{Duration, Instant};

use mio::net::TcpListener;
use oxmpi_sys::interfaces::{self, Interface};
use oxmpi_sys::progress::{self, Registration};
use oxmpi_sys::sentinel;
use oxmpi_sys::timer::Timer;
use oxmpi_transport::{
    Component, Discard, Fault, LONGEST_HOLD, MAX_HEAD, Network, Peer, Peers, Sent, Setup, Sink,
    Wake,
};
use socket2::Type;

use crate::background::Shared;
use crate::liveness_monitor::{LivenessMonitor, Orders};
use crate::socket::{self, Socket};
use crate::station::{Loss, Station};

pub const NAME: &str = "udp";

/// The most IP addresses that a card gives.
const MAX_ADDRESSES: usize = 16;

/// How many port numbers are tried for one that is free for both TCP and UDP.
const PORT_TRIES: usize = 100;

/// While closing, the longest time for which a peer that the liveness monitor has found dead can go
/// unnoticed.
const CLOSING_NAP: Duration = Duration::from_millis(50);

/// The component named `udp`. It declines unless it was asked for by name.
#[derive(Clone, Copy, Debug, Default)]
pub struct Udp;

impl Component for Udp {
    fn name(&self) -> &'static str {
        NAME
    }

    fn priority(&self) -> u32 {
        10
    }

    fn open(&self, setup: &Setup) -> Result<Vec<Box<dyn Network>>, Fault> {
        if !setup.is_named {
            return Err("it is used only when asked for by name".into());
        }
        Ok(vec![Box::new(UdpNetwork::open(setup)?)])
    }
}

/// What goes on a card: the secret, the port, and the IP addresses.
type Address = (u64, u16, Vec<IpAddr>);

/// Looks up where a peer may be reached.
#[derive(Clone)]
pub struct Finder {
    peers: Peers,
    interfaces: Vec<Interface>,
    bound: IpAddr,
}

impl Finder {
    /// The secret of `peer`, and those of its addresses that there is a route to, best first.
    pub fn find(&self, peer: Peer) -> Result<(u64, Vec<SocketAddr>), Fault> {
        let address = postcard::from_bytes::<Address>(&self.peers.address(peer, "")?);
        let (key, port, mut ips) =
            address.map_err(|_| self.peers.lost(peer, "its address is damaged"))?;
        ips.truncate(MAX_ADDRESSES);
        let is_dual_stack = self.bound == Ipv6Addr::UNSPECIFIED;
        let is_intra_node = self.peers.is_intra_node(peer);
        let candidates = interfaces::worth_trying(&self.interfaces, &ips, is_intra_node);
        let addresses: Vec<_> = (candidates.into_iter())
            .filter(|ip| is_dual_stack || ip.is_ipv4() == self.bound.is_ipv4())
            .map(|ip| SocketAddr::new(ip, port))
            .filter(|&address| socket::longest_datagram(address).is_some())
            .collect();
        if addresses.is_empty() {
            let cause = format!("there is no route to any of {ips:?}");
            return Err(self.peers.lost(peer, cause));
        }
        Ok((key, addresses))
    }
}

/// Binds the TCP listener for liveness checks and the UDP socket to the same port number.
fn bind(ip: IpAddr) -> io::Result<(TcpListener, Socket)> {
    let both = || -> io::Result<_> {
        let listener = socket::bind(SocketAddr::new(ip, 0), Type::STREAM)?;
        listener.listen(i32::MAX)?;
        let listener = TcpListener::from_std(listener.into());
        let socket = Socket::bind(listener.local_addr()?)?;
        Ok((listener, socket))
    };
    for _ in 0..PORT_TRIES {
        match both() {
            Err(error) if error.kind() == ErrorKind::AddrInUse => {}
            outcome => return outcome,
        }
    }
    Err(ErrorKind::AddrInUse.into())
}

/// The interfaces to use, and the address to bind to.
fn choose_interfaces(setup: &Setup) -> io::Result<(Vec<Interface>, IpAddr)> {
    let named = setup.interface.as_deref().filter(|_| !setup.is_confined);
    let mut all = interfaces::list(named)?;
    all.retain(|it| !setup.is_confined || it.address.is_loopback());
    let best = all
        .first()
        .ok_or_else(|| io::Error::other("the loopback interface is down"))?;
    let bound = if setup.is_confined || named.is_some() {
        best.address
    } else if all
        .iter()
        .any(|it| it.address.is_ipv6() && !it.address.is_loopback())
    {
        return Ok((all, Ipv6Addr::UNSPECIFIED.into()));
    } else {
        Ipv4Addr::UNSPECIFIED.into()
    };
    all.retain(|it| it.address == bound || bound.is_unspecified() && it.address.is_ipv4());
    Ok((all, bound))
}

pub struct UdpNetwork {
    pub shared: Arc<Shared>,
    finder: Finder,
    address: Address,
    orders: Orders,
    /// Until the network starts.
    liveness_monitor: Option<LivenessMonitor>,
    /// The liveness monitor's source, and then the socket's.
    sources: Vec<Registration>,
    /// Sends the frames that the program has left held.
    timer: Timer,
    /// A failure to look a peer up.
    fault: Option<Fault>,
}

impl UdpNetwork {
    pub fn open(setup: &Setup) -> Result<Self, Fault> {
        sentinel::allow_descriptors(setup.ranks)?;
        let (interfaces, bound) = choose_interfaces(setup)?;
        let (listener, socket) =
            bind(bound).map_err(|error| format!("cannot bind to {bound}: {error}"))?;
        let ips = interfaces.iter().take(MAX_ADDRESSES).map(|it| it.address);
        let address = (
            getrandom::u64()?,
            listener.local_addr()?.port(),
            ips.collect(),
        );
        let finder = Finder {
            peers: setup.peers.clone(),
            interfaces,
            bound,
        };
        let (liveness_monitor, orders) =
            LivenessMonitor::new(listener, finder.clone(), setup.timeout)?;
        // The kernel charges about twice a datagram's length to the buffer.
        let (window, socket) = (socket.buffer()? / 2, Arc::new(socket));
        let station = Station::new(
            socket.clone(),
            setup.peers.clone(),
            address.0,
            window,
            orders.clone(),
        );
        let shared = Arc::new(Shared::new(station, socket)?);
        let flushed = shared.clone();
        Ok(Self {
            timer: Timer::start(move || flushed.call(|state| state.station.flush()))?,
            shared,
            finder,
            address,
            orders,
            liveness_monitor: Some(liveness_monitor),
            sources: Vec::new(),
            fault: None,
        })
    }

    /// Reading a card may wait for the launcher, so it is done without the lock.
    #[cold]
    fn meet(&self, peer: Peer) -> Result<(), Fault> {
        let (key, addresses) = self.finder.find(peer)?;
        self.shared
            .call(|state| state.station.meet(peer, key, addresses[0]));
        Ok(())
    }

    fn report(&mut self, loss: Option<Loss>) -> Result<(), Fault> {
        let lost = || loss.map(|(peer, cause)| self.finder.peers.lost(peer, cause));
        self.fault.take().or_else(lost).map_or(Ok(()), Err)
    }
}

impl Network for UdpNetwork {
    fn address(&self) -> Vec<u8> {
        postcard::to_stdvec(&self.address).expect("any address can be encoded")
    }

    fn start(&mut self) -> Result<(), Fault> {
        let mut liveness_monitor = self
            .liveness_monitor
            .take()
            .ok_or("the udp link has been started already")?;
        self.shared.call(|state| state.station.start());
        let failed = |error| format!("cannot start the progress thread for the udp link: {error}");
        let (shared, monitored) = (self.shared.clone(), self.shared.clone());
        self.sources = vec![
            progress::register(&self.orders.waker, move |_| {
                liveness_monitor.poll(&monitored)
            })
            .map_err(failed)?,
            progress::register(&self.shared.waker, move |_| shared.poll()).map_err(failed)?,
        ];
        Ok(())
    }

    fn try_send(&mut self, to: Peer, head: &[u8], body: &[u8]) -> Sent {
        assert!(head.len() <= MAX_HEAD);
        while self.fault.is_none() {
            let sent = self.shared.call(|state| {
                let sent = state.sending().send(to, head, body);
                if !state.station.held.is_empty() {
                    self.timer.set(LONGEST_HOLD);
                }
                sent
            });
            match sent {
                Some(sent) => return sent,
                None => self.fault = self.meet(to).err(),
            }
        }
        Sent::Busy
    }

    fn has_room(&mut self, to: Peer, len: usize) -> bool {
        self.fault.is_none() && self.shared.call(|state| state.station.has_room(to, len))
    }

    fn is_blocked(&mut self, to: Peer) -> bool {
        self.shared.call(|state| state.station.is_blocked(to))
    }

    fn is_flushed(&mut self, to: Peer) -> bool {
        self.shared.call(|state| state.station.is_flushed(to))
    }

    fn can_forget(&mut self, peer: Peer) -> bool {
        self.shared.call(|state| state.station.can_forget(peer))
    }

    fn forget(&mut self, peer: Peer) {
        self.shared.call(|state| state.station.forget(peer));
    }

    fn flush(&mut self) {
        self.shared.call(|state| state.station.flush());
        self.timer.cancel();
    }

    fn poll(&mut self, sink: &mut dyn Sink) -> Result<bool, Fault> {
        let (any, loss) = self
            .shared
            .call(|state| (state.poll(sink), state.station.loss().cloned()));
        self.timer.cancel();
        self.report(loss).map(|()| any)
    }

    fn arm(&mut self) -> Result<Wake, Fault> {
        Ok(match self.shared.arm().filter(|_| self.fault.is_none()) {
            None => Wake::Now,
            readable => Wake::When {
                readable,
                within: None,
            },
        })
    }

    fn close(&mut self) -> Result<(), Fault> {
        self.sources.truncate(1);
        self.shared.call(|state| state.station.close());
        let loss = loop {
            let (is_closed, loss, deadline) = self.shared.call(|state| {
                state.poll(&mut Discard);
                let station = &state.station;
                (
                    station.is_closed(),
                    station.loss().cloned(),
                    station.deadline,
                )
            });
            if is_closed || loss.is_some() {
                break loss;
            }
            let limit = deadline.map_or(CLOSING_NAP, |due| due - Instant::now());
            self.shared.wait(limit.min(CLOSING_NAP));
        };
        self.sources.clear();
        self.report(loss)
    }
}
