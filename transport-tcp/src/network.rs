//! The part that runs on the program's thread: sending, polling and closing.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, Shutdown, SocketAddr, TcpListener};
use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout};
use nix::sys::eventfd::{EfdFlags, EventFd};
use oxmpi_sys::progress::{self, Registration};
use oxmpi_sys::timer::Timer;
use oxmpi_sys::{interfaces, sentinel};
use oxmpi_transport::{
    Discard, Fault, LONGEST_HOLD, MAX_HEAD, Network, Peer, Sent, Setup, Sink, UNCUT, Wake,
};

use crate::background::Background;
use crate::reader::{Outcome, STAGING};
use crate::state::{Connection, Shared, SocketState, State};
use crate::wire::{self, Address, GOODBYE, MAX_BODY};

/// An outbox is written once it holds this much.
const BATCH: usize = 32 << 10;
/// A longer body is written straight from the caller's buffer.
const COPIED_UP_TO: usize = 8 << 10;
/// The limit while a connection is being opened. It is higher so that a first message need not wait
/// for a poll.
const COPIED_AT_FIRST: usize = 64 << 10;
/// More than the kernel sends as one packet.
const LONG_BURST: usize = 64 << 10;
/// Up to this many connections are polled by reading each, which is quicker than asking epoll first.
const READ_WITHOUT_EPOLL: usize = 2;
/// After a read of more than this, epoll is asked first anyway. The kernel acknowledges that much
/// data at once, and leaves that work to a reader that holds the socket's lock.
const SEGMENT: usize = 1400;
const READS_PER_POLL: usize = 8;
/// A published address lists at most this many of the host's IP addresses: the best few, and
/// loopback.
const MOST_IPS: usize = 8;
/// The progress thread takes over a full socket once the program has not tried it for this long.
const LONGEST_BLOCKED: Duration = Duration::from_millis(1);
const NEWS: u64 = u64::MAX;

pub struct TcpNetwork {
    /// Has the source write what the program has left in the outboxes.
    timer: Timer,
    source: Option<Registration>,
    /// The source, until the network starts. It may not read the directory before that.
    background: Option<Background>,
    shared: Arc<Shared>,
    staging: Box<[u8]>,
    /// The peers with a socket. The first `watched` are in `epoll`, which slows their senders a little.
    open: Vec<Peer>,
    watched: usize,
    epoll: Epoll,
    flushes: u64,
    last_read: usize,
}

/// Writes from each outbox, and says whether that made room where there was none.
#[inline]
fn flush(state: &mut State, timer: &mut Timer) -> bool {
    let has_made_room = state.flush();
    timer.cancel();
    if !state.unsent.is_empty() {
        timer.set(LONGEST_BLOCKED);
    }
    has_made_room
}

fn listen(ips: &[IpAddr]) -> io::Result<TcpListener> {
    let ip = match ips {
        [only] => *only,
        _ if ips.iter().any(IpAddr::is_ipv6) => Ipv6Addr::UNSPECIFIED.into(),
        _ => Ipv4Addr::UNSPECIFIED.into(),
    };
    let address = SocketAddr::new(ip, 0);
    let socket = oxmpi_sys::namespace::tcp_socket(address)?;
    if ip.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    socket.bind(&address.into())?;
    socket.listen(i32::MAX)?;
    Ok(socket.into())
}

