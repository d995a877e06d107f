//! A reliable, tagged libfabric endpoint as a [`Vendor`].

mod rdma;

use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::os::fd::RawFd;
use std::ptr::null_mut;
use std::time::Duration;

use oxmpi_transport::{Fault, Peer, Wake};
use oxmpi_transport_tagged::{CallError, Event, Limits, Message, Posted, Rdma, Token, Vendor};

use crate::api::*;
use crate::provider::{self, Offer, Requirements};

const PACKET: usize = 16 << 10;
const LONGEST_NAME: usize = 512;
const ENTRIES_A_READ: usize = 16;

/// How often a sleeping rank polls a provider that has no descriptor.
const BLIND_POLL: Duration = Duration::from_millis(1);

/// The context of a send or a receive. The provider holds its address until that has ended.
#[repr(C)]
struct Operation {
    scratch: Scratch,
    token: Token,
    call: &'static str,
}

pub struct Endpoint {
    info: *mut Info,
    offer: Offer,
    fabric: *mut Fabric,
    domain: *mut Domain,
    av: *mut Av,
    cq: *mut Cq,
    ep: *mut Ep,
    /// Every object, in the order of opening.
    opened: Vec<*mut Fid>,
    descriptor: Option<RawFd>,
    /// A line of text with the settings that must be equal at both ends, followed by the endpoint's
    /// name.
    address: Vec<u8>,
    longest_inject: usize,
    memories: rdma::Memories,
    /// Leaked boxes, until this is dropped, and those of them that are free.
    operations: Vec<*mut Operation>,
    free: Vec<*mut Operation>,
    api: Api,
}

// SAFETY: `FI_THREAD_DOMAIN` allows any one thread at a time.
unsafe impl Send for Endpoint {}

impl Endpoint {
    pub fn open(api: Api, requirements: &Requirements, ranks: usize) -> Result<Self, Fault> {
        let (info, offer) = provider::choose(&api, requirements)?;
        let mut this = Self {
            info,
            offer,
            fabric: null_mut(),
            domain: null_mut(),
            av: null_mut(),
            cq: null_mut(),
            ep: null_mut(),
            opened: Vec::new(),
            descriptor: None,
            address: Vec::new(),
            // SAFETY: a description has all its parts.
            longest_inject: unsafe { (*(*info).tx_attr).inject_size },
            memories: rdma::Memories::default(),
            operations: Vec::new(),
            free: Vec::new(),
            api,
        };
        this.open_objects(ranks)?;
        this.enable()?;
        Ok(this)
    }

    /// Runs a call that opens an object, which is then closed with the rest.
    fn keep<T>(
        &mut self,
        call: &'static str,
        open: impl FnOnce(*mut *mut T) -> c_int,
    ) -> Result<*mut T, CallError> {
        let mut object = null_mut();
        self.api.check(call, open(&mut object))?;
        self.opened.push(object.cast());
        Ok(object)
    }

    fn open_objects(&mut self, ranks: usize) -> Result<(), CallError> {
        let (info, none, fi_fabric) = (self.info, null_mut(), self.api.fi_fabric);
        // SAFETY: each object is used only once it is open, through its own table.
        unsafe {
            let fabric = self.keep("fi_fabric", |it| fi_fabric((*info).fabric_attr, it, none))?;
            self.fabric = fabric;
            let open_domain = (*(*fabric).ops).domain;
            let domain = self.keep("fi_domain", |it| open_domain(fabric, info, it, none))?;
            self.domain = domain;
            let ops = &*(*domain).ops;
            let mut av = AvAttr {
                r#type: (*(*info).domain_attr).av_type,
                count: ranks,
                ..AvAttr::default()
            };
            self.av = self.keep("fi_av_open", |it| (ops.av_open)(domain, &mut av, it, none))?;
            let mut cq = CqAttr {
                format: FI_CQ_FORMAT_TAGGED,
                wait_obj: if self.offer.signals_descriptor() {
                    FI_WAIT_FD
                } else {
                    FI_WAIT_NONE
                },
                ..CqAttr::default()
            };
            self.cq = self.keep("fi_cq_open", |it| {
                // A provider may write to the attributes, so each call gets a copy.
                let result = (ops.cq_open)(domain, &mut cq.clone(), it, none);
                if !is_refusal(result) {
                    return result;
                }
                cq.wait_obj = FI_WAIT_NONE;
                (ops.cq_open)(domain, &mut cq.clone(), it, none)
            })?;
            if cq.wait_obj == FI_WAIT_FD {
                let (cq, mut descriptor) = (self.cq.cast::<Fid>(), -1);
                let result = ((*(*cq).ops).control)(cq, FI_GETWAIT, (&raw mut descriptor).cast());
                if !is_refusal(result) {
                    self.api.check("fi_control", result)?;
                    self.descriptor = Some(descriptor);
                }
            }
            self.ep = self.keep("fi_endpoint", |it| (ops.endpoint)(domain, info, it, none))?;
        }
        Ok(())
    }

