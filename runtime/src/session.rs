//! Starting and ending sessions (MPI 5.0, section 11.3).

use std::sync::Arc;

use oxmpi_objects::Handle;
use oxmpi_objects::errhandler::Errhandler;
use oxmpi_objects::info::Info;
use oxmpi_process::Result;

pub use oxmpi_comm::session::{ProcessSet, Session};

/// Starts a session. A process's first start of any kind waits for the other ranks of its job.
pub fn init(hints: Option<&Info>, errhandler: Arc<Errhandler>) -> Result<Handle<Session>> {
    let session = Session::new(hints, errhandler)?;
    crate::job::open_session()?;
    session.register()
}

/// Ends a session, without waiting for any other process to end its own.
pub fn finalize(handle: Handle<Session>) -> Result<()> {
    handle.get()?.send_buffer.detach()?;
    handle.remove()?;
    crate::job::close_session()
}
