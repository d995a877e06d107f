//! A UCP worker as a [`Vendor`].

mod rdma;

use std::cell::RefCell;
use std::ffi::{CStr, CString, c_void};
use std::os::fd::RawFd;
use std::ptr::{null, null_mut};
use std::rc::Rc;
use std::time::{Duration, Instant};

use oxmpi_transport::{Fault, Peer, Wake};
use oxmpi_transport_tagged::{CallError, Event, Limits, Message, Posted, Rdma, Token, Vendor};
use rustc_hash::FxHashMap;

use crate::api::*;

const PACKET: usize = 64 << 10;

/// How long closing waits for UCX to finish with endpoints and requests.
const PATIENCE: Duration = Duration::from_secs(2);

const SEND: &str = "ucp_tag_send_nbx";
const RECEIVE: &str = "ucp_tag_recv_nbx";
const CLOSE: &str = "ucp_ep_close_nbx";

pub struct Options {
    /// The value of UCX's `NET_DEVICES`.
    pub devices: Option<String>,
    pub ranks: usize,
    pub is_send_costly: bool,
    pub has_rdma: bool,
}

/// What a callback has said. Callbacks run inside our calls, on the calling thread.
enum Report {
    Ended(Handle, Status, usize),
    Broken(Handle, Status),
}

type Reports = RefCell<Vec<Report>>;

/// # Safety
/// `reports` is the pointer that the worker gave UCX.
unsafe fn report(reports: *mut c_void, report: Report) {
    // SAFETY: the list outlives UCX's worker, and is never borrowed across a call that runs callbacks.
    let reports = unsafe { &*reports.cast::<Reports>() };
    reports.borrow_mut().push(report);
}

unsafe extern "C" fn on_end(request: Handle, status: Status, reports: *mut c_void) {
    // SAFETY: UCX passes the request's user data.
    unsafe { report(reports, Report::Ended(request, status, 0)) }
}

unsafe extern "C" fn on_receive(
    request: Handle,
    status: Status,
    info: *const TagRecvInfo,
    reports: *mut c_void,
) {
    // SAFETY: UCX passes the request's user data, and `info` is valid after a success.
    unsafe {
        let len = if status == UCS_OK { (*info).length } else { 0 };
        report(reports, Report::Ended(request, status, len));
    }
}

unsafe extern "C" fn on_break(reports: *mut c_void, ep: Handle, status: Status) {
    // SAFETY: UCX passes the handler's argument.
    unsafe { report(reports, Report::Broken(ep, status)) }
}

pub struct Endpoint(Handle);

// SAFETY: it is used only through its worker.
unsafe impl Send for Endpoint {}

