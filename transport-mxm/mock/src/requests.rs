//! Sends and receives. The caller owns a request, and leaves it alone until it is complete.

use std::ffi::{c_int, c_uint, c_void};

use oxmpi_transport_mock::{Completion, Outcome, Pattern, Region, is_sabotaged, require};

use crate::codes::{self, Code, OK, answer};
use crate::context::{Object, Pending};

const NEW: c_int = 1;
const INPROGRESS: c_int = 4;
const COMPLETED: c_int = 32;

#[repr(C)]
struct Base {
    state: c_int,
    queue: *const Object,
    connection: *const Object,
    data_type: c_int,
    buffer: [usize; 3],
    context: *mut c_void,
    callback: Option<unsafe extern "C" fn(*mut c_void)>,
    error: Code,
    reserved: [u8; 8],
}

#[repr(C)]
struct Send {
    base: Base,
    opcode: c_int,
    flags: c_uint,
    tag: u32,
    immediate: u32,
    rest: [u64; 12],
}

#[repr(C)]
struct Receive {
    base: Base,
    tag: u32,
    mask: u32,
    source: *const Object,
    sender_tag: u32,
    sender_immediate: u32,
    sender_len: usize,
    actual_len: usize,
    reserved: [u64; 6],
}

const _: () = assert!(size_of::<Send>() == 200 && size_of::<Receive>() == 176);

/// Takes a request over. It gives the queue, the peer if there is one, and the buffer.
///
/// # Safety
/// The request's handles must exist, and its buffer must stay until it completes.
unsafe fn begin<'a>(base: &mut Base) -> (&'a Object, Option<u64>, Region) {
    require!(base.state == NEW, "a request in state {}", base.state);
    require!(base.data_type == 0, "data that is no plain buffer");
    base.state = INPROGRESS;
    // SAFETY: the caller guarantees all three.
    unsafe {
        let region = Region::new(base.buffer[0] as *mut u8, base.buffer[1]);
        (
            &*base.queue,
            base.connection.as_ref().map(|it| it.id),
            region,
        )
    }
}

fn track(queue: &Object, request: u64, to: Option<u64>) {
    let was_asked_to_cancel = false;
    (queue.lock().pending).insert(
        request,
        Pending {
            to,
            was_asked_to_cancel,
        },
    );
}

/// Some requests, chosen by their addresses, let callbacks run before their call returns.
fn hurry(queue: &Object, request: u64) -> Code {
    if (request >> 4).is_multiple_of(3) {
        queue.progress();
    }
    OK
}

#[unsafe(no_mangle)]
unsafe extern "C" fn mxm_req_send(request: *mut Send) -> Code {
    answer("mxm_req_send", || {
        // SAFETY: the caller has handed the request over.
        let (id, send) = (request as u64, unsafe { &mut *request });
        // SAFETY: likewise.
        let (queue, to, region) = unsafe { begin(&mut send.base) };
        require!(to.is_some(), "a send with no connection");
        require!(matches!(send.opcode, 0 | 1), "opcode {}", send.opcode);
        send.rest[3..].fill(u64::MAX);
        let tags = [queue.id << 32 | u64::from(send.tag), send.immediate.into()];
        track(queue, id, to);
        (queue.lock().nic).send(id, to.unwrap_or_default(), tags, region, send.opcode == 1);
        hurry(queue, id)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn mxm_req_recv(request: *mut Receive) -> Code {
    answer("mxm_req_recv", || {
        // SAFETY: the caller has handed the request over.
        let (id, receive) = (request as u64, unsafe { &mut *request });
        // SAFETY: likewise.
        let (queue, from, region) = unsafe { begin(&mut receive.base) };
        receive.reserved.fill(u64::MAX);
        let bits = queue.id << 32 | u64::from(receive.tag);
        let mask = u64::MAX << 32 | u64::from(receive.mask);
        track(queue, id, None);
        (queue.lock().nic).receive(id, Pattern { from, bits, mask }, region);
        hurry(queue, id)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn mxm_req_cancel_send(request: *mut Base) -> Code {
    // SAFETY: the caller has posted it.
    unsafe { cancel("mxm_req_cancel_send", request) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn mxm_req_cancel_recv(request: *mut Base) -> Code {
    // SAFETY: the caller has posted it.
    unsafe { cancel("mxm_req_cancel_recv", request) }
}

unsafe fn cancel(call: &str, request: *mut Base) -> Code {
    // SAFETY: the caller has posted it, on a queue that still exists.
    let (id, queue) = (request as u64, unsafe { &*(*request).queue });
    match queue.lock().pending.get_mut(&id) {
        Some(pending) => pending.was_asked_to_cancel = true,
        None => return codes::NO_PROGRESS,
    }
    answer(call, || {
        let mut state = queue.lock();
        if !state.nic.cancel_receive(id) && !state.nic.cancel_send(id) {
            return codes::NO_PROGRESS;
        }
        drop(state);
        complete(queue, id, codes::CANCELED);
        OK
    })
}

pub fn finish(context: &Object, completion: Completion) {
    let (id, envelope) = (completion.request, completion.envelope);
    let state = context.lock();
    let is_send = state.pending[&id].to.is_some();
    let (code, moved) = match completion.outcome {
        _ if is_send && is_sabotaged("mxm_req_send.status") => (codes::IO_ERROR, 0),
        _ if !is_send && is_sabotaged("mxm_req_recv.status") => (codes::IO_ERROR, 0),
        Outcome::Done => (OK, envelope.len),
        Outcome::Truncated(len) => (codes::MESSAGE_TRUNCATED, len),
        Outcome::Unreachable => (codes::UNREACHABLE, 0),
    };
    if !is_send {
        // SAFETY: a pending request is ours.
        let receive = unsafe { &mut *(id as *mut Receive) };
        let source = state.connections.get(&envelope.from);
        receive.source = source.map_or(std::ptr::null(), |it| &**it);
        (receive.sender_tag, receive.sender_immediate) =
            (envelope.bits as u32, envelope.extra as u32);
        (receive.sender_len, receive.actual_len) = (envelope.len, moved);
    }
    drop(state);
    complete(context, id, code);
}

fn complete(context: &Object, id: u64, code: Code) {
    context.lock().pending.remove(&id);
    // SAFETY: it was pending, so it is ours until its state says otherwise.
    let base = unsafe { &mut *(id as *mut Base) };
    require!(base.state == INPROGRESS, "a pending request was changed");
    (base.state, base.error) = (COMPLETED, code);
    if let (Some(callback), argument) = (base.callback, base.context) {
        // SAFETY: the caller gave the two for this.
        context.call_out(|| unsafe { callback(argument) });
    }
}