impl TcpNetwork {
    pub fn open(setup: &Setup) -> Result<Self, Fault> {
        let named = if setup.is_confined {
            Some("lo")
        } else {
            setup.interface.as_deref()
        };
        let interfaces = interfaces::list(None)?;
        let mut ips: Vec<_> = match named {
            Some(_) => vec![interfaces::list(named)?[0].address],
            None => interfaces.iter().map(|it| it.address).collect(),
        };
        let loopback = ips.iter().copied().find(IpAddr::is_loopback);
        ips.retain(|ip| !ip.is_loopback());
        ips.truncate(MOST_IPS);
        ips.extend(loopback);
        sentinel::allow_descriptors(setup.ranks)?;
        let listener = listen(&ips).map_err(|cause| format!("cannot listen: {cause}"))?;
        let mut secrets = [[0; 16]; 2];
        getrandom::fill(secrets.as_flattened_mut())?;
        let [key, reply] = secrets;
        let port = listener.local_addr()?.port();

        let shared = Arc::new(Shared {
            state: Default::default(),
            peers: setup.peers.clone(),
            address: Address {
                port,
                key,
                reply,
                ips,
            },
            timeout: setup.timeout,
            waker: Default::default(),
            is_flush_due: Default::default(),
            news: EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK)?,
        });
        let epoll = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?;
        epoll.add(&shared.news, EpollEvent::new(EpollFlags::EPOLLIN, NEWS))?;
        let flushed = shared.clone();
        Ok(Self {
            timer: Timer::start(move || {
                flushed.is_flush_due.store(true, Relaxed);
                flushed.waker.wake();
            })?,
            source: None,
            background: Some(Background::new(shared.clone(), listener, interfaces)?),
            shared,
            staging: vec![0; STAGING].into(),
            open: Vec::new(),
            watched: 0,
            epoll,
            flushes: 0,
            last_read: 0,
        })
    }

    #[cold]
    fn call(&self, to: Peer, state: &mut State) {
        let peers = &self.shared.peers;
        let address = peers.address(to, "");
        match address.and_then(|bytes| Address::decode(&bytes)) {
            Ok(address) => state.to_call.push((to, address)),
            Err(cause) => state.fault = Some(peers.lost(to, cause)),
        }
        state.connections.insert(to, Connection::default());
        self.shared.waker.wake();
    }

    /// Whether the connection to `to` would take a body of `len` bytes. It starts connecting if
    /// there is none.
    #[inline]
    fn accepts(&self, to: Peer, len: usize, state: &mut State) -> bool {
        let Some(connection) = state.connections.get(&to) else {
            self.call(to, state);
            return len <= COPIED_AT_FIRST;
        };
        match connection.line {
            SocketState::Pending => len <= COPIED_AT_FIRST && connection.outbox.len() < BATCH,
            _ => !connection.is_blocked,
        }
    }

    fn watch_all(&mut self, state: &State) -> nix::Result<()> {
        for &peer in &self.open[self.watched..] {
            if let Some(stream) = state.stream(peer) {
                (self.epoll).add(stream, EpollEvent::new(EpollFlags::EPOLLIN, peer as u64))?;
            }
            self.watched += 1;
        }
        Ok(())
    }

    /// Says whether anything came.
    fn read(&mut self, from: Peer, state: &mut State, sink: &mut dyn Sink) -> Result<bool, Fault> {
        let Some(connection) = state.connections.get_mut(&from) else {
            return Ok(false);
        };
        let Some(stream) = connection.line.stream() else {
            return Ok(false);
        };
        let mut reads = 0;
        let end = loop {
            match connection
                .reader
                .read(stream, &mut self.staging, from, sink)
            {
                Ok(Outcome::Nothing) => return Ok(reads > 0),
                Ok(Outcome::Again) if reads < READS_PER_POLL => reads += 1,
                Ok(Outcome::Again | Outcome::Enough) => {
                    self.last_read = connection.reader.last_len;
                    return Ok(true);
                }
                Ok(Outcome::Goodbye) => break Ok(true),
                // A peer that has had our goodbye just closes.
                Err(_) if connection.has_said_goodbye && connection.outbox.is_empty() => {
                    break Ok(true);
                }
                Err(_) if self.shared.peers.has_parted(from) => break Ok(true),
                Err(error) => match &connection.line {
                    SocketState::Unwritable(_, first) => {
                        break Err(self.shared.peers.lost(from, first));
                    }
                    _ => break Err(self.shared.peers.lost(from, error)),
                },
            }
        };
        if let Some(at) = self.open.iter().position(|&peer| peer == from) {
            self.open.remove(at);
            if at < self.watched {
                // Closing the socket would not remove it from epoll while a forked child holds a
                // copy.
                self.epoll.delete(stream)?;
                self.watched -= 1;
            }
        }
        state.close_line(from);
        end
    }

    /// Sends a goodbye on each connection. Returns whether all that was sent has been acknowledged.
    fn wind_down(&mut self) -> bool {
        let state = &mut *self.shared.state.lock();
        let mut is_done = true;
        for (&peer, connection) in &mut state.connections {
            match &connection.line {
                SocketState::Closed => {}
                // With nothing queued, the peer may be connecting to us, and would be refused.
                SocketState::Pending => is_done &= connection.outbox.is_empty(),
                SocketState::Unwritable(..) => is_done = false,
                SocketState::Open(_) if !connection.has_said_goodbye => {
                    connection.has_said_goodbye = true;
                    connection
                        .outbox
                        .keep([&GOODBYE, &[], &[]], &mut state.spares);
                    state.unsent.push(peer);
                    is_done = false;
                }
                SocketState::Open(_) if !connection.outbox.is_empty() => is_done = false,
                SocketState::Open(stream) => {
                    // Closing sooner, with bytes unread, would reset the connection and lose our
                    // data.
                    is_done &= sentinel::unacknowledged(stream).is_ok_and(|bytes| bytes <= 1);
                    // This FIN is the one unacknowledged byte that is allowed above. A second
                    // shutdown fails, harmlessly.
                    let _ = stream.shutdown(Shutdown::Write);
                }
            }
        }
        state.flush();
        is_done
    }
}

impl Network for TcpNetwork {
    fn address(&self) -> Vec<u8> {
        self.shared.address.encode()
    }

    fn start(&mut self) -> Result<(), Fault> {
        let mut background =
            (self.background.take()).ok_or("the network has been started already")?;
        self.source = Some(progress::register(&self.shared.waker, move |_| {
            background.poll()
        })?);
        Ok(())
    }

