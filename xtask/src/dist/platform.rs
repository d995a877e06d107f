//! Which machines can run a wheel's files, as a platform tag (PEP 600) without its processor.

use crate::portable::newest_glibc;

/// Those of the libraries that every manylinux machine has which a Rust or C build links.
const EVERYWHERE: [&str; 9] = [
    "ld-linux-aarch64.so.1",
    "ld-linux-x86-64.so.2",
    "libc.so.6",
    "libdl.so.2",
    "libgcc_s.so.1",
    "libm.so.6",
    "libpthread.so.0",
    "librt.so.1",
    "libutil.so.1",
];

/// `listing` is what [`needs_of`](crate::portable::needs_of) says of the files, and `is_ours`
/// whether the wheel holds a library. A plain `linux` tag promises nothing.
pub fn tag(listing: &str, is_ours: impl Fn(&str) -> bool) -> String {
    let mut needed = listing.lines().filter_map(|line| {
        let (_, name) = line.split_once("Shared library: [")?;
        name.strip_suffix(']')
    });
    let portable = needed.all(|name| EVERYWHERE.contains(&name) || is_ours(name));
    match newest_glibc(listing) {
        Some(minor) if portable => format!("manylinux_2_{minor}"),
        _ => "linux".into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tag_of(library: &str, versions: &[&str]) -> String {
        let mut listing = format!(" 0x01 (NEEDED)   Shared library: [{library}]\n");
        for version in versions {
            listing += &format!("  0x0060:   Name: {version}  Flags: none  Version: 2\n");
        }
        tag(&listing, |name| name == "libmpi.so.12")
    }

    #[test]
    fn the_newest_symbol_decides() {
        let versions = ["GLIBC_2.9", "GLIBC_2.34", "GLIBC_2.3.4", "GCC_4.2.0"];
        assert_eq!(tag_of("libc.so.6", &versions), "manylinux_2_34");
        assert_eq!(tag_of("libmpi.so.12", &["GLIBC_2.2.5"]), "manylinux_2_17");
    }

    #[test]
    fn an_unusual_need_withdraws_the_promise() {
        assert_eq!(tag_of("libgfortran.so.5", &["GLIBC_2.28"]), "linux");
        assert_eq!(tag_of("libc.so.6", &["GLIBC_PRIVATE"]), "linux");
    }
}
