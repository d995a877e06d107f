//! Writes accesses into the batch for one target, and sends it.

use std::ops::Range;
use std::sync::Arc;

use oxmpi_runtime::Result;
use oxmpi_runtime::layout::{Buffer, Layout};
use oxmpi_runtime::request::{Request, service};
use parking_lot::MutexGuard;

use crate::Window;
use crate::outbox::{Batch, Outbox};
use crate::place::Spot;
use crate::regions::unattached;
use crate::wire::{self, Action, BATCH_BYTES, Fault, LONGEST_INLINE, Record, SLOTS, Signal, tag};

/// An origin waits while this many transfers to a target are under way, which bounds their memory.
const MOST_TRANSFERS: u64 = 256;

/// Holds an outbox's batch. Messages start under this lock, so they match in the order of their
/// records; but nothing waits under it.
pub(crate) struct Writer<'a> {
    pub window: &'a Window,
    pub outbox: &'a Arc<Outbox>,
    pub batch: MutexGuard<'a, Batch>,
    /// The mark to wait for once the lock is released.
    pub due: u64,
}

impl Writer<'_> {
    /// Writes a record for some packed bytes of `spot`, with room for `inline` bytes after it.
    #[inline(always)]
    pub fn record(
        &mut self,
        mut record: Record,
        spot: &Spot,
        piece: Range<usize>,
        inline: usize,
        result: Option<Buffer>,
    ) -> Result<()> {
        record.offset = spot.offset;
        if spot.layout.is_one_run(spot.count) {
            record.offset += spot.layout.true_lb() as i64 + piece.start as i64;
        } else {
            record.slot = self.slot_of(spot.layout)?;
        }
        self.make_room(inline, result.as_ref().map_or(0, Buffer::len))?;
        let batch = &mut *self.batch;
        record.write(piece.start, &mut batch.bytes);
        batch.is_unconfirmed = true;
        if let Some(result) = result {
            batch.fetched += result.len();
            batch.results.push(result);
        }
        self.list();
        Ok(())
    }

    #[inline(always)]
    fn list(&mut self) {
        if !std::mem::replace(&mut self.batch.is_listed, true) {
            self.window.busy.lock().push(self.outbox.clone());
        }
    }

    /// Adds bytes that the last record left room for.
    #[inline(always)]
    pub fn append(&mut self, data: &Buffer) {
        wire::append(&mut self.batch.bytes, data);
    }

    #[inline(always)]
    fn make_room(&mut self, inline: usize, fetched: usize) -> Result<()> {
        let needed = Record::LONGEST + inline + wire::SIGNAL_ROOM;
        if self.batch.bytes.len() + needed > BATCH_BYTES
            || self.batch.fetched + fetched > BATCH_BYTES
        {
            self.send(None, false)?;
        }
        Ok(())
    }

    /// Describes `layout` to the server, unless it has it.
    fn slot_of(&mut self, layout: &Layout) -> Result<u8> {
        let is_it = |slot: &Option<Layout>| slot.as_ref().is_some_and(|it| it.is_same(layout));
        if let Some(slot) = self.batch.slots.iter().position(is_it) {
            return Ok(slot as u8);
        }
        let slot = self.batch.next_slot;
        let words = layout.describe();
        let mut pieces = bytemuck::cast_slice::<_, u8>(&words).chunks(LONGEST_INLINE);
        while let Some(piece) = pieces.next() {
            let action = match pieces.len() {
                0 => Action::Define,
                _ => Action::Describe,
            };
            let mut record = Record::new(action, piece.len());
            record.slot = slot as u8;
            self.make_room(piece.len(), 0)?;
            record.write(0, &mut self.batch.bytes);
            self.batch.bytes.extend_from_slice(piece);
        }
        self.batch.slots[slot] = Some(layout.clone());
        self.batch.next_slot = (slot + 1) % SLOTS;
        Ok(slot as u8)
    }

    /// Sends the batch, however little it holds. The server replies if asked to `confirm`, or if the
    /// batch fetches.
    pub fn send(&mut self, signal: Option<Signal>, confirm: bool) -> Result<()> {
        let (window, rank) = (self.window, self.outbox.rank);
        let confirm = confirm || self.batch.fetches();
        let signals = signal.into_iter().chain(confirm.then_some(Signal::Confirm));
        self.batch.bytes.extend(signals.map(Signal::code));
        // SAFETY: the bytes are kept below, until the send is over.
        let data = unsafe { wire::bytes_of(&self.batch.bytes) };
        let request = service::send(&window.comm, rank, window.batch_tag(), data)?;
        if request == service::FINISHED {
            self.batch.bytes.clear();
        } else {
            // The server cannot serve other origins in the middle of a batch, so the caller must
            // wait for this send.
            let bytes = std::mem::take(&mut self.batch.bytes);
            self.due = self.track(request, move |_, _| drop(bytes))?;
        }
        if confirm {
            // A reply does not confirm a long put that is still being sent.
            self.batch.is_unconfirmed &= self.outbox.ledger.settled() < self.batch.long_mark;
            self.expect_reply()?;
        }
        self.bound_transfers();
        Ok(())
    }

    /// Has the caller wait, if too many transfers are under way.
    pub fn bound_transfers(&mut self) {
        let mark = self.outbox.ledger.mark();
        self.due = self.due.max(mark.saturating_sub(MOST_TRANSFERS));
    }

    fn expect_reply(&mut self) -> Result<()> {
        let results = std::mem::take(&mut self.batch.results);
        let fetched = std::mem::take(&mut self.batch.fetched);
        let mut reply = Vec::<u8>::with_capacity(fetched + size_of::<Fault>());
        // SAFETY: the service below keeps the vector until the receive is over.
        let into = unsafe { Buffer::from_bytes(reply.as_mut_ptr(), fetched + size_of::<Fault>()) };
        let from = Some(self.outbox.rank);
        let request = service::receive(&self.window.comm, from, tag::REPLY, into)?;
        self.track(request, move |outbox, len| {
            // SAFETY: the receive wrote that many bytes.
            unsafe { reply.set_len(len) };
            let mut rest = &reply[..];
            for result in results {
                let (bytes, after) = rest.split_at(result.len());
                result.write(0, bytes);
                rest = after;
            }
            if let Ok(Fault { start, end }) = bytemuck::try_pod_read_unaligned(rest) {
                outbox.failure.set(unattached(outbox.rank, start..end));
            }
        })
        .map(drop)
    }

    /// Enters a transfer in the ledger, and gives the mark that covers it. `then` gets the length
    /// received.
    pub fn track(
        &mut self,
        request: Request,
        then: impl FnOnce(&Outbox, usize) + Send + 'static,
    ) -> Result<u64> {
        self.list();
        let (outbox, number) = (self.outbox.clone(), self.outbox.ledger.start());
        let tracker = service::spawn(async move {
            then(&outbox, service::finish(request).await.bytes);
            outbox.ledger.end(number);
        });
        tracker?.free()?;
        Ok(number + 1)
    }
}
