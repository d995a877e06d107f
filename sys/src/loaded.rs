//! The program and the shared libraries that are loaded in this process.

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::ops::ControlFlow;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::slice;

use libc::{Elf64_Phdr, dl_phdr_info};

/// An ELF note with a name and no contents. A static one, in a section whose name starts with
/// `.note`, marks its file for [`Object::has_mark`], even if that file exports no symbol.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Mark {
    name_len: u32,
    contents_len: u32,
    kind: u32,
    name: [u8; 12],
}

impl Mark {
    /// `name` ends in a zero byte.
    pub const fn new(name: &[u8; 12]) -> Self {
        Self {
            name_len: name.len() as u32,
            contents_len: 0,
            kind: 1,
            name: *name,
        }
    }
}

/// The program, or one library.
pub struct Object {
    /// The path by which it was loaded. The program's is empty.
    path: Vec<u8>,
    notes: Vec<u8>,
    holds_this_code: bool,
}

impl Object {
    /// The path by which it was loaded, or `None` for the program.
    pub fn path(&self) -> Option<&Path> {
        (!self.path.is_empty()).then(|| Path::new(OsStr::from_bytes(&self.path)))
    }

    /// Whether it is the object that contains this code.
    pub fn holds_this_code(&self) -> bool {
        self.holds_this_code
    }

    /// Whether `mark` is among its notes.
    pub fn has_mark(&self, mark: &Mark) -> bool {
        let mark = bytemuck::bytes_of(mark);
        self.notes.windows(mark.len()).any(|bytes| bytes == mark)
    }
}

/// Every object, starting with the program.
pub fn objects() -> Vec<Object> {
    let mut all = Vec::new();
    for_each(|mapped| {
        let mut notes = Vec::new();
        for (start, segment) in mapped.segments(libc::PT_NOTE) {
            if mapped.segment_at(start).is_some() {
                let (start, len) = (std::ptr::with_exposed_provenance(start), segment.p_memsz);
                // SAFETY: the notes lie in a loaded segment, and nothing writes to them.
                notes.extend_from_slice(unsafe { slice::from_raw_parts(start, len as usize) });
            }
        }
        all.push(Object {
            path: mapped.name().to_bytes().into(),
            notes,
            holds_this_code: mapped.segment_at((objects as *const ()).addr()).is_some(),
        });
        ControlFlow::Continue(())
    });
    all
}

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

impl Mapped<'_> {
    /// The path by which it was loaded. The program's is empty.
    pub fn name(&self) -> &CStr {
        if self.0.dlpi_name.is_null() {
            return c"";
        }
        // SAFETY: a name that the loader has is a string.
        unsafe { CStr::from_ptr(self.0.dlpi_name) }
    }

    /// What the loader has added to the addresses in its file.
    pub fn bias(&self) -> usize {
        self.0.dlpi_addr as usize
    }

    /// The address and the header of each of its segments of one kind, such as `PT_LOAD`.
    pub fn segments(&self, kind: u32) -> impl Iterator<Item = (usize, &Elf64_Phdr)> {
        // SAFETY: the loader has this many headers there.
        let all = unsafe { slice::from_raw_parts(self.0.dlpi_phdr, self.0.dlpi_phnum.into()) };
        let chosen = all.iter().filter(move |it| it.p_type == kind);
        chosen.map(|it| (self.bias().wrapping_add(it.p_vaddr as usize), it))
    }

    /// The loaded segment that holds `address`.
    pub fn segment_at(&self, address: usize) -> Option<(usize, &Elf64_Phdr)> {
        let mut loaded = self.segments(libc::PT_LOAD);
        loaded.find(|(start, it)| address.wrapping_sub(*start) < it.p_memsz as usize)
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[used]
    #[unsafe(link_section = ".note.test")]
    static PRESENT: Mark = Mark::new(b"present....\0");

    #[test]
    fn only_the_program_has_its_mark_and_this_code() {
        let objects = objects();
        let (program, libraries) = objects.split_first().unwrap();
        assert!(program.path().is_none() && program.holds_this_code());
        assert!(program.has_mark(&PRESENT));
        assert!(!program.has_mark(&Mark::new(b"absent.....\0")));
        assert!(!libraries.is_empty());
        for library in libraries {
            assert!(!library.holds_this_code() && !library.has_mark(&PRESENT));
        }
    }
}
