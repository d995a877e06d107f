//! The thread that runs the servers while the program computes.
//!
//! Once this thread has taken the runtime's lock, that lock is slower for the program's thread
//! until this one next sleeps. So it sleeps until an origin wakes it. It keeps polling only for
//! origins that cannot do that: those on other hosts or in other network namespaces.

use std::io;
use std::os::fd::AsFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use bytemuck::{Pod, Zeroable};
use nix::poll::{PollFd, PollFlags, ppoll};
use oxmpi_runtime::request::service::{self, Served};
use oxmpi_runtime::{Result, error};
use oxmpi_sys::biased::Favourite;
use parking_lot::Mutex;

/// After serving, the thread polls without pause for this long, and then sleeps between polls. The
/// sleeps start at this length and double.
const SHORTEST_NAP: Duration = Duration::from_micros(20);
const LONGEST_NAP: Duration = Duration::from_millis(1);
/// For this long after a server has run, any traffic is assumed to be that server's.
const SERVER_TRAFFIC_FOR: Duration = Duration::from_millis(10);

/// Names the socket, which has no file, that a process's progress thread sleeps on.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Address {
    name: u64,
    /// The network namespace that the name is in.
    namespace: u64,
}

impl Address {
    pub fn own() -> Result<Self> {
        static OWN: OnceLock<Result<Address, getrandom::Error>> = OnceLock::new();
        let own = OWN.get_or_init(|| {
            let name = getrandom::u64()?;
            // If the namespace cannot be identified, assume that no other process is in it.
            let namespace = std::fs::metadata("/proc/self/ns/net").map_or(name, |it| it.ino());
            Ok(Self { name, namespace })
        });
        own.map_err(|cause| error!(Other, "cannot get random bytes from the kernel: {cause}"))
    }

    /// Whether the process at `origin`, which is on the same host, can wake this progress thread.
    pub fn is_reached_from(self, origin: Self) -> bool {
        self.namespace == origin.namespace
    }

    fn socket(self) -> io::Result<SocketAddr> {
        SocketAddr::from_abstract_name(format!("oxmpi-progress-{:016x}", self.name))
    }

    /// Wakes the progress thread. A failure means that it has been woken already, or that there is
    /// none.
    pub fn wake(self) {
        let _ = UnixDatagram::unbound().and_then(|socket| {
            socket.set_nonblocking(true)?;
            socket.send_to_addr(&[0], &self.socket()?)
        });
    }
}

pub(crate) struct Post {
    socket: UnixDatagram,
    /// How many windows have origins that cannot wake the thread.
    distant: AtomicUsize,
    must_stop: AtomicBool,
}

impl Post {
    /// Says whether a wake request ended the sleep.
    fn sleep(&self, limit: Option<Duration>) -> bool {
        let mut socket = [PollFd::new(self.socket.as_fd(), PollFlags::POLLIN)];
        let is_woken = ppoll(&mut socket, limit.map(Into::into), None) == Ok(1);
        while is_woken && self.socket.recv(&mut [0]).is_ok_and(|len| len > 0) {}
        is_woken
    }

    /// Ends with an error if MPI does.
    fn work(&self, favourite: Favourite) -> Result<()> {
        let (mut nap, mut last_service) = (LONGEST_NAP, None);
        loop {
            let keeps_looking = nap < LONGEST_NAP || self.distant.load(Relaxed) > 0;
            if !keeps_looking {
                service::favour_again(favourite);
            }
            if self.sleep(keeps_looking.then_some(nap)) {
                nap = SHORTEST_NAP;
            }
            if self.must_stop.load(Relaxed) {
                service::favour_again(favourite);
                return Ok(());
            }
            nap = LONGEST_NAP.min(nap * 2);
            let mut last_work = None;
            loop {
                let (served, now) = (service::serve()?, Instant::now());
                let within = |then: Option<Instant>, limit| then.is_some_and(|it| now - it < limit);
                if served == Served::Service {
                    last_service = Some(now);
                }
                if served != Served::Nothing && within(last_service, SERVER_TRAFFIC_FOR) {
                    (last_work, nap) = (Some(now), SHORTEST_NAP);
                } else if served != Served::Bytes && !within(last_work, SHORTEST_NAP)
                    || self.must_stop.load(Relaxed)
                {
                    break;
                }
            }
        }
    }
}

struct ProgressThread {
    post: Arc<Post>,
    thread: JoinHandle<Result<()>>,
}

static PROGRESS_THREAD: Mutex<Option<ProgressThread>> = Mutex::new(None);

impl ProgressThread {
    fn start(address: Address) -> io::Result<Self> {
        let socket = UnixDatagram::bind_addr(&address.socket()?)?;
        socket.set_nonblocking(true)?;
        let post = Arc::new(Post {
            socket,
            distant: 0.into(),
            must_stop: false.into(),
        });
        oxmpi_runtime::callbacks::END.add(Self::dismiss);
        let (own, favourite) = (post.clone(), service::favourite());
        Ok(Self {
            thread: oxmpi_sys::thread::spawn("oxmpi-windows", move || own.work(favourite))?,
            post,
        })
    }

    fn dismiss() {
        let Some(Self { post, thread }) = PROGRESS_THREAD.lock().take() else {
            return;
        };
        post.must_stop.store(true, Relaxed);
        if post.socket.shutdown(std::net::Shutdown::Read).is_ok() {
            let _ = thread.join();
        }
    }
}

/// A window's use of the progress thread. Starting the thread takes ten times as long as making a
/// window, so it stays, asleep, until MPI ends.
pub(crate) struct Engagement {
    /// The thread's shared state, if this window needs it to keep polling.
    distant: Option<Arc<Post>>,
}

/// Starts the progress thread, unless it is running.
pub(crate) fn start() -> Result<Arc<Post>> {
    let (address, mut progress_thread) = (Address::own()?, PROGRESS_THREAD.lock());
    let failure = |cause| {
        error!(
            Other,
            "cannot start the progress thread for windows: {cause}"
        )
    };
    let progress_thread = match &mut *progress_thread {
        Some(progress_thread) => progress_thread,
        none => none.insert(ProgressThread::start(address).map_err(failure)?),
    };
    Ok(progress_thread.post.clone())
}

impl Engagement {
    pub fn new(is_distant: bool) -> Result<Self> {
        let post = start()?;
        if is_distant && post.distant.fetch_add(1, Relaxed) == 0 {
            Address::own()?.wake();
        }
        Ok(Self {
            distant: is_distant.then_some(post),
        })
    }
}

impl Drop for Engagement {
    fn drop(&mut self) {
        if let Some(post) = &self.distant {
            post.distant.fetch_sub(1, Relaxed);
        }
    }
}
