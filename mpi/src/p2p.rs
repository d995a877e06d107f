//! Point-to-point communication.

use std::marker::PhantomData;

use oxmpi_runtime::p2p::{self, Attachment, Exchange, Mode, Patience};
use oxmpi_runtime::{self as runtime, ensure};

use crate::buffer::Region;
use crate::element::{count_in, room_for, zero};
use crate::peer::{destination, no_status, status_of};
use crate::request::success;
use crate::{
    Buffer, BufferMut, Comm, Contiguous, Dest, Element, Funneled, Hold, HoldMut, Level, Persistent,
    Request, Result, Scope, Selection, Source, Status, Tag,
};

/// Defines the blocking, nonblocking and persistent calls of each mode.
macro_rules! sends {
    ($(
        $(#[$doc:meta])+
        $mode:ident: $blocking:ident $name:literal, $start:ident $start_name:literal, $prepare:ident;
    )+) => {
        impl<L: Level> Comm<L> {$(
            $(#[$doc])+
            #[inline]
            pub fn $blocking<B: Buffer + ?Sized>(&self, data: &B, dest: impl Dest, tag: i32) -> Result<()> {
                // SAFETY: the call blocks, and only reads.
                let data = unsafe { Region::of(data) }.data();
                call!($name, p2p::send(self.handle(), data, destination(dest)?, tag, self.allow(Mode::$mode)))
            }
        )+}

        impl<'scope, L: Level> Scope<'scope, '_, L> {$(
            #[doc = concat!("Starts a [`", stringify!($blocking), "`](Comm::", stringify!($blocking), ").")]
            #[inline]
            pub fn $start<H: Hold + 'scope>(
                &self,
                data: H,
                dest: impl Dest,
                tag: i32,
            ) -> Result<Request<'scope, H, L>> {
                // SAFETY: the request keeps `data`, which is only read.
                unsafe {
                    let region = Region::of(data.buffer()).data();
                    let raw = call!(
                        $start_name,
                        p2p::start_send(self.handle(), region, destination(dest)?, tag, self.allow(Mode::$mode))
                    )?;
                    Ok(self.request(raw, data, None))
                }
            }

            #[doc = concat!("Prepares a [`", stringify!($blocking), "`](Comm::", stringify!($blocking), ").")]
            pub fn $prepare<H: Hold + 'scope>(
                &self,
                data: H,
                dest: impl Dest,
                tag: i32,
            ) -> Result<Persistent<'scope, H, L>> {
                // SAFETY: the result keeps `data`, which is only read.
                unsafe {
                    let region = Region::of(data.buffer()).data();
                    let raw = call!(
                        concat!($name, "_init"),
                        p2p::prepare_send(self.handle(), region, destination(dest)?, tag, self.allow(Mode::$mode))
                    )?;
                    Ok(self.persistent(raw, data, None))
                }
            }
        )+}
    };
}

sends! {
    /// Sends, and returns once `data` may be changed. A long message waits for its receive.
    Standard: send "MPI_Send", isend "MPI_Isend", send_init;
    /// Sends, and returns once a receive has matched the message.
    Synchronous: ssend "MPI_Ssend", issend "MPI_Issend", ssend_init;
    /// Sends a copy, and so never waits. No buffer need be attached: the copies grow as needed.
    Buffered: bsend "MPI_Bsend", ibsend "MPI_Ibsend", bsend_init;
    /// Sends a message whose receive has been posted. It is no faster than [`send`](Self::send).
    Standard: rsend "MPI_Rsend", irsend "MPI_Irsend", rsend_init;
}

