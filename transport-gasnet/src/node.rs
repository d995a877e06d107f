//! This process's one GASNet, and the thread that calls it.
//!
//! GASNet resends and answers only while it is polled, its sends may block, and a SEQ build allows
//! one thread. So unless the application started it, a thread of ours makes every call.

use std::ffi::c_int;
use std::io::Write;
use std::os::fd::{AsRawFd, RawFd};
use std::sync::{OnceLock, mpsc};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use nix::sys::eventfd::{EfdFlags, EventFd};
use oxmpi_env::{process, settings};
use oxmpi_transport::Fault;
use oxmpi_transport_tagged::CallError;
use parking_lot::{Mutex, MutexGuard};

use crate::channel::{Channel, PACKET, SHORTEST_PACKET};
use crate::exchange::{Mailbox, gather};
use crate::packet::{Handler, Rank};
use crate::shim::{Message, Shim, Token};

/// GASNet has nothing to sleep on. It is polled without rest for this long after anything moves.
const ALERT: Duration = Duration::from_millis(1);
pub const LONGEST_NAP: Duration = Duration::from_millis(2);

/// How long the thread is given to end the job, before the process just exits.
const EXIT_PATIENCE: Duration = Duration::from_secs(5);

static SHARED: OnceLock<Shared> = OnceLock::new();
static NODE: OnceLock<Result<Node, String>> = OnceLock::new();

/// What handlers use. They may run before there is a [`Node`].
struct Shared {
    shim: Shim,
    /// Never held across a call of GASNet, which may run handlers.
    state: Mutex<State>,
    bell: EventFd,
}

#[derive(Default)]
pub struct State {
    pub channel: Channel,
    pub mailbox: Mailbox,
    /// The first failure. Nothing moves after it.
    pub fault: Option<String>,
    /// Whether MPI has been finalized, so that an exit is no failure.
    pub is_finished: bool,
    has_arrivals: bool,
    is_armed: bool,
    /// Whether a thread is giving GASNet packets that it has taken from the channel.
    is_sending: bool,
    /// Whether the program waits for those to go, and whether some have gone since it did.
    is_flush_awaited: bool,
    has_flushed: bool,
    exit_status: Option<c_int>,
}

impl State {
    pub fn check(&self) -> Result<(), Fault> {
        self.fault.as_deref().map_or(Ok(()), |it| Err(it.into()))
    }

    fn has_requests(&self) -> bool {
        self.channel.has_requests() || !self.mailbox.outbox.is_empty()
    }

    /// Whether GASNet has been given every packet of the channel.
    pub fn is_flushed(&mut self) -> bool {
        self.is_flush_awaited = self.is_sending || self.channel.has_requests();
        !self.is_flush_awaited
    }

    fn has_news(&self) -> bool {
        self.channel.has_news() || self.has_flushed || self.fault.is_some()
    }
}

extern "C" fn receive(token: Token, message: &Message) {
    let shared = SHARED.get().expect("it is set before GASNet starts");
    shared.note(shared.shim.handle(token, message, |packet| {
        let state = &mut *shared.state.lock();
        state.has_arrivals = true;
        if packet.handler == Handler::Exchange {
            state.mailbox.receive(&packet);
            return None;
        }
        let reply = state.channel.receive(packet);
        shared.announce(state);
        reply
    }));
}

impl Shared {
    fn announce(&self, state: &mut State) {
        if state.has_news() && std::mem::take(&mut state.is_armed) {
            self.bell.write(1).expect("the count is small");
        }
    }

    fn note(&self, outcome: Result<(), CallError>) {
        if let Err(error) = outcome {
            let state = &mut *self.state.lock();
            state.fault.get_or_insert(error.to_string());
            self.announce(state);
        }
    }

    /// Sends what is queued, polls, and says whether anything moved.
    ///
    /// # Safety
    /// GASNet has been started, and this thread may call it.
    unsafe fn turn(&self) -> bool {
        let mut state = self.state.lock();
        if state.fault.is_some() {
            return false;
        }
        let mut packets = state.channel.take_requests();
        state.is_sending = !packets.is_empty();
        packets.append(&mut state.mailbox.outbox);
        drop(state);
        // SAFETY: the caller guarantees it.
        let sent = (packets.iter()).try_for_each(|packet| unsafe { self.shim.request(packet) });
        if !packets.is_empty() {
            let state = &mut *self.state.lock();
            state.is_sending = false;
            state.has_flushed |= std::mem::take(&mut state.is_flush_awaited);
            self.announce(state);
        }
        // SAFETY: likewise.
        self.note(sent.and_then(|()| unsafe { self.shim.poll() }));
        std::mem::take(&mut self.state.lock().has_arrivals) || !packets.is_empty()
    }

    /// # Safety
    /// This thread started GASNet.
    unsafe fn run_progress_thread(&self) {
        let mut moved = Instant::now();
        loop {
            let exit_status = self.state.lock().exit_status;
            if let Some(status) = exit_status {
                // SAFETY: the caller guarantees it.
                unsafe { self.shim.exit(status) };
            }
            // SAFETY: likewise.
            if unsafe { self.turn() } {
                moved = Instant::now();
            } else {
                rest(moved);
            }
        }
    }
}

fn rest(idle_since: Instant) {
    match idle_since.elapsed() {
        idle if idle < ALERT => thread::yield_now(),
        idle => thread::park_timeout((idle / 8).min(LONGEST_NAP)),
    }
}

