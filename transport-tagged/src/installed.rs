//! Where an installation keeps the libraries that it loads at run time.

use std::ffi::CStr;
use std::mem::MaybeUninit;
use std::path::Path;

use nix::libc;

/// The path of `file` in the folder of the MPI library, whether it exists or not.
pub fn library(file: &str) -> Option<String> {
    let mut found = MaybeUninit::uninit();
    // SAFETY: the address is only looked up, and the result has room.
    if unsafe { libc::dladdr(library as *const libc::c_void, found.as_mut_ptr()) } == 0 {
        return None;
    }
    // SAFETY: it has been filled, with the name of the file that this code is in.
    let own = unsafe { CStr::from_ptr(found.assume_init().dli_fname) };
    // A bare name would make the result relative to the working folder.
    let folder = Path::new(own.to_str().ok()?)
        .parent()
        .filter(|it| it.is_absolute())?;
    Some(folder.join(file).to_str()?.to_owned())
}

/// The path of the mock called `file`, if the installation has one.
pub fn mock(file: &str) -> Option<String> {
    library(&format!("oxmpi-mocks/{file}")).filter(|path| Path::new(path).exists())
}
