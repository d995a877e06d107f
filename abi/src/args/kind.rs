//! The kinds of handle, and which runtime object each predefined handle names.

use oxmpi_runtime::ErrorClass;
use oxmpi_runtime::comm::Comm;
use oxmpi_runtime::datatype::Datatype;
use oxmpi_runtime::errhandler::Errhandler;
use oxmpi_runtime::group::Group;
use oxmpi_runtime::info::Info;
use oxmpi_runtime::layout::Operation;
use oxmpi_runtime::op::Op;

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
    CDatatype: Datatype, "MPI_Datatype", Type, 0x8c00_0000, DATATYPE_NULL, [];
    CErrhandler: Errhandler, "MPI_Errhandler", Errhandler, 0x9400_0000, ERRHANDLER_NULL,
        [A::ERRORS_ARE_FATAL, A::ERRORS_RETURN, A::ERRORS_ABORT];
    COp: Op, "MPI_Op", Op, 0x9800_0000, OP_NULL, operations::<A>();
    CInfo: Info, "MPI_Info", Info, 0x9c00_0000, INFO_NULL, [A::INFO_ENV];
    CRequest: Requests, "MPI_Request", Request, 0xac00_0000, REQUEST_NULL, [];
    CMessage: Messages, "MPI_Message", Request, 0xb000_0000, MESSAGE_NULL, [A::MESSAGE_NO_PROC];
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
