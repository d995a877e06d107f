//! The thread that runs the servers while the program computes.
//!
//! Taking the runtime's lock makes it dearer for the program's thread until the helper next rests.
//! So it sleeps until an origin summons it. Only for origins on other hosts or in other network
//! namespaces, which cannot, does it keep looking.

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

use crate::{Window, hints};

/// After serving, the helper looks again without pause for this long, and then naps. The naps start
/// as long as this and double.
const SHORTEST_NAP: Duration = Duration::from_micros(20);
const LONGEST_NAP: Duration = Duration::from_millis(1);
/// For this long after a service has run, moving bytes probably belong to it.
const AFTERMATH: Duration = Duration::from_millis(10);

/// Names the socket, which has no file, that a process's helper sleeps on.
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
            // A namespace that cannot be told counts as one that no other process is in.
            let namespace = std::fs::metadata("/proc/self/ns/net").map_or(name, |it| it.ino());
            Ok(Self { name, namespace })
        });
        own.map_err(|cause| error!(Other, "cannot get random bytes from the kernel: {cause}"))
    }

    /// Whether the process at `origin`, which is on the same host, can summon this helper.
    pub fn is_reached_from(self, origin: Self) -> bool {
        self.namespace == origin.namespace
    }

    fn socket(self) -> io::Result<SocketAddr> {
        SocketAddr::from_abstract_name(format!("oxmpi-helper-{:016x}", self.name))
    }

    /// Wakes the helper. A refusal means that it has been summoned already, or that there is none.
    pub fn summon(self) {
        let _ = UnixDatagram::unbound().and_then(|socket| {
            socket.set_nonblocking(true)?;
            socket.send_to_addr(&[0], &self.socket()?)
        });
    }
}

pub(crate) struct Post {
    socket: UnixDatagram,
    /// How many engagements are for windows with origins that cannot summon it.
    distant: AtomicUsize,
    is_dismissed: AtomicBool,
}

impl Post {
    /// Says whether a summons ended the sleep.
    fn sleep(&self, limit: Option<Duration>) -> bool {
        let mut socket = [PollFd::new(self.socket.as_fd(), PollFlags::POLLIN)];
        let is_summoned = ppoll(&mut socket, limit.map(Into::into), None) == Ok(1);
        while is_summoned && self.socket.recv(&mut [0]).is_ok_and(|len| len > 0) {}
        is_summoned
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
            if self.is_dismissed.load(Relaxed) {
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
                if served != Served::Nothing && within(last_service, AFTERMATH) {
                    (last_work, nap) = (Some(now), SHORTEST_NAP);
                } else if served != Served::Bytes && !within(last_work, SHORTEST_NAP)
                    || self.is_dismissed.load(Relaxed)
                {
                    break;
                }
            }
        }
    }
}

struct Helper {
    post: Arc<Post>,
    thread: JoinHandle<Result<()>>,
}

static HELPER: Mutex<Option<Helper>> = Mutex::new(None);

impl Helper {
    fn start(address: Address) -> io::Result<Self> {
        let socket = UnixDatagram::bind_addr(&address.socket()?)?;
        socket.set_nonblocking(true)?;
        let post = Arc::new(Post {
            socket,
            distant: 0.into(),
            is_dismissed: false.into(),
        });
        service::on_end(Self::dismiss);
        let (own, favourite) = (post.clone(), service::favourite());
        Ok(Self {
            thread: oxmpi_sys::thread::spawn("oxmpi-windows", move || own.work(favourite))?,
            post,
        })
    }

    fn dismiss() {
        let Some(Self { post, thread }) = HELPER.lock().take() else {
            return;
        };
        post.is_dismissed.store(true, Relaxed);
        if post.socket.shutdown(std::net::Shutdown::Read).is_ok() {
            let _ = thread.join();
        }
    }
}

/// A window's call on the helper. Starting that takes ten times as long as making a window, so it
/// stays, asleep, until MPI ends.
pub(crate) struct Engagement {
    /// The helper's post, if it must keep looking.
    distant: Option<Arc<Post>>,
}

/// Starts the helper, unless it is running.
pub(crate) fn start() -> Result<Arc<Post>> {
    let (address, mut helper) = (Address::own()?, HELPER.lock());
    let failure = |cause| {
        error!(
            Other,
            "cannot start the progress thread for windows: {cause}"
        )
    };
    let helper = match &mut *helper {
        Some(helper) => helper,
        none => none.insert(Helper::start(address).map_err(failure)?),
    };
    Ok(helper.post.clone())
}

impl Engagement {
    fn new(is_distant: bool) -> Result<Self> {
        let post = start()?;
        if is_distant && post.distant.fetch_add(1, Relaxed) == 0 {
            Address::own()?.summon();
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

impl Window {
    /// Has the helper serve this window, if a lock may ever make this process a passive target.
    pub(crate) fn engage_helper(&self) -> Result<()> {
        let mut engagement = self.helper.lock();
        if engagement.is_none() && self.is_served && !hints::is_true(&self.hints, hints::NO_LOCKS) {
            let is_distant = self.members.iter().any(|member| member.helper.is_none());
            *engagement = Some(Engagement::new(is_distant)?);
        }
        Ok(())
    }
}