pub struct Worker {
    context: Handle,
    worker: Handle,
    descriptor: RawFd,
    address: Vec<u8>,
    is_send_costly: bool,
    /// UCX holds its address, which a box would not allow. It is never cloned.
    reports: Rc<Reports>,
    /// The call that made each request that has not ended, and the token of its event if it has one.
    requests: FxHashMap<Handle, (&'static str, Option<Token>)>,
    peers: FxHashMap<Handle, Peer>,
    has_rdma: bool,
    memories: rdma::Memories,
    /// The parameters of a send that UCX is asked to copy, of any other send, and of a receive.
    sending_short: Padded<RequestParam>,
    sending: Padded<RequestParam>,
    receiving: Padded<RequestParam>,
    api: Api,
}

// SAFETY: the worker is made in UCX's serialised mode, which allows any one thread at a time.
// Its `Rc` has no other owner.
unsafe impl Send for Worker {}

fn request_param(
    callback: *const c_void,
    reports: &Rc<Reports>,
    mask: u32,
) -> Padded<RequestParam> {
    Padded::new(RequestParam {
        op_attr_mask: UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA | mask,
        cb: callback,
        user_data: Rc::as_ptr(reports).cast_mut().cast(),
        ..RequestParam::default()
    })
}

impl Worker {
    pub fn open(api: Api, options: Options) -> Result<Self, Fault> {
        let (mut major, mut minor, mut release) = (0, 0, 0);
        // SAFETY: the three are there to be written.
        unsafe { (api.ucp_get_version)(&mut major, &mut minor, &mut release) };
        if (major, minor) < OLDEST {
            let (needed_major, needed_minor) = OLDEST;
            let needed = format!("{needed_major}.{needed_minor} or later is needed");
            return Err(format!("this is UCX {major}.{minor}, and {needed}").into());
        }
        let reports = Rc::default();
        let mut this = Self {
            context: null_mut(),
            worker: null_mut(),
            descriptor: -1,
            address: Vec::new(),
            is_send_costly: options.is_send_costly,
            requests: FxHashMap::default(),
            peers: FxHashMap::default(),
            has_rdma: options.has_rdma,
            memories: rdma::Memories::default(),
            sending_short: request_param(on_end as _, &reports, UCP_OP_ATTR_FLAG_FAST_CMPL),
            sending: request_param(on_end as _, &reports, 0),
            // A receive then always ends through its callback, which gives the length.
            receiving: request_param(on_receive as _, &reports, UCP_OP_ATTR_FLAG_NO_IMM_CMPL),
            reports,
            api,
        };
        this.context = this.make_context(options, (major, minor))?;
        this.make_worker()?;
        Ok(this)
    }

    fn make_context(&self, options: Options, version: (u32, u32)) -> Result<Handle, Fault> {
        let api = &self.api;
        let devices = options.devices.map(CString::new).transpose()?;
        let params = Padded::new(Params {
            field_mask: UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_ESTIMATED_NUM_EPS,
            features: UCP_FEATURE_TAG
                | UCP_FEATURE_WAKEUP
                | if self.has_rdma { UCP_FEATURE_RMA } else { 0 },
            unused: [0; _],
            estimated_num_eps: options.ranks,
        });
        let (mut config, mut context) = (null_mut(), null_mut());
        // SAFETY: every pointer is valid for its call, and the configuration is released once.
        unsafe {
            let status = (api.ucp_config_read)(null(), null(), &mut config);
            self.check("ucp_config_read", status)?;
            let status = devices.map_or(UCS_OK, |devices| {
                (api.ucp_config_modify)(config, c"NET_DEVICES".as_ptr(), devices.as_ptr())
            });
            let outcome = self.check("ucp_config_modify", status).and_then(|()| {
                let (major, minor) = version;
                let status = (api.ucp_init_version)(major, minor, &params, config, &mut context);
                self.check("ucp_init_version", status)
            });
            (api.ucp_config_release)(config);
            outcome?;
        }
        Ok(context)
    }

    fn make_worker(&mut self) -> Result<(), CallError> {
        let params = Padded::new(WorkerParams {
            field_mask: UCP_WORKER_PARAM_FIELD_THREAD_MODE,
            thread_mode: UCS_THREAD_MODE_SERIALIZED,
        });
        let (mut worker, mut address, mut len) = (null_mut(), null_mut(), 0);
        // SAFETY: the context is open, and the address is copied before it is released.
        unsafe {
            let status = (self.api.ucp_worker_create)(self.context, &params, &mut worker);
            self.check("ucp_worker_create", status)?;
            self.worker = worker;
            let status = (self.api.ucp_worker_get_efd)(worker, &mut self.descriptor);
            self.check("ucp_worker_get_efd", status)?;
            let status = (self.api.ucp_worker_get_address)(worker, &mut address, &mut len);
            self.check("ucp_worker_get_address", status)?;
            self.address = std::slice::from_raw_parts(address, len).to_vec();
            (self.api.ucp_worker_release_address)(worker, address);
        }
        Ok(())
    }

    #[cold]
    fn error(&self, call: &'static str, status: Status) -> CallError {
        // SAFETY: UCX has a string for any status.
        let text = unsafe { CStr::from_ptr((self.api.ucs_status_string)(status)) };
        CallError::new(call, text.to_string_lossy())
    }

