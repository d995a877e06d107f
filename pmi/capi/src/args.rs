//! C arguments as types that are safe to use, and the result codes.
//!
//! Only a C caller can make these values, and `pmi.h` obliges it to pass null or what is described.

use std::ffi::{CStr, c_char, c_int};

use oxmpi_pmi::Pair;
use oxmpi_pmi::client::library::KeyValue;

/// Why a call failed.
#[derive(Clone, Copy)]
pub enum Code {
    Fail = -1,
    Arg = 3,
    Key = 4,
    KeyLength = 5,
    Value = 6,
    ValueLength = 7,
    Length = 8,
    NumArgs = 9,
    Args = 10,
    NumParsed = 11,
    KeyValues = 12,
    Size = 13,
    Space = 14,
}

pub type Outcome<T = ()> = Result<T, Code>;

impl From<oxmpi_pmi::Error> for Code {
    fn from(error: oxmpi_pmi::Error) -> Self {
        match error {
            oxmpi_pmi::Error::Invalid(_) => Self::Arg,
            _ => Self::Fail,
        }
    }
}

/// A C string.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Text(*const c_char);

impl Text {
    pub fn bytes(&self) -> Outcome<&[u8]> {
        // SAFETY: a pointer that is not null is to a C string.
        let string = (!self.0.is_null()).then(|| unsafe { CStr::from_ptr(self.0) });
        string.map(CStr::to_bytes).ok_or(Code::Arg)
    }

    pub fn text(&self) -> Outcome<&str> {
        str::from_utf8(self.bytes()?).map_err(|_| Code::Arg)
    }
}

/// An array to read.
#[repr(transparent)]
pub struct Array<T>(*const T);

impl<T> Array<T> {
    pub fn is_null(&self) -> bool {
        self.0.is_null()
    }

    /// `length` must be the argument that gives this array's length.
    pub fn items(&self, length: c_int) -> Outcome<&[T]> {
        match usize::try_from(length) {
            Ok(0) => Ok(&[]),
            Ok(length) if !self.is_null() => {
                // SAFETY: an array that is not null has the length that came with it.
                Ok(unsafe { std::slice::from_raw_parts(self.0, length) })
            }
            _ => Err(Code::Arg),
        }
    }
}

impl Array<Text> {
    /// The strings of a list that ends in a null pointer. No list is an empty one.
    pub fn strings(&self) -> Vec<Vec<u8>> {
        // SAFETY: reading stops at the null pointer that ends the list.
        let item = |index| (!self.is_null()).then(|| unsafe { self.0.add(index).read() });
        (0..)
            .map_while(|index| item(index)?.bytes().ok().map(Vec::from))
            .collect()
    }
}

impl Array<KeyValue> {
    pub fn pairs(&self, length: c_int) -> Outcome<Vec<Pair>> {
        let pair = |item: &KeyValue| {
            Ok((
                Text(item.key).text()?.into(),
                Text(item.value).bytes()?.into(),
            ))
        };
        self.items(length)?.iter().map(pair).collect()
    }
}

/// A place for a result, or an array of them.
#[repr(transparent)]
pub struct Out<T>(*mut T);

impl<T: Copy> Out<T> {
    pub fn set(&self, value: T) -> Outcome {
        self.fill(&[value], 1)
    }

    /// `room` must be the argument that gives this array's length.
    pub fn fill(&self, values: &[T], room: c_int) -> Outcome {
        if self.0.is_null() {
            return Err(Code::Arg);
        }
        if usize::try_from(room).map_or(true, |room| room < values.len()) {
            return Err(Code::Length);
        }
        // SAFETY: the array is not null, and the values fit in the length that came with it.
        unsafe {
            self.0
                .copy_from_nonoverlapping(values.as_ptr(), values.len())
        };
        Ok(())
    }
}

impl Out<c_int> {
    /// An unknown number is -1.
    pub fn set_number(&self, number: impl Into<Option<usize>>) -> Outcome {
        self.set(
            number
                .into()
                .map_or(Ok(-1), c_int::try_from)
                .map_err(|_| Code::Fail)?,
        )
    }
}

impl Out<u8> {
    pub fn set_string(&self, string: impl AsRef<[u8]>, room: c_int) -> Outcome {
        self.fill(&[string.as_ref(), b"\0"].concat(), room)
    }

    /// For a buffer that holds a string on entry.
    pub fn as_text(&self) -> Text {
        Text(self.0.cast())
    }
}
