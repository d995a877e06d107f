#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod footprint;
mod label;
mod seal;
mod traffic;

pub use footprint::{Footprint, Hit, Regions};
pub use label::{Form, Kind, Label, Member};
pub use oxmpi_datatype as datatype;
pub use seal::Seal;
pub use traffic::Traffic;