    fn enable(&mut self) -> Result<(), CallError> {
        let (api, ep) = (&self.api, self.ep.cast::<Fid>());
        let (mut name, mut len) = ([0; LONGEST_NAME], LONGEST_NAME);
        // SAFETY: the objects are open, and `name` has the room that `len` says.
        unsafe {
            let ops = &*(*ep).ops;
            let bind_table = || api.check("fi_ep_bind", (ops.bind)(ep, self.av.cast(), 0));
            if let Err(error) = bind_table() {
                // libfabric 1.17 crashes in closing an endpoint that has no address table.
                if bind_table().is_err() {
                    self.opened.clear();
                }
                return Err(error);
            }
            let result = (ops.bind)(ep, self.cq.cast(), FI_TRANSMIT | FI_RECV);
            api.check("fi_ep_bind", result)?;
            api.check("fi_enable", (ops.control)(ep, FI_ENABLE, null_mut()))?;
            let result = ((*(*self.ep).cm).getname)(ep, name.as_mut_ptr(), &mut len);
            api.check("fi_getname", result)?;
        }
        let name = &name[..len.min(LONGEST_NAME)];
        self.address = [self.kind().as_bytes(), b"\n", name].concat();
        Ok(())
    }

    fn kind(&self) -> String {
        // SAFETY: a description has all its parts.
        let (protocol, format) =
            unsafe { ((*(*self.info).ep_attr).protocol, (*self.info).addr_format) };
        let provider = &self.offer.provider;
        format!("{provider} (protocol {protocol}, address format {format})")
    }

    /// Starts an operation whose end the completion queue will report.
    fn start(
        &mut self,
        call: &'static str,
        token: Token,
        post: impl FnOnce(&TaggedOps, *mut Ep, Context) -> isize,
    ) -> Result<Posted, CallError> {
        let operation = self.free.pop().unwrap_or_else(|| {
            let operation = Box::into_raw(Box::<Operation>::new_uninit()).cast();
            self.operations.push(operation);
            operation
        });
        // SAFETY: nothing else has a free operation, and the endpoint is open.
        let result = unsafe {
            let scratch = Scratch::default();
            operation.write(Operation {
                scratch,
                token,
                call,
            });
            post(&*(*self.ep).tagged, self.ep, operation.cast())
        };
        if result != 0 {
            self.free.push(operation);
        }
        self.posted(call, result, Posted::Pending)
    }

    fn posted(
        &self,
        call: &'static str,
        result: isize,
        success: Posted,
    ) -> Result<Posted, CallError> {
        match -result {
            0 => Ok(success),
            FI_EAGAIN => Ok(Posted::Busy),
            number => Err(self.api.error(call, number)),
        }
    }

    /// # Safety
    /// The completion queue has just given `context`, which is not null.
    unsafe fn retire(&mut self, context: Context) -> (&'static str, Token) {
        let operation = context.cast::<Operation>();
        self.free.push(operation);
        // SAFETY: it is one of ours, and the provider has finished with it.
        unsafe { ((*operation).call, (*operation).token) }
    }

