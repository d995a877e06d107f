//! Starting, stopping and errors.

use std::ffi::{CString, c_char, c_int};

use oxmpi_transport_mock::{Live, is_sabotaged, require};
use parking_lot::Mutex;

pub type Code = c_int;
type ErrorHandler = extern "C" fn(*const c_char, Code) -> Code;

pub const FAILURE: Code = 2;
const ALREADY_INITIALIZED: Code = 3;
const NO_DEV: Code = 5;
pub const BAD_SEG_CNT: Code = 12;
pub const BAD_MATCH_MASK: Code = 14;
pub const NO_RESOURCES: Code = 15;
pub const BAD_PARAM_VAL: Code = 26;
pub const CONNECTION_FAILED: Code = 33;
const BAD_LIB_VERSION: Code = 38;
pub const CANCEL_NOT_SUPPORTED: Code = 40;
pub const BAD_MATCHING_FOR_CONTEXT_ID_MASK: Code = 42;

pub const STATUS_TRUNCATED: c_int = 5;
pub const STATUS_ENDPOINT_UNREACHABLE: c_int = 9;
pub const STATUS_ABORTED: c_int = 14;

/// How many endpoints are open, once the library has been started.
static STARTED: Mutex<Option<(usize, Live)>> = Mutex::new(None);
static HANDLER: Mutex<ErrorHandler> = Mutex::new(end_process);

#[unsafe(no_mangle)]
static MX_ERRORS_RETURN: ErrorHandler = give_back;

extern "C" fn give_back(_call: *const c_char, code: Code) -> Code {
    code
}

extern "C" fn end_process(_call: *const c_char, code: Code) -> Code {
    eprintln!("mock: MX error {code} is fatal");
    std::process::exit(255)
}

/// Runs the body of `call`, unless that must fail, and gives any error to the handler.
pub fn answer(call: &str, body: impl FnOnce() -> Result<(), Code>) -> Code {
    let is_init = call == "mx_init";
    require!(is_init || STARTED.lock().is_some(), "{call} before mx_init");
    let outcome = match is_sabotaged(call) {
        true => Err(if is_init { NO_DEV } else { FAILURE }),
        false => body(),
    };
    outcome.map_or_else(|code| raise(call, code), |()| 0)
}

/// As [`answer`], for a call that releases its object even when it fails.
pub fn release(call: &str) -> Code {
    if is_sabotaged(call) {
        raise(call, FAILURE)
    } else {
        0
    }
}

fn raise(call: &str, code: Code) -> Code {
    let (handler, call) = (*HANDLER.lock(), CString::new(call).unwrap_or_default());
    handler(call.as_ptr(), code)
}

pub fn count_endpoint(change: isize) {
    if let Some((count, _)) = &mut *STARTED.lock() {
        *count = count.strict_add_signed(change);
    }
}

#[unsafe(no_mangle)]
extern "C" fn mx_set_error_handler(handler: ErrorHandler) -> ErrorHandler {
    std::mem::replace(&mut HANDLER.lock(), handler)
}

#[unsafe(no_mangle)]
#[allow(non_snake_case)]
extern "C" fn mx__init_api(version: c_int) -> Code {
    for name in ["MX_DISABLE_SELF", "MX_DISABLE_SHARED", "MX_DISABLE_SHMEM"] {
        require!(
            std::env::var(name).is_ok_and(|it| it == "1"),
            "{name} is not 1"
        );
    }
    answer("mx_init", || match &mut *STARTED.lock() {
        _ if version >> 8 != 3 => Err(BAD_LIB_VERSION),
        Some(_) => Err(ALREADY_INITIALIZED),
        none => {
            *none = Some(Default::default());
            Ok(())
        }
    })
}

#[unsafe(no_mangle)]
extern "C" fn mx_finalize() -> Code {
    let endpoints = STARTED.lock().take().map(|(count, _)| count);
    require!(
        endpoints == Some(0),
        "mx_finalize with {endpoints:?} endpoints"
    );
    release("mx_finalize")
}

#[unsafe(no_mangle)]
extern "C" fn mx_strerror(code: Code) -> *const c_char {
    match code {
        0 => c"MX_SUCCESS",
        FAILURE => c"MX_FAILURE",
        ALREADY_INITIALIZED => c"MX_ALREADY_INITIALIZED",
        NO_DEV => c"MX_NO_DEV",
        BAD_SEG_CNT => c"MX_BAD_SEG_CNT",
        BAD_MATCH_MASK => c"MX_BAD_MATCH_MASK",
        NO_RESOURCES => c"MX_NO_RESOURCES",
        BAD_PARAM_VAL => c"MX_BAD_PARAM_VAL",
        CONNECTION_FAILED => c"MX_CONNECTION_FAILED",
        BAD_LIB_VERSION => c"MX_BAD_LIB_VERSION",
        CANCEL_NOT_SUPPORTED => c"MX_CANCEL_NOT_SUPPORTED",
        BAD_MATCHING_FOR_CONTEXT_ID_MASK => c"MX_BAD_MATCHING_FOR_CONTEXT_ID_MASK",
        _ => c"an unknown error",
    }
    .as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn mx_strstatus(code: c_int) -> *const c_char {
    match code {
        0 => c"MX_STATUS_SUCCESS",
        STATUS_TRUNCATED => c"MX_STATUS_TRUNCATED",
        STATUS_ENDPOINT_UNREACHABLE => c"MX_STATUS_ENDPOINT_UNREACHABLE",
        STATUS_ABORTED => c"MX_STATUS_ABORTED",
        _ => c"an unknown status",
    }
    .as_ptr()
}
