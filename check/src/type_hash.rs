//! A message's type signature, packed into the 64-bit label that a message can carry.

use oxmpi_datatype::{Buffer, Layout, Primitive};

/// The sending calls that a signature can name. There is room for 15.
const SENDERS: [&str; 14] = [
    "MPI_Send",
    "MPI_Ssend",
    "MPI_Bsend",
    "MPI_Rsend",
    "MPI_Isend",
    "MPI_Issend",
    "MPI_Ibsend",
    "MPI_Irsend",
    "MPI_Sendrecv",
    "MPI_Sendrecv_replace",
    "MPI_Isendrecv",
    "MPI_Isendrecv_replace",
    "MPI_Start",
    "MPI_Startall",
];

const HASH: u64 = (1 << 48) - 1;
const FIRST_AT: u32 = 48;
const SENDER_AT: u32 = 56;
const IS_MIXED: u64 = 1 << 60;
/// The data contains `MPI_BYTE` or `MPI_PACKED`, and so matches any type.
const IS_RAW: u64 = 1 << 61;
/// The data ends inside a basic element, and so matches no typed data.
const IS_CUT: u64 = 1 << 62;
const IS_PRESENT: u64 = 1 << 63;

/// A hash of a message's type signature, which is its basic types in order, and the call that sent
/// it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TypeHash(u64);

impl TypeHash {
    const RAW: Self = Self(IS_PRESENT | IS_RAW);

    /// The hash of the first `bytes` of an array of `layout`.
    pub fn of_layout(layout: &Layout, bytes: usize) -> Self {
        if bytes == 0 || layout.size() == 0 {
            return Self::RAW;
        }
        let digest = layout.digest(bytes);
        let flag = |holds: bool, bit: u64| if holds { bit } else { 0 };
        Self(
            IS_PRESENT
                | digest.hash & HASH
                | (digest.first as u64) << FIRST_AT
                | flag(digest.is_mixed, IS_MIXED)
                | flag(digest.has_bytes, IS_RAW)
                | flag(digest.is_cut, IS_CUT),
        )
    }

    /// The hash of the first `bytes` of a buffer. A buffer of unknown type matches anything.
    pub fn of(buffer: &Buffer, bytes: usize) -> Self {
        (buffer.element()).map_or(Self::RAW, |layout| Self::of_layout(&layout, bytes))
    }

    /// This hash, with the name of the call that sends it.
    #[must_use]
    pub fn sent_by(self, call: &str) -> Self {
        let call = call.strip_suffix("_c").unwrap_or(call);
        let number = SENDERS.iter().position(|&known| known == call);
        Self(self.0 | number.map_or(0, |number| number as u64 + 1) << SENDER_AT)
    }

    /// The call that sent it.
    pub fn sender(self) -> &'static str {
        let number = (self.0 >> SENDER_AT & 15) as usize;
        SENDERS.get(number.wrapping_sub(1)).unwrap_or(&"a send")
    }

    /// The hash as it is sent.
    pub fn bits(self) -> u64 {
        self.0
    }

    /// Decodes a hash from another rank. A rank that is not checking sends none, which matches
    /// anything.
    pub fn from_bits(bits: u64) -> Self {
        match bits & IS_PRESENT {
            0 => Self::RAW,
            _ => Self(bits),
        }
    }

    /// Whether two hashes of equally many bytes match (MPI 5.0, section 3.3.1).
    pub fn fits(self, other: Self) -> bool {
        let either = self.0 | other.0;
        either & IS_RAW != 0 || either & IS_CUT == 0 && (self.0 ^ other.0) & HASH == 0
    }

    /// What it holds, given its length, such as `3 x f64`.
    pub fn describe(self, bytes: usize) -> String {
        let first = Primitive::ALL.get(usize::from((self.0 >> FIRST_AT) as u8));
        let Some(first) = first.filter(|_| self.0 & IS_RAW == 0) else {
            return format!("{bytes} bytes");
        };
        let name = format!("{first:?}").to_lowercase();
        match self.0 & (IS_MIXED | IS_CUT) {
            0 => format!("{} x {name}", bytes / first.size()),
            IS_CUT => format!("{bytes} bytes of {name}"),
            _ => format!("{bytes} bytes of mixed types that start with {name}"),
        }
    }
}
