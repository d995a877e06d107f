//! The machine elements of which every datatype is made.

/// How the bytes of a scalar turn into external32.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Encoding {
    /// Big-endian, and extended with zeros if the external form is narrower.
    Plain,
    /// Big-endian, and extended with its sign.
    Signed,
    /// C's `long double`, as big-endian binary128.
    LongDouble,
}

/// What a primitive is made of.
#[derive(Clone, Copy)]
pub(crate) enum Form {
    Scalar {
        size: usize,
        external: usize,
        encoding: Encoding,
    },
    Complex(Primitive),
    Pair(Primitive, Primitive),
}

const fn plain(size: usize) -> Form {
    narrowed(size, size, Encoding::Plain)
}

const fn narrowed(size: usize, external: usize, encoding: Encoding) -> Form {
    Form::Scalar {
        size,
        external,
        encoding,
    }
}

macro_rules! primitives {
    ($($name:ident $doc:literal $form:expr;)*) => {
        /// A kind of machine element.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[repr(u8)]
        pub enum Primitive {
            $(#[doc = $doc] $name,)*
        }

        impl Primitive {
            /// Every kind, in the order of the discriminants.
            pub const ALL: &[Primitive] = &[$(Primitive::$name),*];

            pub(crate) const fn form(self) -> Form {
                use Primitive::*;
                match self {
                    $($name => $form,)*
                }
            }
        }
    };
}

primitives! {
    Byte "An uninterpreted byte." plain(1);
    Char "C's `char`, whose sign depends on the platform." plain(1);
    WChar "C's `wchar_t`." narrowed(4, 2, Encoding::Plain);
    Bool "C's `_Bool`." plain(1);
    I8 "A signed 8-bit integer." plain(1);
    I16 "A signed 16-bit integer." plain(2);
    I32 "A signed 32-bit integer." plain(4);
    I64 "A signed 64-bit integer." plain(8);
    I128 "A signed 128-bit integer." plain(16);
    U8 "An unsigned 8-bit integer." plain(1);
    U16 "An unsigned 16-bit integer." plain(2);
    U32 "An unsigned 32-bit integer." plain(4);
    U64 "An unsigned 64-bit integer." plain(8);
    U128 "An unsigned 128-bit integer." plain(16);
    Long "C's `long`: 64 bits, but 32 in external32." narrowed(8, 4, Encoding::Signed);
    UnsignedLong "C's `unsigned long`: 64 bits, but 32 in external32." narrowed(8, 4, Encoding::Plain);
    F16 "IEEE binary16." plain(2);
    BF16 "bfloat16: the upper half of a binary32." plain(2);
    F32 "IEEE binary32." plain(4);
    F64 "IEEE binary64." plain(8);
    LongDouble "C's `long double`: x87 on x86-64, binary128 on aarch64." narrowed(16, 16, Encoding::LongDouble);
    F128 "IEEE binary128." plain(16);
    ComplexF16 "A complex number of two binary16." Form::Complex(F16);
    ComplexF32 "A complex number of two binary32." Form::Complex(F32);
    ComplexF64 "A complex number of two binary64." Form::Complex(F64);
    ComplexLongDouble "A complex number of two `long double`." Form::Complex(LongDouble);
    ComplexF128 "A complex number of two binary128." Form::Complex(F128);
    Logical8 "A Fortran `LOGICAL` of 8 bits." plain(1);
    Logical16 "A Fortran `LOGICAL` of 16 bits." plain(2);
    Logical32 "A Fortran `LOGICAL` of 32 bits." plain(4);
    Logical64 "A Fortran `LOGICAL` of 64 bits." plain(8);
    Logical128 "A Fortran `LOGICAL` of 128 bits." plain(16);
    FloatInt "A `float` value and an `int` index." Form::Pair(F32, I32);
    DoubleInt "A `double` value and an `int` index." Form::Pair(F64, I32);
    LongInt "A `long` value and an `int` index." Form::Pair(Long, I32);
    TwoInt "An `int` value and an `int` index." Form::Pair(I32, I32);
    ShortInt "A `short` value and an `int` index." Form::Pair(I16, I32);
    LongDoubleInt "A `long double` value and an `int` index." Form::Pair(LongDouble, I32);
    TwoFloat "A binary32 value and a binary32 index." Form::Pair(F32, F32);
    TwoDouble "A binary64 value and a binary64 index." Form::Pair(F64, F64);
}

impl Primitive {
    /// Its bytes of data, without the padding of a pair.
    pub const fn size(self) -> usize {
        match self.form() {
            Form::Scalar { size, .. } => size,
            Form::Complex(part) => 2 * part.size(),
            Form::Pair(value, index) => value.size() + index.size(),
        }
    }

    /// The bytes that it takes in an array, padding included. Always a power of two.
    pub const fn stride(self) -> usize {
        self.size().next_power_of_two()
    }

    /// Its alignment in a C struct.
    pub const fn alignment(self) -> usize {
        match self.form() {
            Form::Scalar { size, .. } => size,
            Form::Complex(_) | Form::Pair(..) => self.stride() / 2,
        }
    }

    /// Its bytes in external32.
    pub const fn external_size(self) -> usize {
        match self.form() {
            Form::Scalar { external, .. } => external,
            Form::Complex(part) => 2 * part.external_size(),
            Form::Pair(value, index) => value.external_size() + index.external_size(),
        }
    }

    /// The value and the index of a pair. The index lies at half the pair's stride.
    pub const fn pair(self) -> Option<(Primitive, Primitive)> {
        match self.form() {
            Form::Pair(value, index) => Some((value, index)),
            _ => None,
        }
    }
}
