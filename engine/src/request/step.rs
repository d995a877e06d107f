//! Starting one send or receive.

use oxmpi_ch3::Id;
use oxmpi_datatype::Buffer;
use oxmpi_process::Result;

use crate::engine::Engine;
use crate::operation::{Request, Step};

impl Step {
    /// Starts the transfer. `None` means that it is over already.
    #[inline(always)]
    pub fn begin(self, engine: &mut Engine, buffer: Buffer) -> Option<Id> {
        match self {
            Self::Send {
                to,
                envelope,
                until,
            } => engine.device.send(to as usize, envelope, &buffer, until),
            Self::Receive(pattern) => Some(engine.device.receive(pattern, buffer, None)),
            Self::ToNobody | Self::FromNobody => None,
        }
    }

    /// Starts the transfer, and gives its request.
    #[inline(always)]
    pub fn start(self, engine: &mut Engine, buffer: Buffer) -> Result<Request> {
        Request::check_room(engine.device.transfers())?;
        let transfer = self.begin(engine, buffer);
        Ok(self.request(engine, transfer))
    }

    /// The request for what [`Self::begin`] gave.
    #[inline(always)]
    pub fn request(self, engine: &mut Engine, transfer: Option<Id>) -> Request {
        match (transfer, self) {
            // SAFETY: whoever holds the engine may pass only a transfer that it has started.
            (Some(id), _) => unsafe { Request::of_transfer(id) },
            (None, Self::FromNobody) => Request::FROM_NOBODY,
            (None, Self::Send { to, .. }) => Request::sent_to(engine, to),
            (None, _) => Request::FINISHED,
        }
    }
}
