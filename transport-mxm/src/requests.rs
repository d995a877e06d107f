//! The memory of requests, which MXM holds on to until they complete.

use std::ffi::c_void;
use std::ptr::{NonNull, null_mut};
use std::sync::Arc;

use oxmpi_transport_tagged::{Message, Token};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::ffi::{self, Base, Buffer, Code, Handle, Operation, Receive};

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

/// How a request ended.
pub struct Ending {
    pub token: Token,
    pub is_send: bool,
    pub code: Code,
    pub received: usize,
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
    pending: FxHashMap<Token, (NonNull<Request>, bool)>,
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
        let is_send = !connection.is_null();
        let (tag, token, finished) = (message.tag, message.token, self.finished.clone());
        let body = if is_send {
            let send = ffi::Send {
                base,
                opcode: match message.is_last {
                    true => ffi::MXM_REQ_OP_SEND_SYNC,
                    false => ffi::MXM_REQ_OP_SEND,
                },
                flags: 0,
                op: Operation {
                    tag,
                    ..Default::default()
                },
                reserved: Default::default(),
            };
            Body { send }
        } else {
            let receive = Receive {
                base,
                tag,
                tag_mask: u32::MAX,
                completion: Default::default(),
                reserved: Default::default(),
            };
            Body { receive }
        };
        // SAFETY: the memory is new, and is a box's, so it is not null.
        unsafe {
            request.write(Request {
                body,
                token,
                finished,
            });
            self.pending
                .insert(token, (NonNull::new_unchecked(request), is_send));
            &raw mut (*request).body
        }
    }

    /// Frees a request, and says how it ended.
    ///
    /// # Safety
    /// MXM must have refused it, completed it or been closed.
    pub unsafe fn remove(&mut self, token: Token) -> Option<Ending> {
        let (request, is_send) = self.pending.remove(&token)?;
        // SAFETY: `add` made the box, and the caller says that MXM is done with it.
        let request = unsafe { Box::from_raw(request.as_ptr()) };
        // SAFETY: each reads the member that `add` wrote.
        let (code, received) = unsafe {
            match is_send {
                true => (request.body.send.base.error, 0),
                false => {
                    let receive = &request.body.receive;
                    (receive.base.error, receive.completion.actual_len)
                }
            }
        };
        Some(Ending {
            token,
            is_send,
            code,
            received,
        })
    }

    /// Frees the requests that have completed.
    pub fn reap(&mut self) -> impl Iterator<Item = Ending> {
        let finished = std::mem::take(&mut *self.finished.lock());
        // SAFETY: their callbacks have run.
        finished
            .into_iter()
            .filter_map(|token| unsafe { self.remove(token) })
    }

    pub fn has_finished(&self) -> bool {
        !self.finished.lock().is_empty()
    }

    /// The requests that have not been reaped, and whether each is a send.
    pub fn unreaped(&self) -> impl Iterator<Item = (*mut Body, bool)> {
        self.pending.values().map(|&(request, is_send)| {
            // SAFETY: the request exists, and nothing is read.
            (unsafe { &raw mut (*request.as_ptr()).body }, is_send)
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
