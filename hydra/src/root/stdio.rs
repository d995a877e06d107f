//! Threads that wait on mpiexec's own stdin, stdout and stderr, so that the main loop never does.
//!
//! Other processes share those descriptors, so they cannot be made non-blocking.

use std::collections::{HashMap, HashSet};
use std::fs::{File, OpenOptions};
use std::io::{self, IsTerminal, stderr, stdin, stdout};
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::Duration;

use nix::errno::Errno;
use nix::sys::eventfd::EventFd;

use crate::blocking::{self, write_all};
use crate::link::MAX_BACKLOG;
use crate::protocol::Stream;

/// How much input travels at a time.
const INPUT_PIECE: usize = 256 << 10;

/// How many output files stay open, however many ranks there are.
const MAX_OPEN_FILES: usize = 16;

/// How often a job in the background looks whether it may read the terminal again.
const BACKGROUND_RETRY: Duration = Duration::from_millis(250);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Target {
    Own(Stream),
    File(String),
}

#[derive(Default)]
struct Progress {
    /// Bytes given to the thread and not yet dealt with.
    pending: AtomicUsize,
    failure: OnceLock<(Target, io::Error)>,
}

/// Writes in order. Its thread starts with the first write, which a quiet job never pays for.
pub struct Writer {
    queue: Option<Sender<(Target, Vec<u8>)>>,
    progress: Arc<Progress>,
    wake: Arc<EventFd>,
}

impl Writer {
    /// `wake` is signalled when the backlog clears or stops being large, and when a write fails.
    pub fn new(wake: Arc<EventFd>) -> Self {
        Self {
            queue: None,
            progress: Arc::default(),
            wake,
        }
    }

    pub fn write(&mut self, target: Target, bytes: Vec<u8>) -> io::Result<()> {
        if self.queue.is_none() {
            let (sender, receiver) = channel();
            let (progress, wake) = (self.progress.clone(), self.wake.clone());
            start_thread(move || write_queue(receiver, &progress, &wake))?;
            self.queue = Some(sender);
        }
        self.progress
            .pending
            .fetch_add(bytes.len(), Ordering::SeqCst);
        let sent = self.queue.as_ref().map(|queue| queue.send((target, bytes)));
        sent.transpose().map(drop).map_err(io::Error::other)
    }

    pub fn backlog(&self) -> usize {
        self.progress.pending.load(Ordering::SeqCst)
    }

    /// The first write that failed.
    pub fn failure(&self) -> Option<&(Target, io::Error)> {
        self.progress.failure.get()
    }
}

fn write_queue(queue: Receiver<(Target, Vec<u8>)>, progress: &Progress, wake: &EventFd) {
    let mut files = Files::default();
    for (target, bytes) in queue {
        let result = match &target {
            Target::Own(Stream::Out) => write_all(stdout().as_fd(), &bytes),
            Target::Own(Stream::Err) => write_all(stderr().as_fd(), &bytes),
            Target::File(path) => files
                .get(path)
                .and_then(|file| write_all(file.as_fd(), &bytes)),
        };
        let failed = result
            .map_err(|error| progress.failure.set((target, error)))
            .is_err();
        let before = progress.pending.fetch_sub(bytes.len(), Ordering::SeqCst);
        if failed || before == bytes.len() || before > MAX_BACKLOG {
            let _ = wake.write(1);
        }
    }
}

#[derive(Default)]
struct Files {
    open: HashMap<String, File>,
    /// Those that this job has emptied already.
    known: HashSet<String>,
}

impl Files {
    fn get(&mut self, path: &str) -> io::Result<&File> {
        if !self.open.contains_key(path) {
            if self.open.len() == MAX_OPEN_FILES {
                self.open.clear();
            }
            let file = if self.known.insert(path.into()) {
                let folder = Path::new(path).parent();
                folder.map_or(Ok(()), std::fs::create_dir_all)?;
                File::create(path)?
            } else {
                OpenOptions::new().append(true).open(path)?
            };
            self.open.insert(path.into(), file);
        }
        Ok(&self.open[path])
    }
}

/// Reads stdin one piece at a time.
pub struct Reader {
    pieces: Receiver<Vec<u8>>,
    permits: Sender<()>,
}

impl Reader {
    /// `wake` is signalled when a piece is ready.
    pub fn start(wake: Arc<EventFd>) -> io::Result<Self> {
        let ((piece_sender, pieces), (permits, permit_receiver)) = (channel(), channel());
        start_thread(move || {
            let mut buffer = vec![0; INPUT_PIECE];
            while piece_sender.send(read_piece(&mut buffer).to_vec()).is_ok()
                && wake.write(1).is_ok()
                && permit_receiver.recv().is_ok()
            {}
        })?;
        Ok(Self { pieces, permits })
    }

    /// The piece that is ready, if one is. An empty piece is the end.
    pub fn take(&self) -> Option<Vec<u8>> {
        self.pieces.try_recv().ok()
    }

    pub fn read_more(&self) {
        let _ = self.permits.send(());
    }
}

fn read_piece(buffer: &mut [u8]) -> &[u8] {
    loop {
        match blocking::read(stdin().as_fd(), buffer) {
            Err(Errno::EIO) if stdin().is_terminal() => thread::sleep(BACKGROUND_RETRY),
            // What cannot be read, as under nohup, is empty.
            result => return &buffer[..result.unwrap_or(0)],
        }
    }
}

fn start_thread(body: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let started = oxmpi_sys::thread::spawn("mpiexec-stdio", body).map(drop);
    started.map_err(|cause| io::Error::other(format!("cannot start a thread: {cause}")))
}
