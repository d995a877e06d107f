//! Partitioned sends and receives (MPI 5.0, chapter 4).
//!
//! Making a send request sends an `Offer`, and making a receive request posts the receive for
//! one, so the two pair in the order of those calls. The data then goes as ordinary messages, one
//! for each batch of partitions, in a context of its own. Each round uses the same envelopes, which
//! the order of messages keeps apart.

use std::any::Any;
use std::sync::Arc;

use oxmpi_comm::comm::Comm;
use oxmpi_datatype::Buffer;
use oxmpi_engine::operation::{Plan, Request};
use oxmpi_engine::progress;
use oxmpi_engine::status::{Source, Tag};
use oxmpi_objects::Handle;
use oxmpi_objects::datatype::Data;
use oxmpi_process::{Result, ensure, error};

use crate::arguments::{Dest, Mode};
use crate::step;
use offer::Offer;
use receive::Receiver;
use send::Sender;

mod offer;
mod receive;
mod send;

/// A user's buffer, cut into equal partitions.
pub(crate) struct Partitions {
    comm: Arc<Comm>,
    buffer: Buffer,
    count: usize,
}

impl Partitions {
    /// `each` describes the first partition.
    fn new(comm: Handle<Comm>, count: i32, each: Data) -> Result<Self> {
        let comm = comm.get()?;
        ensure!(count > 0, Arg, "partitions is {count}, and must be above 0");
        let (base, elements, datatype) = each.parts();
        ensure!(elements >= 0, Count, "the count is {elements}");
        let total = elements.checked_mul(count.into()).ok_or_else(|| {
            error!(
                Count,
                "{count} partitions of {elements} elements are more than an address space holds"
            )
        })?;
        Ok(Self {
            comm,
            // SAFETY: the caller of a partitioned call vouches for every partition.
            buffer: unsafe { Data::new(base, total, datatype) }.buffer()?,
            count: count as usize,
        })
    }

    fn check(&self, partition: i32) -> Result<usize> {
        let last = self.count - 1;
        let index = usize::try_from(partition).ok().filter(|&at| at <= last);
        index.ok_or_else(|| {
            error!(
                Arg,
                "the partition is {partition}, and the request's partitions are 0 to {last}"
            )
        })
    }
}

/// Prepares to send `partitions` partitions, each like `data`.
pub fn prepare_send(
    comm: Handle<Comm>,
    partitions: i32,
    data: Data,
    dest: Dest,
    tag: i32,
) -> Result<Request> {
    let partitions = Partitions::new(comm, partitions, data)?;
    let step = step::send(&partitions.comm, dest, tag, Mode::Standard)?;
    Request::persistent(Plan::Call(Sender::new(partitions, step)?))
}

/// Prepares to receive `partitions` partitions, each like `data`.
pub fn prepare_receive(
    comm: Handle<Comm>,
    partitions: i32,
    data: Data,
    source: Source,
    tag: Tag,
) -> Result<Request> {
    let partitions = Partitions::new(comm, partitions, data)?;
    ensure!(
        source != Source::Any,
        Rank,
        "a partitioned receive cannot take MPI_ANY_SOURCE"
    );
    ensure!(
        tag != Tag::Any,
        Tag,
        "a partitioned receive cannot take MPI_ANY_TAG"
    );
    let step = step::receive(&partitions.comm, source, tag)?;
    Request::persistent(Plan::Call(Receiver::new(partitions, step)?))
}

/// The sender or receiver of a partitioned request, if it is a `T`, and whether the request is active.
fn end_of<T: Any + Send + Sync>(request: Request) -> Result<(Option<Arc<T>>, bool)> {
    if let Some((call, is_active)) = request.planned_call()? {
        let end: Arc<dyn Any + Send + Sync> = call;
        if end.is::<Sender>() || end.is::<Receiver>() {
            return Ok((end.downcast().ok(), is_active));
        }
    }
    Err(error!(
        Request,
        "the request did not come from MPI_Psend_init or MPI_Precv_init"
    ))
}

/// Lets these partitions of a started send go. After a refusal, none has been marked.
pub fn mark_ready(request: Request, partitions: impl Iterator<Item = i32> + Clone) -> Result<()> {
    let (Some(sender), is_active) = end_of::<Sender>(request)? else {
        return Err(error!(
            Request,
            "the request is a partitioned receive, and only a send's partitions can be marked ready"
        ));
    };
    let marked = if is_active {
        sender.mark_ready(partitions)
    } else {
        Err(error!(
            Request,
            "the request has not been started; call MPI_Start first"
        ))
    };
    marked.map_err(|error| error.on(sender.partitions.comm.clone()))
}

/// Whether a partition of a receive is complete, making progress if it is not.
pub fn has_arrived(request: Request, partition: i32) -> Result<bool> {
    let (Some(receiver), is_active) = end_of::<Receiver>(request)? else {
        return Err(error!(
            Request,
            "the request is a partitioned send, and only a receive's partitions arrive"
        ));
    };
    let partitions = &receiver.partitions;
    let partition =
        (partitions.check(partition)).map_err(|error| error.on(partitions.comm.clone()))?;
    if !is_active {
        return Ok(true);
    }
    if !receiver.has_arrived(partition)? {
        progress::poll()?;
        if !receiver.has_arrived(partition)? {
            return Ok(false);
        }
    }
    // A program that has seen every partition arrive expects its next test to succeed. Another thread
    // may still be in the request's last step.
    while receiver.has_all()? && request.is_under_way()? {
        progress::poll()?;
    }
    Ok(true)
}
