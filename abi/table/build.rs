//! Lists the chapters under `api/` and `hooks/`, so that adding one needs no central edit.

use std::{env, fmt::Write, fs, io, path::Path};

fn main() -> io::Result<()> {
    list_chapters("api")?;
    list_chapters("hooks")
}

fn list_chapters(folder: &str) -> io::Result<()> {
    println!("cargo::rerun-if-changed={folder}");
    let mut chapters = Vec::new();
    for entry in fs::read_dir(folder)? {
        let name = entry?.file_name();
        if let Some(chapter) = name.to_string_lossy().strip_suffix(".txt") {
            chapters.push(chapter.to_owned());
        }
    }
    chapters.sort();

    let mut list = String::from("&[\n");
    for chapter in chapters {
        let path = format!(r#"concat!(env!("CARGO_MANIFEST_DIR"), "/{folder}/{chapter}.txt")"#);
        let _ = writeln!(list, "({chapter:?}, include_str!({path})),");
    }
    list.push(']');
    let out = env::var_os("OUT_DIR").expect("cargo sets OUT_DIR");
    fs::write(Path::new(&out).join(format!("{folder}.rs")), list)
}
