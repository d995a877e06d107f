//! An MX endpoint as a [`Vendor`].

use std::ptr::null_mut;
use std::time::Duration;

use oxmpi_transport::{Peer, Wake};
use oxmpi_transport_tagged::{CallError, Event, Limits, Message, Posted, Tag, Token, Vendor};
use rustc_hash::FxHashMap;

use crate::ffi::{self, Address, ContextId, Handle, Param, Segment, Status};
use crate::session::Session;

/// Only endpoints with the same filter can connect.
const FILTER: u32 = 0xabad_bada;

/// This bit distinguishes packets from the pieces of bodies. It is also MX's context id, which
/// gives each kind its own queue.
const KIND_SHIFT: u8 = 63;
const PACKET_BIT: u64 = 1 << KIND_SHIFT;

/// How many completions of each kind one call takes.
const BATCH: usize = 32;

/// MX has no descriptor to sleep on.
const NAP: Duration = Duration::from_millis(1);

const RECEIVE: &str = "mx_irecv";

fn match_bits(tag: Tag) -> u64 {
    if tag == 0 { PACKET_BIT } else { tag.into() }
}

fn segment(message: &Message) -> Segment {
    Segment {
        segment_ptr: message.start,
        segment_length: u32::try_from(message.len).expect("it is within the limits"),
    }
}

pub struct Endpoint {
    session: Session,
    /// Null when it is not open.
    handle: Handle,
    nic: u64,
    id: u32,
    connect_milliseconds: u32,
    /// Each request, and the call that started it.
    pending: FxHashMap<Token, (Handle, &'static str)>,
}

// SAFETY: MX's handles are tied to no thread.
unsafe impl Send for Endpoint {}

impl Endpoint {
    pub fn open(session: Session, timeout: Duration) -> Result<Self, CallError> {
        let mut param = Param {
            key: ffi::MX_PARAM_CONTEXT_ID,
            val: ContextId {
                bits: 1,
                shift: KIND_SHIFT,
            },
        };
        let mut it = Self {
            session,
            handle: null_mut(),
            nic: 0,
            id: 0,
            connect_milliseconds: timeout.as_millis().try_into().unwrap_or(u32::MAX),
            pending: FxHashMap::default(),
        };
        let (board, id) = (ffi::MX_ANY_NIC, ffi::MX_ANY_ENDPOINT);
        let (mut handle, mut address) = (null_mut(), Address::default());
        // SAFETY: MX is started, and each pointer is to a live value of the declared type.
        unsafe {
            let (session, api) = (&it.session, &it.session.api);
            let code = (api.mx_open_endpoint)(board, id, FILTER, &mut param, 1, &mut handle);
            session.check("mx_open_endpoint", code)?;
            it.handle = handle;
            let code = (api.mx_get_endpoint_addr)(handle, &mut address);
            session.check("mx_get_endpoint_addr", code)?;
            let code = (api.mx_decompose_endpoint_addr)(address, &mut it.nic, &mut it.id);
            session.check("mx_decompose_endpoint_addr", code)?;
        }
        Ok(it)
    }

    /// Takes one finished request of the kind that `bits` says.
    fn reap(&mut self, bits: u64) -> Result<Option<Event>, CallError> {
        let (mut status, mut found) = (Status::default(), 0);
        let test = self.session.api.mx_test_any;
        // SAFETY: the endpoint is open, and the pointers are to live values.
        let code = unsafe { test(self.handle, bits, PACKET_BIT, &mut status, &mut found) };
        self.session.check("mx_test_any", code)?;
        if found == 0 {
            return Ok(None);
        }
        let (token, len) = (status.context, status.xfer_length as usize);
        let call = self.pending.remove(&token).map_or("mx_test_any", |it| it.1);
        Ok(Some(match status.code {
            ffi::MX_STATUS_SUCCESS => Event::Done { token, len },
            code => Event::Failed {
                token,
                error: self.session.failure(call, code),
            },
        }))
    }
}

// SAFETY: the events are the library's own completions, with its lengths.
unsafe impl Vendor for Endpoint {
    type Connection = Address;

