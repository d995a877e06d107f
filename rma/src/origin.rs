//! The origin's side of a target that is reached by messages.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use oxmpi_runtime::layout::Buffer;
use oxmpi_runtime::request::service;
use oxmpi_runtime::{Result, flush};
use oxmpi_sys::shared_lock::Hold;
use smallvec::SmallVec;

use crate::Window;
use crate::batch::Writer;
use crate::outbox::{LONGEST_COPIED, Outbox};
use crate::place::Spot;
use crate::regions::unattached;
use crate::update::Update;
use crate::wire::{Action, LONGEST_INLINE, Record, Signal, tag};

/// A record's length has 32 bits.
const LONGEST_TRANSFER: usize = 1 << 30;
/// An origin with no more busy targets than this keeps their batches' memory.
const FEW_TARGETS: usize = 8;

/// How far the earlier accesses must have got: local or remote completion.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// The origin's buffers are free, and its results are there.
    Origin,
    /// The target's memory has changed too.
    Target,
}

fn pieces(len: usize, longest: usize) -> impl Iterator<Item = std::ops::Range<usize>> {
    (0..len)
        .step_by(longest)
        .map(move |start| start..len.min(start + longest))
}

impl Window {
    #[inline]
    pub(crate) fn outbox(&self, rank: usize) -> &Arc<Outbox> {
        self.members[rank].outbox.get_or_init(|| {
            Arc::new(Outbox {
                rank,
                ..Outbox::default()
            })
        })
    }

    #[inline(always)]
    pub(crate) fn write<R>(
        &self,
        outbox: &Arc<Outbox>,
        write: impl FnOnce(&mut Writer) -> Result<R>,
    ) -> Result<R> {
        let mut writer = Writer {
            window: self,
            outbox,
            batch: outbox.batch.lock(),
            due: 0,
        };
        let result = write(&mut writer)?;
        let due = writer.due;
        drop(writer);
        outbox.ledger.wait(due)?;
        Ok(result)
    }

    /// Queues or sends a put, and says whether `data` is still needed.
    #[inline(never)]
    pub(crate) fn send_put(&self, spot: &Spot, data: &Buffer) -> Result<bool> {
        let len = data.len();
        if len > LONGEST_COPIED {
            return self.send_long(Action::LongPut, spot, data, len);
        }
        self.write(self.outbox(spot.rank), |writer| {
            writer.record(Record::new(Action::Put, len), spot, 0..len, len, None)?;
            writer.append(data);
            Ok(false)
        })
    }

    #[inline(never)]
    pub(crate) fn send_get(&self, spot: &Spot, into: &Buffer) -> Result<()> {
        let len = spot.len();
        if len > LONGEST_COPIED {
            return self.send_long(Action::LongGet, spot, into, len).map(drop);
        }
        let (record, into) = (Record::new(Action::Get, len), into.slice(0..len));
        self.write(self.outbox(spot.rank), |writer| {
            writer.record(record, spot, 0..len, 0, Some(into))
        })
    }

    /// Sends a long put or get as messages of its own, and says whether a transfer is under way.
    fn send_long(&self, action: Action, spot: &Spot, own: &Buffer, len: usize) -> Result<bool> {
        let mut is_pending = false;
        for piece in pieces(len, LONGEST_TRANSFER) {
            let (record, own) = (Record::new(action, piece.len()), own.slice(piece.clone()));
            self.write(self.outbox(spot.rank), |writer| {
                let (was_unconfirmed, room) = (writer.batch.is_unconfirmed, own.len());
                writer.record(record, spot, piece, 0, None)?;
                writer.send(None, false)?;
                let is_put = action == Action::LongPut;
                writer.batch.is_unconfirmed = is_put || was_unconfirmed;
                let request = match is_put {
                    true => service::send(&self.comm, spot.rank, tag::LONG_PUT, own)?,
                    false => service::receive(&self.comm, Some(spot.rank), tag::LONG_GET, own)?,
                };
                if request != service::FINISHED {
                    let start = spot.offset as usize;
                    writer.batch.long_mark = writer.track(request, move |outbox, len| {
                        if !is_put && len < room {
                            outbox
                                .failure
                                .set(unattached(outbox.rank, start..start + room));
                        }
                    })?;
                    is_pending = true;
                }
                Ok(())
            })?;
        }
        Ok(is_pending)
    }

    /// Updates travel inside batches whatever their length, which keeps them in order.
    #[inline(never)]
    pub(crate) fn send_update(
        &self,
        spot: &Spot,
        update: Update,
        operand: &Buffer,
        result: Option<&Buffer>,
    ) -> Result<()> {
        let outbox = self.outbox(spot.rank);
        let action = result.map_or(Action::Update, |_| Action::FetchAndUpdate);
        let longest = LONGEST_INLINE - LONGEST_INLINE % update.element_size();
        for piece in pieces(result.map_or(operand.len(), |_| spot.len()), longest) {
            let mut record = Record::new(action, piece.len());
            record.operation = update.operation as u8;
            record.primitive = update.primitive as u8;
            let result = result.map(|result| result.slice(piece.clone()));
            let operand = match update.writes() {
                true => operand.slice(piece.clone()),
                false => Buffer::empty(),
            };
            self.write(outbox, |writer| {
                writer.record(record, spot, piece, operand.len(), result)?;
                writer.append(&operand);
                Ok(())
            })?;
        }
        Ok(())
    }

