//! The shared pointer of ranks on several hosts, which the leader keeps.
//!
//! The leader answers inside its MPI calls, and its progress thread does while it computes. From the
//! first request on, that thread keeps polling, which makes the runtime's lock slower until the file is
//! closed.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use oxmpi_runtime::Result;
use oxmpi_runtime::comm::{Comm, lend};
use oxmpi_runtime::layout::Buffer;
use oxmpi_runtime::p2p::Source;
use oxmpi_runtime::request::Request;
use oxmpi_runtime::request::service::{self, Polling};
use oxmpi_sys::mutex::Mutex;

use crate::team::LEADER;

/// A question gives an amount to add, and its answer the value before. An empty one ends the service.
const QUESTION: i32 = 0;
const ANSWER: i32 = 1;

pub struct Client {
    comm: Arc<Comm>,
    /// Locked while it asks, so that each thread gets the answer to its own question.
    has_asked: Mutex<bool>,
}

impl Client {
    pub fn new(comm: Arc<Comm>) -> Self {
        let has_asked = Mutex::new(false);
        Self { comm, has_asked }
    }

    pub fn ask(&self, amount: u64) -> Result<u64> {
        let (comm, has_asked, mut word) = (&self.comm, &mut *self.has_asked.lock(), [amount]);
        // SAFETY: each transfer is waited for at once.
        let data = unsafe { lend(&mut word) };
        service::send(comm, LEADER, QUESTION, data.clone())?.wait()?;
        if !std::mem::replace(has_asked, true) {
            // The leader's thread may be watching only the networks.
            service::wake_progress_thread(comm.group().process(LEADER));
        }
        service::receive(comm, Some(LEADER), ANSWER, data)?.wait()?;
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
}

impl Server {
    pub fn start(comm: Arc<Comm>) -> Result<Self> {
        let counter = Arc::new(Counter {
            comm,
            value: 0.into(),
        });
        let own = counter.clone();
        // A transfer fails to start only once MPI has ended.
        let service = service::spawn(async move { drop(own.answer().await) })?;
        service::publish_pending();
        Ok(Self { counter, service })
    }

    pub fn value(&self) -> &AtomicU64 {
        &self.counter.value
    }

    pub fn stop(&self) -> Result<()> {
        service::send(&self.counter.comm, LEADER, QUESTION, Buffer::empty())?.wait()?;
        self.service.wait().map(drop)
    }
}

impl Counter {
    async fn answer(&self) -> Result<()> {
        let mut polling = None;
        loop {
            let mut word = [0];
            // SAFETY: the receive is awaited to its end.
            let question =
                service::receive(&self.comm, None, QUESTION, unsafe { lend(&mut word) })?;
            let status = service::finish(question).await;
            let (Source::Rank(asker), 1..) = (status.source, status.bytes) else {
                return Ok(());
            };
            // If the thread cannot be started, the answers only come later.
            polling = polling.or_else(|| Polling::start().ok());
            word[0] = self.value.fetch_add(word[0], SeqCst);
            // SAFETY: the send is awaited to its end.
            let answer = unsafe { lend(&mut word) };
            service::finish(service::send(&self.comm, asker as usize, ANSWER, answer)?).await;
        }
    }
}
