#![doc = include_str!("../README.md")]

mod symbols;

#[allow(non_snake_case, unused_unsafe, clippy::all, clippy::restriction)]
mod exports {
    include!(concat!(env!("OUT_DIR"), "/exports.rs"));
}