    #[inline(never)]
    pub(crate) fn send_swap(
        &self,
        spot: &Spot,
        operands: [&Buffer; 2],
        result: &Buffer,
    ) -> Result<()> {
        let len = spot.len();
        let (record, result) = (Record::new(Action::Swap, len), Some(result.clone()));
        self.write(self.outbox(spot.rank), |writer| {
            writer.record(record, spot, 0..len, 2 * len, result)?;
            operands.into_iter().for_each(|it| writer.append(it));
            Ok(())
        })
    }

    /// Waits until a target's server holds its lock for this process.
    pub(crate) fn send_lock(&self, rank: usize, hold: Hold) -> Result<()> {
        let signal = match hold {
            Hold::Shared => Signal::LockShared,
            Hold::Exclusive => Signal::LockExclusive,
        };
        self.write(self.outbox(rank), |writer| {
            writer.send(Some(signal), false)?;
            let grant = service::receive(&self.comm, Some(rank), tag::LOCKED, Buffer::empty())?;
            writer.due = writer.track(grant, |_, _| ())?;
            Ok(())
        })
    }

    /// Sends the batch for a target, followed by `signal`. Returns the ledger's mark to wait for,
    /// after which the accesses are complete as far as `reach`.
    pub(crate) fn dispatch(
        &self,
        outbox: &Arc<Outbox>,
        signal: Option<Signal>,
        reach: Reach,
    ) -> Result<u64> {
        outbox.short_accesses.store(0, Relaxed);
        let confirms = signal.is_some() || reach == Reach::Target;
        if confirms && outbox.ledger.settled() < outbox.ledger.mark() {
            // The server does not track long transfers. Once one has completed here, all its bytes
            // are ahead of the next batch.
            let long_mark = outbox.batch.lock().long_mark;
            outbox.ledger.wait(long_mark)?;
        }
        self.write(outbox, |writer| {
            let confirm =
                reach == Reach::Target && (signal.is_some() || writer.batch.is_unconfirmed);
            if confirm || signal.is_some() || !writer.batch.is_empty() {
                writer.send(signal, confirm)?;
            }
            // No reply is needed: the target's own call waits for what comes before these signals.
            if matches!(signal, Some(Signal::Fence | Signal::Complete)) {
                writer.batch.is_unconfirmed = false;
                outbox.copies_left.store(0, Relaxed);
            }
            Ok(outbox.ledger.mark())
        })
    }

    /// As [`Self::dispatch`] to each outbox, and then waits for them all.
    pub(crate) fn complete_outboxes<'a>(
        &self,
        outboxes: impl IntoIterator<Item = (&'a Arc<Outbox>, Option<Signal>)>,
        reach: Reach,
    ) -> Result<()> {
        self.copies_since_flush.store(0, Relaxed);
        let mut marks = SmallVec::<[_; FEW_TARGETS]>::new();
        for (outbox, signal) in outboxes {
            marks.push((outbox, self.dispatch(outbox, signal, reach)?));
        }
        let is_target = |process| {
            (marks.iter()).any(|(outbox, _)| self.group().process(outbox.rank) == process)
        };
        flush::to(is_target)?;
        let settled = marks.into_iter().map(|(outbox, mark)| outbox.settle(mark));
        settled.fold(Ok(()), Result::and)
    }

    /// Completes every access so far, as far as `reach`.
    pub(crate) fn complete_busy(&self, reach: Reach) -> Result<()> {
        let busy = self.busy.lock().clone();
        let outcome = self.complete_outboxes(busy.iter().map(|outbox| (outbox, None)), reach);
        self.busy.lock().retain(|outbox| {
            // Only try the lock, since writers take the two locks in the other order.
            let Some(mut batch) = outbox.batch.try_lock() else {
                return true;
            };
            let is_settled = outbox.ledger.settled() == outbox.ledger.mark();
            batch.is_listed = !(is_settled && batch.is_empty() && !batch.is_unconfirmed);
            if !batch.is_listed && busy.len() > FEW_TARGETS {
                batch.shrink();
            }
            batch.is_listed
        });
        outcome
    }

    /// Completes, at their targets, all the accesses that travel as messages.
    #[inline]
    pub(crate) fn confirm_all(&self) -> Result<()> {
        match self.is_served {
            true => self.complete_busy(Reach::Target),
            false => Ok(()),
        }
    }

    /// Whether a result for this target has yet to be asked for or to arrive.
    pub(crate) fn awaits_results(&self, outbox: &Outbox) -> bool {
        outbox.batch.lock().fetches() || outbox.ledger.settled() < outbox.ledger.mark()
    }

    /// For an origin with nothing else to do: completes the accesses that no call has asked for yet,
    /// and wakes the progress threads of targets that have not moved since the last time.
    pub(crate) fn push_along(&self) -> Result<()> {
        let busy = self.busy.lock().clone();
        for outbox in &busy {
            let (settled, mark) = (outbox.ledger.settled(), outbox.ledger.mark());
            if let Some(batch) = outbox.batch.try_lock()
                && batch.is_unconfirmed
                && settled == mark
            {
                let mut writer = Writer {
                    window: self,
                    outbox,
                    batch,
                    due: 0,
                };
                writer.send(None, true)?;
                service::flush()?;
            } else if settled < mark
                && outbox.stalled_at.swap(settled + 1, Relaxed) == settled + 1
                && self.members[outbox.rank].can_be_woken
                && outbox.rank != self.comm.rank()
            {
                service::wake_progress_thread(self.comm.group().process(outbox.rank));
                outbox.prefer_copies();
            }
        }
        Ok(())
    }
}
