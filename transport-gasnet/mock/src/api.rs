//! The exported functions. Each expects of its pointers what GASNet's specification says.

use std::ffi::{c_char, c_int, c_void};
use std::time::Duration;

use oxmpi_transport_mock::{is_sabotaged, require, take_signal_unless};
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};

use crate::node::{BARRIER, EXIT, Entry, Node, REPLY, REQUEST, Token, die};

const OK: c_int = 0;
const RESOURCE: c_int = 10002;
const BAD_ARG: c_int = 10003;
const MAX_MEDIUM: usize = 65_000;

static NODE: Mutex<Option<Node>> = Mutex::new(None);

unsafe extern "C" {
    fn on_exit(function: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
}

fn node() -> MappedMutexGuard<'static, Node> {
    let node = NODE.lock();
    require!(node.is_some(), "a call before gasnet_init");
    let node = MutexGuard::map(node, |node| node.as_mut().expect("it was checked"));
    let is_owner = node.thread == std::thread::current().id();
    require!(is_owner, "a second thread called a SEQ build");
    node
}

fn run_handlers() {
    require!(node().is_attached, "communication before gasnet_attach");
    require!(!node().is_in_handler, "a handler requested or polled");
    loop {
        let Some((handler, header, mut payload)) = node().next() else {
            return;
        };
        let mut token = Token {
            from: header.from,
            may_reply: header.kind == REQUEST,
        };
        let [a, b, c] = header.arguments;
        node().is_in_handler = true;
        // SAFETY: the client registered it for such messages.
        unsafe { handler(&mut token, payload.as_mut_ptr(), payload.len(), a, b, c) };
        node().is_in_handler = false;
        // It lives only during the handler.
        std::hint::black_box(&mut payload).fill(0xdd);
    }
}

/// # Safety
/// There must be `len` bytes at `data`.
unsafe fn payload<'a>(data: *const u8, len: usize) -> &'a [u8] {
    require!(len <= MAX_MEDIUM, "a Medium payload of {len} bytes");
    match len {
        0 => &[],
        // SAFETY: the caller guarantees it.
        _ => unsafe { std::slice::from_raw_parts(data, len) },
    }
}

#[unsafe(no_mangle)]
extern "C" fn gasnet_init(argc: *mut c_int, argv: *mut c_void) -> c_int {
    extern "C" fn end_job(status: c_int, _: *mut c_void) {
        gasnet_exit(status);
    }
    require!(argc.is_null() == argv.is_null(), "argc without argv");
    require!(gasnet_isInit() == 0, "a second gasnet_init");
    if is_sabotaged("gasnet_init") {
        return RESOURCE;
    }
    let Some(node) = Node::open() else {
        return RESOURCE;
    };
    *NODE.lock() = Some(node);
    take_signal_unless("GASNET_NO_CATCH_SIGNAL", "*");
    if std::env::var_os("GASNET_CATCH_EXIT").is_none_or(|value| value != "0") {
        // SAFETY: the function has the right type, and the library is never unloaded.
        unsafe { on_exit(end_job, std::ptr::null_mut()) };
    }
    OK
}

