//! A send and a receive in one call.

use oxmpi_ch3::Id;

use super::buffered::Packed;
use super::step::conclusion_of;
use super::{Data, Dest, Mode, Source, Status, Step, Tag, checked, resolve, sending};
use crate::comm::Comm;
use crate::request::task::{self, Scope};
use crate::request::{Conclusion, Request};
use crate::{Handle, Result, flush, state};

/// The arguments of a send-receive.
#[derive(Clone, Copy)]
pub struct Exchange {
    /// What to send. `None` sends what is in `into` before the receive replaces it.
    pub data: Option<Data>,
    /// Where to send it.
    pub dest: Dest,
    /// The tag to send it with.
    pub send_tag: i32,
    /// Where to receive.
    pub into: Data,
    /// Whom to receive from.
    pub source: Source,
    /// Which tag to receive.
    pub receive_tag: Tag,
}

/// The transfers that were not over at once.
struct Begun {
    send: Option<Id>,
    receive: Option<Id>,
    /// The bytes being sent, when the receive replaces them.
    copy: Option<Packed>,
}

/// `None` means that the call must go to [`checked`].
#[inline(always)]
fn begin(comm: Handle<Comm>, exchange: Exchange) -> Result<Option<Begun>> {
    let copy = match exchange.data {
        None => Some(Packed::of(&exchange.into.buffer()?)?),
        Some(_) => None,
    };
    let mut state = state::lock();
    let Some((_, data)) = resolve(&state, comm, exchange.data.unwrap_or(exchange.into))? else {
        return Ok(None);
    };
    let data = copy.as_ref().map_or(data, Packed::buffer);
    let Some((comm, into)) = resolve(&state, comm, exchange.into)? else {
        return Ok(None);
    };
    let send = sending(comm, exchange.dest, exchange.send_tag, Mode::Standard)?;
    let receive = Step::receive(comm, exchange.source, exchange.receive_tag)?;
    let engine = state.engine()?;
    Request::check_room(engine.device.transfers())?;
    Ok(Some(Begun {
        send: send.begin(engine, data),
        receive: receive.begin(engine, into),
        copy,
    }))
}

/// Sends and receives, and waits for both.
pub fn send_receive(comm: Handle<Comm>, exchange: Exchange) -> Result<Conclusion> {
    let Some(begun) = begin(comm, exchange)? else {
        return checked::send_receive(comm, exchange);
    };
    if let Some(send) = begun.send {
        super::wait_for_send(Request::of_transfer(send))?;
    }
    flush::to_rank(comm, exchange.dest)?;
    begun
        .receive
        .map_or(Request::FROM_NOBODY, Request::of_transfer)
        .wait()
}

/// Starts a send and a receive, as one request.
pub fn start_send_receive(comm: Handle<Comm>, exchange: Exchange) -> Result<Request> {
    let Some(Begun {
        send,
        receive,
        copy,
    }) = begin(comm, exchange)?
    else {
        return checked::start_send_receive(comm, exchange);
    };
    task::spawn(Scope::Local, async move {
        if let Some(send) = send {
            task::finish(send).await;
        }
        drop(copy);
        let Some(receive) = receive else {
            return Conclusion::of(Status::FROM_NOBODY);
        };
        conclusion_of(task::finish(receive).await)
    })
}
