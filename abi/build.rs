//! Generates the constants, the error classes and the callback types from the table of the API.

use std::{env, fs, io, path::PathBuf};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    fs::write(out.join("constants.rs"), oxmpi_abi_table::rust_constants())?;
    fs::write(out.join("classes.rs"), oxmpi_abi_table::rust_classes())?;
    fs::write(out.join("callbacks.rs"), oxmpi_abi_table::rust_callbacks())
}
