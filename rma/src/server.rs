//! The target's side of a window: a service that carries out the batches of its origins.
//!
//! It never waits for anything but the next batch, so no origin can hold up another.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use oxmpi_runtime::layout::{Buffer, Layout, Operation, Primitive};
use oxmpi_runtime::p2p::Source;
use oxmpi_runtime::request::{Request, service};
use oxmpi_runtime::{ErrorClass, Result, error, job};
use oxmpi_sys::shared_lock::{Hold, Ticket};
use rustc_hash::FxHashMap;

use crate::memory::Control;
use crate::regions::unattached;
use crate::update::{self, Update};
use crate::wire::{self, Action, BATCH_BYTES, Entry, Fault, Reader, Record, Signal, bytes_of, tag};
use crate::{Flavor, Window, place};

struct Server {
    window: Arc<Window>,
    control: &'static Control,
    layouts: FxHashMap<(usize, u8), Layout>,
    descriptions: FxHashMap<usize, Vec<u8>>,
    /// Each origin's first access that was skipped, until the origin has been told.
    faults: FxHashMap<usize, Fault>,
    /// The origins that wait for this member's lock.
    queue: VecDeque<(usize, Ticket)>,
    /// How many members have signalled the current fence.
    marks: usize,
    reply: Vec<u8>,
    is_stopped: bool,
}

pub(crate) fn start(window: Arc<Window>) -> Result<Request> {
    let mut server = Server {
        control: window.own().control.expect("a process reaches itself"),
        window,
        layouts: Default::default(),
        descriptions: Default::default(),
        faults: Default::default(),
        queue: Default::default(),
        marks: 0,
        reply: Vec::new(),
        is_stopped: false,
    };
    service::spawn(async move {
        // If the server stopped, the origins would wait for ever, so the job ends. The class `Other`
        // only means that MPI has been finalized.
        if let Err(cause) = server.run().await
            && cause.class() != ErrorClass::Other
        {
            job::fail(&format_args!(
                "cannot carry out another rank's access to a window: {cause}"
            ));
        }
    })
}

/// Ends a server that has no batch left to come.
pub(crate) fn stop(window: &Window, server: Request) -> Result<()> {
    let (comm, batch) = (&window.comm, [Signal::Stop.code()]);
    // SAFETY: the send only reads the array, and ends here.
    let data = unsafe { bytes_of(&batch) };
    service::send(comm, comm.rank(), window.batch_tag(), data)?.wait()?;
    server.wait().map(drop)
}

#[inline(always)]
fn sensible<T>(value: Option<T>) -> Result<T> {
    value.ok_or_else(|| {
        error!(
            Intern,
            "its request is damaged; check that all ranks run the same release of oxmpi"
        )
    })
}

impl Server {
    async fn run(&mut self) -> Result<()> {
        let mut batch = Vec::<u8>::with_capacity(BATCH_BYTES);
        while !self.is_stopped {
            let fences = self.window.tally.fences.load(Ordering::Relaxed);
            let tag = tag::BATCH[fences as usize % 2];
            // SAFETY: the vector has that room, and the runtime drops transfers before tasks.
            let into = unsafe { Buffer::from_bytes(batch.as_mut_ptr(), BATCH_BYTES) };
            let receive = service::receive(&self.window.comm, None, tag, into)?;
            let status = service::finish(receive).await;
            let Source::Rank(origin) = status.source else {
                unreachable!("a message has a sender");
            };
            // SAFETY: the receive wrote that many bytes.
            unsafe { batch.set_len(status.bytes) };
            self.carry_out(origin as usize, Reader(&batch))?;
        }
        Ok(())
    }

