//! The executable and the shared objects that the process has loaded.

use std::ffi::{CStr, CString, OsStr, c_char, c_void};
use std::fs::File;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{ptr, slice};

use libc::{Elf64_Phdr, PF_W, PT_DYNAMIC, PT_LOAD};
use memmap2::Mmap;
use object::elf::{DT_NULL, DT_STRSZ, DT_STRTAB};
use oxmpi_sys::loaded::Mapped;

/// So much of an object's start holds its headers and its build ID.
const HEADERS: usize = 1024;

/// Whether this library can see a definition of `symbol`.
pub fn is_defined(symbol: &CStr) -> bool {
    // SAFETY: it is a string.
    !unsafe { libc::dlsym(libc::RTLD_DEFAULT, symbol.as_ptr()) }.is_null()
}

/// The start of the object that has `address`, and of the exported variable that has it. Each may be 0.
fn owners(address: usize) -> (usize, usize) {
    // SAFETY: the record is all pointers, and `dladdr` takes any address.
    let found = unsafe {
        let mut found: libc::Dl_info = std::mem::zeroed();
        libc::dladdr(ptr::without_provenance(address), &mut found);
        found
    };
    (found.dli_fbase.addr(), found.dli_saddr.addr())
}

/// The start of the exported variable that has `address`.
pub fn exported_variable(address: usize) -> Option<usize> {
    Some(owners(address).1).filter(|&start| start != 0)
}

pub fn is_in_this_library(address: usize) -> bool {
    owners(address).0 == owners(owners as *const () as usize).0
}

/// An object's bytes at these addresses, if they all come from its file.
fn bytes<'a>(mapped: &'a Mapped, start: usize, len: usize) -> Option<&'a [u8]> {
    let (first, segment) = mapped.segment_at(start)?;
    let is_readable = segment.p_flags & libc::PF_R != 0;
    (is_readable && start - first + len <= segment.p_filesz as usize).then(|| {
        // SAFETY: they are mapped, and nobody writes to an object's headers and tables.
        unsafe { slice::from_raw_parts(ptr::with_exposed_provenance(start), len) }
    })
}

/// The names of an object's dynamic symbols, and of the libraries that it needs.
pub fn dynamic_names<'a>(mapped: &'a Mapped) -> Option<impl Iterator<Item = &'a [u8]>> {
    let (start, segment) = mapped.segments(PT_DYNAMIC).next()?;
    let (words, _) = bytes(mapped, start, segment.p_filesz as usize)?.as_chunks();
    let value = |wanted: u32| {
        let entries = words.as_chunks().0.iter();
        let entries = entries.map(|entry: &[_; 2]| entry.map(usize::from_ne_bytes));
        let mut entries = entries.take_while(|&[tag, _]| tag != DT_NULL as usize);
        Some(entries.find(|&[tag, _]| tag == wanted as usize)?[1])
    };
    let (table, len) = (value(DT_STRTAB)?, value(DT_STRSZ)?);
    // The loader adds the bias only where the segment is writable.
    let table = bytes(mapped, table, len).or(bytes(mapped, table.wrapping_add(mapped.bias()), len));
    Some(table?.split(|&byte| byte == 0))
}

/// What is kept of a [`Mapped`] object.
pub struct Object {
    /// It is empty for the executable.
    pub name: CString,
    pub bias: usize,
    /// Its variables that have no initial value.
    pub bss: Range<usize>,
    headers: Vec<u8>,
}

impl Object {
    pub fn of(mapped: &Mapped) -> Self {
        let writable = (mapped.segments(PT_LOAD)).filter(|(_, it)| it.p_flags & PF_W != 0);
        let bss = |(start, it): (usize, &Elf64_Phdr)| {
            start + it.p_filesz as usize..start + it.p_memsz as usize
        };
        let first = mapped.segments(PT_LOAD).find(|(_, it)| it.p_offset == 0);
        let headers =
            first.and_then(|(start, it)| bytes(mapped, start, HEADERS.min(it.p_filesz as _)));
        Self {
            name: mapped.name().into(),
            bias: mapped.bias(),
            bss: writable.map(bss).last().unwrap_or_default(),
            headers: headers.unwrap_or_default().into(),
        }
    }

    pub fn is_executable(&self) -> bool {
        self.name.is_empty()
    }

    fn with_handle<T>(&self, action: impl FnOnce(*mut c_void) -> Option<T>) -> Option<T> {
        let name = match self.is_executable() {
            true => ptr::null(),
            false => self.name.as_ptr(),
        };
        // SAFETY: this loads nothing, so it runs no code.
        let handle = unsafe { libc::dlopen(name, libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
        if handle.is_null() {
            return None;
        }
        let result = action(handle);
        // SAFETY: it undoes the opening above.
        unsafe { libc::dlclose(handle) };
        result
    }

    /// The address of a symbol that it exports, or else that one of its libraries does.
    pub fn exported(&self, symbol: &CStr) -> Option<usize> {
        // SAFETY: the handle is open.
        let find = |handle| Some(unsafe { libc::dlsym(handle, symbol.as_ptr()) }.addr());
        self.with_handle(find).filter(|&address| address != 0)
    }

    /// Its name may be relative to a folder that the process has since left.
    fn path(&self) -> Option<PathBuf> {
        if self.is_executable() {
            return Some("/proc/self/exe".into());
        }
        let mut folder = [0u8; libc::PATH_MAX as usize];
        let room = folder.as_mut_ptr().cast::<c_char>();
        // SAFETY: the handle is open, and there is room for any path.
        let ask = |handle| unsafe { libc::dlinfo(handle, libc::RTLD_DI_ORIGIN, room.cast()) };
        self.with_handle(|handle| (ask(handle) == 0).then_some(()))?;
        let path = |name: &CStr| Path::new(OsStr::from_bytes(name.to_bytes())).to_owned();
        let folder = path(CStr::from_bytes_until_nul(&folder).ok()?);
        Some(folder.join(path(&self.name).file_name()?))
    }

    /// Its file, unless that has been removed or replaced.
    pub fn file(&self) -> Option<Mmap> {
        // SAFETY: a file that changed in place would already have broken the loaded code.
        let file = unsafe { Mmap::map(&File::open(self.path()?).ok()?) }.ok()?;
        file.starts_with(&self.headers).then_some(file)
    }
}
