//! Point-to-point communication.
#![allow(unsafe_code)]

use oxmpi_runtime as runtime;
use oxmpi_runtime::p2p::{self, Attachment, Exchange, Mode};

use crate::buffer::Region;
use crate::element::zero;
use crate::peer::{destination, no_status, status_of};
use crate::request::success;
use crate::{
    Buffer, BufferMut, Comm, Contiguous, Dest, Element, Error, Hold, HoldMut, Level, Persistent,
    Request, Result, Scope, Selection, Source, Status, Tag, transfer,
};

/// Defines the blocking, nonblocking and persistent calls of each mode.
macro_rules! sends {
    ($(
        $(#[$doc:meta])+
        $mode:ident: $blocking:ident, $start:ident, $prepare:ident $name:literal;
    )+) => {
        impl<L: Level> Comm<L> {$(
            $(#[$doc])+
            #[inline]
            pub fn $blocking<B: Buffer + ?Sized>(&self, data: &B, dest: impl Dest, tag: i32) -> Result<()> {
                // SAFETY: the call blocks, and only reads.
                let region = unsafe { Region::of(data) };
                self.allow(Mode::$mode);
                transfer::$blocking(self.handle(), region.data(), destination(dest), tag)
            }
        )+}

        impl<'scope, L: Level> Scope<'scope, '_, L> {$(
            #[doc = concat!("Starts a [`", stringify!($blocking), "`](Comm::", stringify!($blocking), ").")]
            #[inline(always)]
            pub fn $start<H: Hold + 'scope>(
                &self,
                data: H,
                dest: impl Dest,
                tag: i32,
            ) -> Result<Request<'scope, H, L>> {
                self.allow(Mode::$mode);
                // SAFETY: the request keeps `data`, which is only read.
                unsafe {
                    let region = Region::of(data.buffer());
                    let raw = transfer::$start(self.handle(), region.data(), destination(dest), tag)?;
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
                self.allow(Mode::$mode);
                // SAFETY: the result keeps `data`, which is only read.
                unsafe {
                    let region = Region::of(data.buffer()).data();
                    let raw = call!(
                        $name,
                        p2p::prepare_send(self.handle(), region, destination(dest)?, tag, Mode::$mode)
                    )?;
                    Ok(self.persistent(raw, data, None))
                }
            }
        )+}
    };
}

sends! {
    /// Sends, and returns once `data` may be changed. A long message waits for its receive.
    Standard: send, isend, send_init "MPI_Send_init";
    /// Sends, and returns once a receive has matched the message.
    Synchronous: ssend, issend, ssend_init "MPI_Ssend_init";
    /// Sends a copy, and so never waits. No buffer need be attached: the copies grow as needed.
    Buffered: bsend, ibsend, bsend_init "MPI_Bsend_init";
    /// Sends a message whose receive has been posted. It is no faster than [`send`](Self::send).
    Standard: rsend, irsend, rsend_init "MPI_Rsend_init";
}

impl<'scope, L: Level> Scope<'scope, '_, L> {
    /// Makes sure that the communicator can send in `mode`.
    #[inline(always)]
    fn allow(&self, mode: Mode) {
        if mode == Mode::Buffered {
            // It fails only if there is a buffer already.
            let _ = self.object().send_buffer.attach(Attachment::Automatic);
        }
    }

    /// Starts a [`recv`](Comm::recv).
    #[inline(always)]
    #[expect(
        clippy::type_complexity,
        reason = "an alias would hide what the request gives"
    )]
    pub fn irecv<H: HoldMut + 'scope, S: Source>(
        &self,
        mut into: H,
        source: S,
        tag: impl Tag,
    ) -> Result<Request<'scope, (H, Status<S::Rank>), L>> {
        // SAFETY: the request keeps `into`.
        unsafe {
            let region = Region::of_mut(into.buffer_mut());
            let raw = transfer::irecv(
                self.handle(),
                region.data(),
                source.pattern(),
                tag.pattern(),
            )?;
            let held = (into, no_status::<S>());
            Ok((self.request(raw, held, Some(note::<H, H::Item, S>))).owning(H::OWNS))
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
            let report = status_of::<H::Item, Option<usize>>;
            let mut receive = self.persistent(raw, into, Some(report));
            receive.owns_buffer = H::OWNS;
            Ok(receive)
        }
    }
}

#[inline]
pub(crate) fn note<H, T: Element, S: Source>(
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
        let region = unsafe { Region::of_mut(into) };
        let status = transfer::recv(
            self.handle(),
            region.data(),
            source.pattern(),
            tag.pattern(),
        )?;
        status_of::<B::Item, S>(status).map_err(|cause| Error::new("MPI_Recv", cause))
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
            let cause = runtime::error!(
                Count,
                "the message from rank {} is empty, and one element was expected",
                status.source
            );
            return Err(Error::new("MPI_Recv", cause));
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
}
