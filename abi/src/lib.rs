#![doc = include_str!("../README.md")]
// Each implementation has the parameters of its C function, however many those are.
#![allow(clippy::too_many_arguments)]

mod abi;
mod args;
mod callback;
pub mod calls;
mod code;
mod enter;
mod hook;
pub mod sentinel;
mod tools;

pub use abi::*;
pub use args::*;
pub use callback::*;
pub use code::*;
pub use enter::{Context, abort_on_panic, enter, enter_signal_safe};
pub use hook::enter_hook;
pub use oxmpi_runtime::call::Call;
pub use sentinel::Sentinel;
pub use tools::enter_tools;

/// What bodies need: `use crate::prelude::*`.
pub mod prelude {
    pub use std::ffi::{c_char, c_int, c_void};

    pub use oxmpi_io::File;
    pub use oxmpi_rma::Window;
    pub use oxmpi_runtime::{Error, ErrorClass, Handle, Object, Result, ensure, error};
    pub use oxmpi_runtime::{comm::Comm, datatype::Datatype, errhandler::Errhandler, group::Group};
    pub use oxmpi_runtime::{info::Info, request::Request, session::Session};

    pub use crate::{abi::*, args::*, callback::*, code::*};
}
