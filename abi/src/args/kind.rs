//! The kinds of handle, and which runtime object each predefined handle names.

use oxmpi_rma::Window;
use oxmpi_runtime::ErrorClass;
use oxmpi_runtime::comm::Comm;
use oxmpi_runtime::datatype::{Datatype, Named};
use oxmpi_runtime::errhandler::Errhandler;
use oxmpi_runtime::group::Group;
use oxmpi_runtime::info::Info;
use oxmpi_runtime::layout::Operation;
use oxmpi_runtime::op::Op;
use oxmpi_runtime::session::Session;

use crate::{Abi, CHandle, Kind};

/// The kind of `MPI_Request`. The runtime keeps requests by index alone.
pub enum Requests {}

/// The kind of `MPI_Message`. Index 0 is `MPI_MESSAGE_NO_PROC`.
pub enum Messages {}

macro_rules! kinds {
    ($($alias:ident: $kind:ty, $name:literal, $class:ident, $tag:literal, $null:ident, $predefined:expr;)+) => {
        $(#[doc = concat!("An `", $name, "`.")]
        pub type $alias<A> = CHandle<A, $kind>;

        impl<A: Abi> Kind<A> for $kind {
            const NAME: &'static str = $name;
            const CLASS: ErrorClass = ErrorClass::$class;
            const TAG: u32 = $tag;
            const NULL: u32 = A::$null;
            const PREDEFINED: &'static [u32] = &$predefined;
        })+
    };
}

// Each tag is above every predefined value. MPICH's pair types share the datatypes' tag, but their
// low bits are among the predefined indexes, which no tagged handle has.
kinds! {
    CComm: Comm, "MPI_Comm", Comm, 0x8400_0000, COMM_NULL, [A::COMM_WORLD, A::COMM_SELF];
    CGroup: Group, "MPI_Group", Group, 0x8800_0000, GROUP_NULL, [A::GROUP_EMPTY];
    CDatatype: Datatype, "MPI_Datatype", Type, 0x8c00_0000, DATATYPE_NULL, datatypes::<A>();
    CErrhandler: Errhandler, "MPI_Errhandler", Errhandler, 0x9400_0000, ERRHANDLER_NULL,
        [A::ERRORS_ARE_FATAL, A::ERRORS_RETURN, A::ERRORS_ABORT];
    COp: Op, "MPI_Op", Op, 0x9800_0000, OP_NULL, operations::<A>();
    CInfo: Info, "MPI_Info", Info, 0x9c00_0000, INFO_NULL, [A::INFO_ENV];
    CRequest: Requests, "MPI_Request", Request, 0xac00_0000, REQUEST_NULL, [];
    CMessage: Messages, "MPI_Message", Request, 0xb000_0000, MESSAGE_NULL, [A::MESSAGE_NO_PROC];
    CSession: Session, "MPI_Session", Session, 0xb800_0000, SESSION_NULL, [];
    CWin: Window, "MPI_Win", Win, 0xa000_0000, WIN_NULL, [];
}

/// Defines a function that gives the value for each variant, in the order of their discriminants.
macro_rules! by_variant {
    ($function:ident, $enum:ident: $($variant:ident = $value:expr,)+) => {
        const fn $function<A: Abi>() -> [u32; $enum::ALL.len()] {
            let mut values = [0; $enum::ALL.len()];
            let mut index = 0;
            while index < values.len() {
                values[index] = match $enum::ALL[index] {
                    $($enum::$variant => $value,)+
                };
                index += 1;
            }
            values
        }
    };
}

by_variant! { operations, Operation:
    Sum = A::SUM, Prod = A::PROD, Min = A::MIN, Max = A::MAX,
    LogicalAnd = A::LAND, LogicalOr = A::LOR, LogicalXor = A::LXOR,
    BitAnd = A::BAND, BitOr = A::BOR, BitXor = A::BXOR,
    MinLoc = A::MINLOC, MaxLoc = A::MAXLOC, Replace = A::REPLACE, NoOp = A::NO_OP,
}

