//! Writing a value.

use std::ops::Range;

use serde::ser::{self, Serialize};

use super::format::{self, Depth, Error, for_numbers};

type Done = Result<(), Error>;

pub fn to_bytes<T: Serialize + ?Sized>(value: &T) -> Result<Vec<u8>, Error> {
    let mut writer = Writer::default();
    value.serialize(&mut writer).map(|()| writer.bytes)
}

#[derive(Default)]
struct Writer {
    bytes: Vec<u8>,
    depth: Depth,
    /// Where the latest run of numbers lies in `bytes`, with its mark and count.
    run: Range<usize>,
}

impl Writer {
    #[inline]
    fn put(&mut self, mark: u8, bytes: &[u8]) -> Done {
        self.bytes.push(mark);
        self.bytes.extend_from_slice(bytes);
        Ok(())
    }

    /// Adds to the latest run if that has the same type and nothing has been written since.
    #[inline]
    fn put_number(&mut self, mark: u8, bytes: &[u8]) -> Done {
        let len = self.bytes.len();
        match &mut self.bytes[self.run.start..] {
            [same, count, ..] if *same == mark && *count < u8::MAX && self.run.end == len => {
                *count += 1
            }
            _ => {
                self.run.start = len;
                self.bytes.extend_from_slice(&[mark, 0]);
            }
        }
        self.bytes.extend_from_slice(bytes);
        self.run.end = self.bytes.len();
        Ok(())
    }

    fn put_counted(&mut self, mark: u8, bytes: &[u8]) -> Done {
        let mut len = bytes.len();
        self.bytes.push(mark);
        while len >= 0x80 {
            self.bytes.push(len as u8 | 0x80);
            len >>= 7;
        }
        self.put(len as u8, bytes)
    }

    #[inline]
    fn open(&mut self, mark: u8) -> Result<&mut Self, Error> {
        self.bytes.push(mark);
        self.depth.enter().map(|()| self)
    }

    fn open_variant(&mut self, name: &str) -> Result<&mut Self, Error> {
        self.open(format::MAP)?;
        self.put_counted(format::TEXT, name.as_bytes())
            .map(|()| self)
    }

    #[inline]
    fn close(&mut self) -> Done {
        self.depth.leave();
        self.put(format::END, &[])
    }
}

macro_rules! write_numbers {
    ($($mark:literal $number:ident $serialize:ident $visit:ident),+) => {$(
        #[inline]
        fn $serialize(self, value: $number) -> Done {
            self.put_number($mark, &value.to_le_bytes())
        }
    )+};
}

impl ser::Serializer for &mut Writer {
    type Ok = ();
    type Error = Error;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeMap = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Self;

    for_numbers!(write_numbers);

    fn serialize_bool(self, value: bool) -> Done {
        self.put(if value { format::TRUE } else { format::FALSE }, &[])
    }

    fn serialize_char(self, value: char) -> Done {
        self.put(format::CHAR, &u32::from(value).to_le_bytes())
    }

    fn serialize_str(self, value: &str) -> Done {
        self.put_counted(format::TEXT, value.as_bytes())
    }

    fn serialize_bytes(self, value: &[u8]) -> Done {
        self.put_counted(format::BYTES, value)
    }

    fn serialize_none(self) -> Done {
        self.put(format::NONE, &[])
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Done {
        value
            .serialize(self.open(format::SOME)?)
            .map(|()| self.depth.leave())
    }

    fn serialize_unit(self) -> Done {
        self.put(format::UNIT, &[])
    }

    fn serialize_unit_struct(self, _: &str) -> Done {
        self.serialize_unit()
    }

    fn serialize_unit_variant(self, _: &str, _: u32, variant: &str) -> Done {
        self.serialize_str(variant)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &str, value: &T) -> Done {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &str,
        _: u32,
        variant: &str,
        value: &T,
    ) -> Done {
        value.serialize(self.open_variant(variant)?)?;
        self.close()
    }

    fn serialize_seq(self, _: Option<usize>) -> Result<Self, Error> {
        self.open(format::LIST)
    }

    fn serialize_tuple(self, _: usize) -> Result<Self, Error> {
        self.open(format::LIST)
    }

    fn serialize_tuple_struct(self, _: &str, _: usize) -> Result<Self, Error> {
        self.open(format::LIST)
    }

    fn serialize_tuple_variant(
        self,
        _: &str,
        _: u32,
        variant: &str,
        _: usize,
    ) -> Result<Self, Error> {
        self.open_variant(variant)?.open(format::LIST)
    }

    fn serialize_map(self, _: Option<usize>) -> Result<Self, Error> {
        self.open(format::MAP)
    }

    fn serialize_struct(self, _: &str, _: usize) -> Result<Self, Error> {
        self.open(format::MAP)
    }

    fn serialize_struct_variant(
        self,
        _: &str,
        _: u32,
        variant: &str,
        _: usize,
    ) -> Result<Self, Error> {
        self.open_variant(variant)?.open(format::MAP)
    }
}

/// Each row has a trait, how many levels it closes, and its methods with the name that they take.
macro_rules! compounds {
    ($($compound:ident $levels:literal: $($method:ident($($name:ident)?))+;)+) => {$(
        impl ser::$compound for &mut Writer {
            type Ok = ();
            type Error = Error;

            $(fn $method<T: Serialize + ?Sized>(&mut self, $($name: &'static str,)? value: &T) -> Done {
                $($name.serialize(&mut **self)?;)?
                value.serialize(&mut **self)
            })+

            fn end(self) -> Done {
                (0..$levels).try_for_each(|_| self.close())
            }
        }
    )+};
}

compounds! {
    SerializeSeq 1: serialize_element();
    SerializeTuple 1: serialize_element();
    SerializeTupleStruct 1: serialize_field();
    SerializeTupleVariant 2: serialize_field();
    SerializeMap 1: serialize_key() serialize_value();
    SerializeStruct 1: serialize_field(name);
    SerializeStructVariant 2: serialize_field(name);
}
