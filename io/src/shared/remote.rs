//! The shared pointer of ranks on several hosts, which the leader keeps.
//!
//! It answers inside its MPI calls. From the first question on, a thread answers too while it
//! computes. That thread makes the runtime's lock dearer until the file is closed, so files that never
//! ask do without.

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
    desk: Arc<Desk>,
    service: Request,
}

struct Desk {
    comm: Arc<Comm>,
    value: AtomicU64,
    helper: Mutex<Option<JoinHandle<()>>>,
    is_stopping: AtomicBool,
}

impl Server {
    pub fn start(comm: Arc<Comm>) -> Result<Self> {
        let desk = Arc::new(Desk {
            comm,
            value: 0.into(),
            helper: Mutex::new(None),
            is_stopping: false.into(),
        });
        let own = desk.clone();
        // A transfer fails to start only once MPI has ended.
        let service = service::spawn(async move { drop(own.answer().await) })?;
        Ok(Self { desk, service })
    }

    pub fn value(&self) -> &AtomicU64 {
        &self.desk.value
    }

    pub fn stop(&self) -> Result<()> {
        self.desk.is_stopping.store(true, SeqCst);
        let helper = self.desk.helper.lock().take();
        if let Some(helper) = helper {
            helper.thread().unpark();
            helper.join().expect("the helper does not panic");
        }
        service::send(&self.desk.comm, LEADER, QUESTION, Buffer::empty())?.wait()?;
        self.service.wait().map(drop)
    }
}

impl Desk {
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
            self.engage_helper();
            word[0] = self.value.fetch_add(word[0], SeqCst);
            // SAFETY: the send is awaited to its end.
            let answer = unsafe { lend(&mut word) };
            service::finish(service::send(&self.comm, asker as usize, ANSWER, answer)?).await;
        }
    }

    /// If no thread can be had, the answers are only later.
    fn engage_helper(self: &Arc<Self>) {
        let mut helper = self.helper.lock();
        if helper.is_none() {
            let (desk, favourite) = (self.clone(), service::favourite());
            let work = move || {
                desk.help();
                service::favour_again(favourite);
            };
            *helper = oxmpi_sys::thread::spawn("oxmpi-files", work).ok();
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
