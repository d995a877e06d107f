//! Looking at a message before receiving it.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::task::Poll;

use oxmpi_runtime::p2p::{self, ProbeMode};
use oxmpi_runtime::{self as runtime, ensure};

use crate::buffer::Region;
use crate::element::{count_in, room_for, zeros};
use crate::p2p::note;
use crate::peer::{no_status, status_of};
use crate::request::success;
use crate::{
    BufferMut, Comm, Element, Error, Funneled, HoldMut, Level, Request, Result, Scope, Source,
    Status, Tag,
};

impl<L: Level> Comm<L> {
    /// Waits for a message of `T`s, and describes it without receiving it. Where another thread might
    /// receive it first, use [`claim`](Self::claim).
    pub fn probe<T: Element>(
        &self,
        source: impl Source<Rank = usize>,
        tag: impl Tag,
    ) -> Result<Status> {
        call!("MPI_Probe", {
            let (source, tag) = (source.pattern()?, tag.pattern());
            let found = p2p::probe(self.handle(), source, tag, ProbeMode::Wait)?;
            status_of::<T, usize>(found.expect("a blocking probe finds a message"))
        })
    }

    /// As [`probe`](Self::probe), but does not wait.
    pub fn try_probe<T: Element>(
        &self,
        source: impl Source<Rank = usize>,
        tag: impl Tag,
    ) -> Result<Option<Status>> {
        call!("MPI_Iprobe", {
            let (source, tag) = (source.pattern()?, tag.pattern());
            let found = p2p::probe(self.handle(), source, tag, ProbeMode::Test)?;
            found.map(status_of::<T, usize>).transpose()
        })
    }

    /// Waits for a message of `T`s, and sets it aside so that no other receive can get it.
    pub fn claim<T: Element>(
        &self,
        source: impl Source<Rank = usize>,
        tag: impl Tag,
    ) -> Result<Message<T, L>> {
        call!("MPI_Mprobe", {
            let (source, tag) = (source.pattern()?, tag.pattern());
            let found = p2p::claim(self.handle(), source, tag, ProbeMode::Wait)?;
            Message::new(found.expect("a blocking probe finds a message"))
        })
    }

    /// As [`claim`](Self::claim), but does not wait.
    pub fn try_claim<T: Element>(
        &self,
        source: impl Source<Rank = usize>,
        tag: impl Tag,
    ) -> Result<Option<Message<T, L>>> {
        call!("MPI_Improbe", {
            let (source, tag) = (source.pattern()?, tag.pattern());
            let found = p2p::claim(self.handle(), source, tag, ProbeMode::Test)?;
            found.map(Message::new).transpose()
        })
    }

    /// As [`claim`](Self::claim), as a future. It looks for a message only once it is polled, and
    /// takes none if it is dropped.
    pub async fn claim_async<T: Element>(
        &self,
        source: impl Source<Rank = usize>,
        tag: impl Tag,
    ) -> Result<Message<T, L>> {
        let failure = |cause| Error::new("MPI_Improbe", cause);
        let mut _arrival = None;
        std::future::poll_fn(|context| {
            if let Some(message) = self.try_claim(source, tag)? {
                return Poll::Ready(Ok(message));
            }
            let source = source.pattern().map_err(failure)?;
            let waker = context.waker();
            _arrival = Some(
                p2p::wake_on_arrival(self.handle(), source, tag.pattern(), waker)
                    .map_err(failure)?,
            );
            Poll::Pending
        })
        .await
    }

    /// As [`recv_vec`](Self::recv_vec), as a future. Dropping it at any point loses nothing: the
    /// message goes to the next receive that fits, so it is safe in `select!` and under a time-out.
    pub async fn recv_vec_async<T: Element>(
        &self,
        source: impl Source<Rank = usize>,
        tag: impl Tag,
    ) -> Result<(Vec<T>, Status)> {
        let message = self.claim_async::<T>(source, tag).await?;
        let room = zeros(message.status.len).map_err(|cause| Error::new("MPI_Imrecv", cause))?;
        self.irecv_claimed(room, message)?.await
    }
}

impl<'scope, L: Level> Scope<'scope, '_, L> {
    /// Starts to receive a message that [`Comm::claim`] set aside.
    pub fn irecv_claimed<H: HoldMut + 'scope>(
        &self,
        mut into: H,
        message: Message<H::Item, L>,
    ) -> Result<Request<'scope, (H, Status), L>> {
        // SAFETY: the request keeps `into`.
        unsafe {
            let data = Region::of_mut(into.buffer_mut()).data();
            let raw = call!("MPI_Imrecv", message.take().start_receive(data))?;
            let held = (into, no_status::<usize>());
            Ok((self.request(raw, held, Some(note::<H, H::Item, usize>))).owning(H::OWNS))
        }
    }
}

/// A message of `T`s that has been set aside. Dropping it discards the message.
#[derive(Debug)]
#[must_use = "dropping it discards the message"]
pub struct Message<T, L: Level = Funneled> {
    claim: Claim,
    status: Status,
    types: PhantomData<(T, L)>,
}

#[derive(Debug)]
struct Claim(p2p::Message);

impl Drop for Claim {
    /// Receives nothing of the message, which lets its sender go on.
    fn drop(&mut self) {
        // SAFETY: there are no elements.
        let nothing = unsafe { Region::of::<[u8]>(&[]) }.data();
        // The call fails only after `MPI_Finalize`, when nothing is left to free.
        let _ = call!("MPI_Imrecv", self.0.start_receive(nothing)?.free());
    }
}

impl<T: Element, L: Level> Message<T, L> {
    fn new((message, status): (p2p::Message, p2p::Status)) -> runtime::Result<Self> {
        Ok(Self {
            claim: Claim(message),
            status: status_of::<T, usize>(status)?,
            types: PhantomData,
        })
    }

    fn take(self) -> p2p::Message {
        std::mem::ManuallyDrop::new(self.claim).0
    }

    /// Its sender, tag and length.
    pub fn status(&self) -> Status {
        self.status
    }

    /// Receives it into the start of `into`.
    pub fn recv<B: BufferMut<Item = T> + ?Sized>(self, into: &mut B) -> Result<Status> {
        // SAFETY: the call blocks.
        let data = unsafe { Region::of_mut(into) }.data();
        call!("MPI_Mrecv", {
            status_of::<T, usize>(success(self.take().start_receive(data)?.wait()?)?)
        })
    }

    /// Receives it into a new vector.
    pub fn recv_vec(self) -> Result<(Vec<T>, Status)> {
        let status = self.status;
        call!("MPI_Mrecv", {
            let (mut room, len) = (room_for(status.len)?, status.len);
            // SAFETY: the vector has that capacity, and the call blocks.
            let data = unsafe { Region::of_room(&mut room, len) }.data();
            let received = success(self.take().start_receive(data)?.wait()?)?;
            let count = count_in::<T>(received.bytes)?;
            ensure!(
                count == len,
                Intern,
                "{count} elements were received of a message that was probed as having {len}"
            );
            // SAFETY: every field of those elements has been written.
            unsafe { room.set_len(len) };
            Ok((room, status))
        })
    }
}
