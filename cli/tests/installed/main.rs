//! The programs of an installation, as users run them.

mod build_systems;
mod reference;
mod reports;
mod sandbox;
mod swap;
