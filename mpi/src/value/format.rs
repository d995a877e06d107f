//! The encoding of a serde value: a byte that marks its kind, and then its data.
//!
//! No binary format of a library carries every value. Those that do not describe themselves, such as
//! postcard, cannot read untagged enums or flattened fields. Those that do, such as MessagePack and
//! CBOR, turn `Some(None)` into `None`. This one has JSON's shapes, which serde's attributes are made
//! for, and keeps options and numbers exact.

pub use serde::de::value::Error;

/// How deeply values may nest, so that reading one cannot exhaust a thread's stack.
const MOST_LEVELS: usize = 512;

pub const UNIT: u8 = 1;
pub const NONE: u8 = 2;
/// Then the value.
pub const SOME: u8 = 3;
pub const FALSE: u8 = 4;
pub const TRUE: u8 = 5;
/// Then a `u32`.
pub const CHAR: u8 = 6;
/// Then a length, seven bits a byte from the lowest, and the bytes. A unit variant is its name.
pub const TEXT: u8 = 7;
pub const BYTES: u8 = 8;
/// Then values, up to [`END`].
pub const LIST: u8 = 9;
/// Then keys and values, up to [`END`]. A variant with data maps its name to that.
pub const MAP: u8 = 10;
pub const END: u8 = 11;

/// Gives `$define` each number's mark, type and methods.
///
/// Up to 256 consecutive numbers of one type share a mark, so a `Vec<u8>` takes hardly more than its
/// length. After the mark comes a byte with their count less one, and then the numbers, little-endian.
macro_rules! for_numbers {
    ($define:ident) => {
        $define! {
            16 u8 serialize_u8 visit_u8,
            17 u16 serialize_u16 visit_u16,
            18 u32 serialize_u32 visit_u32,
            19 u64 serialize_u64 visit_u64,
            20 u128 serialize_u128 visit_u128,
            21 i8 serialize_i8 visit_i8,
            22 i16 serialize_i16 visit_i16,
            23 i32 serialize_i32 visit_i32,
            24 i64 serialize_i64 visit_i64,
            25 i128 serialize_i128 visit_i128,
            26 f32 serialize_f32 visit_f32,
            27 f64 serialize_f64 visit_f64
        }
    };
}
pub(super) use for_numbers;

/// How many options, lists and maps are open.
#[derive(Default)]
pub struct Depth(usize);

impl Depth {
    #[inline]
    pub fn enter(&mut self) -> Result<(), Error> {
        self.0 += 1;
        if self.0 > MOST_LEVELS {
            let message = format_args!("it nests more than {MOST_LEVELS} levels deep");
            return Err(serde::de::Error::custom(message));
        }
        Ok(())
    }

    #[inline]
    pub fn leave(&mut self) {
        self.0 -= 1;
    }
}
