//! Fortran's strings, which are padded with blanks, and C's, which end in a null.

use std::ffi::{c_char, c_int};
use std::slice;

use crate::{Constants, Mpich};

/// The length of a string. Older compilers pass an `int`, and newer ones a `size_t`.
pub type Length = c_int;

/// A string for C to read.
pub struct Input(Vec<u8>);

impl Input {
    /// Without its trailing blanks.
    pub unsafe fn verbatim(text: *const c_char, len: Length) -> Self {
        let text = match len {
            // SAFETY: the program's string.
            1.. => unsafe { slice::from_raw_parts(text.cast::<u8>(), len as usize) },
            _ => &[],
        };
        let len = text.iter().rposition(|&byte| byte != b' ');
        Self([&text[..len.map_or(0, |last| last + 1)], &[0]].concat())
    }

    /// Without its leading blanks either.
    pub unsafe fn trimmed(text: *const c_char, len: Length) -> Self {
        // SAFETY: the program's string.
        let Self(mut text) = unsafe { Self::verbatim(text, len) };
        text.drain(..text.iter().take_while(|&&byte| byte == b' ').count());
        Self(text)
    }

    pub fn is_blank(&self) -> bool {
        self.0 == [0]
    }

    pub fn pointer(&self) -> *mut c_char {
        self.0.as_ptr().cast_mut().cast()
    }
}

/// Room for C to write a string, and the program's variable that is to get it.
pub struct Output {
    room: Vec<u8>,
    variable: *mut u8,
    len: usize,
}

impl Output {
    /// The buffer holds as much as the variable, and at least any string whose maximum length C
    /// assumes.
    pub fn new(variable: *mut c_char, len: Length) -> Self {
        let len = len.max(0) as usize;
        Self {
            room: vec![0; len.max(Mpich::MAX_LIBRARY_VERSION_STRING) + 1],
            variable: variable.cast(),
            len,
        }
    }

    pub fn pointer(&mut self) -> *mut c_char {
        self.room.as_mut_ptr().cast()
    }

    /// Assigns the string to the variable, cut or padded to fit.
    pub unsafe fn store(mut self) {
        let end = self.room.iter().position(|&byte| byte == 0);
        self.room[end.unwrap_or(self.len)..].fill(b' ');
        // SAFETY: the variable has this length, and the room is longer.
        unsafe { self.variable.copy_from(self.room.as_ptr(), self.len) }
    }
}
