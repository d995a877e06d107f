#![doc = include_str!("../README.md")]

#[allow(non_snake_case, unused_unsafe, clippy::all, clippy::restriction)]
mod exports {
    include!(concat!(env!("OUT_DIR"), "/exports.rs"));
}
