//! Generates the exported functions, and the library that has the linker export them.

use std::collections::BTreeSet;
use std::{env, fs, io, path::PathBuf};

use oxmpi_abi_table::{Flavor, embedded_exports};

const WANTS: &str = "oxmpi_wants";

/// C that refers to every name in the Rust `source` that could be one of its symbols. The references
/// are weak, so a name that is none does no harm.
fn references(source: &str) -> String {
    let words = source.split(|c: char| !c.is_alphanumeric() && c != '_');
    let names = words.filter(|word| word.starts_with("MPI") || word.starts_with("PMPI"));
    let reference = |name| {
        format!("extern char {name} __attribute__((weak));\nchar *wants_{name} = &{name};\n")
    };
    BTreeSet::from_iter(names)
        .into_iter()
        .map(reference)
        .collect()
}

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let exports = embedded_exports(Flavor::Mpich);
    fs::write(out.join("exports.rs"), &exports)?;
    fs::write(
        out.join("wants.c"),
        references(&(exports + include_str!("src/symbols.rs"))),
    )?;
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
