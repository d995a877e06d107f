//! The memory of requests, which MXM holds on to until they complete.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::Arc;

use oxmpi_transport_tagged::{Event, Message, Token};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::context::Context;
use crate::ffi::{self, Base, Buffer, Handle, Receive};

pub const SEND: &str = "mxm_req_send";
pub const RECEIVE: &str = "mxm_req_recv";

/// Both members start with the same base.
#[repr(C)]
pub union Body {
    pub send: ffi::Send,
    pub receive: Receive,
}

type Finished = Arc<Mutex<Vec<Token>>>;

struct Request {
    body: Body,
    token: Token,
    finished: Finished,
}

/// MXM's completion callback. It may run inside any call of MXM, even the one that posts the
/// request, so it only records the token.
unsafe extern "C" fn complete(context: *mut c_void) {
    let request = context.cast::<Request>();
    // SAFETY: the context is the request, which is freed only after this note. MXM does not touch
    // these two fields.
    let (token, finished) = unsafe { ((*request).token, Arc::clone(&(*request).finished)) };
    finished.lock().push(token);
}

/// Dropping it frees the requests, so MXM must have let go of them by then.
#[derive(Default)]
pub struct Requests {
    /// Each request, and whether it is a send.
    pending: FxHashMap<Token, (*mut Request, bool)>,
    finished: Finished,
}

impl Requests {
    /// A request to send `message` to `connection`, or to receive it from anyone if that is null.
    pub fn add(&mut self, queue: Handle, connection: Handle, message: Message) -> *mut Body {
        let request = Box::into_raw(Box::<Request>::new_uninit()).cast::<Request>();
        let base = Base {
            state: ffi::MXM_REQ_NEW,
            mq: queue,
            conn: connection,
            data_type: ffi::MXM_REQ_DATA_BUFFER,
            data: Buffer {
                ptr: message.start,
                length: message.len,
                memh: null_mut(),
            },
            context: request.cast(),
            completed_cb: Some(complete),
            error: ffi::MXM_OK,
            reserved: Default::default(),
        };
        let (is_send, token) = (!connection.is_null(), message.token);
        let body = if is_send {
            let mut send = ffi::Send::default();
            (send.base, send.op.tag) = (base, message.tag);
            send.opcode = match message.is_last {
                true => ffi::MXM_REQ_OP_SEND_SYNC,
                false => ffi::MXM_REQ_OP_SEND,
            };
            Body { send }
        } else {
            let mut receive = Receive::default();
            (receive.base, receive.tag, receive.tag_mask) = (base, message.tag, u32::MAX);
            Body { receive }
        };
        self.pending.insert(token, (request, is_send));
        // SAFETY: the memory is new.
        unsafe {
            request.write(Request {
                body,
                token,
                finished: self.finished.clone(),
            });
            &raw mut (*request).body
        }
    }

    /// Frees a request, and gives its body and whether it was a send.
    ///
    /// # Safety
    /// MXM must have refused it, completed it or been closed.
    pub unsafe fn remove(&mut self, token: Token) -> Option<(Body, bool)> {
        let (request, is_send) = self.pending.remove(&token)?;
        // SAFETY: `add` made the box, and the caller says that MXM is done with it.
        Some((unsafe { Box::from_raw(request) }.body, is_send))
    }

    /// Frees the requests that have completed, and appends their events.
    pub fn reap(&mut self, context: &Context, events: &mut Vec<Event>) {
        let finished = std::mem::take(&mut *self.finished.lock());
        for token in finished {
            // SAFETY: its callback has run, and each arm reads the member that `add` wrote.
            let (call, code, len) = unsafe {
                match self.remove(token) {
                    Some((Body { send }, true)) => (SEND, send.base.error, 0),
                    Some((Body { receive }, false)) => {
                        (RECEIVE, receive.base.error, receive.completion.actual_len)
                    }
                    None => continue,
                }
            };
            events.push(match context.check(call, code) {
                Ok(()) => Event::Done { token, len },
                Err(error) => Event::Failed { token, error },
            });
        }
    }

    pub fn has_finished(&self) -> bool {
        !self.finished.lock().is_empty()
    }

    /// The requests that have not been reaped, and whether each is a send.
    pub fn unreaped(&self) -> impl Iterator<Item = (*mut Body, bool)> {
        self.pending.values().map(|&(request, is_send)| {
            // SAFETY: the request exists, and nothing is read.
            (unsafe { &raw mut (*request).body }, is_send)
        })
    }
}

impl Drop for Requests {
    fn drop(&mut self) {
        for token in Vec::from_iter(self.pending.keys().copied()) {
            // SAFETY: by the type's rule.
            unsafe { self.remove(token) };
        }
    }
}
