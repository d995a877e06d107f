//! Where the failures of file calls go (MPI 5.0, section 15.7). A file of `None` is `MPI_FILE_NULL`,
//! whose handler gets those of calls with no file, and is inherited by new files.

use std::sync::Arc;

use oxmpi_runtime::Result;
use oxmpi_runtime::comm::Comm;
use oxmpi_runtime::errhandler::{Errhandler, RETURN};
use oxmpi_sys::mutex::Mutex;

use super::File;

static DEFAULT: Mutex<Option<Arc<Errhandler>>> = Mutex::new(None);

/// The handler of a file. Unless the program chooses another, it returns errors.
pub fn errhandler(file: Option<&File>) -> Arc<Errhandler> {
    let chosen = file.map_or(&DEFAULT, |file| &file.errhandler);
    let chosen = chosen.lock().clone();
    chosen.unwrap_or_else(|| RETURN.get().expect("predefined handlers always exist"))
}

/// Makes `handler` get a file's errors.
pub fn set_errhandler(file: Option<&File>, handler: Arc<Errhandler>) -> Result<()> {
    let handler = handler.suited_to::<File>()?;
    if let Some(file) = file {
        file.comm.set_errhandler(stand_in(file, handler.clone())?);
    }
    *file.map_or(&DEFAULT, |file| &file.errhandler).lock() = Some(handler);
    Ok(())
}

/// The runtime gives a request's error to a communicator's handler. This makes one for the file's
/// communicator that passes the error on.
fn stand_in(file: &File, handler: Arc<Errhandler>) -> Result<Arc<Errhandler>> {
    if let Ok(predefined) = handler.clone().suited_to::<Comm>() {
        return Ok(predefined);
    }
    let file = file.handle.get().copied();
    let stand_in =
        Errhandler::create::<Comm>(move |_, code| handler.invoke(file, code, ""))?.get()?;
    stand_in.release()?;
    Ok(stand_in)
}

/// Gives an error to a file's handler, and gives the code for the call to return.
pub fn raise(file: Option<&File>, code: i32, message: &str) -> i32 {
    let handle = file.and_then(|file| file.handle.get().copied());
    errhandler(file).invoke(handle, code, message)
}