impl<'scope, L: Level> Scope<'scope, '_, L> {
    /// Makes sure that the communicator can send in `mode`.
    #[inline(always)]
    fn allow(&self, mode: Mode) -> Mode {
        if mode == Mode::Buffered {
            // It fails only if there is a buffer already.
            let _ = self.object().send_buffer.attach(Attachment::Automatic);
        }
        mode
    }

    /// Starts a [`recv`](Comm::recv).
    #[inline]
    pub fn irecv<H: HoldMut + 'scope, S: Source>(
        &self,
        mut into: H,
        source: S,
        tag: impl Tag,
    ) -> Result<Request<'scope, (H, Status<S::Rank>), L>> {
        // SAFETY: the request keeps `into`.
        unsafe {
            let data = Region::of_mut(into.buffer_mut()).data();
            let raw = call!(
                "MPI_Irecv",
                p2p::start_receive(self.handle(), data, source.pattern()?, tag.pattern())
            )?;
            Ok(self.request(raw, (into, no_status::<S>()), Some(note::<H, H::Item, S>)))
        }
    }

    /// Prepares a [`recv`](Comm::recv).
    pub fn recv_init<H: HoldMut + 'scope>(
        &self,
        mut into: H,
        source: impl Source,
        tag: impl Tag,
    ) -> Result<Persistent<'scope, H, L>> {
        // SAFETY: the result keeps `into`.
        unsafe {
            let data = Region::of_mut(into.buffer_mut()).data();
            let raw = call!(
                "MPI_Recv_init",
                p2p::prepare_receive(self.handle(), data, source.pattern()?, tag.pattern())
            )?;
            Ok(self.persistent(raw, into, Some(status_of::<H::Item, Option<usize>>)))
        }
    }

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
            Ok(self.request(
                raw,
                (into, no_status::<usize>()),
                Some(note::<H, H::Item, usize>),
            ))
        }
    }
}

#[inline]
fn note<H, T: Element, S: Source>(
    held: &mut (H, Status<S::Rank>),
    status: p2p::Status,
) -> runtime::Result<()> {
    held.1 = status_of::<T, S>(status)?;
    Ok(())
}

impl<L: Level> Comm<L> {
    /// Receives a message into the start of `into`. The status says how much of it that is.
    ///
    /// # Errors
    /// If the message is longer than the buffer, or is no whole number of its elements.
    #[inline]
    pub fn recv<B: BufferMut + ?Sized, S: Source>(
        &self,
        into: &mut B,
        source: S,
        tag: impl Tag,
    ) -> Result<Status<S::Rank>> {
        // SAFETY: the call blocks.
        let data = unsafe { Region::of_mut(into) }.data();
        call!("MPI_Recv", {
            let conclusion = p2p::receive(self.handle(), data, source.pattern()?, tag.pattern())?;
            status_of::<B::Item, S>(success(conclusion)?)
        })
    }

    /// Receives a message of exactly one element.
    #[inline]
    pub fn recv_one<T: Element>(
        &self,
        source: impl Source<Rank = usize>,
        tag: impl Tag,
    ) -> Result<(T, Status)> {
        let mut one = [zero()];
        let status = self.recv(&mut one, source, tag)?;
        if status.len == 0 && T::datatype().size > 0 {
            let cause = runtime::error!(Count, "the message from rank {} is empty", status.source);
            return Err(crate::Error::new("MPI_Recv", cause));
        }
        Ok((one[0], status))
    }

    /// Receives a message of any length into a new vector.
    pub fn recv_vec<T: Element>(
        &self,
        source: impl Source<Rank = usize>,
        tag: impl Tag,
    ) -> Result<(Vec<T>, Status)> {
        self.claim(source, tag)?.recv_vec()
    }

    /// Sends and receives at once, so that a ring of such calls cannot deadlock. Both messages have
    /// the same tag.
    #[inline]
    pub fn sendrecv<A: Buffer + ?Sized, B: BufferMut + ?Sized, S: Source>(
        &self,
        data: &A,
        dest: impl Dest,
        into: &mut B,
        source: S,
        tag: i32,
    ) -> Result<Status<S::Rank>> {
        // SAFETY: the call blocks, and only reads `data`.
        let (data, into) = unsafe { (Region::of(data), Region::of_mut(into)) };
        call!(
            "MPI_Sendrecv",
            self.exchange::<B::Item, S>(Some(data), dest, into, source, tag)
        )
    }

