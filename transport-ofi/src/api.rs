//! The part of libfabric's interface that we use. Most calls go through tables in its objects.
//! A structure that the library allocates ends at the last field that we use.

use std::ffi::{CStr, c_char, c_int, c_void};

use oxmpi_transport_tagged::{CallError, functions};

/// The release whose behaviour we ask for. Later ones keep it.
pub const VERSION: u32 = 1 << 16 | 9;

oxmpi_transport_tagged::constants! {
    FI_RMA: u64 = 1 << 2;
    FI_TAGGED: u64 = 1 << 3;
    FI_RECV: u64 = 1 << 10;
    FI_TRANSMIT: u64 = 1 << 11;
    FI_REMOTE_READ: u64 = 1 << 12;
    FI_REMOTE_WRITE: u64 = 1 << 13;
    FI_COMPLETION: u64 = 1 << 24;
    FI_TRANSMIT_COMPLETE: u64 = 1 << 27;
    FI_DELIVERY_COMPLETE: u64 = 1 << 28;
    FI_LOCAL_COMM: u64 = 1 << 51;
    FI_REMOTE_COMM: u64 = 1 << 52;
    FI_CONTEXT2: u64 = 1 << 52;
    FI_CONTEXT: u64 = 1 << 59;
    FI_ADDR_UNSPEC: u64 = !0;
    FI_EP_RDM: c_int = 3;
    FI_THREAD_DOMAIN: c_int = 3;
    FI_PROGRESS_MANUAL: c_int = 2;
    FI_RM_ENABLED: c_int = 2;
    FI_MR_VIRT_ADDR: c_int = 1 << 4;
    FI_MR_ALLOCATED: c_int = 1 << 5;
    FI_MR_PROV_KEY: c_int = 1 << 6;
    FI_MR_ENDPOINT: c_int = 1 << 9;
    FI_CQ_FORMAT_TAGGED: c_int = 4;
    FI_WAIT_NONE: c_int = 0;
    FI_WAIT_FD: c_int = 3;
    FI_GETWAIT: c_int = 5;
    FI_ENABLE: c_int = 6;
    FI_EINTR: isize = 4;
    FI_EAGAIN: isize = 11;
    FI_EINVAL: isize = 22;
    FI_ENOSYS: isize = 38;
    FI_ENODATA: isize = 61;
    FI_EOPNOTSUPP: isize = 95;
    FI_EAVAIL: isize = 259;
}

type Unused = usize;
pub type Context = *mut c_void;

functions! {
    pub struct Api {
        fn fi_strerror(error: c_int) -> *const c_char;
        fn fi_dupinfo(info: *const Info) -> *mut Info;
        fn fi_freeinfo(info: *mut Info);
        fn fi_getinfo(
            version: u32,
            node: *const c_char,
            service: *const c_char,
            flags: u64,
            hints: *const Info,
            found: *mut *mut Info,
        ) -> c_int;
        fn fi_fabric(attr: *mut FabricAttr, fabric: *mut *mut Fabric, context: Context) -> c_int;
    }
}

impl Api {
    /// The failure of `call` with a positive error number.
    #[cold]
    pub fn error(&self, call: &'static str, number: isize) -> CallError {
        // SAFETY: libfabric has a string for any number.
        CallError::new(call, unsafe { text((self.fi_strerror)(number as c_int)) })
    }

    /// Reads the result of a call that gives 0 or a negated error number.
    pub fn check(&self, call: &'static str, result: c_int) -> Result<(), CallError> {
        match result {
            0 => Ok(()),
            _ => Err(self.error(call, -(result as isize))),
        }
    }
}

/// # Safety
/// `start` is null or a C string.
pub unsafe fn text(start: *const c_char) -> String {
    if start.is_null() {
        return String::new();
    }
    // SAFETY: the caller guarantees this.
    unsafe { CStr::from_ptr(start) }.to_string_lossy().into()
}

#[repr(C)]
pub struct Info {
    pub next: *mut Info,
    pub caps: u64,
    pub mode: u64,
    pub addr_format: u32,
    unused: [Unused; 5],
    pub tx_attr: *mut TxAttr,
    rx_attr: Unused,
    pub ep_attr: *mut EpAttr,
    pub domain_attr: *mut DomainAttr,
    pub fabric_attr: *mut FabricAttr,
}

#[repr(C)]
pub struct TxAttr {
    caps: u64,
    mode: u64,
    pub op_flags: u64,
    unused: [u64; 2],
    pub inject_size: usize,
}

#[repr(C)]
pub struct EpAttr {
    pub r#type: c_int,
    pub protocol: u32,
    protocol_version: u32,
    pub max_msg_size: usize,
}

#[repr(C)]
pub struct DomainAttr {
    domain: Unused,
    pub name: *const c_char,
    pub threading: c_int,
    control_progress: c_int,
    pub data_progress: c_int,
    pub resource_mgmt: c_int,
    pub av_type: c_int,
    pub mr_mode: c_int,
}

