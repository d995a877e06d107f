//! Reading a value, from bytes that may be anything.

use serde::de::value::{BorrowedStrDeserializer, MapAccessDeserializer};
use serde::de::{self, DeserializeOwned, DeserializeSeed, Error as _, Visitor};

use super::format::{self, Depth, Error, for_numbers};

pub fn from_bytes<T: DeserializeOwned>(rest: &[u8]) -> Result<T, Error> {
    let mut reader = Reader {
        rest,
        ..Reader::default()
    };
    let value = T::deserialize(&mut reader)?;
    let is_all_read = reader.peek().is_none();
    is_all_read.then_some(value).ok_or_else(malformed)
}

#[cold]
fn malformed() -> Error {
    Error::custom("it was not sent as a serde value")
}

#[derive(Default)]
struct Reader<'de> {
    rest: &'de [u8],
    depth: Depth,
    /// The mark of the current run of numbers, and how many of them are unread.
    run_mark: u8,
    run_left: u8,
}

impl<'de> Reader<'de> {
    #[inline]
    fn take<const N: usize>(&mut self) -> Result<[u8; N], Error> {
        let (first, rest) = self.rest.split_first_chunk().ok_or_else(malformed)?;
        self.rest = rest;
        Ok(*first)
    }

    /// The mark of the next value.
    #[inline]
    fn peek(&self) -> Option<u8> {
        match self.run_left {
            0 => self.rest.first().copied(),
            _ => Some(self.run_mark),
        }
    }

    /// Takes `mark`, which is not a number's, if it is next.
    #[inline]
    fn skip(&mut self, mark: u8) -> bool {
        self.peek() == Some(mark) && self.rest.split_off_first().is_some()
    }

    #[inline]
    fn take_number<const N: usize>(&mut self) -> Result<[u8; N], Error> {
        match self.run_left {
            0 => [self.run_mark, self.run_left] = self.take()?,
            _ => self.run_left -= 1,
        }
        self.take()
    }

    fn take_counted(&mut self) -> Result<&'de [u8], Error> {
        let mut len = 0;
        for shift in (0..usize::BITS).step_by(7) {
            let [byte] = self.take()?;
            len |= usize::from(byte & 0x7F) << shift;
            if byte < 0x80 {
                return self.rest.split_off(..len).ok_or_else(malformed);
            }
        }
        Err(malformed())
    }

    fn take_text(&mut self) -> Result<&'de str, Error> {
        str::from_utf8(self.take_counted()?).map_err(|_| malformed())
    }

    fn inside<T>(&mut self, visit: impl FnOnce(&mut Self) -> Result<T, Error>) -> Result<T, Error> {
        self.depth.enter()?;
        visit(self).inspect(|_| self.depth.leave())
    }

    /// Visits the rest of a list or a map.
    fn up_to_end<T>(
        &mut self,
        visit: impl FnOnce(&mut Self) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let value = self.inside(visit)?;
        let too_long = || Error::custom("it has more items than the type takes");
        self.skip(format::END).then_some(value).ok_or_else(too_long)
    }

    fn next<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        match self.peek() {
            Some(format::END) => Ok(None),
            _ => seed.deserialize(self).map(Some),
        }
    }

    /// It is separate from the nested kinds, so that its locals are not on the stack at each level.
    fn scalar<V: Visitor<'de>>(&mut self, visitor: V) -> Result<V::Value, Error> {
        macro_rules! read_numbers {
            ($($mark:literal $number:ident $serialize:ident $visit:ident),+) => {
                match self.peek() {
                    $(Some($mark) => return visitor.$visit($number::from_le_bytes(self.take_number()?)),)+
                    _ => {}
                }
            };
        }
        for_numbers!(read_numbers);
        let [mark] = self.take()?;
        match mark {
            format::UNIT => visitor.visit_unit(),
            format::NONE => visitor.visit_none(),
            format::FALSE | format::TRUE => visitor.visit_bool(mark == format::TRUE),
            format::CHAR => {
                let code = u32::from_le_bytes(self.take()?);
                visitor.visit_char(char::from_u32(code).ok_or_else(malformed)?)
            }
            format::TEXT => visitor.visit_borrowed_str(self.take_text()?),
            format::BYTES => visitor.visit_borrowed_bytes(self.take_counted()?),
            _ => Err(malformed()),
        }
    }
}

impl<'de> de::Deserializer<'de> for &mut Reader<'de> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.skip(format::SOME) {
            self.inside(|reader| visitor.visit_some(reader))
        } else if self.skip(format::LIST) {
            self.up_to_end(|reader| visitor.visit_seq(reader))
        } else if self.skip(format::MAP) {
            self.up_to_end(|reader| visitor.visit_map(reader))
        } else {
            self.scalar(visitor)
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        _: &[&str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        if self.skip(format::TEXT) {
            visitor.visit_enum(BorrowedStrDeserializer::new(self.take_text()?))
        } else if self.skip(format::MAP) {
            self.up_to_end(|reader| visitor.visit_enum(MapAccessDeserializer::new(reader)))
        } else {
            self.deserialize_any(visitor)
        }
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option unit
        unit_struct seq tuple tuple_struct map struct identifier ignored_any
    }
}

impl<'de> de::SeqAccess<'de> for Reader<'de> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        self.next(seed)
    }
}

impl<'de> de::MapAccess<'de> for Reader<'de> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        self.next(seed)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        seed.deserialize(self)
    }
}
