//! Generates the procedures, names the library, and makes it need the libmpi beside it.

use std::{env, fs, io, path::PathBuf};

use oxmpi_abi_table::{fortran, rust_constants};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    fs::write(out.join("procedures.rs"), fortran::library())?;
    fs::write(out.join("constants.rs"), rust_constants())?;

    // Cargo cannot link one shared library to another, so link to an empty one with the same name.
    let (source, stand_in) = (out.join("empty.c"), out.join("libmpi.so.12"));
    fs::write(&source, "typedef int nothing;\n")?;
    let mut compiler = cc::Build::new().get_compiler().to_command();
    compiler.args(["-shared", "-Wl,-soname,libmpi.so.12", "-o"]);
    if !compiler.arg(&stand_in).arg(source).status()?.success() {
        return Err(io::Error::other(format!("{compiler:?} failed")));
    }
    for argument in [
        "-Wl,-soname,libmpifort.so.12,--enable-new-dtags,-rpath,$ORIGIN,--no-as-needed",
        &stand_in.to_string_lossy(),
    ] {
        println!("cargo::rustc-link-arg-cdylib={argument}");
    }
    Ok(())
}