    fn carry_out(&mut self, origin: usize, mut batch: Reader) -> Result<()> {
        while !batch.0.is_empty() {
            match sensible(batch.entry())? {
                Entry::Signal(signal) => self.heed(origin, signal)?,
                Entry::Record(action @ (Action::Describe | Action::Define), record, _) => {
                    let words = sensible(batch.take(record.len as usize))?;
                    self.descriptions.entry(origin).or_default().extend(words);
                    if action == Action::Define {
                        sensible(self.define(origin, record.slot))?;
                    }
                }
                Entry::Record(action, record, skip) => {
                    let target = self.target(origin, record, skip)?;
                    self.access(origin, action, record, target, &mut batch)?;
                }
            }
        }
        Ok(())
    }

    fn define(&mut self, origin: usize, slot: u8) -> Option<()> {
        let bytes = self.descriptions.remove(&origin)?;
        let words = bytes.as_chunks().0.iter().copied().map(i64::from_ne_bytes);
        // SAFETY: the origin is this library, and sent what `describe` gave.
        let layout = unsafe { Layout::from_description(&Vec::from_iter(words)) }?;
        self.layouts.insert((origin, slot), layout);
        Some(())
    }

    /// The bytes that a record names. `None` if they are not attached.
    #[inline(always)]
    fn target(&mut self, origin: usize, record: Record, skip: usize) -> Result<Option<Buffer>> {
        let (len, bytes) = (record.len as usize, Layout::bytes());
        let (layout, count) = match record.slot {
            Record::ONE_RUN => (&bytes, len),
            slot => {
                let layout = sensible(self.layouts.get(&(origin, slot)))?;
                (layout, (skip + len).div_ceil(layout.size()))
            }
        };
        let window = &self.window;
        let span = sensible(place::span(record.offset, count, layout))?;
        let own = window.own_view();
        if window.flavor != Flavor::Dynamic {
            sensible((span.end <= own.size as usize).then_some(()))?;
        } else if !window.regions.hold_ends_of(span.clone()) {
            let (start, end) = (span.start, span.end);
            self.faults.entry(origin).or_insert(Fault { start, end });
            return Ok(None);
        }
        let first = own.base.wrapping_offset(record.offset as isize);
        // SAFETY: the elements are in the window, and the program's epochs keep conflicting
        // accesses apart.
        let elements = unsafe { Buffer::new(first, count, layout) };
        Ok(Some(elements.slice(skip..skip + len)))
    }

    /// Carries out one access. With no `target`, it only consumes the record and sends what the
    /// origin expects.
    #[inline(always)]
    fn access(
        &mut self,
        origin: usize,
        action: Action,
        record: Record,
        target: Option<Buffer>,
        batch: &mut Reader,
    ) -> Result<()> {
        let (comm, len) = (&self.window.comm, record.len as usize);
        let updater = self
            .window
            .updater(comm.rank())
            .expect("a process reaches itself");
        // SAFETY: the batch outlives the access, which only reads it.
        let mut operand = |len| sensible(batch.take(len)).map(|it| unsafe { bytes_of(it) });
        let mut result = || {
            let start = self.reply.len();
            self.reply.resize(start + len, 0);
            // SAFETY: the reply is left alone until the access is over.
            unsafe { Buffer::from_bytes(self.reply.as_mut_ptr().add(start), len) }
        };
        match action {
            Action::Put => target.unwrap_or_default().copy_from(&operand(len)?),
            Action::Get => result().copy_from(&target.unwrap_or_default()),
            Action::LongPut => {
                let into = target.unwrap_or_default();
                service::receive(comm, Some(origin), tag::LONG_PUT, into)?.free()?;
            }
            Action::LongGet => {
                if target.is_none() {
                    // An empty message tells the origin that the access was refused.
                    self.faults.remove(&origin);
                }
                service::send(comm, origin, tag::LONG_GET, target.unwrap_or_default())?.free()?;
            }
            Action::Update | Action::FetchAndUpdate => {
                let operation = *sensible(Operation::ALL.get(usize::from(record.operation)))?;
                let primitive = *sensible(Primitive::ALL.get(usize::from(record.primitive)))?;
                let update = sensible(Update::new(operation, primitive))?;
                let operand = operand(if update.writes() { len } else { 0 })?;
                let result = (action == Action::FetchAndUpdate).then(result);
                if let Some(target) = target {
                    update.apply(updater, &target, &operand, result.as_ref());
                }
            }
            Action::Swap => {
                let (new, expected, result) = (operand(len)?, operand(len)?, result());
                if let Some(target) = target {
                    update::swap(updater, &target, [&new, &expected], &result);
                }
            }
            Action::Describe | Action::Define => unreachable!("a description accesses nothing"),
        }
        Ok(())
    }

