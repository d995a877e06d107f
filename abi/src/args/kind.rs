//! The kinds of handle, and which runtime object each predefined handle names.

use oxmpi_rma::Window;
use oxmpi_runtime::ErrorClass;
use oxmpi_runtime::comm::Comm;
use oxmpi_runtime::datatype::{Datatype, Named};
use oxmpi_runtime::errhandler::Errhandler;
use oxmpi_runtime::group::Group;
use oxmpi_runtime::info::Info;
use oxmpi_runtime::layout::Operation;
use oxmpi_runtime::op::{self, Op};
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

/// The value of each predefined operation, by index.
const fn operations<A: Abi>() -> [u32; Operation::ALL.len()] {
    let (mut values, mut index) = ([0; _], 0);
    while index < values.len() {
        values[index] = value_named::<A>(op::name(Operation::ALL[index]), A::OP_NULL);
        index += 1;
    }
    values
}

/// The value of each named datatype, by index.
const fn datatypes<A: Abi>() -> [u32; Named::ALL.len()] {
    let (mut values, mut index) = ([0; _], 0);
    while index < values.len() {
        values[index] = value_named::<A>(Named::ALL[index].name(), A::DATATYPE_NULL);
        index += 1;
    }
    values
}

/// The value of the handle with this name in C, or `null` if the ABI lacks it.
const fn value_named<A: Abi>(name: &str, null: u32) -> u32 {
    let mut handles = A::HANDLES;
    while let [(other, value), rest @ ..] = handles {
        // Strings have no `==` in a constant, and the names are all in capitals.
        if other.eq_ignore_ascii_case(name) {
            return *value;
        }
        handles = rest;
    }
    null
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

        assert!(!<Op as Kind<A>>::PREDEFINED.contains(&A::OP_NULL));
        let sum = COp::<A>::from_int(A::SUM as i32).handle();
        assert_eq!(sum.unwrap(), Op::handle(Operation::Sum));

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
