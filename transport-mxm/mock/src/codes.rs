//! Results, and the version.

use std::ffi::{c_char, c_int, c_ulong};

use oxmpi_transport_mock::is_sabotaged;

pub type Code = c_int;

pub const OK: Code = 0;
pub const IO_ERROR: Code = 3;
pub const UNREACHABLE: Code = 6;
pub const INVALID_ADDR: Code = 7;
pub const MESSAGE_TRUNCATED: Code = 9;
pub const NO_PROGRESS: Code = 10;
pub const BUFFER_TOO_SMALL: Code = 11;
pub const CANCELED: Code = 16;

/// Runs the body of `call`, unless that must fail.
pub fn answer(call: &str, body: impl FnOnce() -> Code) -> Code {
    if is_sabotaged(call) { IO_ERROR } else { body() }
}

#[unsafe(no_mangle)]
extern "C" fn mxm_get_version() -> c_ulong {
    match is_sabotaged("mxm_get_version") {
        true => 2 << 24 | 1 << 16,
        false => 3 << 24 | 6 << 16,
    }
}

#[unsafe(no_mangle)]
extern "C" fn mxm_error_string(code: Code) -> *const c_char {
    match code {
        OK => c"MXM_OK",
        IO_ERROR => c"MXM_ERR_IO_ERROR",
        UNREACHABLE => c"MXM_ERR_UNREACHABLE",
        INVALID_ADDR => c"MXM_ERR_INVALID_ADDR",
        MESSAGE_TRUNCATED => c"MXM_ERR_MESSAGE_TRUNCATED",
        NO_PROGRESS => c"MXM_ERR_NO_PROGRESS",
        BUFFER_TOO_SMALL => c"MXM_ERR_BUFFER_TOO_SMALL",
        CANCELED => c"MXM_ERR_CANCELED",
        _ => c"an unknown error",
    }
    .as_ptr()
}