    #[cold]
    fn read_failure(&mut self) -> Result<Option<Event>, CallError> {
        // SAFETY: the queue is open, zeros are a valid entry, and the text's buffer has its length.
        unsafe {
            let ops = &*(*self.cq).ops;
            let mut entry: CqError = std::mem::zeroed();
            match (ops.readerr)(self.cq, &mut entry, 0) {
                1.. => {}
                result if result == 0 || -result == FI_EAGAIN => return Ok(None),
                result => return Err(self.api.error("fi_cq_readerr", -result)),
            }
            // Only an injected send has no context.
            let operation = (!entry.op_context.is_null()).then(|| self.retire(entry.op_context));
            let call = operation.map_or("fi_tinject", |(call, _)| call);
            let mut error = self.api.error(call, entry.err.abs() as isize);
            if entry.prov_errno != 0 && entry.prov_errno.abs() != entry.err.abs() {
                let mut room = [0; 256];
                let (number, data) = (entry.prov_errno, entry.err_data);
                let detail = (ops.strerror)(self.cq, number, data, room.as_mut_ptr(), room.len());
                error.error += &format!(" ({})", text(detail));
            }
            match operation {
                Some((_, token)) => Ok(Some(Event::Failed { token, error })),
                None => Err(error),
            }
        }
    }
}

/// Whether a provider has said that it has no descriptor to wait on.
fn is_refusal(result: c_int) -> bool {
    [FI_ENOSYS, FI_EINVAL, FI_EOPNOTSUPP, FI_ENODATA].contains(&-(result as isize))
}

// SAFETY: the events are the library's own completions, with its lengths.
unsafe impl Vendor for Endpoint {
    type Connection = u64;

    fn limits(&self) -> Limits {
        // SAFETY: a description has all its parts.
        let message = unsafe { (*(*self.info).ep_attr).max_msg_size };
        Limits {
            packet: PACKET.min(message),
            message,
            is_send_costly: self.offer.is_software(),
        }
    }

    fn address(&self) -> Vec<u8> {
        self.address.clone()
    }

    fn connect(&mut self, _peer: Peer, address: &[u8]) -> Result<u64, CallError> {
        const CALL: &str = "fi_av_insert";
        let ours = self.kind();
        let Some(name) = address.strip_prefix(format!("{ours}\n").as_bytes()) else {
            let theirs = String::from_utf8_lossy(address);
            let theirs = theirs.lines().next().unwrap_or_default();
            let clash = format!("the peer uses {theirs} and we use {ours}; set FI_PROVIDER");
            return Err(CallError::new(CALL, clash));
        };
        // The provider reads it as a structure, whose length it knows.
        #[repr(align(8))]
        struct Aligned([u8; LONGEST_NAME]);
        let (mut aligned, len) = (Aligned([0; _]), name.len().min(LONGEST_NAME));
        aligned.0[..len].copy_from_slice(&name[..len]);
        let mut entry = FI_ADDR_UNSPEC;
        // SAFETY: the table is open, and the name is of its format.
        let inserted = unsafe {
            ((*(*self.av).ops).insert)(self.av, aligned.0.as_ptr(), 1, &mut entry, 0, null_mut())
        };
        match inserted {
            1 => Ok(entry),
            0 => Err(CallError::new(CALL, "the address was not taken")),
            _ => Err(self.api.error(CALL, -(inserted as isize))),
        }
    }

