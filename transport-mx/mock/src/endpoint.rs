//! Endpoints and their requests. Each function expects of its pointers what MX does.

use std::collections::{HashMap, HashSet};
use std::ffi::c_int;
use std::mem::MaybeUninit;

use oxmpi_transport_mock::{Live, Nic, Outcome, Pattern, Region, is_sabotaged, require};
use parking_lot::Mutex;

use crate::library::{self as mx, Code, answer};

const PARAM_CONTEXT_ID: c_int = 2;
const CONTEXT_ID_BITS_MAX: u8 = 16;

/// A card's id, and the filter of its endpoint.
#[derive(Clone, Copy)]
#[repr(C)]
struct Address(u64, u64);

#[repr(C)]
struct Segment(*mut u8, u32);

#[repr(C)]
struct Status {
    code: c_int,
    source: Address,
    match_info: u64,
    msg_length: u32,
    xfer_length: u32,
    context: usize,
}

#[repr(C, align(8))]
struct Param {
    key: c_int,
    padding: MaybeUninit<u32>,
    bits: u8,
    shift: u8,
}

struct Request {
    call: &'static str,
    context: usize,
    _live: Live,
}

struct State {
    nic: Nic,
    key: u64,
    context_mask: u64,
    connected: HashSet<u64>,
    requests: HashMap<u64, Request>,
    issued: u64,
    _live: Live,
}

type Endpoint = Mutex<State>;
type Out<'a, T> = &'a mut MaybeUninit<T>;

impl State {
    fn check_mask(&self, bits: u64, mask: u64) -> Result<(), Code> {
        match () {
            _ if bits & !mask != 0 => Err(mx::BAD_MATCH_MASK),
            _ if self.context_mask & !mask != 0 => Err(mx::BAD_MATCHING_FOR_CONTEXT_ID_MASK),
            _ => Ok(()),
        }
    }

    fn issue(&mut self, call: &'static str, context: usize) -> u64 {
        self.issued += 1;
        let _live = Live::default();
        self.requests.insert(
            self.issued,
            Request {
                call,
                context,
                _live,
            },
        );
        self.issued
    }
}

fn region(segment: &Segment, count: u32) -> Result<Region, Code> {
    // SAFETY: MX's caller lends a segment until its request ends.
    let region = || unsafe { Region::new(segment.0, segment.1 as usize) };
    (count == 1).then(region).ok_or(mx::BAD_SEG_CNT)
}

