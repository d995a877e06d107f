//! Generates the exported functions, and the library that has the linker export them.

use std::{env, fs, io, path::PathBuf};

use oxmpi_abi_table::{Flavor, c_name, embedded_exports, functions};

const WANTS: &str = "oxmpi_wants";

/// C that refers to each symbol, and defines none that anything uses.
fn references() -> String {
    let functions = functions(Flavor::Mpich);
    let functions = functions.iter().map(|function| c_name(&function.name));
    let words = include_str!("src/symbols.rs").split(|c: char| !c.is_alphanumeric() && c != '_');
    let others = words.filter(|word| word.starts_with("MPI_") || word.starts_with("MPIR_"));
    let names = functions.flat_map(|name| [format!("P{name}"), name]);
    let reference = |(index, name)| {
        format!("extern char {name} __attribute__((weak));\nchar *wanted_{index} = &{name};\n")
    };
    let names = names.chain(others.map(Into::into));
    names.enumerate().map(reference).collect()
}

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    fs::write(out.join("exports.rs"), embedded_exports(Flavor::Mpich))?;
    fs::write(out.join("wants.c"), references())?;
    let mut compiler = cc::Build::new().get_compiler().to_command();
    compiler.args(["-shared", "-nostdlib", "-o"]);
    compiler.args([out.join(format!("lib{WANTS}.so")), out.join("wants.c")]);
    if !compiler.status()?.success() {
        return Err(io::Error::other(format!("{compiler:?} failed")));
    }
    println!("cargo::rustc-link-search=native={}", out.display());
    println!("cargo::rustc-link-lib=dylib={WANTS}");
    Ok(())
}
