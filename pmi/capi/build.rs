//! Gives the library the name that programs look for at run time.

fn main() {
    println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,libpmi.so.0");
}