/// Runs at the process's exit. GASNet can only end all nodes at once, so the ranks wait for each
/// other and exit with the first status that is not 0.
extern "C" fn leave(mut status: c_int) {
    let Some(node) = Node::started() else { return };
    // SAFETY: a null stream means every stream.
    unsafe { libc::fflush(std::ptr::null_mut()) };
    if node.lock().is_finished {
        let all = gather(node, vec![status as u8]).unwrap_or_default();
        let failure = all.concat().into_iter().find(|&it| it != 0);
        status = failure.map_or(status, c_int::from);
    } else if status == 0 {
        let rank = node.rank;
        let line = format!("oxmpi: rank {rank} exited without calling MPI_Finalize\n");
        let _ = std::io::stderr().write_all(line.as_bytes());
        status = 1;
    }
    node.end_job(status);
}

/// A GASNet that is running. It cannot be stopped.
pub struct Node {
    pub rank: Rank,
    pub size: Rank,
    /// The longest payload.
    pub packet: usize,
    /// By rank, a number that is shared by those that can share memory.
    pub hosts: Vec<u32>,
    shared: &'static Shared,
    /// The thread that calls GASNet: our own, or the one that joined if the application started
    /// GASNet.
    caller: Thread,
}

impl Node {
    pub fn started() -> Option<&'static Self> {
        NODE.get()?.as_ref().ok()
    }

    /// The first call starts or joins GASNet, with every other node.
    pub fn start() -> Result<&'static Self, Fault> {
        let node = NODE.get_or_init(|| Self::load().map_err(|error| error.to_string()));
        node.as_ref().map_err(|error| error.as_str().into())
    }

    fn load() -> Result<Self, Fault> {
        let shared = Shared {
            shim: Shim::load()?,
            state: Mutex::default(),
            bell: EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK)?,
        };
        let shared = SHARED.get_or_init(|| shared);
        if shared.shim.is_guest {
            return Self::enter(shared);
        }
        for (name, value) in [("GASNET_CATCH_EXIT", "0"), ("GASNET_NO_CATCH_SIGNAL", "*")] {
            process::set_default(name, value)?;
        }
        let (sender, result) = mpsc::channel();
        let builder = thread::Builder::new().name("oxmpi-gasnet".into());
        builder.spawn(move || {
            let node = Self::enter(shared);
            let is_running = node.is_ok();
            if sender.send(node).is_ok() && is_running {
                // SAFETY: this thread has started it.
                unsafe { shared.run_progress_thread() };
            }
        })?;
        result.recv()?
    }

    fn enter(shared: &'static Shared) -> Result<Self, Fault> {
        let shim = &shared.shim;
        // SAFETY: this is the thread that will call GASNet, and `NODE` lets it get here once.
        let facts = unsafe { shim.start(receive) }?;
        let packet = facts.max_medium.min(PACKET);
        if packet < SHORTEST_PACKET {
            let need = format!("oxmpi needs {SHORTEST_PACKET}");
            return Err(format!("GASNet's Medium messages hold {packet} bytes, and {need}").into());
        }
        // A launcher that uses ssh gives its environment only to GASNet.
        for name in settings::ALL.iter().map(|setting| setting.name) {
            // SAFETY: this thread has started GASNet.
            if let Some(value) = unsafe { shim.variable(name) } {
                process::set_default(name, value)?;
            }
        }
        let hosts = if shim.is_guest {
            // Nothing would resend a lost packet while the ranks of a host waited for each other.
            (0..facts.size).collect()
        } else {
            // SAFETY: this thread has started GASNet.
            unsafe { shim.on_exit(leave) };
            // SAFETY: likewise.
            unsafe { shim.hosts(facts) }?
        };
        Ok(Self {
            rank: facts.rank,
            size: facts.size,
            packet,
            hosts,
            shared,
            caller: thread::current(),
        })
    }

    pub fn lock(&self) -> MutexGuard<'_, State> {
        self.shared.state.lock()
    }

    /// Whether the application started GASNet, so that only its own calls make progress.
    pub fn is_guest(&self) -> bool {
        self.shared.shim.is_guest
    }

    /// Whether, in addition, only one of the application's threads may call GASNet.
    pub fn is_tied_to_thread(&self) -> bool {
        self.is_guest() && !self.shared.shim.is_parallel
    }

    fn may_call(&self) -> bool {
        self.is_guest()
            && (self.shared.shim.is_parallel || thread::current().id() == self.caller.id())
    }

    /// Makes sure that GASNet is given what is queued, and is polled.
    pub fn drive(&self) {
        if self.may_call() {
            // SAFETY: a node is running, and this thread may call it.
            unsafe { self.shared.turn() };
        } else if !self.is_guest() && self.lock().has_requests() {
            self.caller.unpark();
        }
    }

    /// Blocks until `probe` gives something, or there is a fault.
    pub fn wait<T>(&self, mut probe: impl FnMut(&mut State) -> Option<T>) -> Result<T, Fault> {
        let since = Instant::now();
        loop {
            self.drive();
            let mut state = self.lock();
            state.check()?;
            if let Some(found) = probe(&mut state) {
                return Ok(found);
            }
            drop(state);
            rest(since);
        }
    }

    /// A descriptor that will be readable when there is news. None if there is some already.
    pub fn arm(&self) -> Option<RawFd> {
        let mut state = self.lock();
        // The read fails, harmlessly, if the bell has not rung.
        let _ = self.shared.bell.read();
        state.is_armed = !state.has_news();
        state.has_flushed = false;
        state.is_armed.then(|| self.shared.bell.as_raw_fd())
    }

    /// Has GASNet end every node. If it returns, the caller must exit.
    pub fn end_job(&self, status: c_int) {
        if self.may_call() {
            // SAFETY: a node is running, and this thread may call it.
            unsafe { self.shared.shim.exit(status) };
        } else if !self.is_guest() {
            self.lock().exit_status = Some(status);
            self.caller.unpark();
            thread::sleep(EXIT_PATIENCE);
        }
    }
}