#[repr(C)]
pub struct FabricAttr {
    fabric: Unused,
    name: Unused,
    pub prov_name: *const c_char,
}

#[derive(Default)]
#[repr(C)]
pub struct AvAttr {
    pub r#type: c_int,
    pub rx_ctx_bits: c_int,
    pub count: usize,
    pub unused: [Unused; 4],
}

#[derive(Clone, Default)]
#[repr(C)]
pub struct CqAttr {
    pub size: usize,
    pub flags: u64,
    pub format: c_int,
    pub wait_obj: c_int,
    pub unused: [Unused; 2],
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct CqEntry {
    pub op_context: Context,
    flags: u64,
    pub len: usize,
    unused: [Unused; 3],
}

#[repr(C)]
pub struct CqError {
    pub op_context: Context,
    unused: [Unused; 6],
    pub err: c_int,
    pub prov_errno: c_int,
    pub err_data: *const c_void,
    pub err_data_size: usize,
    /// Later releases have more fields.
    later: [Unused; 4],
}

#[repr(C)]
pub struct Iovec {
    pub iov_base: *mut u8,
    pub iov_len: usize,
}

#[repr(C)]
pub struct TaggedMessage {
    pub msg_iov: *const Iovec,
    pub desc: *mut *mut c_void,
    pub iov_count: usize,
    pub addr: u64,
    pub tag: u64,
    pub ignore: u64,
    pub context: Context,
    pub data: u64,
}

#[repr(C)]
pub struct RmaIov {
    pub addr: u64,
    pub len: usize,
    pub key: u64,
}

#[repr(C)]
pub struct RmaMessage {
    pub msg_iov: *const Iovec,
    pub desc: *mut *mut c_void,
    pub iov_count: usize,
    pub addr: u64,
    pub rma_iov: *const RmaIov,
    pub rma_iov_count: usize,
    pub context: Context,
    pub data: u64,
}

/// The start of every object.
#[repr(C)]
pub struct Fid {
    unused: [Unused; 2],
    pub ops: *const FidOps,
}

/// An object with one table of its own.
#[repr(C)]
pub struct Object<Ops> {
    pub fid: Fid,
    pub ops: *const Ops,
}

pub type Fabric = Object<FabricOps>;
pub type Av = Object<AvOps>;
pub type Cq = Object<CqOps>;

#[repr(C)]
pub struct Domain {
    pub fid: Fid,
    pub ops: *const DomainOps,
    pub mr: *const MrOps,
}

#[repr(C)]
pub struct Mr {
    pub fid: Fid,
    mem_desc: Unused,
    pub key: u64,
}

#[repr(C)]
pub struct Ep {
    pub fid: Fid,
    ops: Unused,
    pub cm: *const CmOps,
    msg: Unused,
    pub rma: *const RmaOps,
    pub tagged: *const TaggedOps,
}

/// Declares tables of functions. `[N] before` skips N entries, the table's size among them.
macro_rules! tables {
    ($($table:ident = $c_name:literal {
        $([$skipped:literal] $gap:ident, fn $name:ident($($type:ty),*) -> $result:ty;)+
    })+) => {
        $(#[repr(C)]
        pub struct $table {
            $($gap: [Unused; $skipped], pub $name: unsafe extern "C" fn($($type),*) -> $result,)+
        })+

        #[cfg(test)]
        fn declare_tables(it: &mut oxmpi_transport_tagged::Declarations) {
            $(oxmpi_transport_tagged::declare_fields!(it, $c_name, $table { $($name),+ });
            it.functions(&[$((
                concat!($c_name, "().", stringify!($name)),
                &[size_of::<$result>() $(, size_of::<$type>())*],
            )),+]);)+
        }
    };
}

tables! {
    FidOps = "fi_ops" {
        [1] a, fn close(*mut Fid) -> c_int;
        [0] b, fn bind(*mut Fid, *mut Fid, u64) -> c_int;
        [0] c, fn control(*mut Fid, c_int, *mut c_void) -> c_int;
    }
    FabricOps = "fi_ops_fabric" {
        [1] a, fn domain(*mut Fabric, *mut Info, *mut *mut Domain, Context) -> c_int;
        [3] b, fn trywait(*mut Fabric, *mut *mut Fid, c_int) -> c_int;
    }
    DomainOps = "fi_ops_domain" {
        [1] a, fn av_open(*mut Domain, *mut AvAttr, *mut *mut Av, Context) -> c_int;
        [0] b, fn cq_open(*mut Domain, *mut CqAttr, *mut *mut Cq, Context) -> c_int;
        [0] c, fn endpoint(*mut Domain, *mut Info, *mut *mut Ep, Context) -> c_int;
    }
    AvOps = "fi_ops_av" {
        [1] a, fn insert(*mut Av, *const u8, usize, *mut u64, u64, Context) -> c_int;
    }
    CqOps = "fi_ops_cq" {
        [1] a, fn read(*mut Cq, *mut CqEntry, usize) -> isize;
        [1] b, fn readerr(*mut Cq, *mut CqError, u64) -> isize;
        [3] c, fn strerror(*mut Cq, c_int, *const c_void, *mut c_char, usize) -> *const c_char;
    }
    CmOps = "fi_ops_cm" {
        [2] a, fn getname(*mut Fid, *mut u8, *mut usize) -> c_int;
    }
    MrOps = "fi_ops_mr" {
        [1] a, fn reg(*mut Fid, *mut u8, usize, u64, u64, u64, u64, *mut *mut Mr, Context) -> c_int;
    }
    RmaOps = "fi_ops_rma" {
        [3] a, fn readmsg(*mut Ep, *const RmaMessage, u64) -> isize;
        [2] b, fn writemsg(*mut Ep, *const RmaMessage, u64) -> isize;
    }
    TaggedOps = "fi_ops_tagged" {
        [1] a, fn recv(*mut Ep, *mut u8, usize, *mut c_void, u64, u64, u64, Context) -> isize;
        [2] b, fn send(*mut Ep, *const u8, usize, *mut c_void, u64, u64, Context) -> isize;
        [1] c, fn sendmsg(*mut Ep, *const TaggedMessage, u64) -> isize;
        [0] d, fn inject(*mut Ep, *const u8, usize, u64, u64) -> isize;
    }
}

/// What a provider may use of an operation's context.
pub type Scratch = [usize; 8];

#[cfg(test)]
mod tests {
    use oxmpi_test_support::require;
    use oxmpi_transport_tagged::{Declarations, declare_fields};

