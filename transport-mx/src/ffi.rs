//! The part of MX's interface that is used.

use std::ffi::{c_char, c_int, c_void};

use oxmpi_transport_tagged::{constants, functions};

pub type Code = c_int;
pub type Handle = *mut c_void;

/// What the macro `mx_init` passes.
pub const MX_API: c_int = 0x301;

constants! {
    MX_SUCCESS: Code = 0;
    MX_ALREADY_INITIALIZED: Code = 3;
    MX_STATUS_SUCCESS: c_int = 0;
    MX_ANY_NIC: u32 = u32::MAX;
    MX_ANY_ENDPOINT: u32 = u32::MAX;
    MX_MATCH_MASK_NONE: u64 = u64::MAX;
    MX_PARAM_CONTEXT_ID: c_int = 2;
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Address([u64; 2]);

#[repr(C)]
pub struct Segment {
    pub segment_ptr: *mut u8,
    pub segment_length: u32,
}

#[derive(Default)]
#[repr(C)]
pub struct Status {
    pub code: c_int,
    pub source: Address,
    pub match_info: u64,
    pub msg_length: u32,
    pub xfer_length: u32,
    pub context: usize,
}

#[repr(C)]
pub struct Param {
    pub key: c_int,
    pub val: ContextId,
}

/// The only member of the parameters' union that is used.
#[repr(C, align(8))]
pub struct ContextId {
    pub bits: u8,
    pub shift: u8,
}

functions! {
    pub struct Api {
        fn mx__init_api(version: c_int) -> Code;
        fn mx_finalize() -> Code;
        fn mx_set_error_handler(handler: Handle) -> Handle;
        fn mx_strerror(code: Code) -> *const c_char;
        fn mx_strstatus(code: c_int) -> *const c_char;
        fn mx_open_endpoint(
            board: u32, id: u32, key: u32, params: *mut Param, count: u32, endpoint: *mut Handle,
        ) -> Code;
        fn mx_close_endpoint(endpoint: Handle) -> Code;
        fn mx_get_endpoint_addr(endpoint: Handle, address: *mut Address) -> Code;
        fn mx_decompose_endpoint_addr(address: Address, nic: *mut u64, id: *mut u32) -> Code;
        fn mx_connect(
            endpoint: Handle, nic: u64, id: u32, key: u32, milliseconds: u32, address: *mut Address,
        ) -> Code;
        fn mx_isend(
            endpoint: Handle, segments: *mut Segment, count: u32, to: Address, bits: u64,
            context: usize, request: *mut Handle,
        ) -> Code;
        fn mx_issend(
            endpoint: Handle, segments: *mut Segment, count: u32, to: Address, bits: u64,
            context: usize, request: *mut Handle,
        ) -> Code;
        fn mx_irecv(
            endpoint: Handle, segments: *mut Segment, count: u32, bits: u64, mask: u64,
            context: usize, request: *mut Handle,
        ) -> Code;
        fn mx_test_any(
            endpoint: Handle, bits: u64, mask: u64, status: *mut Status, found: *mut u32,
        ) -> Code;
        fn mx_cancel(endpoint: Handle, request: *mut Handle, is_cancelled: *mut u32) -> Code;
    }
}

#[cfg(test)]
mod tests {
    use oxmpi_transport_mock::trial;
    use oxmpi_transport_tagged::{Declarations, declare_fields};

    use super::*;

    #[test]
    fn the_declarations_agree_with_the_header() {
        let mut ours = Declarations::new(&["myriexpress.h"]);
        ours.functions(Api::SHAPES);
        ours.constants(CONSTANTS);
        ours.value("sizeof(MX_ERRORS_RETURN)", size_of::<Handle>());
        ours.value("sizeof(mx_segment_t)", size_of::<Segment>());
        ours.value("sizeof(mx_status_t)", size_of::<Status>());
        ours.value("sizeof(mx_param_t)", size_of::<Param>());
        declare_fields!(
            ours,
            "mx_segment_t",
            Segment {
                segment_ptr,
                segment_length
            }
        );
        declare_fields!(
            ours,
            "mx_status_t",
            Status {
                code,
                source,
                match_info,
                msg_length,
                xfer_length,
                context
            }
        );
        declare_fields!(ours, "mx_param_t", Param { key, val });
        declare_fields!(
            ours,
            "decltype(mx_param_t().val.context_id)",
            ContextId { bits, shift }
        );
        let headers = trial::headers(env!("CARGO_MANIFEST_DIR"));
        ours.check(&[&headers]).unwrap_or_else(|it| panic!("{it}"));
    }
}
