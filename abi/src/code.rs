//! Error codes as the integers of each ABI.
//!
//! A code that a call returns has its class in the low bits, and above them the number under which
//! its message is kept. Users' classes and codes come after `MPI_ERR_LASTCODE`.

use std::ffi::c_int;

use oxmpi_runtime::errhandler::{self, Code};
use oxmpi_runtime::{Error, ErrorClass, Result, error};

use crate::Abi;

const CLASS_BITS: u32 = 7;

macro_rules! classes {
    ($($class:ident = $constant:ident,)+) => {
        /// The value of a class.
        pub fn class_value<A: Abi>(class: ErrorClass) -> c_int {
            match class {
                $(ErrorClass::$class => A::$constant,)+
            }
        }

        const CLASSES: &[ErrorClass] = &[$(ErrorClass::$class),+];
    };
}

include!(concat!(env!("OUT_DIR"), "/classes.rs"));

/// The integer that stands for `code`.
pub fn encode_code<A: Abi>(code: Code) -> c_int {
    match code {
        Code::Success => A::SUCCESS,
        Code::Class(class) => class_value::<A>(class),
        Code::Raised(class, number) => class_value::<A>(class) | (number << CLASS_BITS) as c_int,
        Code::Last => A::ERR_LASTCODE,
        Code::User(number) => A::ERR_LASTCODE + 1 + number as c_int,
    }
}

/// The code that `raw` stands for.
pub fn decode_code<A: Abi>(raw: c_int) -> Result<Code> {
    let low = raw & ((1 << CLASS_BITS) - 1);
    let class = CLASSES
        .iter()
        .find(|class| class_value::<A>(**class) == low);
    let code = match class {
        _ if raw == A::SUCCESS => Some(Code::Success),
        _ if raw == A::ERR_LASTCODE => Some(Code::Last),
        _ if raw > A::ERR_LASTCODE => Some(Code::User((raw - A::ERR_LASTCODE - 1) as u32)),
        Some(class) if raw == low => Some(Code::Class(*class)),
        Some(class) if raw > 0 => Some(Code::Raised(*class, raw as u32 >> CLASS_BITS)),
        _ => None,
    };
    code.filter(|code| code.class().is_some())
        .ok_or_else(|| error!(Arg, "{raw} is not an error code"))
}

/// A code for `error` whose string names `call`, for the `MPI_ERROR` of a status.
pub fn error_code<A: Abi>(call: &str, error: &Error) -> c_int {
    let message = errhandler::describe(call, error);
    code_of::<A>(error.class(), error.callback_code(), &message)
}

pub(crate) fn code_of<A: Abi>(class: ErrorClass, users: Option<c_int>, message: &str) -> c_int {
    match class {
        // Programs compare a result with these two directly.
        ErrorClass::InStatus | ErrorClass::Pending => class_value::<A>(class),
        _ => users.unwrap_or_else(|| {
            let numbers = A::ERR_LASTCODE as u32 >> CLASS_BITS;
            encode_code::<A>(Code::remember(class, message, numbers))
        }),
    }
}

/// The value of the attribute `MPI_LASTUSEDCODE`.
pub fn last_used_code<A: Abi>() -> c_int {
    encode_code::<A>(Code::last_class())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Mpich, Standard};

    fn round_trip<A: Abi>() {
        for &class in CLASSES.iter().cycle().take(1000) {
            let value = class_value::<A>(class);
            assert_eq!(decode_code::<A>(value).unwrap(), Code::Class(class));
            let raised = code_of::<A>(class, None, "why");
            assert!(0 < raised && raised < A::ERR_LASTCODE);
            let code = decode_code::<A>(raised).unwrap();
            assert_eq!(code.class(), Some(Code::Class(class)));
            assert!(raised == value || code.string() == b"why");
        }
        for raw in [-1, c_int::MIN, 126, c_int::MAX] {
            assert_eq!(decode_code::<A>(raw).unwrap_err().class(), ErrorClass::Arg);
        }
    }

    #[test]
    fn codes_keep_their_class_and_message() {
        round_trip::<Mpich>();
        round_trip::<Standard>();
    }
}
