//! The programs of an installation, as users run them.

mod build_systems;
#[path = "../../../abi/tests/common/mod.rs"]
mod common;
mod reference;
mod reports;
mod sandbox;
mod swap;