by_variant! { datatypes, Named:
    Aint = A::AINT,
    Count = A::COUNT,
    Offset = A::OFFSET,
    Packed = A::PACKED,
    Short = A::SHORT,
    Int = A::INT,
    Long = A::LONG,
    LongLongInt = A::LONG_LONG_INT,
    UnsignedShort = A::UNSIGNED_SHORT,
    Unsigned = A::UNSIGNED,
    UnsignedLong = A::UNSIGNED_LONG,
    UnsignedLongLong = A::UNSIGNED_LONG_LONG,
    Float = A::FLOAT,
    CComplex = A::C_COMPLEX,
    CxxFloatComplex = A::CXX_FLOAT_COMPLEX,
    Double = A::DOUBLE,
    CDoubleComplex = A::C_DOUBLE_COMPLEX,
    CxxDoubleComplex = A::CXX_DOUBLE_COMPLEX,
    Logical = A::LOGICAL,
    Integer = A::INTEGER,
    Real = A::REAL,
    Complex = A::COMPLEX,
    DoublePrecision = A::DOUBLE_PRECISION,
    DoubleComplex = A::DOUBLE_COMPLEX,
    Character = A::CHARACTER,
    LongDouble = A::LONG_DOUBLE,
    CLongDoubleComplex = A::C_LONG_DOUBLE_COMPLEX,
    CxxLongDoubleComplex = A::CXX_LONG_DOUBLE_COMPLEX,
    FloatInt = A::FLOAT_INT,
    DoubleInt = A::DOUBLE_INT,
    LongInt = A::LONG_INT,
    TwoInt = A::TWO_INT,
    ShortInt = A::SHORT_INT,
    LongDoubleInt = A::LONG_DOUBLE_INT,
    TwoReal = A::TWO_REAL,
    TwoDoublePrecision = A::TWO_DOUBLE_PRECISION,
    TwoInteger = A::TWO_INTEGER,
    CBool = A::C_BOOL,
    CxxBool = A::CXX_BOOL,
    Wchar = A::WCHAR,
    Int8 = A::INT8_T,
    Uint8 = A::UINT8_T,
    Char = A::CHAR,
    SignedChar = A::SIGNED_CHAR,
    UnsignedChar = A::UNSIGNED_CHAR,
    Byte = A::BYTE,
    Int16 = A::INT16_T,
    Uint16 = A::UINT16_T,
    Int32 = A::INT32_T,
    Uint32 = A::UINT32_T,
    Int64 = A::INT64_T,
    Uint64 = A::UINT64_T,
    Logical1 = A::LOGICAL1,
    Integer1 = A::INTEGER1,
    Logical2 = A::LOGICAL2,
    Integer2 = A::INTEGER2,
    Real2 = A::REAL2,
    Logical4 = A::LOGICAL4,
    Integer4 = A::INTEGER4,
    Real4 = A::REAL4,
    Complex4 = A::COMPLEX4,
    Logical8 = A::LOGICAL8,
    Integer8 = A::INTEGER8,
    Real8 = A::REAL8,
    Complex8 = A::COMPLEX8,
    Logical16 = A::LOGICAL16,
    Integer16 = A::INTEGER16,
    Real16 = A::REAL16,
    Complex16 = A::COMPLEX16,
    Complex32 = A::COMPLEX32,
    CFloat16 = or_null::<A>(A::X_C_FLOAT16),
    Bfloat16 = or_null::<A>(A::X_BFLOAT16),
    Lb = or_null::<A>(A::LB),
    Ub = or_null::<A>(A::UB),
}

const fn or_null<A: Abi>(datatype: Option<u32>) -> u32 {
    match datatype {
        Some(value) => value,
        None => A::DATATYPE_NULL,
    }
}

#[cfg(test)]
mod tests {
    use oxmpi_abi_table::{Flavor, Value, c_name, constants};
    use oxmpi_runtime::Object;
    use oxmpi_runtime::handle::INDEX_LIMIT;

    use super::*;
    use crate::{Mpich, Standard};

    fn round_trip<A: Abi, K: Kind<A>>(predefined: u32) {
        assert_eq!(K::PREDEFINED.len(), predefined as usize, "{}", K::NAME);
        for index in (0..1000).chain([INDEX_LIMIT - 1]) {
            let handle = CHandle::<A, K>::from_index(index);
            assert!(handle.is_null() && index < predefined || handle.index().unwrap() == index);
        }
        for value in [
            0,
            1,
            -1,
            K::NULL as i32,
            (K::TAG ^ INDEX_LIMIT | 100) as i32,
        ] {
            let error = CHandle::<A, K>::from_int(value).index().unwrap_err();
            assert_eq!(error.class(), K::CLASS);
        }
    }

    fn check<A: Abi>(flavor: Flavor) {
        round_trip::<A, Comm>(<Comm as Object>::PREDEFINED);
        round_trip::<A, Group>(<Group as Object>::PREDEFINED);
        round_trip::<A, Datatype>(<Datatype as Object>::PREDEFINED);
        round_trip::<A, Errhandler>(<Errhandler as Object>::PREDEFINED);
        round_trip::<A, Op>(<Op as Object>::PREDEFINED);
        round_trip::<A, Info>(<Info as Object>::PREDEFINED);
        round_trip::<A, Session>(0);
        round_trip::<A, Window>(0);
        round_trip::<A, Requests>(0);
        round_trip::<A, Messages>(1);

        let constants = constants();
        for named in Named::ALL {
            let constant = constants.iter().find(|c| c_name(c.name) == named.name());
            if let Value::Number(value) = constant.unwrap().value(flavor) {
                let handle = CDatatype::<A>::from_int(value as i32).handle();
                assert_eq!(handle.unwrap(), named.handle(), "{named:?}");
            }
        }
    }

    #[test]
    fn handles_decode_to_their_objects_and_nothing_else_does() {
        check::<Mpich>(Flavor::Mpich);
        check::<Standard>(Flavor::Standard);
    }
}
