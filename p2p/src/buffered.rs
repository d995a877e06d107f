//! Buffered sends (MPI 5.0, section 3.6).

use oxmpi_comm::comm::Comm;
use oxmpi_comm::send_buffer::SendBuffer;
use oxmpi_datatype::Buffer;
use oxmpi_engine::operation::{Request, Scope, Step};
use oxmpi_engine::request::task;
use oxmpi_engine::status::{Completion, Status};
use oxmpi_engine::{flush, progress, start};
use oxmpi_objects::state;
use oxmpi_process::{Result, check, error};

use crate::access;
use crate::step::{self};

/// A copy of a buffer's bytes.
pub(super) struct Packed(Vec<u8>);

impl Packed {
    pub fn of(data: &Buffer) -> Result<Self> {
        let (mut bytes, len) = (Vec::new(), data.len());
        (bytes.try_reserve_exact(len)).map_err(|_| {
            error!(
                NoMem,
                "there is no memory for a copy of the {len} bytes to send"
            )
        })?;
        data.read_uninit(0, &mut bytes.spare_capacity_mut()[..len]);
        // SAFETY: that initialised them.
        unsafe { bytes.set_len(len) };
        Ok(Self(bytes))
    }

    /// The bytes, to send. The caller keeps `self` until the send is done.
    pub fn buffer(&self) -> Buffer {
        // SAFETY: a send only reads them, and they stay put when the vector moves.
        unsafe { Buffer::from_bytes(self.0.as_ptr().cast_mut(), self.0.len()) }
    }
}

/// Sends a copy of `data`, counted against the buffer of the communicator, its session or the process.
pub(super) fn send(comm: &Comm, step: Step, data: &Buffer) -> Result<Request> {
    let Step::Send { to, .. } = step else {
        return Ok(Request::FINISHED);
    };
    let of_session = comm.session().map(|session| session.send_buffer.clone());
    let place = (std::iter::once(comm.send_buffer.clone()).chain(of_session))
        .find(SendBuffer::is_attached)
        .unwrap_or_else(|| SendBuffer::of_process().clone());
    let (copy, len) = (Packed::of(data)?, data.len());
    let serial = loop {
        // Earlier messages may be able to go by now.
        match place.reserve(len) {
            Err(_) if progress::catch_up()? => {}
            reserved => break reserved?,
        }
    };
    let transfer = match check::is_on() {
        true => step::begin_checked(
            step,
            access::engine(&mut state::lock())?,
            copy.buffer(),
            data,
        ),
        false => step.begin(access::engine(&mut state::lock())?, copy.buffer()),
    };
    let sending = task::spawn(Scope::Local, async move {
        if let Some(transfer) = transfer {
            access::finish(transfer).await;
        }
        drop(copy);
        place.release(serial, len);
        Completion::of(Status::EMPTY)
    });
    sending?.free()?;
    start::publish_pending();
    flush::locally(to)?;
    Ok(Request::FINISHED)
}
