//! One node of a mock job.

use std::ffi::c_int;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::thread::ThreadId;
use std::time::Duration;

use bytemuck::{Pod, Zeroable};
use fastrand::Rng;
use oxmpi_transport_mock::{Port, require};

pub const REQUEST: u32 = 0;
pub const REPLY: u32 = 1;
pub const BARRIER: u32 = 2;
pub const EXIT: u32 = 3;

const FIRST_CLIENT_INDEX: usize = 128;

/// How many later messages one can be swapped with.
const DISORDER: usize = 8;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Header {
    pub kind: u32,
    pub from: u32,
    pub index: u32,
    pub arguments: [i32; 3],
}

pub struct Token {
    pub from: u32,
    pub may_reply: bool,
}

pub type Handler = unsafe extern "C" fn(*mut Token, *mut u8, usize, i32, i32, i32);

#[repr(C)]
pub struct Entry {
    index: u8,
    handler: Handler,
}

pub struct Node {
    pub rank: u32,
    pub size: u32,
    pub thread: ThreadId,
    pub is_attached: bool,
    pub is_in_handler: bool,
    pub chance: Rng,
    /// How many barrier messages have arrived, less those that finished barriers used.
    pub arrivals: u32,
    job: u64,
    port: Port<Header>,
    handlers: [Option<Handler>; 256],
    held: Vec<(Header, Vec<u8>)>,
}

/// The process id of the outermost `mpiexec` above this process, or else its own.
fn launcher() -> String {
    let mut pid = std::process::id().to_string();
    let mut launcher = pid.clone();
    while let Ok(status) = std::fs::read_to_string(format!("/proc/{pid}/status")) {
        let field = |name| status.lines().find_map(|line| line.strip_prefix(name));
        if matches!(field("Name:\t"), Some("mpiexec" | "mpirun")) {
            launcher = pid;
        }
        pid = field("PPid:\t").unwrap_or("0").to_owned();
    }
    launcher
}

impl Node {
    /// Returns once every node has been opened.
    pub fn open() -> Option<Self> {
        let number =
            |name, default| std::env::var(name).map_or(Some(default), |it| it.parse().ok());
        let (rank, size) = (number("PMI_RANK", 0)?, number("PMI_SIZE", 1)?);
        let mut hasher = DefaultHasher::new();
        number("PMI_SPAWNED", 0)?.hash(&mut hasher);
        (std::env::var("OXMPI_TEST_MOCK_JOB").unwrap_or_else(|_| launcher())).hash(&mut hasher);
        let job = hasher.finish() << 24;
        let port = Port::open(job + u64::from(rank)).ok()?;
        while !(0..size).all(|node| port.reaches(job + u64::from(node))) {
            std::thread::sleep(Duration::from_millis(1));
        }
        Some(Self {
            rank,
            size,
            thread: std::thread::current().id(),
            is_attached: false,
            is_in_handler: false,
            chance: Rng::with_seed(rank.into()),
            arrivals: 0,
            job,
            port,
            handlers: [None; 256],
            held: Vec::new(),
        })
    }

    /// Fails if an index is taken, or is not a client's. Index 0 gets the highest free one.
    pub fn register(&mut self, table: &mut [Entry]) -> Option<()> {
        for entry in table {
            let is_free = |&index: &usize| self.handlers[index].is_none();
            let index = match entry.index.into() {
                0 => (FIRST_CLIENT_INDEX..256).rfind(is_free)?,
                index => Some(index).filter(|it| *it >= FIRST_CLIENT_INDEX && is_free(it))?,
            };
            entry.index = index as u8;
            self.handlers[index] = Some(entry.handler);
        }
        Some(())
    }

    /// A node that is gone has ended the job, or soon will, so that is no error.
    pub fn send(&self, to: u32, kind: u32, index: u8, arguments: [i32; 3], payload: &[u8]) {
        require!(to < self.size, "there is no node {to}");
        let header = Header {
            kind,
            from: self.rank,
            index: index.into(),
            arguments,
        };
        let _ = self.port.send(self.job + u64::from(to), header, payload);
    }

    pub fn tell_all(&self, kind: u32, argument: i32) {
        (0..self.size).for_each(|to| self.send(to, kind, 0, [argument, 0, 0], &[]));
    }

    /// One of the older messages, and its handler. It may hold them all back for now.
    pub fn next(&mut self) -> Option<(Handler, Header, Vec<u8>)> {
        while let Some((header, payload)) = self.port.receive() {
            match header.kind {
                BARRIER => self.arrivals += 1,
                EXIT => die(header.arguments[0]),
                _ => self.held.push((header, payload)),
            }
        }
        if self.held.is_empty() || self.chance.u8(..16) == 0 {
            return None;
        }
        let at = self.chance.usize(..self.held.len().min(DISORDER));
        let (header, payload) = self.held.remove(at);
        let handler = self.handlers[header.index as usize];
        require!(handler.is_some(), "no handler {}", header.index);
        Some((handler?, header, payload))
    }
}

pub fn die(status: c_int) -> ! {
    // SAFETY: a null stream means every stream.
    unsafe { libc::fflush(std::ptr::null_mut()) };
    // SAFETY: it does not return.
    unsafe { libc::_exit(status) }
}
