//! The external32 representation (MPI 5.0 section 15.5.2).

use crate::kernel::{long_double_from_binary128, long_double_to_binary128};
use crate::primitive::{Encoding, Form};
use crate::signature::Signature;
use crate::{Buffer, Layout};

const _: () = assert!(cfg!(target_endian = "little"));

/// The native bytes staged at a time.
const STAGE: usize = 4096;

/// The native and the external size of a scalar, and its encoding.
type Scalar = (usize, usize, Encoding);

/// Calls `visit` for each scalar in `repeats` of a signature.
fn each_scalar(signature: &Signature, repeats: usize, visit: &mut impl FnMut(Scalar)) {
    match signature {
        Signature::Uniform(primitive) => match primitive.form() {
            Form::Scalar {
                size,
                external,
                encoding,
            } => {
                (0..repeats).for_each(|_| visit((size, external, encoding)));
            }
            Form::Complex(part) => each_scalar(&Signature::Uniform(part), 2 * repeats, visit),
            Form::Pair(value, index) => {
                for _ in 0..repeats {
                    each_scalar(&Signature::Uniform(value), 1, visit);
                    each_scalar(&Signature::Uniform(index), 1, visit);
                }
            }
        },
        Signature::Mixed(sections) => {
            for _ in 0..repeats {
                for section in sections.iter() {
                    each_scalar(&section.signature, section.repeats, visit);
                }
            }
        }
    }
}

/// Copies as many bytes as the shorter side has, low byte of `from` to high byte of `to`.
fn reverse(from: &[u8], to: &mut [u8]) {
    to.iter_mut()
        .rev()
        .zip(from)
        .for_each(|(to, from)| *to = *from);
}

fn sixteen(bytes: &[u8]) -> [u8; 16] {
    bytes.try_into().expect("a long double has 16 bytes")
}

fn encode(native: &[u8], external: &mut [u8], encoding: Encoding) {
    if encoding == Encoding::LongDouble {
        let bits = long_double_to_binary128(u128::from_le_bytes(sixteen(native)));
        external.copy_from_slice(&bits.to_be_bytes());
    } else {
        reverse(native, external);
    }
}

fn decode(external: &[u8], native: &mut [u8], encoding: Encoding) {
    if encoding == Encoding::LongDouble {
        let bits = long_double_from_binary128(u128::from_be_bytes(sixteen(external)));
        native.copy_from_slice(&bits.to_le_bytes());
    } else {
        let (low, high) = native.split_at_mut(external.len());
        reverse(external, low);
        let is_negative = encoding == Encoding::Signed && external[0] >= 0x80;
        high.fill(if is_negative { 0xff } else { 0 });
    }
}

impl Layout {
    /// The bytes that one element takes in external32. Never more than its size.
    pub fn external_size(&self) -> usize {
        let period = self.signature().period();
        self.size() / period.bytes * period.external
    }

    /// The repeats of the signature in `data`, whose external form must have `external` bytes.
    fn repeats_in(&self, data: &Buffer, external: usize) -> usize {
        let period = self.signature().period();
        let repeats = data.len() / period.bytes;
        assert_eq!(
            (data.len(), external),
            (repeats * period.bytes, repeats * period.external)
        );
        repeats
    }

    /// Converts `data`, which holds whole elements of this layout, to external32.
    ///
    /// # Panics
    /// If `out` does not have exactly the external size of those elements.
    pub fn pack_external(&self, data: &Buffer, out: &mut [u8]) {
        let repeats = self.repeats_in(data, out.len());
        let mut stage = [0; STAGE];
        let (mut staged, mut read, mut written) = (0..0, 0, 0);
        each_scalar(self.signature(), repeats, &mut |scalar| {
            let (size, external, encoding) = scalar;
            if read + size > staged.end {
                staged = read..data.len().min(read + STAGE);
                data.read(read, &mut stage[..staged.len()]);
            }
            let native = &stage[read - staged.start..][..size];
            encode(native, &mut out[written..][..external], encoding);
            read += size;
            written += external;
        });
    }

    /// Fills `data`, which holds whole elements of this layout, from external32.
    ///
    /// # Panics
    /// If `input` does not have exactly the external size of those elements.
    pub fn unpack_external(&self, input: &[u8], data: &Buffer) {
        let repeats = self.repeats_in(data, input.len());
        let mut stage = [0; STAGE];
        let (mut staged, mut read, mut written) = (0, 0, 0);
        each_scalar(self.signature(), repeats, &mut |scalar| {
            let (size, external, encoding) = scalar;
            if staged + size > STAGE {
                data.write(written, &stage[..staged]);
                written += staged;
                staged = 0;
            }
            let native = &mut stage[staged..][..size];
            decode(&input[read..][..external], native, encoding);
            read += external;
            staged += size;
        });
        data.write(written, &stage[..staged]);
    }
}