#[unsafe(no_mangle)]
extern "C" fn gasnet_isInit() -> c_int {
    NODE.lock().is_some().into()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gasnet_attach(table: *mut Entry, count: c_int, _: usize, _: usize) -> c_int {
    let was_attached = std::mem::replace(&mut node().is_attached, true);
    require!(!was_attached, "a second gasnet_attach");
    if is_sabotaged("gasnet_attach") {
        return RESOURCE;
    }
    // SAFETY: the caller's table has `count` entries.
    let code = unsafe { register(table, count) };
    gasnet_barrier_notify(0, 0);
    barrier();
    code
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gasnet_registerHandlers(table: *mut Entry, count: c_int) -> c_int {
    if is_sabotaged("gasnet_registerHandlers") {
        return RESOURCE;
    }
    // SAFETY: the caller's table has `count` entries.
    unsafe { register(table, count) }
}

unsafe fn register(table: *mut Entry, count: c_int) -> c_int {
    if count == 0 {
        return OK;
    }
    // SAFETY: the caller's table has `count` entries.
    let table = unsafe { std::slice::from_raw_parts_mut(table, count as usize) };
    node().register(table).map_or(BAD_ARG, |()| OK)
}

/// The one call that any thread may make.
#[unsafe(no_mangle)]
extern "C" fn gasnet_exit(status: c_int) {
    if let Some(node) = &*NODE.lock() {
        node.tell_all(EXIT, status);
    }
    die(status)
}

#[unsafe(no_mangle)]
extern "C" fn gasnet_mynode() -> u32 {
    node().rank
}

#[unsafe(no_mangle)]
extern "C" fn gasnet_nodes() -> u32 {
    node().size
}

#[repr(C)]
struct NodeInfo {
    host: u32,
    supernode: u32,
    offset: usize,
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gasnet_getNodeInfo(table: *mut NodeInfo, count: c_int) -> c_int {
    if is_sabotaged("gasnet_getNodeInfo") {
        return RESOURCE;
    }
    for host in 0..node().size.min(count as u32) {
        let info = NodeInfo {
            host,
            supernode: host,
            offset: 0,
        };
        // SAFETY: the caller's table has `count` entries.
        unsafe { table.wrapping_add(host as usize).write(info) };
    }
    OK
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gasnet_getenv(name: *const c_char) -> *mut c_char {
    drop(node());
    // SAFETY: the caller's name is a C string.
    unsafe { libc::getenv(name) }
}

#[unsafe(no_mangle)]
extern "C" fn gasnet_ErrorName(code: c_int) -> *const c_char {
    match code {
        OK => c"GASNET_OK",
        RESOURCE => c"GASNET_ERR_RESOURCE",
        BAD_ARG => c"GASNET_ERR_BAD_ARG",
        _ => c"*unknown*",
    }
    .as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn gasnet_AMMaxMedium() -> usize {
    MAX_MEDIUM
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gasnet_AMRequestMedium3(
    to: u32,
    index: u8,
    data: *const u8,
    len: usize,
    a: i32,
    b: i32,
    c: i32,
) -> c_int {
    require!(!node().is_in_handler, "a handler made a request");
    if node().chance.u8(..4) == 0 {
        run_handlers();
    }
    if is_sabotaged("gasnet_AMRequestMedium3") {
        return RESOURCE;
    }
    // SAFETY: the caller guarantees the payload.
    node().send(to, REQUEST, index, [a, b, c], unsafe { payload(data, len) });
    OK
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gasnet_AMReplyMedium3(
    token: &mut Token,
    index: u8,
    data: *const u8,
    len: usize,
    a: i32,
    b: i32,
    c: i32,
) -> c_int {
    require!(node().is_in_handler, "a reply from outside a handler");
    let may_reply = std::mem::take(&mut token.may_reply);
    require!(may_reply, "a second reply, or a reply to a reply");
    if is_sabotaged("gasnet_AMReplyMedium3") {
        return RESOURCE;
    }
    // SAFETY: the caller guarantees the payload.
    let payload = unsafe { payload(data, len) };
    node().send(token.from, REPLY, index, [a, b, c], payload);
    OK
}

#[unsafe(no_mangle)]
extern "C" fn gasnet_AMGetMsgSource(token: &Token, source: &mut u32) -> c_int {
    if is_sabotaged("gasnet_AMGetMsgSource") {
        return BAD_ARG;
    }
    *source = token.from;
    OK
}

#[unsafe(no_mangle)]
extern "C" fn gasnet_AMPoll() -> c_int {
    if is_sabotaged("gasnet_AMPoll") {
        return RESOURCE;
    }
    run_handlers();
    OK
}

#[unsafe(no_mangle)]
extern "C" fn gasnet_barrier_notify(_id: c_int, _flags: c_int) {
    node().tell_all(BARRIER, 0);
}

#[unsafe(no_mangle)]
extern "C" fn gasnet_barrier_wait(_id: c_int, _flags: c_int) -> c_int {
    if is_sabotaged("gasnet_barrier_wait") {
        return RESOURCE;
    }
    barrier();
    OK
}

fn barrier() {
    let size = node().size;
    while node().arrivals < size {
        run_handlers();
        std::thread::sleep(Duration::from_micros(100));
    }
    node().arrivals -= size;
}
