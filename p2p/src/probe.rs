//! Looking at a message before receiving it.

use std::task::Waker;

use oxmpi_ch3::{Claim, Envelope};
use oxmpi_comm::comm::Comm;
use oxmpi_datatype::Buffer;
use oxmpi_engine::engine::Device;
use oxmpi_engine::futures::Arrival;
use oxmpi_engine::observer::Awaited;
use oxmpi_engine::operation::{Request, Step};
use oxmpi_engine::status::{Source, Status, Tag, status_of};
use oxmpi_engine::{progress, start};
use oxmpi_objects::Handle;
use oxmpi_objects::datatype::Data;
use oxmpi_objects::state::{self, State};
use oxmpi_process::{Result, check, ensure, error};

use crate::access;
use crate::{checked, step};

/// What a probe does when no message is there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProbeMode {
    /// It waits for one.
    Wait,
    /// It makes some progress, looks again and returns.
    Test,
}

/// A message that only [`Message::start_receive`] can now get.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Message(u32);

impl Message {
    /// `MPI_MESSAGE_NO_PROC`.
    pub const FROM_NOBODY: Self = Self(0);

    /// The message with this index.
    pub const fn from_index(index: u32) -> Self {
        Self(index)
    }

    /// Its index.
    pub const fn index(self) -> u32 {
        self.0
    }

    /// Starts to receive it.
    pub fn start_receive(self, data: Data) -> Result<Request> {
        let buffer = data.buffer()?;
        let Some(claim) = self.0.checked_sub(1).map(Claim) else {
            return Ok(Request::FROM_NOBODY);
        };
        match check::is_on() {
            true => checked::start_claimed(buffer, |buffer| Self::start(claim, buffer)),
            false => Self::start(claim, buffer),
        }
    }

    fn start(claim: Claim, buffer: Buffer) -> Result<Request> {
        let mut state = state::lock();
        let engine = access::engine(&mut state)?;
        let device = &mut engine.device;
        let is_current = device.claimed(claim).is_some();
        ensure!(
            is_current,
            Request,
            "the message has been received already, or did not come from MPI_Mprobe or MPI_Improbe"
        );
        Request::check_room(device.transfers())?;
        let len = buffer.len();
        let request = access::request_of(device.receive_claimed(claim, buffer));
        start::publish_receive(engine, len);
        Ok(request)
    }
}

fn search<R>(
    step: Step,
    mode: ProbeMode,
    from_nobody: R,
    find: impl Fn(&mut Device, Envelope) -> Option<R>,
) -> Result<Option<R>> {
    let Step::Receive(pattern) = step else {
        return Ok(Some(from_nobody));
    };
    let look = |state: &mut State| Ok(find(&mut access::engine(state)?.device, pattern));
    if mode == ProbeMode::Wait {
        return progress::wait_for(Awaited::Message(&pattern), look).map(Some);
    }
    if let Some(found) = look(&mut state::lock())? {
        return Ok(Some(found));
    }
    progress::poll_for_message(pattern)?;
    look(&mut state::lock())
}

/// The status of the message that a receive would get now.
pub fn probe(
    comm: Handle<Comm>,
    source: Source,
    tag: Tag,
    mode: ProbeMode,
) -> Result<Option<Status>> {
    let step = comm.with(|comm| step::receive(comm, source, tag))??;
    search(step, mode, Status::FROM_NOBODY, |device, pattern| {
        let (envelope, len) = device.probe(pattern)?;
        Some(status_of(envelope, len))
    })
}

/// Like [`probe`], and sets the message aside.
pub fn claim(
    comm: Handle<Comm>,
    source: Source,
    tag: Tag,
    mode: ProbeMode,
) -> Result<Option<(Message, Status)>> {
    let step = comm.with(|comm| step::receive(comm, source, tag))??;
    let from_nobody = (Message::FROM_NOBODY, Status::FROM_NOBODY);
    search(step, mode, from_nobody, |device, pattern| {
        let claim = device.claim(pattern)?;
        let (envelope, len) = device.claimed(claim)?;
        Some((Message(claim.0 + 1), status_of(envelope, len)))
    })
}

/// Has `waker` woken once a probe with these arguments would find something.
pub fn wake_on_arrival(
    comm: Handle<Comm>,
    source: Source,
    tag: Tag,
    waker: &Waker,
) -> Result<Arrival> {
    let Step::Receive(pattern) = comm.with(|comm| step::receive(comm, source, tag))?? else {
        return Err(error!(Rank, "nothing arrives from MPI_PROC_NULL"));
    };
    Arrival::wake(pattern, waker)
}
