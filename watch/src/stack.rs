//! A thread's return addresses, in a form that another process can look up.

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// The most frames that are captured. In an unoptimised build, some dozens are the library's own.
const DEEPEST: usize = 96;

/// A return address, as an address within the file that holds it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Frame {
    /// The program or library. Not a `PathBuf`, which serde takes only if it is UTF-8.
    pub(crate) file: Vec<u8>,
    pub(crate) address: u64,
}

/// The frames of the calling thread, innermost first.
#[inline(never)]
pub fn capture() -> Vec<Frame> {
    let mut returns = [std::ptr::null_mut(); DEEPEST];
    // SAFETY: the array has room for that many.
    let depth = unsafe { libc::backtrace(returns.as_mut_ptr(), DEEPEST as c_int) };
    let frame = |address: &*mut c_void| {
        // A return address may belong to the next line, and the byte before it to the call.
        let address = address.addr().checked_sub(1)?;
        let module = Module::holding(address)?;
        Some(Frame {
            file: module.path.as_os_str().as_bytes().to_owned(),
            address: (address - module.bias) as u64,
        })
    };
    returns[..depth.max(0) as usize]
        .iter()
        .filter_map(frame)
        .collect()
}

/// A program or library that this process has loaded.
pub(crate) struct Module {
    pub path: PathBuf,
    /// What the loader added to the file's addresses.
    pub bias: usize,
    /// Subtracted from an address near the one by which it was found, this gives a file offset.
    pub file_start: usize,
    /// Whether the address by which it was found is in its code.
    is_code: bool,
}

impl Module {
    /// Whether its file's name starts with one of `starts`.
    pub fn is_named(&self, starts: &[&str]) -> bool {
        has_name(&self.path, starts)
    }

    /// The one that has code at `address`.
    pub fn with_code_at(address: usize) -> Option<Self> {
        Self::holding(address).filter(|module| module.is_code)
    }

    pub fn holding(address: usize) -> Option<Self> {
        type Search = (usize, Option<Module>);

        unsafe extern "C" fn look(
            info: *mut libc::dl_phdr_info,
            _: usize,
            search: *mut c_void,
        ) -> c_int {
            // SAFETY: the loader describes one module, and `search` is what `holding` passed.
            let (name, headers, bias, (address, found)) = unsafe {
                let info = &*info;
                (
                    CStr::from_ptr(info.dlpi_name),
                    std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()),
                    info.dlpi_addr as usize,
                    &mut *search.cast::<Search>(),
                )
            };
            let offset = address.wrapping_sub(bias) as u64;
            let mut segments = headers.iter().filter(|it| it.p_type == libc::PT_LOAD);
            let segment = segments.find(|it| offset.wrapping_sub(it.p_vaddr) < it.p_memsz);
            *found = segment.map(|segment| Module {
                path: OsStr::from_bytes(name.to_bytes()).into(),
                bias,
                file_start: bias
                    .wrapping_add(segment.p_vaddr.wrapping_sub(segment.p_offset) as usize),
                is_code: segment.p_flags & libc::PF_X != 0,
            });
            found.is_some().into()
        }

        let mut search: Search = (address, None);
        // SAFETY: the callback is given the type that it expects, which outlives the call.
        unsafe { libc::dl_iterate_phdr(Some(look), (&raw mut search).cast()) };
        let module = search.1?;
        // The loader has no name for the program itself.
        let path = match module.path.as_os_str().is_empty() {
            true => std::env::current_exe(),
            false => std::path::absolute(&module.path),
        };
        Some(Self {
            path: path.ok()?,
            ..module
        })
    }
}

/// Whether the name of `file` starts with one of `starts`.
pub(crate) fn has_name(file: &Path, starts: &[&str]) -> bool {
    let name = file.file_name().unwrap_or_default().as_bytes();
    starts.iter().any(|it| name.starts_with(it.as_bytes()))
}