    fn limits(&self) -> Limits {
        Limits {
            // The most that MX sends without waiting for the receiver.
            packet: 32 << 10,
            // Its lengths have 32 bits.
            message: 1 << 30,
            is_send_costly: false,
        }
    }

    fn address(&self) -> Vec<u8> {
        [&self.nic.to_le_bytes()[..], &self.id.to_le_bytes()].concat()
    }

    fn connect(&mut self, _peer: Peer, address: &[u8]) -> Result<Address, CallError> {
        let parts = address.split_first_chunk();
        let parts = parts.and_then(|(nic, id)| Some((*nic, id.try_into().ok()?)));
        let (nic, id) = parts.ok_or_else(|| CallError::new("mx_connect", "a damaged address"))?;
        let (nic, id) = (u64::from_le_bytes(nic), u32::from_le_bytes(id));
        let (timeout, mut found) = (self.connect_milliseconds, Address::default());
        let connect = self.session.api.mx_connect;
        // SAFETY: the endpoint is open, and the pointer is to a live value.
        let code = unsafe { connect(self.handle, nic, id, FILTER, timeout, &mut found) };
        self.session.check("mx_connect", code).map(|()| found)
    }

    unsafe fn send(&mut self, to: &mut Address, message: Message) -> Result<Posted, CallError> {
        // A plain send may end when it is only buffered.
        let (call, send) = match message.is_last {
            true => ("mx_issend", self.session.api.mx_issend),
            false => ("mx_isend", self.session.api.mx_isend),
        };
        let (bits, token) = (match_bits(message.tag), message.token);
        let (mut segment, mut request) = (segment(&message), null_mut());
        // SAFETY: the caller guarantees the memory, and MX copies the list of segments.
        let code = unsafe { send(self.handle, &mut segment, 1, *to, bits, token, &mut request) };
        self.session.check(call, code)?;
        self.pending.insert(token, (request, call));
        Ok(Posted::Pending)
    }

    unsafe fn receive(&mut self, message: Message) -> Result<Posted, CallError> {
        let (bits, mask) = (match_bits(message.tag), ffi::MX_MATCH_MASK_NONE);
        let (mut segment, mut request) = (segment(&message), null_mut());
        let (receive, handle, token) = (self.session.api.mx_irecv, self.handle, message.token);
        // SAFETY: the caller guarantees the memory, and MX copies the list of segments.
        let code = unsafe { receive(handle, &mut segment, 1, bits, mask, token, &mut request) };
        self.session.check(RECEIVE, code)?;
        self.pending.insert(token, (request, RECEIVE));
        Ok(Posted::Pending)
    }

    fn progress(&mut self, events: &mut Vec<Event>) -> Result<(), CallError> {
        for bits in [PACKET_BIT, 0] {
            for _ in 0..BATCH {
                let Some(event) = self.reap(bits)? else { break };
                events.push(event);
            }
        }
        Ok(())
    }

    fn arm(&mut self) -> Result<Wake, CallError> {
        let (readable, within) = (None, Some(NAP));
        Ok(Wake::When { readable, within })
    }

    /// An address holds nothing that closing the endpoint does not release.
    fn disconnect(&mut self, _address: Address, _is_orderly: bool) -> Result<(), CallError> {
        Ok(())
    }

    fn close(&mut self) -> Result<(), CallError> {
        let handle = std::mem::replace(&mut self.handle, null_mut());
        let mut outcome = Ok(());
        // Sends and matched receives cannot be cancelled, and end with the endpoint.
        for (_, (mut request, _)) in self.pending.drain().filter(|(_, it)| it.1 == RECEIVE) {
            // SAFETY: the request has not been reaped, so it is live.
            let code = unsafe { (self.session.api.mx_cancel)(handle, &mut request, &mut 0) };
            outcome = outcome.and(self.session.check("mx_cancel", code));
        }
        if !handle.is_null() {
            // SAFETY: the endpoint is open, and is not used again.
            let code = unsafe { (self.session.api.mx_close_endpoint)(handle) };
            outcome = outcome.and(self.session.check("mx_close_endpoint", code));
        }
        outcome.and(self.session.close())
    }
}

impl Drop for Endpoint {
    fn drop(&mut self) {
        // The error that led here is the one to report.
        let _ = self.close();
    }
}
