//! The receiving end of a partitioned operation.

use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use oxmpi_ch3::{Envelope, Id};
use oxmpi_datatype::Buffer;
use oxmpi_engine::engine::Device;
use oxmpi_engine::operation::{Request, Scope, Start, Step};
use oxmpi_engine::request::task;
use oxmpi_engine::status::{Completion, Status, status_of};
use oxmpi_objects::state;
use oxmpi_process::{Result, error};
use parking_lot::Mutex;

use super::{Offer, Partitions};
use crate::access;

pub struct Receiver {
    pub(super) partitions: Partitions,
    /// The source and tag that the program named. `None` for `MPI_PROC_NULL`.
    from: Option<Envelope>,
    /// Taken before the library's lock.
    round: Mutex<Round>,
}

#[derive(Default)]
struct Round {
    offer: Option<Offer>,
    /// The round's task, while it waits for the offer.
    waker: Option<Waker>,
    /// The receive of each batch, once they have been posted.
    transfers: Vec<Id>,
    /// How many of the first of those have been retired.
    retired: usize,
    /// How many of the first of those are known to be over.
    arrived: usize,
}

impl Round {
    fn is_done(&self, batch: usize, device: &Device) -> bool {
        batch < self.retired || device.is_done(self.transfers[batch])
    }
}

impl Receiver {
    pub(super) fn new(partitions: Partitions, step: Step) -> Result<Arc<Self>> {
        let from = match step {
            Step::Receive(from) => Some(from),
            _ => None,
        };
        let this = Arc::new(Self {
            partitions,
            from,
            round: Mutex::default(),
        });
        if let Some(from) = from {
            // The task goes on even if the request is freed unused, so that no later request takes its
            // offer.
            task::spawn(Scope::Service, this.clone().take_offer(from))?.free()?;
        }
        Ok(this)
    }

    async fn take_offer(self: Arc<Self>, from: Envelope) -> Completion {
        let context = self.partitions.comm.context();
        let step = Step::Receive(context.partitioned(from.source, from.tag));
        let mut bytes = vec![0; size_of::<Offer>()];
        // SAFETY: the bytes are kept, and not looked at, until the receive is over.
        let buffer = unsafe { Buffer::from_bytes(bytes.as_mut_ptr(), bytes.len()) };
        let transfer = access::engine(&mut state::lock()).map(|engine| step.begin(engine, buffer));
        if let Ok(Some(transfer)) = transfer {
            access::finish(transfer).await;
            let mut round = self.round.lock();
            round.offer = Some(bytemuck::pod_read_unaligned(&bytes));
            let waker = round.waker.take();
            drop(round);
            waker.into_iter().for_each(Waker::wake);
        }
        Completion::of(Status::EMPTY)
    }

    /// Posts the receives once the offer has come, and gives its length once they are over.
    fn advance(&self, context: &mut Context<'_>) -> Poll<usize> {
        let round = &mut *self.round.lock();
        let Some(offer) = round.offer else {
            round.waker = Some(context.waker().clone());
            return Poll::Pending;
        };
        if round.transfers.is_empty()
            && let Ok(engine) = access::engine(&mut state::lock())
        {
            for batch in 0..offer.batches {
                let into = offer.slice(&self.partitions.buffer, batch);
                let step = Step::Receive(offer.envelope(batch));
                round.transfers.extend(step.begin(engine, into));
            }
        }
        while let Some(&transfer) = round.transfers.get(round.retired) {
            std::task::ready!(std::pin::pin!(access::finish(transfer)).poll(context));
            round.retired += 1;
        }
        Poll::Ready(offer.len)
    }

    fn complete(&self, from: Envelope, len: usize) -> Completion {
        let (Envelope { source, tag, .. }, room) = (from, self.partitions.buffer.len());
        let error = (len > room).then(|| {
            error!(
                Truncate,
                "the partitions from rank {source} with tag {tag} have {len} bytes, and the buffer holds {room}"
            )
            .on(self.partitions.comm.clone())
        });
        Completion {
            error,
            ..Completion::of(status_of(from, len.min(room)))
        }
    }

    pub(super) fn has_arrived(&self, partition: usize) -> Result<bool> {
        let round = self.round.lock();
        let Some(offer) = round.offer.filter(|_| !round.transfers.is_empty()) else {
            return Ok(self.from.is_none());
        };
        let each = self.partitions.buffer.len() / self.partitions.count;
        let mut batches = offer.batches_of(partition * each..(partition + 1) * each);
        let mut state = state::lock();
        let device = &access::engine(&mut state)?.device;
        Ok(batches.all(|batch| round.is_done(batch, device)))
    }

    /// Whether all the data of this round has come.
    pub(super) fn has_all(&self) -> Result<bool> {
        let mut round = self.round.lock();
        let mut state = state::lock();
        let device = &access::engine(&mut state)?.device;
        while round.arrived < round.transfers.len() && round.is_done(round.arrived, device) {
            round.arrived += 1;
        }
        Ok(round.arrived > 0 && round.arrived == round.transfers.len())
    }
}

impl Start for Receiver {
    fn start(self: Arc<Self>) -> Result<Request> {
        let Some(from) = self.from else {
            return Ok(Request::FROM_NOBODY);
        };
        let mut round = self.round.lock();
        round.transfers.clear();
        (round.retired, round.arrived) = (0, 0);
        drop(round);
        let receiving = std::future::poll_fn(move |context| {
            self.advance(context).map(|len| self.complete(from, len))
        });
        task::spawn(Scope::Service, receiving)
    }
}
