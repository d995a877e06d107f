#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod footprint;
mod label;
mod traffic;
mod type_hash;

pub use footprint::{Footprint, Hit, Regions};
pub use label::{Form, Kind, Label, Member};
pub use oxmpi_datatype as datatype;
pub use traffic::Traffic;
pub use type_hash::TypeHash;
