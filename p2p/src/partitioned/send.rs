//! The sending end of a partitioned operation.

use std::sync::Arc;
use std::task::{Poll, Waker};

use oxmpi_ch3::{Id, SendUntil};
use oxmpi_datatype::Buffer;
use oxmpi_engine::operation::{Request, Scope, Start, Step};
use oxmpi_engine::request::task;
use oxmpi_engine::status::{Completion, Status};
use oxmpi_engine::{flush, job, progress, start};
use oxmpi_objects::state;
use oxmpi_process::{Result, ensure};
use parking_lot::Mutex;

use super::{Offer, Partitions};
use crate::access;

pub struct Sender {
    pub(super) partitions: Partitions,
    /// `None` for `MPI_PROC_NULL`.
    to: Option<u32>,
    offer: Offer,
    per_batch: usize,
    /// Taken before the library's lock.
    round: Mutex<Round>,
}

#[derive(Default)]
struct Round {
    is_ready: Vec<bool>,
    /// For each batch, how many of its partitions are ready.
    ready_in: Vec<usize>,
    batches_begun: usize,
    /// The sends that were not over at once.
    transfers: Vec<Id>,
    /// The round's task, while it waits for the last batch to begin.
    waker: Option<Waker>,
}

impl Sender {
    pub(super) fn new(partitions: Partitions, mut step: Step) -> Result<Arc<Self>> {
        let comm = &partitions.comm;
        let context = comm.fresh_context().point_to_point();
        let (offer, per_batch) = Offer::new(context, partitions.buffer.len(), partitions.count);
        let to = match &mut step {
            Step::Send { to, envelope, .. } => {
                *envelope = comm.context().partitioned(envelope.source, envelope.tag);
                Some(*to)
            }
            _ => None,
        };
        if to.is_some() {
            let mut bytes = bytemuck::bytes_of(&offer).to_vec();
            // SAFETY: the task below keeps the bytes until the send is over.
            let buffer = unsafe { Buffer::from_bytes(bytes.as_mut_ptr(), bytes.len()) };
            let sending = async move {
                let transfer =
                    access::engine(&mut state::lock()).map(|engine| step.begin(engine, buffer));
                if let Ok(Some(transfer)) = transfer {
                    access::finish(transfer).await;
                }
                drop(bytes);
                Completion::of(Status::EMPTY)
            };
            task::spawn(Scope::Local, sending)?.free()?;
        }
        Ok(Arc::new(Self {
            partitions,
            to,
            offer,
            per_batch,
            round: Mutex::default(),
        }))
    }

    pub(super) fn mark_ready(&self, partitions: impl Iterator<Item = i32> + Clone) -> Result<()> {
        let mut round = self.round.lock();
        for (marked, partition) in partitions.clone().enumerate() {
            if let Err(error) = self.mark(&mut round, partition) {
                (partitions.take(marked))
                    .for_each(|marked| round.is_ready[marked as usize] = false);
                return Err(error);
            }
        }
        for partition in partitions {
            let batch = partition as usize / self.per_batch;
            round.ready_in[batch] += 1;
            let members = (self.partitions.count - batch * self.per_batch).min(self.per_batch);
            if round.ready_in[batch] == members {
                round.transfers.extend(self.begin(batch)?);
                round.batches_begun += 1;
            }
        }
        let is_last = round.batches_begun == self.offer.batches;
        let waker = round.waker.take_if(|_| is_last);
        let is_queued = !round.transfers.is_empty();
        drop(round);
        waker.into_iter().for_each(Waker::wake);
        if is_queued {
            // Earlier batches go on moving while the program fills the later ones.
            progress::catch_up()?;
            start::publish_pending();
            job::wake_other_threads();
        }
        self.to.map_or(Ok(()), flush::locally)
    }

    fn mark(&self, round: &mut Round, partition: i32) -> Result<()> {
        let was_ready =
            std::mem::replace(&mut round.is_ready[self.partitions.check(partition)?], true);
        ensure!(
            !was_ready,
            Arg,
            "partition {partition} has been marked as ready already"
        );
        Ok(())
    }

    fn begin(&self, batch: usize) -> Result<Option<Id>> {
        let Some(to) = self.to else { return Ok(None) };
        let step = Step::Send {
            to,
            envelope: self.offer.envelope(batch),
            until: SendUntil::Buffered,
        };
        let bytes = self.offer.slice(&self.partitions.buffer, batch);
        Ok(step.begin(access::engine(&mut state::lock())?, bytes))
    }
}

impl Start for Sender {
    fn start(self: Arc<Self>) -> Result<Request> {
        *self.round.lock() = Round {
            is_ready: vec![false; self.partitions.count],
            ready_in: vec![0; self.offer.batches],
            ..Round::default()
        };
        if self.to.is_none() {
            return Ok(Request::FINISHED);
        }
        let all_begun = std::future::poll_fn(move |context| {
            let mut round = self.round.lock();
            if round.batches_begun == self.offer.batches {
                return Poll::Ready(std::mem::take(&mut round.transfers));
            }
            round.waker = Some(context.waker().clone());
            Poll::Pending
        });
        task::spawn(Scope::Local, async move {
            for transfer in all_begun.await {
                access::finish(transfer).await;
            }
            Completion::of(Status::EMPTY)
        })
    }
}