    unsafe fn send(&mut self, &mut to: &mut u64, message: Message) -> Result<Posted, CallError> {
        let Message {
            start, len, token, ..
        } = message;
        let tag = message.tag.into();
        // SAFETY: the endpoint is open, and the caller guarantees the memory.
        unsafe {
            if message.is_last {
                self.start("fi_tsendmsg", token, |ops, ep, context| {
                    let message = TaggedMessage {
                        msg_iov: &Iovec {
                            iov_base: start,
                            iov_len: len,
                        },
                        desc: &mut null_mut(),
                        iov_count: 1,
                        addr: to,
                        tag,
                        ignore: 0,
                        context,
                        data: 0,
                    };
                    (ops.sendmsg)(ep, &message, FI_COMPLETION | FI_TRANSMIT_COMPLETE)
                })
            } else if len <= self.longest_inject {
                let result = ((*(*self.ep).tagged).inject)(self.ep, start, len, to, tag);
                self.posted("fi_tinject", result, Posted::Done)
            } else {
                self.start("fi_tsend", token, |ops, ep, context| {
                    (ops.send)(ep, start, len, null_mut(), to, tag, context)
                })
            }
        }
    }

    unsafe fn receive(&mut self, message: Message) -> Result<Posted, CallError> {
        let (start, len, tag) = (message.start, message.len, message.tag.into());
        // SAFETY: the endpoint is open, and the caller guarantees the memory.
        self.start("fi_trecv", message.token, |ops, ep, context| unsafe {
            (ops.recv)(ep, start, len, null_mut(), FI_ADDR_UNSPEC, tag, 0, context)
        })
    }

    fn rdma(&mut self) -> Option<&mut dyn Rdma<u64>> {
        self.offer.has_rdma.then_some(self)
    }

    fn progress(&mut self, events: &mut Vec<Event>) -> Result<(), CallError> {
        let mut entries = [MaybeUninit::<CqEntry>::uninit(); ENTRIES_A_READ];
        // SAFETY: the queue is open, and there is room for this many entries.
        let count = unsafe {
            ((*(*self.cq).ops).read)(self.cq, entries.as_mut_ptr().cast(), entries.len())
        };
        match -count {
            FI_EAGAIN | FI_EINTR => {}
            FI_EAVAIL => events.extend(self.read_failure()?),
            number @ 1.. => return Err(self.api.error("fi_cq_read", number)),
            _ => {
                for entry in &entries[..count as usize] {
                    // SAFETY: the library has filled in these entries, each for a context of ours.
                    unsafe {
                        let CqEntry {
                            op_context, len, ..
                        } = entry.assume_init();
                        if !op_context.is_null() {
                            let (_, token) = self.retire(op_context);
                            events.push(Event::Done { token, len });
                        }
                    }
                }
            }
        }
        Ok(())
    }

    fn arm(&mut self) -> Result<Wake, CallError> {
        let readable = self.descriptor;
        if readable.is_some() {
            // SAFETY: the fabric and the queue are open.
            let result =
                unsafe { ((*(*self.fabric).ops).trywait)(self.fabric, &mut self.cq.cast(), 1) };
            if matches!(-(result as isize), FI_EAGAIN | FI_EINTR) {
                return Ok(Wake::Now);
            }
            self.api.check("fi_trywait", result)?;
        }
        let within = readable.is_none().then_some(BLIND_POLL);
        Ok(Wake::When { readable, within })
    }

    /// The entry stays in the table: removing it would drop a connection that may still hold our
    /// goodbye.
    fn disconnect(&mut self, _entry: u64, _is_orderly: bool) -> Result<(), CallError> {
        Ok(())
    }

    /// Closing the endpoint discards what is pending on it.
    fn close(&mut self) -> Result<(), CallError> {
        let mut outcome = self.deregister_all();
        while let Some(object) = self.opened.pop() {
            // SAFETY: it is open, and those that depend on it have been closed.
            let result = unsafe { ((*(*object).ops).close)(object) };
            outcome = outcome.and(self.api.check("fi_close", result));
        }
        outcome
    }
}

impl Drop for Endpoint {
    fn drop(&mut self) {
        // Only an opening that failed half way still has objects, and that has its own error.
        let _ = self.close();
        // SAFETY: the endpoint has gone, so nothing uses these. Each is freed once.
        unsafe {
            (self.api.fi_freeinfo)(self.info);
            for operation in self.operations.drain(..) {
                drop(Box::from_raw(operation.cast::<MaybeUninit<Operation>>()));
            }
        }
    }
}
