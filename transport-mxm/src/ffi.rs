//! The part of MXM 3's interface that is used.

use std::ffi::{c_char, c_int, c_uint, c_ulong, c_void};

use oxmpi_transport_tagged::{constants, functions};

pub type Code = c_int;
pub type Handle = *mut c_void;

constants! {
    MXM_OK: Code = 0;
    MXM_ERR_NO_PROGRESS: Code = 10;
    MXM_ERR_BUFFER_TOO_SMALL: Code = 11;
    MXM_REQ_NEW: c_int = 1;
    MXM_REQ_DATA_BUFFER: c_int = 0;
    MXM_REQ_OP_SEND: c_int = 0;
    MXM_REQ_OP_SEND_SYNC: c_int = 1;
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Buffer {
    pub ptr: *mut u8,
    pub length: usize,
    pub memh: Handle,
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Base {
    pub state: c_int,
    pub mq: Handle,
    pub conn: Handle,
    pub data_type: c_int,
    /// The only member of a union that is used.
    pub data: Buffer,
    pub context: *mut c_void,
    pub completed_cb: Option<unsafe extern "C" fn(*mut c_void)>,
    pub error: Code,
    pub reserved: [u8; 8],
}

/// The member `send` of a union of 32 bytes.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Operation {
    pub tag: u32,
    pub imm_data: u32,
    pub rest: [u64; 3],
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Send {
    pub base: Base,
    pub opcode: c_int,
    pub flags: c_uint,
    pub op: Operation,
    pub reserved: [u64; 9],
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Completion {
    pub source: usize,
    pub sender_tag: u32,
    pub sender_imm: u32,
    pub sender_len: usize,
    pub actual_len: usize,
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Receive {
    pub base: Base,
    pub tag: u32,
    pub tag_mask: u32,
    pub completion: Completion,
    pub reserved: [u64; 6],
}

functions! {
    pub struct Api {
        fn mxm_get_version() -> c_ulong;
        fn mxm_error_string(code: Code) -> *const c_char;
        fn mxm_config_read_opts(
            of_context: *mut Handle, of_endpoint: *mut Handle, prefix: *const c_char,
            file: *const c_char, flags: c_uint,
        ) -> Code;
        fn mxm_config_free_context_opts(options: Handle);
        fn mxm_config_free_ep_opts(options: Handle);
        fn mxm_init(options: Handle, context: *mut Handle) -> Code;
        fn mxm_cleanup(context: Handle);
        fn mxm_mq_create(context: Handle, id: u16, queue: *mut Handle) -> Code;
        fn mxm_mq_destroy(queue: Handle);
        fn mxm_ep_create(context: Handle, options: Handle, endpoint: *mut Handle) -> Code;
        fn mxm_ep_destroy(endpoint: Handle);
        fn mxm_ep_get_address(endpoint: Handle, address: *mut u8, len: *mut usize) -> Code;
        fn mxm_ep_connect(endpoint: Handle, address: *const u8, connection: *mut Handle) -> Code;
        fn mxm_ep_disconnect(connection: Handle) -> Code;
        fn mxm_req_send(request: *mut Send) -> Code;
        fn mxm_req_recv(request: *mut Receive) -> Code;
        fn mxm_req_cancel_send(request: *mut Send) -> Code;
        fn mxm_req_cancel_recv(request: *mut Receive) -> Code;
        fn mxm_progress(context: Handle) -> Code;
    }
}

#[cfg(test)]
mod tests {
    use oxmpi_transport_mock::trial;
    use oxmpi_transport_tagged::{Declarations, declare_fields};

    use super::*;

    #[test]
    fn the_declarations_agree_with_the_header() {
        let mut ours = Declarations::new(&["mxm/api/mxm_api.h"]);
        ours.functions(Api::SHAPES);
        ours.constants(CONSTANTS);
        ours.value("sizeof(mxm_send_req_t)", size_of::<Send>());
        ours.value("sizeof(mxm_recv_req_t)", size_of::<Receive>());
        declare_fields!(ours, "mxm_req_buffer_t", Buffer { ptr, length });
        declare_fields!(
            ours,
            "mxm_req_base_t",
            Base {
                state,
                mq,
                conn,
                data_type,
                data,
                context,
                completed_cb,
                error
            }
        );
        declare_fields!(
            ours,
            "mxm_send_req_t",
            Send {
                base,
                opcode,
                flags,
                op
            }
        );
        declare_fields!(
            ours,
            "decltype(mxm_send_req_t().op.send)",
            Operation { tag, imm_data }
        );
        declare_fields!(
            ours,
            "mxm_recv_req_t",
            Receive {
                base,
                tag,
                tag_mask,
                completion
            }
        );
        declare_fields!(ours, "mxm_recv_completion_t", Completion { actual_len });
        let headers = trial::headers(env!("CARGO_MANIFEST_DIR"));
        ours.check(&[&headers]).unwrap_or_else(|it| panic!("{it}"));
    }
}
