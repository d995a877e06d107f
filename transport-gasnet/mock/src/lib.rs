#![doc = include_str!("../README.md")]

mod api;
mod node;
