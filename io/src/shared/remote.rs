//! The shared pointer of ranks on several hosts, which the leader keeps.
//!
//! The leader answers inside its MPI calls. From the first request on, a progress thread also
//! answers while it computes. That thread makes the runtime's lock slower until the file is closed,
//! so files that never use the pointer do without it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use oxmpi_runtime::Result;
use oxmpi_runtime::comm::Comm;
use oxmpi_runtime::layout::Buffer;
use oxmpi_runtime::p2p::Source;
use oxmpi_runtime::request::Request;
use oxmpi_runtime::request::service::{self, Served};
use oxmpi_sys::mutex::Mutex;

use crate::team::{LEADER, lend};

/// A question gives an amount to add, and its answer the value before. An empty one ends the service.
const QUESTION: i32 = 0;
const ANSWER: i32 = 1;

/// The thread's naps double from the first of these to the second while it has nothing to do.
const SHORTEST_NAP: Duration = Duration::from_micros(20);
const LONGEST_NAP: Duration = Duration::from_millis(5);

/// Locked while it asks, so that each thread gets the answer to its own question.
pub struct Client(Mutex<Arc<Comm>>);

impl Client {
    pub fn new(comm: Arc<Comm>) -> Self {
        Self(Mutex::new(comm))
    }

    pub fn ask(&self, amount: u64) -> Result<u64> {
        let (comm, mut word) = (self.0.lock(), [amount]);
        // SAFETY: each transfer is waited for at once.
        let data = unsafe { lend(&mut word) };
        service::send(&comm, LEADER, QUESTION, data.clone())?.wait()?;
        service::receive(&comm, Some(LEADER), ANSWER, data)?.wait()?;
        Ok(word[0])
    }
}

pub struct Server {
    counter: Arc<Counter>,
    service: Request,
}

struct Counter {
    comm: Arc<Comm>,
    value: AtomicU64,
    progress_thread: Mutex<Option<JoinHandle<()>>>,
    is_stopping: AtomicBool,
}

impl Server {
    pub fn start(comm: Arc<Comm>) -> Result<Self> {
        let counter = Arc::new(Counter {
            comm,
            value: 0.into(),
            progress_thread: Mutex::new(None),
            is_stopping: false.into(),
        });
        let own = counter.clone();
        // A transfer fails to start only once MPI has ended.
        let service = service::spawn(async move { drop(own.answer().await) })?;
        Ok(Self { counter, service })
    }

    pub fn value(&self) -> &AtomicU64 {
        &self.counter.value
    }

    pub fn stop(&self) -> Result<()> {
        self.counter.is_stopping.store(true, SeqCst);
        let progress_thread = self.counter.progress_thread.lock().take();
        if let Some(progress_thread) = progress_thread {
            progress_thread.thread().unpark();
            progress_thread
                .join()
                .expect("the progress thread does not panic");
        }
        service::send(&self.counter.comm, LEADER, QUESTION, Buffer::empty())?.wait()?;
        self.service.wait().map(drop)
    }
}

impl Counter {
    async fn answer(self: &Arc<Self>) -> Result<()> {
        loop {
            let mut word = [0];
            // SAFETY: the receive is awaited to its end.
            let question =
                service::receive(&self.comm, None, QUESTION, unsafe { lend(&mut word) })?;
            let status = service::finish(question).await;
            let (Source::Rank(asker), 1..) = (status.source, status.bytes) else {
                return Ok(());
            };
            self.start_progress_thread();
            word[0] = self.value.fetch_add(word[0], SeqCst);
            // SAFETY: the send is awaited to its end.
            let answer = unsafe { lend(&mut word) };
            service::finish(service::send(&self.comm, asker as usize, ANSWER, answer)?).await;
        }
    }

    /// If the thread cannot be started, the answers only come later.
    fn start_progress_thread(self: &Arc<Self>) {
        let mut progress_thread = self.progress_thread.lock();
        if progress_thread.is_none() {
            let (counter, favourite) = (self.clone(), service::favourite());
            let work = move || {
                counter.help();
                service::favour_again(favourite);
            };
            *progress_thread = oxmpi_sys::thread::spawn("oxmpi-files", work).ok();
        }
    }

    fn help(&self) {
        let mut nap = SHORTEST_NAP;
        while !self.is_stopping.load(SeqCst) {
            match service::serve() {
                Ok(Served::Service) => nap = SHORTEST_NAP,
                Ok(Served::Bytes | Served::Nothing) => {
                    thread::park_timeout(nap);
                    nap = LONGEST_NAP.min(nap * 2);
                }
                Err(_) => return,
            }
        }
    }
}
