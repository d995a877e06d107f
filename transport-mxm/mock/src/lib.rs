#![doc = include_str!("../README.md")]

mod codes;
mod context;
mod objects;
mod requests;