    use super::*;

    #[test]
    #[rustfmt::skip]
    fn the_declarations_agree_with_the_headers() {
        let mut it = Declarations::new(&["rdma/fabric.h", "rdma/fi_cm.h", "rdma/fi_rma.h", "rdma/fi_tagged.h"]);
        it.functions(Api::SHAPES);
        it.constants(CONSTANTS);
        it.value("FI_VERSION(1, 9)", VERSION);
        declare_tables(&mut it);
        declare_fields!(it, "fi_info", Info { next, caps, mode, addr_format, tx_attr, ep_attr, domain_attr, fabric_attr });
        declare_fields!(it, "fi_tx_attr", TxAttr { op_flags, inject_size });
        declare_fields!(it, "fi_ep_attr", EpAttr { r#type, protocol, max_msg_size });
        declare_fields!(it, "fi_domain_attr", DomainAttr { name, threading, data_progress, resource_mgmt, av_type, mr_mode });
        declare_fields!(it, "fi_fabric_attr", FabricAttr { prov_name });
        declare_fields!(it, "fi_av_attr", AvAttr { r#type, count });
        declare_fields!(it, "fi_cq_attr", CqAttr { size, format, wait_obj });
        declare_fields!(it, "fi_cq_tagged_entry", CqEntry { op_context, len });
        declare_fields!(it, "fi_cq_err_entry", CqError { op_context, err, prov_errno, err_data, err_data_size });
        declare_fields!(it, "iovec", Iovec { iov_base, iov_len });
        declare_fields!(it, "fi_msg_tagged", TaggedMessage { msg_iov, desc, iov_count, addr, tag, ignore, context, data });
        declare_fields!(it, "fid", Fid { ops });
        declare_fields!(it, "fid_fabric", Fabric { fid, ops });
        declare_fields!(it, "fid_domain", Domain { fid, ops, mr });
        declare_fields!(it, "fid_av", Av { fid, ops });
        declare_fields!(it, "fid_cq", Cq { fid, ops });
        declare_fields!(it, "fid_ep", Ep { fid, cm, rma, tagged });
        declare_fields!(it, "fid_mr", Mr { fid, key });
        declare_fields!(it, "fi_rma_iov", RmaIov { addr, len, key });
        declare_fields!(it, "fi_msg_rma", RmaMessage { msg_iov, desc, iov_count, addr, rma_iov, rma_iov_count, context, data });
        it.value("sizeof(fi_av_attr)", size_of::<AvAttr>());
        it.value("sizeof(fi_cq_attr)", size_of::<CqAttr>());
        it.value("sizeof(fi_cq_tagged_entry)", size_of::<CqEntry>());
        it.value("sizeof(fi_context2)", size_of::<Scratch>());
        it.value(&format!("sizeof(fi_cq_err_entry) <= {}", size_of::<CqError>()), 1);
        if require(it.has_headers(), "c++ and libfabric's headers").is_some() {
            it.check(&[]).unwrap_or_else(|error| panic!("{error}"));
        }
    }
}