    /// As [`sendrecv`](Self::sendrecv), where what is received replaces what is sent.
    pub fn sendrecv_replace<B: BufferMut + ?Sized, S: Source>(
        &self,
        data: &mut B,
        dest: impl Dest,
        source: S,
        tag: i32,
    ) -> Result<Status<S::Rank>> {
        // SAFETY: the call blocks.
        let into = unsafe { Region::of_mut(data) };
        call!(
            "MPI_Sendrecv_replace",
            self.exchange::<B::Item, S>(None, dest, into, source, tag)
        )
    }

    /// As [`sendrecv`](Self::sendrecv), between two parts of one buffer, such as an edge of a grid and
    /// a halo. They may overlap, because what is sent is copied first.
    pub fn sendrecv_within<B: BufferMut + Contiguous + ?Sized, S: Source>(
        &self,
        whole: &mut B,
        from: &Selection<B::Item>,
        dest: impl Dest,
        into: &Selection<B::Item>,
        source: S,
        tag: i32,
    ) -> Result<Status<S::Rank>> {
        let data = from.of(whole.items())?.to_vec()?;
        self.sendrecv(&data, dest, &mut into.of(whole.items_mut())?, source, tag)
    }

    #[inline(always)]
    fn exchange<T: Element, S: Source>(
        &self,
        data: Option<Region>,
        dest: impl Dest,
        into: Region,
        source: S,
        tag: i32,
    ) -> runtime::Result<Status<S::Rank>> {
        let exchange = Exchange {
            data: data.map(Region::data),
            dest: destination(dest)?,
            send_tag: tag,
            into: into.data(),
            source: source.pattern()?,
            receive_tag: tag.pattern(),
        };
        status_of::<T, S>(success(p2p::send_receive(self.handle(), exchange)?)?)
    }

    /// Waits for a message of `T`s, and describes it without receiving it. Where another thread might
    /// receive it first, use [`claim`](Self::claim).
    pub fn probe<T: Element>(
        &self,
        source: impl Source<Rank = usize>,
        tag: impl Tag,
    ) -> Result<Status> {
        call!("MPI_Probe", {
            let found = p2p::probe(
                self.handle(),
                source.pattern()?,
                tag.pattern(),
                Patience::Wait,
            )?;
            status_of::<T, usize>(found.expect("a patient probe finds a message"))
        })
    }

    /// As [`probe`](Self::probe), but does not wait.
    pub fn try_probe<T: Element>(
        &self,
        source: impl Source<Rank = usize>,
        tag: impl Tag,
    ) -> Result<Option<Status>> {
        call!("MPI_Iprobe", {
            let found = p2p::probe(
                self.handle(),
                source.pattern()?,
                tag.pattern(),
                Patience::Test,
            )?;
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
            let found = p2p::claim(
                self.handle(),
                source.pattern()?,
                tag.pattern(),
                Patience::Wait,
            )?;
            Message::new(found.expect("a patient probe finds a message"))
        })
    }

    /// As [`claim`](Self::claim), but does not wait.
    pub fn try_claim<T: Element>(
        &self,
        source: impl Source<Rank = usize>,
        tag: impl Tag,
    ) -> Result<Option<Message<T, L>>> {
        call!("MPI_Improbe", {
            let found = p2p::claim(
                self.handle(),
                source.pattern()?,
                tag.pattern(),
                Patience::Test,
            )?;
            found.map(Message::new).transpose()
        })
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
        // It fails only once MPI has ended.
        let _ = self.0.start_receive(nothing).and_then(|raw| raw.free());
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
            ensure!(count == len, Intern, "{count} elements came, of {len}");
            // SAFETY: every field of those elements has been written.
            unsafe { room.set_len(len) };
            Ok((room, status))
        })
    }
}