#[unsafe(no_mangle)]
extern "C" fn mx_open_endpoint(
    _board: u32,
    _id: u32,
    key: u32,
    param: Option<&Param>,
    count: u32,
    endpoint: Out<Box<Endpoint>>,
) -> Code {
    answer("mx_open_endpoint", || {
        let context_mask = match param {
            _ if count == 0 => 0,
            Some(&Param {
                key: PARAM_CONTEXT_ID,
                bits,
                shift,
                ..
            }) if count == 1 && bits <= CONTEXT_ID_BITS_MAX && shift <= 64 - bits => {
                ((1_u64 << bits) - 1).unbounded_shl(shift.into())
            }
            _ => return Err(mx::BAD_PARAM_VAL),
        };
        endpoint.write(Box::new(Mutex::new(State {
            nic: Nic::open().map_err(|_| mx::NO_RESOURCES)?,
            key: key.into(),
            context_mask,
            connected: HashSet::new(),
            requests: HashMap::new(),
            issued: 0,
            _live: Live::default(),
        })));
        mx::count_endpoint(1);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn mx_close_endpoint(endpoint: Box<Endpoint>) -> Code {
    drop(endpoint);
    mx::count_endpoint(-1);
    mx::release("mx_close_endpoint")
}

#[unsafe(no_mangle)]
extern "C" fn mx_get_endpoint_addr(endpoint: &Endpoint, address: Out<Address>) -> Code {
    answer("mx_get_endpoint_addr", || {
        let state = endpoint.lock();
        address.write(Address(state.nic.id(), state.key));
        Ok(())
    })
}

/// The card is found again only from all of the NIC id, the endpoint id and the filter.
#[unsafe(no_mangle)]
extern "C" fn mx_decompose_endpoint_addr(address: Address, nic: Out<u64>, id: Out<u32>) -> Code {
    answer("mx_decompose_endpoint_addr", || {
        nic.write((address.0 ^ address.1) >> 8);
        id.write(((address.0 ^ address.1) as u8).into());
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn mx_connect(
    endpoint: &Endpoint,
    nic: u64,
    id: u32,
    key: u32,
    _milliseconds: u32,
    address: Out<Address>,
) -> Code {
    answer("mx_connect", || {
        let (mut state, card) = (endpoint.lock(), (nic << 8 | u64::from(id)) ^ u64::from(key));
        if !state.nic.reaches(card) {
            return Err(mx::CONNECTION_FAILED);
        }
        state.connected.insert(card);
        address.write(Address(card, key.into()));
        Ok(())
    })
}

macro_rules! send {
    ($name:ident, $is_sync:literal) => {
        #[unsafe(no_mangle)]
        extern "C" fn $name(
            endpoint: &Endpoint,
            segment: &Segment,
            count: u32,
            to: Address,
            bits: u64,
            context: usize,
            request: Out<u64>,
        ) -> Code {
            answer(stringify!($name), || {
                let (mut state, region) = (endpoint.lock(), region(segment, count)?);
                require!(state.connected.contains(&to.0), "a send before mx_connect");
                let request = *request.write(state.issue(stringify!($name), context));
                state.nic.send(request, to.0, [bits, 0], region, $is_sync);
                Ok(())
            })
        }
    };
}

send!(mx_isend, false);
send!(mx_issend, true);

#[unsafe(no_mangle)]
extern "C" fn mx_irecv(
    endpoint: &Endpoint,
    segment: &Segment,
    count: u32,
    bits: u64,
    mask: u64,
    context: usize,
    request: Out<u64>,
) -> Code {
    answer("mx_irecv", || {
        let (mut state, region) = (endpoint.lock(), region(segment, count)?);
        state.check_mask(bits, mask)?;
        let request = *request.write(state.issue("mx_irecv", context));
        let from = None;
        state
            .nic
            .receive(request, Pattern { from, bits, mask }, region);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn mx_test_any(
    endpoint: &Endpoint,
    bits: u64,
    mask: u64,
    status: Out<Status>,
    found: Out<u32>,
) -> Code {
    answer("mx_test_any", || {
        let mut state = endpoint.lock();
        state.check_mask(bits, mask)?;
        state.nic.progress();
        let completion = state.nic.reap(|it| it.envelope.bits & mask == bits);
        found.write(completion.is_some().into());
        let Some(completion) = completion else {
            return Ok(());
        };
        let request = (state.requests.remove(&completion.request)).expect("it was issued");
        let envelope = completion.envelope;
        let (code, moved) = match completion.outcome {
            _ if is_sabotaged(&format!("{}.status", request.call)) => (mx::STATUS_ABORTED, 0),
            Outcome::Done => (0, envelope.len),
            Outcome::Truncated(len) => (mx::STATUS_TRUNCATED, len),
            Outcome::Unreachable => (mx::STATUS_ENDPOINT_UNREACHABLE, 0),
        };
        status.write(Status {
            code,
            source: Address(envelope.from, state.key),
            match_info: envelope.bits,
            msg_length: envelope.len as u32,
            xfer_length: moved as u32,
            context: request.context,
        });
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn mx_cancel(endpoint: &Endpoint, request: &u64, result: Out<u32>) -> Code {
    answer("mx_cancel", || {
        let mut state = endpoint.lock();
        require!(state.requests.contains_key(request), "a stale request");
        if state.requests[request].call != "mx_irecv" {
            return Err(mx::CANCEL_NOT_SUPPORTED);
        }
        if *result.write(state.nic.cancel_receive(*request).into()) == 1 {
            state.requests.remove(request);
        }
        Ok(())
    })
}
