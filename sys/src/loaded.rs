//! The program and the shared libraries that are loaded in this process.

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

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
    let mut objects = Vec::<Object>::new();
    // SAFETY: `add` takes the vector that it is given here, and only during this call.
    unsafe { libc::dl_iterate_phdr(Some(add), (&raw mut objects).cast()) };
    objects
}

unsafe extern "C" fn add(info: *mut libc::dl_phdr_info, _: usize, list: *mut c_void) -> c_int {
    // SAFETY: the loader describes an object that stays loaded until this returns, and `objects`
    // gave the list.
    let (info, path, segments, list) = unsafe {
        let info = &*info;
        let segments = std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into());
        let path = (!info.dlpi_name.is_null()).then(|| CStr::from_ptr(info.dlpi_name));
        (info, path, segments, &mut *list.cast::<Vec<Object>>())
    };
    let of_kind = |kind| {
        let chosen = segments.iter().filter(move |it| it.p_type == kind);
        chosen.map(|it| {
            let start = info.dlpi_addr.wrapping_add(it.p_vaddr) as usize;
            start..start + it.p_memsz as usize
        })
    };
    let is_mapped = |address| of_kind(libc::PT_LOAD).any(|range| range.contains(&address));
    let mut notes = Vec::new();
    for range in of_kind(libc::PT_NOTE).filter(|range| is_mapped(range.start)) {
        let start = std::ptr::with_exposed_provenance(range.start);
        // SAFETY: the notes lie in a loaded segment, and nothing writes to them.
        notes.extend_from_slice(unsafe { std::slice::from_raw_parts(start, range.len()) });
    }
    list.push(Object {
        path: path.unwrap_or_default().to_bytes().into(),
        notes,
        holds_this_code: is_mapped((add as *const ()).addr()),
    });
    0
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
