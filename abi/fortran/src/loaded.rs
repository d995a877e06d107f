//! The executable and the shared objects that the process has loaded.

use std::ffi::{CStr, CString, OsStr, c_char, c_int, c_void};
use std::fs::File;
use std::ops::{ControlFlow, Range};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{ptr, slice};

use libc::{Elf64_Phdr, PF_W, PT_DYNAMIC, PT_LOAD, dl_phdr_info};
use memmap2::Mmap;
use object::elf::{DT_NULL, DT_STRSZ, DT_STRTAB};

/// So much of an object's start holds its headers and its build ID.
const HEADERS: usize = 1024;

/// An object, for as long as the loader keeps it from being unloaded.
pub struct Mapped<'a>(&'a dl_phdr_info);

/// Shows each object to `visit`, which must not load or unload any.
#[inline]
pub fn for_each<F: FnMut(Mapped<'_>) -> ControlFlow<()>>(mut visit: F) {
    unsafe extern "C" fn step<F: FnMut(Mapped<'_>) -> ControlFlow<()>>(
        info: *mut dl_phdr_info,
        _size: usize,
        visit: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes its record, and the pointer that `for_each` gave.
        unsafe { (*visit.cast::<F>())(Mapped(&*info)).is_break().into() }
    }
    // SAFETY: `step` takes the pointer for what it is.
    unsafe { libc::dl_iterate_phdr(Some(step::<F>), (&raw mut visit).cast()) };
}

/// How many objects have been loaded so far, and how many unloaded.
#[inline]
pub fn changes() -> (u64, u64) {
    let mut changes = (0, 0);
    for_each(|Mapped(info)| {
        changes = (info.dlpi_adds, info.dlpi_subs);
        ControlFlow::Break(())
    });
    changes
}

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

impl Mapped<'_> {
    /// What the loader has added to the addresses in its file.
    pub fn bias(&self) -> usize {
        self.0.dlpi_addr as usize
    }

    fn segments(&self, kind: u32) -> impl Iterator<Item = (usize, &Elf64_Phdr)> {
        // SAFETY: the loader has this many headers there.
        let all = unsafe { slice::from_raw_parts(self.0.dlpi_phdr, self.0.dlpi_phnum.into()) };
        let chosen = all.iter().filter(move |it| it.p_type == kind);
        chosen.map(|it| (self.bias().wrapping_add(it.p_vaddr as usize), it))
    }

    /// Its bytes at these addresses, if they all come from its file.
    fn bytes(&self, start: usize, len: usize) -> Option<&[u8]> {
        let holds = |(first, segment): (usize, &Elf64_Phdr)| {
            let is_readable = segment.p_flags & libc::PF_R != 0;
            is_readable && first <= start && start - first + len <= segment.p_filesz as usize
        };
        self.segments(PT_LOAD).any(holds).then(|| {
            // SAFETY: they are mapped, and nobody writes to an object's headers and tables.
            unsafe { slice::from_raw_parts(ptr::with_exposed_provenance(start), len) }
        })
    }

    /// The names of its dynamic symbols, and of the libraries that it needs.
    pub fn dynamic_names(&self) -> Option<impl Iterator<Item = &[u8]>> {
        let (start, segment) = self.segments(PT_DYNAMIC).next()?;
        let (words, _) = self.bytes(start, segment.p_filesz as usize)?.as_chunks();
        let value = |wanted: u32| {
            let entries = words.as_chunks().0.iter();
            let entries = entries.map(|entry: &[_; 2]| entry.map(usize::from_ne_bytes));
            let mut entries = entries.take_while(|&[tag, _]| tag != DT_NULL as usize);
            Some(entries.find(|&[tag, _]| tag == wanted as usize)?[1])
        };
        let (table, len) = (value(DT_STRTAB)?, value(DT_STRSZ)?);
        // The loader adds the bias only where the segment is writable.
        let table = (self.bytes(table, len)).or(self.bytes(table.wrapping_add(self.bias()), len));
        Some(table?.split(|&byte| byte == 0))
    }

    /// Whether it is the object that has this code.
    pub fn is_this_library(&self) -> bool {
        self.bytes(changes as *const () as usize, 1).is_some()
    }

    pub fn describe(&self) -> Object {
        let writable = (self.segments(PT_LOAD)).filter(|(_, it)| it.p_flags & PF_W != 0);
        let bss = |(start, it): (usize, &Elf64_Phdr)| {
            start + it.p_filesz as usize..start + it.p_memsz as usize
        };
        let first = self.segments(PT_LOAD).find(|(_, it)| it.p_offset == 0);
        let headers =
            first.and_then(|(start, it)| self.bytes(start, HEADERS.min(it.p_filesz as _)));
        Object {
            // SAFETY: the loader gives each object a string.
            name: unsafe { CStr::from_ptr(self.0.dlpi_name) }.into(),
            bias: self.bias(),
            bss: writable.map(bss).last().unwrap_or_default(),
            headers: headers.unwrap_or_default().into(),
        }
    }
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
