//! A thread's return addresses, in a form that another process can look up.

use std::ffi::{OsStr, c_int, c_void};
use std::ops::ControlFlow;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use oxmpi_sys::loaded;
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
    let captured = &returns[..depth.max(0) as usize];
    captured.iter().filter_map(frame).collect()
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
        let mut found = None;
        loaded::for_each(|mapped| {
            let Some((start, segment)) = mapped.segment_at(address) else {
                return ControlFlow::Continue(());
            };
            found = Some(Module {
                path: OsStr::from_bytes(mapped.name().to_bytes()).into(),
                bias: mapped.bias(),
                file_start: start.wrapping_sub(segment.p_offset as usize),
                is_code: segment.p_flags & libc::PF_X != 0,
            });
            ControlFlow::Break(())
        });
        let module = found?;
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
