//! The part of UCP's interface that we use. UCX reads only the fields that a structure's mask names,
//! so each structure ends at the last one that we set.

use std::ffi::{c_char, c_int, c_uint, c_void};

use oxmpi_transport_tagged::functions;

/// The oldest release that has all these calls.
pub const OLDEST: (c_uint, c_uint) = (1, 10);

pub type Status = i8;
pub type Handle = *mut c_void;

oxmpi_transport_tagged::constants! {
    UCS_OK: Status = 0;
    UCS_ERR_UNREACHABLE: Status = -6;
    UCS_ERR_BUSY: Status = -15;
    UCS_ERR_NOT_CONNECTED: Status = -24;
    UCS_ERR_CONNECTION_RESET: Status = -25;
    UCS_ERR_FIRST_LINK_FAILURE: Status = -40;
    UCS_ERR_LAST_ENDPOINT_FAILURE: Status = -89;
    UCS_ERR_LAST: Status = -100;
    UCS_THREAD_MODE_SERIALIZED: c_int = 1;
    UCP_PARAM_FIELD_FEATURES: u64 = 1;
    UCP_PARAM_FIELD_ESTIMATED_NUM_EPS: u64 = 1 << 6;
    UCP_FEATURE_TAG: u64 = 1;
    UCP_FEATURE_RMA: u64 = 1 << 1;
    UCP_MEM_MAP_PARAM_FIELD_ADDRESS: u64 = 1;
    UCP_MEM_MAP_PARAM_FIELD_LENGTH: u64 = 1 << 1;
    UCP_FEATURE_WAKEUP: u64 = 1 << 4;
    UCP_WORKER_PARAM_FIELD_THREAD_MODE: u64 = 1;
    UCP_EP_PARAM_FIELD_REMOTE_ADDRESS: u64 = 1;
    UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE: u64 = 1 << 1;
    UCP_EP_PARAM_FIELD_ERR_HANDLER: u64 = 1 << 2;
    UCP_ERR_HANDLING_MODE_PEER: c_int = 1;
    UCP_EP_CLOSE_FLAG_FORCE: u32 = 1;
    UCP_OP_ATTR_FIELD_CALLBACK: u32 = 1 << 1;
    UCP_OP_ATTR_FIELD_USER_DATA: u32 = 1 << 2;
    UCP_OP_ATTR_FIELD_FLAGS: u32 = 1 << 4;
    UCP_OP_ATTR_FLAG_NO_IMM_CMPL: u32 = 1 << 16;
    UCP_OP_ATTR_FLAG_FAST_CMPL: u32 = 1 << 17;
}

#[repr(C)]
pub struct Params {
    pub field_mask: u64,
    pub features: u64,
    pub unused: [usize; 5],
    pub estimated_num_eps: usize,
}

#[repr(C)]
pub struct WorkerParams {
    pub field_mask: u64,
    pub thread_mode: c_int,
}

#[repr(C)]
pub struct ErrHandler {
    pub cb: unsafe extern "C" fn(arg: *mut c_void, ep: Handle, status: Status),
    pub arg: *mut c_void,
}

#[repr(C)]
pub struct EpParams {
    pub field_mask: u64,
    pub address: *const u8,
    pub err_mode: c_int,
    pub err_handler: ErrHandler,
}

#[derive(Default)]
#[repr(C)]
pub struct RequestParam {
    pub op_attr_mask: u32,
    pub flags: u32,
    pub request: Handle,
    pub cb: *const c_void,
    pub datatype: u64,
    pub user_data: *mut c_void,
}

#[repr(C)]
pub struct MemMapParams {
    pub field_mask: u64,
    pub address: *mut u8,
    pub length: usize,
}

#[repr(C)]
pub struct TagRecvInfo {
    pub sender_tag: u64,
    pub length: usize,
}

/// A structure followed by zeros, since UCX may copy the whole of its own, longer one.
#[repr(C)]
pub struct Padded<T>(pub T, [u64; 32]);

impl<T> Padded<T> {
    pub fn new(fields: T) -> Self {
        Self(fields, [0; 32])
    }
}

