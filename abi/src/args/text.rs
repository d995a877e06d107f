//! Strings. They are bytes: MPI does not say what encoding programs use.

use std::ffi::{CStr, c_char};

use oxmpi_runtime::{Result, ensure};

use super::pointer::start;

/// An incoming string.
#[derive(Clone, Copy)]
pub struct Text {
    pointer: *const c_char,
    name: &'static str,
}

impl Text {
    /// # Safety
    /// `pointer` must be null, or a C string while the result is used.
    pub unsafe fn new(pointer: *const c_char, name: &'static str) -> Self {
        Self { pointer, name }
    }

    /// Its bytes, without the terminator.
    pub fn get(&self) -> Result<&[u8]> {
        let start = start(self.pointer, 1, self.name)?;
        // SAFETY: `new`'s caller guaranteed the string.
        Ok(unsafe { CStr::from_ptr(start.as_ptr()) }.to_bytes())
    }

    /// Its bytes, or `MPI_ERR_ARG` if there are more than `most`.
    pub fn at_most(&self, most: usize) -> Result<&[u8]> {
        let (text, name) = (self.get()?, self.name);
        let length = text.len();
        ensure!(
            length <= most,
            Arg,
            "{name} has {length} bytes, and the limit is {most}"
        );
        Ok(text)
    }

    /// As many of its bytes as fit, with a terminator, in `capacity`.
    pub fn truncated(&self, capacity: usize) -> Result<&[u8]> {
        self.get().map(|text| fitting(text, capacity))
    }
}

/// A caller's space for a string.
#[derive(Clone, Copy)]
pub struct OutText {
    pointer: *mut c_char,
    name: &'static str,
}

impl OutText {
    /// # Safety
    /// `pointer` must be null, or have the capacity that [`Self::set`] is told.
    pub unsafe fn new(pointer: *mut c_char, name: &'static str) -> Self {
        Self { pointer, name }
    }

    /// Whether the caller gave no space.
    pub fn is_null(self) -> bool {
        self.pointer.is_null()
    }

    /// Stores as much of `text` as fits, with a terminator, in `capacity` bytes, and gives the
    /// length stored. With no capacity it stores nothing.
    pub fn set(self, text: impl AsRef<[u8]>, capacity: usize) -> Result<usize> {
        let start = start(self.pointer, capacity, self.name)?.cast::<u8>();
        let text = fitting(text.as_ref(), capacity);
        if capacity > 0 {
            // SAFETY: `new`'s caller guaranteed the capacity, and the text is shorter.
            unsafe {
                start.as_ptr().copy_from(text.as_ptr(), text.len());
                start.add(text.len()).write(0);
            }
        }
        Ok(text.len())
    }
}

fn fitting(text: &[u8], capacity: usize) -> &[u8] {
    &text[..text.len().min(capacity.saturating_sub(1))]
}
