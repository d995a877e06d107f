//! The datatypes that have names in the standard.

use oxmpi_datatype::{Layout, Operation, Primitive};

use super::Datatype;
use crate::Handle;

macro_rules! named {
    ($($variant:ident $name:literal $($primitive:ident)?;)+) => {
        /// A named predefined datatype. Its discriminant is the index of its handle.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[repr(u8)]
        pub enum Named {
            $(#[doc = concat!("`", $name, "`.")] $variant,)+
        }

        impl Named {
            /// All of them, by index.
            pub const ALL: &[Named] = &[$(Named::$variant),+];

            /// Its name in C.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Named::$variant => $name,)+
                }
            }

            /// What it holds. The two markers hold nothing.
            #[inline]
            pub const fn primitive(self) -> Option<Primitive> {
                match self {
                    $($(Named::$variant => Some(Primitive::$primitive),)?)+
                    _ => None,
                }
            }
        }
    };
}

named! {
    Aint "MPI_AINT" I64;
    Count "MPI_COUNT" I64;
    Offset "MPI_OFFSET" I64;
    Packed "MPI_PACKED" Byte;
    Short "MPI_SHORT" I16;
    Int "MPI_INT" I32;
    Long "MPI_LONG" Long;
    LongLongInt "MPI_LONG_LONG_INT" I64;
    UnsignedShort "MPI_UNSIGNED_SHORT" U16;
    Unsigned "MPI_UNSIGNED" U32;
    UnsignedLong "MPI_UNSIGNED_LONG" UnsignedLong;
    UnsignedLongLong "MPI_UNSIGNED_LONG_LONG" U64;
    Float "MPI_FLOAT" F32;
    CComplex "MPI_C_COMPLEX" ComplexF32;
    CxxFloatComplex "MPI_CXX_FLOAT_COMPLEX" ComplexF32;
    Double "MPI_DOUBLE" F64;
    CDoubleComplex "MPI_C_DOUBLE_COMPLEX" ComplexF64;
    CxxDoubleComplex "MPI_CXX_DOUBLE_COMPLEX" ComplexF64;
    Logical "MPI_LOGICAL" Logical32;
    Integer "MPI_INTEGER" I32;
    Real "MPI_REAL" F32;
    Complex "MPI_COMPLEX" ComplexF32;
    DoublePrecision "MPI_DOUBLE_PRECISION" F64;
    DoubleComplex "MPI_DOUBLE_COMPLEX" ComplexF64;
    Character "MPI_CHARACTER" Char;
    LongDouble "MPI_LONG_DOUBLE" LongDouble;
    CLongDoubleComplex "MPI_C_LONG_DOUBLE_COMPLEX" ComplexLongDouble;
    CxxLongDoubleComplex "MPI_CXX_LONG_DOUBLE_COMPLEX" ComplexLongDouble;
    FloatInt "MPI_FLOAT_INT" FloatInt;
    DoubleInt "MPI_DOUBLE_INT" DoubleInt;
    LongInt "MPI_LONG_INT" LongInt;
    TwoInt "MPI_2INT" TwoInt;
    ShortInt "MPI_SHORT_INT" ShortInt;
    LongDoubleInt "MPI_LONG_DOUBLE_INT" LongDoubleInt;
    TwoReal "MPI_2REAL" TwoFloat;
    TwoDoublePrecision "MPI_2DOUBLE_PRECISION" TwoDouble;
    TwoInteger "MPI_2INTEGER" TwoInt;
    CBool "MPI_C_BOOL" Bool;
    CxxBool "MPI_CXX_BOOL" Bool;
    Wchar "MPI_WCHAR" WChar;
    Int8 "MPI_INT8_T" I8;
    Uint8 "MPI_UINT8_T" U8;
    Char "MPI_CHAR" Char;
    SignedChar "MPI_SIGNED_CHAR" I8;
    UnsignedChar "MPI_UNSIGNED_CHAR" U8;
    Byte "MPI_BYTE" Byte;
    Int16 "MPI_INT16_T" I16;
    Uint16 "MPI_UINT16_T" U16;
    Int32 "MPI_INT32_T" I32;
    Uint32 "MPI_UINT32_T" U32;
    Int64 "MPI_INT64_T" I64;
    Uint64 "MPI_UINT64_T" U64;
    Logical1 "MPI_LOGICAL1" Logical8;
    Integer1 "MPI_INTEGER1" I8;
    Logical2 "MPI_LOGICAL2" Logical16;
    Integer2 "MPI_INTEGER2" I16;
    Real2 "MPI_REAL2" F16;
    Logical4 "MPI_LOGICAL4" Logical32;
    Integer4 "MPI_INTEGER4" I32;
    Real4 "MPI_REAL4" F32;
    Complex4 "MPI_COMPLEX4" ComplexF16;
    Logical8 "MPI_LOGICAL8" Logical64;
    Integer8 "MPI_INTEGER8" I64;
    Real8 "MPI_REAL8" F64;
    Complex8 "MPI_COMPLEX8" ComplexF32;
    Logical16 "MPI_LOGICAL16" Logical128;
    Integer16 "MPI_INTEGER16" I128;
    Real16 "MPI_REAL16" F128;
    Complex16 "MPI_COMPLEX16" ComplexF64;
    Complex32 "MPI_COMPLEX32" ComplexF128;
    CFloat16 "MPIX_C_FLOAT16" F16;
    Bfloat16 "MPIX_BFLOAT16" BF16;
    Lb "MPI_LB";
    Ub "MPI_UB";
}

impl Named {
    /// Its handle.
    #[inline(always)]
    pub const fn handle(self) -> Handle<Datatype> {
        Handle::from_index(self as u32)
    }

    /// The named type that a handle stands for, if any.
    #[inline(always)]
    pub fn of(handle: Handle<Datatype>) -> Option<Named> {
        Named::ALL.get(handle.index() as usize).copied()
    }

    /// Where its bytes lie.
    #[inline]
    pub const fn layout(self) -> Layout {
        match (self.primitive(), self) {
            (Some(primitive), _) => Layout::primitive(primitive),
            (None, Named::Lb) => Layout::lower_marker(),
            (None, _) => Layout::upper_marker(),
        }
    }

    /// The pair of a value and an index, for `MPI_MINLOC` and `MPI_MAXLOC`, if there is one.
    pub fn pair(value: Named, index: Named) -> Option<Named> {
        use Named::*;
        match (value, index) {
            (Float, Int) => Some(FloatInt),
            (Double, Int) => Some(DoubleInt),
            (Long, Int) => Some(LongInt),
            (Int, Int) => Some(TwoInt),
            (Short, Int) => Some(ShortInt),
            (LongDouble, Int) => Some(LongDoubleInt),
            (Real, Real) => Some(TwoReal),
            (DoublePrecision, DoublePrecision) => Some(TwoDoublePrecision),
            (Integer, Integer) => Some(TwoInteger),
            _ => None,
        }
    }

    /// Whether MPI 5.0 section 6.9.2 rules out an operation that the primitive has. `MPI_CHAR`
    /// counts as a C integer, as it does in MPICH.
    #[inline]
    pub(crate) fn forbids(self, operation: Operation) -> bool {
        use {Named::*, Operation::*};
        match self {
            Packed | Character => true,
            Integer | Integer1 | Integer2 | Integer4 | Integer8 | Integer16 => {
                matches!(operation, LogicalAnd | LogicalOr | LogicalXor)
            }
            _ => false,
        }
    }
}
