//! Generates the exported functions and names the library.

use std::{env, fs, io, path::PathBuf};

use oxmpi_abi_table::{Flavor, exports};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,libmpi.so.12");
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    fs::write(out.join("exports.rs"), exports(Flavor::Mpich))
}