    fn check(&self, call: &'static str, status: Status) -> Result<(), CallError> {
        match status {
            UCS_OK => Ok(()),
            _ => Err(self.error(call, status)),
        }
    }

    /// Reads the result of a call that gives a request, a failure, or null if it is done.
    fn note(
        &mut self,
        call: &'static str,
        result: Handle,
        token: Option<Token>,
    ) -> Result<Posted, CallError> {
        let status = result as isize;
        if (UCS_ERR_LAST.into()..=0).contains(&status) {
            return self.check(call, status as Status).map(|()| Posted::Done);
        }
        self.requests.insert(result, (call, token));
        Ok(Posted::Pending)
    }

    fn collect(&mut self, events: &mut Vec<Event>) {
        let mut reports = self.reports.take();
        for report in reports.drain(..) {
            match report {
                Report::Ended(request, status, len) => {
                    let Some((call, token)) = self.requests.remove(&request) else {
                        continue;
                    };
                    // SAFETY: the request has ended, and is freed once.
                    unsafe { (self.api.ucp_request_free)(request) };
                    // A close may fail because the peer has gone first. A failed put also breaks its
                    // endpoint, and so its flush.
                    events.extend(token.map(|token| match self.check(call, status) {
                        Ok(()) => Event::Done { token, len },
                        Err(error) => Event::Failed { token, error },
                    }));
                }
                Report::Broken(ep, status) => {
                    if let Some(&peer) = self.peers.get(&ep) {
                        let error = self.error("the connection from ucp_ep_create", status);
                        events.push(Event::Lost { peer, error });
                    }
                }
            }
        }
        self.reports.replace(reports);
    }
}

// SAFETY: the events are the library's own completions, with its lengths.
unsafe impl Vendor for Worker {
    type Connection = Endpoint;

    fn limits(&self) -> Limits {
        Limits {
            packet: PACKET,
            message: usize::MAX,
            is_send_costly: self.is_send_costly,
        }
    }

    fn address(&self) -> Vec<u8> {
        self.address.clone()
    }

    fn connect(&mut self, peer: Peer, address: &[u8]) -> Result<Endpoint, CallError> {
        let params = Padded::new(EpParams {
            field_mask: UCP_EP_PARAM_FIELD_REMOTE_ADDRESS
                | UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE
                | UCP_EP_PARAM_FIELD_ERR_HANDLER,
            address: address.as_ptr(),
            // Otherwise UCX ends the process itself when a peer is lost.
            err_mode: UCP_ERR_HANDLING_MODE_PEER,
            err_handler: ErrHandler {
                cb: on_break,
                arg: Rc::as_ptr(&self.reports).cast_mut().cast(),
            },
        });
        let mut ep = null_mut();
        // SAFETY: the worker is open, and the address is one that a worker gave.
        let status = unsafe { (self.api.ucp_ep_create)(self.worker, &params, &mut ep) };
        self.check("ucp_ep_create", status)?;
        self.peers.insert(ep, peer);
        Ok(Endpoint(ep))
    }

    unsafe fn send(&mut self, to: &mut Endpoint, message: Message) -> Result<Posted, CallError> {
        let (start, len, tag) = (message.start, message.len, message.tag);
        // A blocking send waits for its packets, so they must be eager: a rendezvous needs the peer.
        let param = if len <= PACKET {
            &self.sending_short
        } else {
            &self.sending
        };
        // SAFETY: the endpoint is open, and the caller guarantees the memory.
        let result = unsafe { (self.api.ucp_tag_send_nbx)(to.0, start, len, tag.into(), param) };
        self.note(SEND, result, Some(message.token))
    }

    unsafe fn receive(&mut self, message: Message) -> Result<Posted, CallError> {
        let (start, len, tag) = (message.start, message.len, message.tag);
        // SAFETY: the worker is open, and the caller guarantees the memory.
        let result = unsafe {
            (self.api.ucp_tag_recv_nbx)(self.worker, start, len, tag.into(), !0, &self.receiving)
        };
        self.note(RECEIVE, result, Some(message.token))
    }