functions! {
    pub struct Api {
        fn ucs_status_string(status: Status) -> *const c_char;
        fn ucp_get_version(major: *mut c_uint, minor: *mut c_uint, release: *mut c_uint);
        fn ucp_config_read(prefix: *const c_char, file: *const c_char, config: *mut Handle) -> Status;
        fn ucp_config_modify(config: Handle, name: *const c_char, value: *const c_char) -> Status;
        fn ucp_config_release(config: Handle);
        fn ucp_init_version(
            major: c_uint,
            minor: c_uint,
            params: *const Padded<Params>,
            config: Handle,
            context: *mut Handle,
        ) -> Status;
        fn ucp_cleanup(context: Handle);
        fn ucp_worker_create(
            context: Handle,
            params: *const Padded<WorkerParams>,
            worker: *mut Handle,
        ) -> Status;
        fn ucp_worker_destroy(worker: Handle);
        fn ucp_worker_get_address(worker: Handle, address: *mut *mut u8, len: *mut usize) -> Status;
        fn ucp_worker_release_address(worker: Handle, address: *mut u8);
        fn ucp_worker_get_efd(worker: Handle, descriptor: *mut c_int) -> Status;
        fn ucp_worker_arm(worker: Handle) -> Status;
        fn ucp_worker_progress(worker: Handle) -> c_uint;
        fn ucp_ep_create(worker: Handle, params: *const Padded<EpParams>, ep: *mut Handle) -> Status;
        fn ucp_ep_close_nbx(ep: Handle, param: *const Padded<RequestParam>) -> Handle;
        fn ucp_tag_send_nbx(
            ep: Handle,
            start: *const u8,
            len: usize,
            tag: u64,
            param: *const Padded<RequestParam>,
        ) -> Handle;
        fn ucp_tag_recv_nbx(
            worker: Handle,
            start: *mut u8,
            len: usize,
            tag: u64,
            mask: u64,
            param: *const Padded<RequestParam>,
        ) -> Handle;
        fn ucp_mem_map(context: Handle, params: *const Padded<MemMapParams>, memory: *mut Handle) -> Status;
        fn ucp_mem_unmap(context: Handle, memory: Handle) -> Status;
        fn ucp_rkey_pack(context: Handle, memory: Handle, key: *mut *mut u8, len: *mut usize) -> Status;
        fn ucp_rkey_buffer_release(key: *mut u8);
        fn ucp_ep_rkey_unpack(ep: Handle, key: *const u8, rkey: *mut Handle) -> Status;
        fn ucp_rkey_destroy(rkey: Handle);
        fn ucp_put_nbx(
            ep: Handle,
            start: *mut u8,
            len: usize,
            address: u64,
            rkey: Handle,
            param: *const Padded<RequestParam>,
        ) -> Handle;
        fn ucp_get_nbx(
            ep: Handle,
            start: *mut u8,
            len: usize,
            address: u64,
            rkey: Handle,
            param: *const Padded<RequestParam>,
        ) -> Handle;
        fn ucp_ep_flush_nbx(ep: Handle, param: *const Padded<RequestParam>) -> Handle;
        fn ucp_request_cancel(worker: Handle, request: Handle);
        fn ucp_request_free(request: Handle);
    }
}

#[cfg(test)]
mod tests {
    use oxmpi_test_support::require;
    use oxmpi_transport_tagged::{Declarations, declare_fields};

    use super::*;

    #[test]
    #[rustfmt::skip]
    fn the_declarations_agree_with_the_headers() {
        let mut it = Declarations::new(&["ucp/api/ucp.h"]);
        it.functions(Api::SHAPES);
        it.constants(CONSTANTS);
        declare_fields!(it, "ucp_params_t", Params { field_mask, features, estimated_num_eps });
        declare_fields!(it, "ucp_worker_params_t", WorkerParams { field_mask, thread_mode });
        declare_fields!(it, "ucp_err_handler_t", ErrHandler { cb, arg });
        declare_fields!(it, "ucp_ep_params_t", EpParams { field_mask, address, err_mode, err_handler });
        declare_fields!(it, "ucp_request_param_t", RequestParam { op_attr_mask, flags, cb, user_data });
        declare_fields!(it, "ucp_tag_recv_info_t", TagRecvInfo { sender_tag, length });
        declare_fields!(it, "ucp_mem_map_params_t", MemMapParams { field_mask, address, length });
        for (name, size) in [
            ("ucp_mem_map_params_t", size_of::<Padded<MemMapParams>>()),
            ("ucp_params_t", size_of::<Padded<Params>>()),
            ("ucp_worker_params_t", size_of::<Padded<WorkerParams>>()),
            ("ucp_ep_params_t", size_of::<Padded<EpParams>>()),
            ("ucp_request_param_t", size_of::<Padded<RequestParam>>()),
        ] {
            it.value(&format!("sizeof({name}) <= {size}"), 1);
        }
        it.functions(&[
            ("ucp_send_nbx_callback_t()", &[0, 8, 1, 8]),
            ("ucp_tag_recv_nbx_callback_t()", &[0, 8, 1, 8, 8]),
            ("ucp_err_handler_cb_t()", &[0, 8, 8, 1]),
        ]);
        if require(it.has_headers(), "c++ and UCX's headers").is_some() {
            it.check(&[]).unwrap_or_else(|error| panic!("{error}"));
        }
    }
}
