//! An MXM endpoint as a [`Vendor`].

use std::ptr::null_mut;
use std::time::{Duration, Instant};

use oxmpi_transport::{Peer, Wake};
use oxmpi_transport_tagged::{CallError, Event, Limits, Message, Posted, Vendor};

use crate::context::Context;
use crate::ffi::Handle;
use crate::requests::{RECEIVE, Requests, SEND};

/// MXM has no descriptor to sleep on.
const NAP: Duration = Duration::from_millis(1);

/// How long cancelled requests are given to complete. One that awaits a dead peer never does.
const CANCEL_PATIENCE: Duration = Duration::from_secs(1);

pub struct Connection(Handle);

// SAFETY: MXM's handles are tied to no thread while its single-thread option is off.
unsafe impl Send for Connection {}

pub struct Endpoint {
    /// Dropped first, so that MXM has let go of the requests.
    context: Context,
    requests: Requests,
}

// SAFETY: as for `Connection`.
unsafe impl Send for Endpoint {}

impl Endpoint {
    pub fn new(context: Context) -> Self {
        let requests = Requests::default();
        Self { context, requests }
    }

    /// A null connection makes it a receive.
    ///
    /// # Safety
    /// The message's memory must stay until the request ends.
    unsafe fn post(&mut self, connection: Handle, message: Message) -> Result<Posted, CallError> {
        let Self { context, requests } = self;
        let request = requests.add(context.queue, connection, message);
        // SAFETY: the request stays where it is until it has been reaped.
        let outcome = unsafe {
            match connection.is_null() {
                true => context.check(RECEIVE, (context.api.mxm_req_recv)(request.cast())),
                false => context.check(SEND, (context.api.mxm_req_send)(request.cast())),
            }
        };
        if outcome.is_err() {
            // SAFETY: MXM has refused it.
            unsafe { requests.remove(message.token) };
        }
        outcome.map(|()| Posted::Pending)
    }

    fn cancel_all(&mut self) -> Result<(), CallError> {
        self.requests.reap(&self.context, &mut Vec::new());
        let (context, api) = (&self.context, &self.context.api);
        let mut outcome = Ok(());
        for (request, is_send) in self.requests.unreaped() {
            // SAFETY: the request has been posted, and has not been freed.
            let cancelled = unsafe {
                if is_send {
                    let code = (api.mxm_req_cancel_send)(request.cast());
                    context.check_progress("mxm_req_cancel_send", code)
                } else {
                    let code = (api.mxm_req_cancel_recv)(request.cast());
                    context.check_progress("mxm_req_cancel_recv", code)
                }
            };
            outcome = outcome.and(cancelled);
        }
        outcome?;
        let since = Instant::now();
        while self.requests.unreaped().next().is_some() && since.elapsed() < CANCEL_PATIENCE {
            self.progress(&mut Vec::new())?;
            std::thread::yield_now();
        }
        Ok(())
    }
}

// SAFETY: the events are the library's own completions, with its lengths.
unsafe impl Vendor for Endpoint {
    type Connection = Connection;

    fn limits(&self) -> Limits {
        Limits {
            packet: 16 << 10,
            // MXM states no limit. InfiniBand's is at least this.
            message: 1 << 30,
            is_send_costly: false,
        }
    }

    fn address(&self) -> Vec<u8> {
        self.context.address.clone()
    }

    fn connect(&mut self, _peer: Peer, address: &[u8]) -> Result<Connection, CallError> {
        let context = &self.context;
        // SAFETY: the endpoint exists, and the address is one that a peer's MXM gave.
        let connect =
            |new| unsafe { (context.api.mxm_ep_connect)(context.endpoint, address.as_ptr(), new) };
        context.make("mxm_ep_connect", connect).map(Connection)
    }

    unsafe fn send(&mut self, to: &mut Connection, message: Message) -> Result<Posted, CallError> {
        // SAFETY: the caller guarantees the memory.
        unsafe { self.post(to.0, message) }
    }

    unsafe fn receive(&mut self, message: Message) -> Result<Posted, CallError> {
        // SAFETY: the caller guarantees the memory.
        unsafe { self.post(null_mut(), message) }
    }

    fn progress(&mut self, events: &mut Vec<Event>) -> Result<(), CallError> {
        let context = &self.context;
        // SAFETY: the context exists, and this is no callback.
        let code = unsafe { (context.api.mxm_progress)(context.handle) };
        context.check_progress("mxm_progress", code)?;
        self.requests.reap(context, events);
        Ok(())
    }

    fn arm(&mut self) -> Result<Wake, CallError> {
        let (readable, within) = (None, Some(NAP));
        Ok(match self.requests.has_finished() {
            true => Wake::Now,
            false => Wake::When { readable, within },
        })
    }

    /// MXM waits for the peer's answer, so a connection that may be broken is left to end with the
    /// endpoint.
    fn disconnect(&mut self, connection: Connection, is_orderly: bool) -> Result<(), CallError> {
        if !is_orderly {
            return Ok(());
        }
        // SAFETY: the connection exists, has no pending send, and is not used again.
        let code = unsafe { (self.context.api.mxm_ep_disconnect)(connection.0) };
        self.context.check("mxm_ep_disconnect", code)
    }

    fn close(&mut self) -> Result<(), CallError> {
        let outcome = self.cancel_all();
        self.context.close();
        self.requests = Requests::default();
        outcome
    }
}

#[cfg(test)]
mod tests {
    use oxmpi_transport_mock::trial::Mock;

    use super::*;

    /// Only a broken job closes with a send pending, so the trials of whole networks miss this.
    #[test]
    fn closing_cancels_a_send_that_nobody_takes() {
        let mock = Mock::load("libmxm_mock.so", "OXMPI_MXM_LIBRARY");
        let close_early = || {
            let mut endpoint = Endpoint::new(Context::open(false).unwrap());
            let mut connection = endpoint.connect(0, &endpoint.address()).unwrap();
            let message = Message {
                access: None,
                tag: 1,
                start: c"text".as_ptr().cast_mut().cast(),
                len: 4,
                token: 1,
                is_last: true,
            };
            // SAFETY: the text is constant, and is only read.
            let posted = unsafe { endpoint.send(&mut connection, message) };
            assert_eq!(posted, Ok(Posted::Pending));
            endpoint.close().map_err(|error| error.to_string())
        };
        assert_eq!(close_early(), Ok(()));
        mock.fail("mxm_req_cancel_send");
        let expected = "mxm_req_cancel_send failed: MXM_ERR_IO_ERROR";
        assert_eq!(close_early().unwrap_err(), expected);
        assert_eq!(mock.live(), 0);
    }
}