    fn rdma(&mut self) -> Option<&mut dyn Rdma<Endpoint>> {
        self.has_rdma.then_some(self)
    }

    fn progress(&mut self, events: &mut Vec<Event>) -> Result<(), CallError> {
        let has_reports = |this: &Self| !this.reports.borrow().is_empty();
        // SAFETY: the worker is open.
        if !has_reports(self) && unsafe { (self.api.ucp_worker_progress)(self.worker) } > 0 {
            events.push(Event::Working);
        }
        if has_reports(self) {
            self.collect(events);
        }
        Ok(())
    }

    fn arm(&mut self) -> Result<Wake, CallError> {
        // SAFETY: the worker is open. It may be armed only after a progress that found nothing.
        let is_idle = unsafe { (self.api.ucp_worker_progress)(self.worker) } == 0;
        if !is_idle || !self.reports.borrow().is_empty() {
            return Ok(Wake::Now);
        }
        // SAFETY: the worker is open.
        match unsafe { (self.api.ucp_worker_arm)(self.worker) } {
            UCS_ERR_BUSY => Ok(Wake::Now),
            status => self.check("ucp_worker_arm", status).map(|()| Wake::When {
                readable: Some(self.descriptor),
                within: None,
            }),
        }
    }

    fn disconnect(&mut self, Endpoint(ep): Endpoint, is_orderly: bool) -> Result<(), CallError> {
        let mut param = request_param(on_end as _, &self.reports, UCP_OP_ATTR_FIELD_FLAGS);
        if !is_orderly {
            param.0.flags = UCP_EP_CLOSE_FLAG_FORCE;
        }
        self.peers.remove(&ep);
        self.retire_keys_of(ep, is_orderly);
        // SAFETY: the endpoint is open, and is not used again.
        let result = unsafe { (self.api.ucp_ep_close_nbx)(ep, &param) };
        match self.note(CLOSE, result, None) {
            Err(_) if is_peer_gone(result as Status) => Ok(()),
            outcome => outcome.map(drop),
        }
    }

    fn close(&mut self) -> Result<(), CallError> {
        if self.worker.is_null() {
            return Ok(());
        }
        let mut ignored = Vec::new();
        self.collect(&mut ignored);
        for (&request, _) in self.requests.iter().filter(|(_, it)| it.0 == RECEIVE) {
            // SAFETY: the request has not been freed.
            unsafe { (self.api.ucp_request_cancel)(self.worker, request) };
        }
        let since = Instant::now();
        while !self.requests.is_empty() && since.elapsed() < PATIENCE {
            ignored.clear();
            self.progress(&mut ignored)?;
            std::thread::yield_now();
        }
        self.destroy_keys();
        // SAFETY: each is released once, and nothing uses the worker afterwards.
        unsafe {
            for (request, _) in self.requests.drain() {
                (self.api.ucp_request_free)(request);
            }
            (self.api.ucp_worker_destroy)(std::mem::replace(&mut self.worker, null_mut()));
        }
        self.unmap_all()
    }
}

fn is_peer_gone(status: Status) -> bool {
    let is_known = [
        UCS_ERR_CONNECTION_RESET,
        UCS_ERR_NOT_CONNECTED,
        UCS_ERR_UNREACHABLE,
    ];
    is_known.contains(&status)
        || (UCS_ERR_LAST_ENDPOINT_FAILURE..=UCS_ERR_FIRST_LINK_FAILURE).contains(&status)
}

impl Drop for Worker {
    fn drop(&mut self) {
        // Only an opening that failed half way still has a worker, and that has its own error.
        let _ = self.close();
        if !self.context.is_null() {
            // SAFETY: the worker has gone, so the context is unused.
            unsafe { (self.api.ucp_cleanup)(self.context) };
        }
    }
}
