//! The structures of the PMIx standard's ABI.

use std::ffi::{CStr, c_char, c_int};

use crate::wire::excerpt;
use crate::{Error, Result};

/// The rank that stands for the whole job.
pub const WILDCARD: u32 = u32::MAX - 1;

/// The scope of a value that every rank may read.
pub const GLOBAL: u8 = 3;

const BOOL: u16 = 1;
const STRING: u16 = 3;
const INT: u16 = 6;
const UINT16: u16 = 13;
const UINT32: u16 = 14;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Proc {
    pub namespace: [u8; 256],
    pub rank: u32,
}

impl Proc {
    pub const EMPTY: Self = Self {
        namespace: [0; 256],
        rank: WILDCARD,
    };
}

#[repr(C)]
#[derive(Clone, Copy)]
union Data {
    byte: u8,
    int: c_int,
    uint16: u16,
    uint32: u32,
    string: *const c_char,
    /// As large as the largest member.
    whole: [usize; 3],
}

#[repr(C)]
pub struct Value {
    kind: u16,
    data: Data,
}

/// The content of a [`Value`], where it is of a type that we use.
pub enum Content {
    Number(i64),
    Text(Vec<u8>),
    Other,
}

impl Value {
    pub const EMPTY: Self = Self {
        kind: 0,
        data: Data { whole: [0; 3] },
    };

    /// A value whose `set` writes the member that `kind` names. The other bytes are zero.
    fn new(kind: u16, set: impl FnOnce(&mut Data)) -> Self {
        let mut data = Self::EMPTY.data;
        set(&mut data);
        Self { kind, data }
    }

    pub fn yes() -> Self {
        Self::new(BOOL, |data| data.byte = 1)
    }

    pub fn int(number: c_int) -> Self {
        Self::new(INT, |data| data.int = number)
    }

    /// Borrows `string`.
    pub fn string(string: *const c_char) -> Self {
        Self::new(STRING, |data| data.string = string)
    }

    /// # Safety
    /// The library must have filled in the value.
    pub unsafe fn content(&self) -> Content {
        // SAFETY: the kind tells which member is set, and a string is null or ends in a zero byte.
        unsafe {
            match self.kind {
                BOOL => Content::Number(self.data.byte.into()),
                INT => Content::Number(self.data.int.into()),
                UINT16 => Content::Number(self.data.uint16.into()),
                UINT32 => Content::Number(self.data.uint32.into()),
                STRING if self.data.string.is_null() => Content::Text(Vec::new()),
                STRING => Content::Text(CStr::from_ptr(self.data.string).to_bytes().into()),
                _ => Content::Other,
            }
        }
    }
}

pub type Key = [u8; 512];

pub fn key(text: &str) -> Result<Key> {
    let mut key = [0; size_of::<Key>()];
    if text.len() >= key.len() || text.contains('\0') {
        return Err(Error::Invalid(format!(
            "the key {}",
            excerpt(text.as_bytes())
        )));
    }
    key[..text.len()].copy_from_slice(text.as_bytes());
    Ok(key)
}

#[repr(C)]
pub struct Info {
    key: Key,
    flags: u32,
    value: Value,
}

impl Info {
    pub fn new(name: &str, value: Value) -> Result<Self> {
        Ok(Self {
            key: key(name)?,
            flags: 0,
            value,
        })
    }
}

/// One result of a lookup.
#[repr(C)]
pub struct Published {
    pub owner: Proc,
    pub key: Key,
    pub value: Value,
}

/// One command of a spawn.
#[repr(C)]
pub struct App {
    pub program: *const c_char,
    pub argv: *const *const c_char,
    pub env: *const *const c_char,
    pub directory: *const c_char,
    pub count: c_int,
    pub info: *const Info,
    pub info_count: usize,
}

const _: () =
    assert!(size_of::<Proc>() == 260 && size_of::<Value>() == 32 && size_of::<Info>() == 552);