    fn try_send(&mut self, to: Peer, head: &[u8], body: &[u8]) -> Sent {
        assert!(head.len() <= MAX_HEAD);
        let body = &body[..body.len().min(MAX_BODY)];
        let state = &mut *self.shared.state.lock();
        if !self.accepts(to, body.len(), state) {
            return Sent::Busy;
        }
        let Some(connection) = state.connections.get_mut(&to) else {
            return Sent::Busy;
        };
        let copied_up_to = match connection.line {
            SocketState::Pending => COPIED_AT_FIRST,
            SocketState::Open(_) => COPIED_UP_TO,
            SocketState::Closed | SocketState::Unwritable(..) => return Sent::Took(body.len()),
        };
        let (copied, direct) = match body.len() <= copied_up_to {
            true => (body, &[][..]),
            false => (&[][..], body),
        };
        let mark = wire::mark(head.len(), body.len());
        connection
            .outbox
            .keep([&mark, head, copied], &mut state.spares);

        if !connection.is_unpaced {
            let goes_on = connection.bursts.goes_on(self.flushes);
            connection.burst = body.len() + if goes_on { connection.burst } else { 0 };
            if connection.burst > LONG_BURST {
                connection.expect_long_bursts();
            }
        }
        let may_hold = direct.is_empty() && connection.outbox.len() < BATCH;
        if !(may_hold && connection.bursts.holds(self.flushes, Instant::now)) {
            connection.write(direct, &mut state.spares);
            connection.bursts.note_write(self.flushes, Instant::now());
        }
        connection.blocked_frame = match connection.is_blocked && body.len() > UNCUT {
            true => mark.len() + head.len() + body.len(),
            false => 0,
        };

        if !connection.outbox.is_empty() {
            if !std::mem::replace(&mut connection.is_listed, true) {
                state.unsent.push(to);
            }
            self.timer.set(match connection.is_blocked {
                true => LONGEST_BLOCKED,
                false => LONGEST_HOLD,
            });
        }
        if !std::mem::replace(&mut state.is_looking, true) {
            self.shared.waker.wake();
        }
        Sent::Took(body.len())
    }

    fn has_room(&mut self, to: Peer, len: usize) -> bool {
        self.accepts(to, len, &mut self.shared.state.lock())
    }

    fn is_blocked(&mut self, to: Peer) -> bool {
        (self.shared.state.lock().connections.get(&to)).is_some_and(|it| it.is_blocked)
    }

    fn is_flushed(&mut self, to: Peer) -> bool {
        let state = self.shared.state.lock();
        (state.connections.get(&to)).is_none_or(|it| it.outbox.len() <= it.blocked_frame)
    }

    fn flush(&mut self) {
        self.flushes += 1;
        if flush(&mut self.shared.state.lock(), &mut self.timer) {
            // Another thread may be asleep, waiting for that room.
            self.shared.announce();
        }
    }

    fn poll(&mut self, sink: &mut dyn Sink) -> Result<bool, Fault> {
        let shared = self.shared.clone();
        let state = &mut *shared.state.lock();
        state.fault.take().map_or(Ok(()), Err)?;
        self.flushes += 1;
        let mut any = !state.opened.is_empty() | flush(state, &mut self.timer);
        self.open.append(&mut state.opened);
        if self.open.len() <= READ_WITHOUT_EPOLL && self.last_read <= SEGMENT {
            for at in (0..self.open.len()).rev() {
                any |= self.read(self.open[at], state, sink)?;
            }
            return Ok(any);
        }
        self.watch_all(state)?;
        let mut events = [EpollEvent::empty(); 32];
        let ready = self
            .epoll
            .wait(&mut events, EpollTimeout::ZERO)
            .unwrap_or(0);
        for event in &events[..ready] {
            any |= match event.data() {
                NEWS => shared.news.read().is_ok(),
                from => self.read(from as Peer, state, sink)?,
            };
        }
        Ok(any)
    }

    fn can_forget(&mut self, peer: Peer) -> bool {
        let state = &mut *self.shared.state.lock();
        let Some(connection) = state.connections.get(&peer) else {
            return true;
        };
        if matches!(connection.line, SocketState::Closed) && !connection.is_released {
            state.to_release.push(peer);
            self.shared.waker.wake();
        }
        connection.is_released
    }

    fn forget(&mut self, peer: Peer) {
        self.shared.state.lock().connections.remove(&peer);
    }

    fn arm(&mut self) -> Result<Wake, Fault> {
        let shared = self.shared.clone();
        let has_news = shared.news.read().is_ok();
        let state = &mut *shared.state.lock();
        state.fault.take().map_or(Ok(()), Err)?;
        self.watch_all(state)?;
        if flush(state, &mut self.timer) || has_news || !state.opened.is_empty() {
            return Ok(Wake::Now);
        }
        Ok(Wake::When {
            readable: Some(self.epoll.0.as_raw_fd()),
            within: None,
        })
    }

    fn close(&mut self) -> Result<(), Fault> {
        // No event signals an acknowledgement, so poll for it, at growing intervals.
        let mut milliseconds = 1u8;
        while !self.wind_down() {
            if !self.poll(&mut Discard)? && self.arm()? != Wake::Now {
                let _ = self.epoll.wait(&mut [EpollEvent::empty()], milliseconds);
                milliseconds = milliseconds.saturating_add(1);
            }
        }
        Ok(())
    }
}