    fn heed(&mut self, origin: usize, signal: Signal) -> Result<()> {
        match signal {
            Signal::LockShared => self.enqueue(origin, Hold::Shared)?,
            Signal::LockExclusive => self.enqueue(origin, Hold::Exclusive)?,
            Signal::UnlockShared => self.unlock(Hold::Shared)?,
            Signal::UnlockExclusive => self.unlock(Hold::Exclusive)?,
            Signal::LockPassed => self.admit()?,
            Signal::Confirm => self.send_reply(origin)?,
            Signal::Fence => {
                self.keep_fault(origin);
                self.marks += 1;
                if self.marks == self.window.members.len() - 1 {
                    self.marks = 0;
                    let fences = &self.window.tally.fences;
                    let next = fences.load(Ordering::Relaxed).wrapping_add(1);
                    fences.store(next, Ordering::Release);
                    service::wake_own_threads();
                }
            }
            Signal::Complete => {
                self.keep_fault(origin);
                (self.window.tally.completions).fetch_add(1, Ordering::Release);
                service::wake_own_threads();
            }
            Signal::Stop => self.is_stopped = true,
        }
        Ok(())
    }

    #[inline]
    fn take_fault(&mut self, origin: usize) -> Option<Fault> {
        (!self.faults.is_empty()).then(|| self.faults.remove(&origin))?
    }

    #[inline]
    fn keep_fault(&mut self, origin: usize) {
        if let Some(Fault { start, end }) = self.take_fault(origin) {
            let cause = unattached(self.window.comm.rank(), start..end);
            let error = error!(RmaRange, "{cause}, which rank {origin} accessed");
            self.window.tally.failure.set(error);
        }
    }

    fn send_reply(&mut self, origin: usize) -> Result<()> {
        if let Some(fault) = self.take_fault(origin) {
            self.reply.extend(bytemuck::bytes_of(&fault));
        }
        // SAFETY: the bytes are kept below, until the send is over.
        let data = unsafe { wire::bytes_of(&self.reply) };
        let request = service::send(&self.window.comm, origin, tag::REPLY, data)?;
        if request == service::FINISHED {
            self.reply.clear();
            return Ok(());
        }
        let bytes = std::mem::take(&mut self.reply);
        let holder = service::spawn(async move {
            service::finish(request).await;
            drop(bytes);
        });
        holder?.free()
    }

    fn enqueue(&mut self, origin: usize, hold: Hold) -> Result<()> {
        let (lock, waiters) = (&self.control.epochs, self.window.own().waiters);
        let ticket = lock.join(hold);
        if let Some(admitted) = lock.begin_wait(ticket, waiters, origin as u32) {
            self.window.wake_if_direct(admitted);
        }
        self.queue.push_back((origin, ticket));
        self.admit()
    }

    fn unlock(&mut self, hold: Hold) -> Result<()> {
        (self.window).leave(self.control, self.window.own().waiters, hold);
        self.admit()
    }

    /// Tells the origins that have now got the lock.
    fn admit(&mut self) -> Result<()> {
        let (comm, lock) = (&self.window.comm, &self.control.epochs);
        while let Some((origin, ticket)) = self.queue.pop_front_if(|it| lock.admits(it.1)) {
            lock.end_wait(ticket, self.window.own().waiters);
            service::send(comm, origin, tag::LOCKED, Buffer::empty())?.free()?;
        }
        Ok(())
    }
}
