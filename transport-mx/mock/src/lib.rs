#![doc = include_str!("../README.md")]

mod endpoint;
mod library;
