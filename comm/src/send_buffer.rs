//! The buffers that are attached for buffered sends (MPI 5.0, section 3.6).
//!
//! An attached buffer only sets how many bytes may be in flight, and the copies live on the heap. So a
//! send never fails because the buffer is fragmented.

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};
use std::task::{Poll, Waker};

use oxmpi_engine::operation::{Request, Scope};
use oxmpi_engine::request::task;
use oxmpi_engine::status::{Completion, Status};
use oxmpi_process::{Result, ensure, error};
use parking_lot::Mutex;

/// What the user attached.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Attachment {
    /// `MPI_BUFFER_AUTOMATIC`: no limit.
    Automatic,
    /// A buffer of the user's.
    Memory {
        /// Its address, which is only handed back.
        address: usize,
        /// Its size in bytes.
        size: usize,
    },
}

#[derive(Default)]
struct Usage {
    attachment: Option<Attachment>,
    used: usize,
    /// The serial numbers of the messages in flight.
    in_flight: BTreeSet<u64>,
    next_serial: u64,
    flushers: Vec<Waker>,
}

impl Usage {
    fn room(&self) -> Option<usize> {
        Some(match self.attachment? {
            Attachment::Automatic => usize::MAX,
            Attachment::Memory { size, .. } => size - self.used,
        })
    }
}

/// The place for a buffer: the process has one, and so has each communicator and session.
#[derive(Clone, Default)]
pub struct SendBuffer(Arc<Mutex<Usage>>);

impl SendBuffer {
    /// The process's.
    pub fn of_process() -> &'static Self {
        static PROCESS: LazyLock<SendBuffer> = LazyLock::new(SendBuffer::default);
        &PROCESS
    }

    /// Whether a buffer is attached.
    pub fn is_attached(&self) -> bool {
        self.0.lock().attachment.is_some()
    }

    /// Attaches a buffer.
    pub fn attach(&self, attachment: Attachment) -> Result<()> {
        let mut usage = self.0.lock();
        ensure!(
            usage.attachment.is_none(),
            Buffer,
            "a buffer is attached already; detach it first"
        );
        usage.attachment = Some(attachment);
        Ok(())
    }

    /// Waits until every buffered message has gone, and gives back the buffer, if there is one.
    pub fn detach(&self) -> Result<Option<Attachment>> {
        loop {
            self.start_flush()?.wait()?;
            let mut usage = self.0.lock();
            if usage.in_flight.is_empty() {
                return Ok(usage.attachment.take());
            }
        }
    }

    /// A request that is done once the messages now buffered have gone.
    pub fn start_flush(&self) -> Result<Request> {
        let (this, end) = (self.clone(), self.0.lock().next_serial);
        let flushed = std::future::poll_fn(move |context| {
            let mut usage = this.0.lock();
            if usage.in_flight.first().is_none_or(|&oldest| oldest >= end) {
                return Poll::Ready(Completion::of(Status::EMPTY));
            }
            usage.flushers.push(context.waker().clone());
            Poll::Pending
        });
        task::spawn(Scope::Local, flushed)
    }

    /// Counts a message of `len` bytes as in flight, and gives its serial number.
    pub fn reserve(&self, len: usize) -> Result<u64> {
        let mut usage = self.0.lock();
        let room = usage.room().ok_or_else(|| {
            error!(
                Buffer,
                "no buffer is attached; call MPI_Buffer_attach before a buffered send"
            )
        })?;
        ensure!(
            len <= room,
            Buffer,
            "the message has {len} bytes, and the attached buffer has {room} free; attach a larger one, or MPI_BUFFER_AUTOMATIC"
        );
        let serial = usage.next_serial;
        usage.next_serial += 1;
        usage.used += len;
        usage.in_flight.insert(serial);
        Ok(serial)
    }

    /// Undoes [`Self::reserve`], once the message has gone.
    pub fn release(&self, serial: u64, len: usize) {
        let mut usage = self.0.lock();
        usage.used -= len;
        usage.in_flight.remove(&serial);
        let flushers = std::mem::take(&mut usage.flushers);
        drop(usage);
        flushers.into_iter().for_each(Waker::wake);
    }
}
