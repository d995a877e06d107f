//! Making and releasing objects. Each function expects of its pointers what MXM does.

use std::ffi::{CStr, c_char, c_uint};
use std::mem::MaybeUninit;

use oxmpi_transport_mock::{Live, Nic, require, take_signal_unless};

use crate::codes::{self, Code, OK, answer};
use crate::context::{ASKING_TO_PART, Object, PARTING, nothing};

type Out<'a, T> = &'a mut MaybeUninit<T>;

/// It has a size, so that each has an address of its own.
#[derive(Default)]
struct Options {
    is_for_endpoint: bool,
    _live: Live,
}

/// An address is a card's id, repeated a number of times that depends on it.
fn address_of(card: u64) -> Vec<u8> {
    card.to_le_bytes().repeat(1 + card as usize % 128)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn mxm_config_read_opts(
    of_context: Out<Box<Options>>,
    of_endpoint: Out<Box<Options>>,
    prefix: *const c_char,
    _file: *const c_char,
    _flags: c_uint,
) -> Code {
    // SAFETY: the caller's prefix is a C string.
    let prefix = unsafe { CStr::from_ptr(prefix) }.to_string_lossy();
    for option in ["SINGLE_THREAD", "MEM_ON_DEMAND_MAP"] {
        let is_off = std::env::var(format!("MXM_{prefix}_{option}")).is_ok_and(|it| it == "n");
        require!(
            is_off,
            "{option} may be on, which obliges the caller to more"
        );
    }
    answer("mxm_config_read_opts", || {
        of_context.write(Box::default());
        of_endpoint.write(Box::default()).is_for_endpoint = true;
        OK
    })
}

#[unsafe(no_mangle)]
extern "C" fn mxm_config_free_context_opts(options: Box<Options>) {
    require!(!options.is_for_endpoint, "the options were mixed up");
}

#[unsafe(no_mangle)]
extern "C" fn mxm_config_free_ep_opts(options: Box<Options>) {
    require!(options.is_for_endpoint, "the options were mixed up");
}

#[unsafe(no_mangle)]
extern "C" fn mxm_init(options: &Options, context: Out<Box<Object>>) -> Code {
    require!(!options.is_for_endpoint, "the options were mixed up");
    take_signal_unless("MXM_HANDLE_ERRORS", "none");
    answer("mxm_init", || {
        let opened = Nic::open().map(|nic| context.write(Object::context(nic)));
        opened.map_or(codes::IO_ERROR, |_| OK)
    })
}

#[unsafe(no_mangle)]
extern "C" fn mxm_cleanup(context: Box<Object>) {
    let state = context.lock();
    require!(!state.has_endpoint && !state.has_queue, "an early cleanup");
}

#[unsafe(no_mangle)]
extern "C" fn mxm_mq_create(context: &Object, id: u16, queue: Out<Box<Object>>) -> Code {
    answer("mxm_mq_create", || {
        context.lock().has_queue = true;
        queue.write(context.child(id.into()));
        OK
    })
}

#[unsafe(no_mangle)]
extern "C" fn mxm_mq_destroy(queue: Box<Object>) {
    let mut state = queue.lock();
    let is_clear = state.pending.values().all(|it| it.was_asked_to_cancel);
    require!(is_clear, "a queue was destroyed with a request on it");
    state.has_queue = false;
}

#[unsafe(no_mangle)]
extern "C" fn mxm_ep_create(
    context: &Object,
    options: &Options,
    endpoint: Out<Box<Object>>,
) -> Code {
    require!(options.is_for_endpoint, "the options were mixed up");
    answer("mxm_ep_create", || {
        context.lock().has_endpoint = true;
        endpoint.write(context.child(0));
        OK
    })
}

#[unsafe(no_mangle)]
extern "C" fn mxm_ep_destroy(endpoint: Box<Object>) {
    let mut state = endpoint.lock();
    state.connections.clear();
    state.has_endpoint = false;
}

#[unsafe(no_mangle)]
unsafe extern "C" fn mxm_ep_get_address(
    endpoint: &Object,
    buffer: *mut u8,
    len: &mut usize,
) -> Code {
    answer("mxm_ep_get_address", || {
        let address = address_of(endpoint.lock().nic.id());
        if std::mem::replace(len, address.len()) < address.len() {
            return codes::BUFFER_TOO_SMALL;
        }
        // SAFETY: the caller said that the buffer has room.
        unsafe { buffer.copy_from_nonoverlapping(address.as_ptr(), address.len()) };
        OK
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn mxm_ep_connect(
    endpoint: &Object,
    address: *const u8,
    connection: Out<*const Object>,
) -> Code {
    answer("mxm_ep_connect", || {
        // SAFETY: the caller gives a whole address, which starts with the id.
        let peer = u64::from_le_bytes(unsafe { *address.cast() });
        let expected = address_of(peer);
        // SAFETY: the id says how long it is.
        if unsafe { std::slice::from_raw_parts(address, expected.len()) } != expected {
            return codes::INVALID_ADDR;
        }
        let mut state = endpoint.lock();
        require!(!state.connections.contains_key(&peer), "a second connect");
        connection.write(
            &**state
                .connections
                .entry(peer)
                .or_insert(endpoint.child(peer)),
        );
        OK
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn mxm_ep_disconnect(connection: *const Object) -> Code {
    answer("mxm_ep_disconnect", || {
        // SAFETY: the caller's connection exists. It is freed below, so only a copy is used.
        let connection = unsafe { (*connection).child((*connection).id) };
        let (mut state, peer) = (connection.lock(), connection.id);
        let is_sending = state.pending.values().any(|it| it.to == Some(peer));
        require!(!is_sending, "a disconnect with a pending send");
        state.connections.remove(&peer);
        state.is_parting = true;
        (state.nic).send(ASKING_TO_PART, peer, [PARTING, 0], nothing(), true);
        drop(state);
        while connection.lock().is_parting {
            connection.progress();
            std::thread::yield_now();
        }
        OK
    })
}

#[unsafe(no_mangle)]
extern "C" fn mxm_progress(context: &Object) -> Code {
    answer("mxm_progress", || match context.progress() {
        true => OK,
        false => codes::NO_PROGRESS,
    })
}
