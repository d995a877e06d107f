//! Finding a second MPI library in this process, which would have a world of its own.
//!
//! C libraries are known by their files' names. Rust programs export nothing, so they carry marks.

use std::os::unix::ffi::OsStrExt;

use oxmpi_sys::loaded::{self, Object};

pub use oxmpi_sys::loaded::Mark;

/// Marks a program or library that has the Rust API.
pub const RUST_API: Mark = Mark::new(b"oxmpi-rust\0\0");

/// Marks a Rust program that also defines MPICH's symbols, which then hide those of `libmpi.so.12`.
pub const C_API: Mark = Mark::new(b"oxmpi-c-api\0");

#[derive(Clone, Copy, PartialEq, Eq)]
enum Interface {
    Rust,
    RustAndMpich,
    Mpich,
    Standard,
    /// Such as Open MPI's.
    Foreign,
}

fn interface(object: &Object) -> Option<Interface> {
    if object.has_mark(&RUST_API) {
        // Only the main program's symbols take precedence over those of libmpi.
        let hides_libmpi = object.has_mark(&C_API) && object.path().is_none();
        return Some(match hides_libmpi {
            true => Interface::RustAndMpich,
            false => Interface::Rust,
        });
    }
    let name = object.path()?.file_name()?.as_bytes();
    let is = |stem: &str| name.starts_with(stem.as_bytes());
    if name == b"libmpi.so" || is("libmpi.so.12") || is("libmpich.so") {
        Some(Interface::Mpich)
    } else if is("libmpi_abi.so") {
        Some(Interface::Standard)
    } else {
        is("libmpi.so.").then_some(Interface::Foreign)
    }
}

/// What to do about `other`, if it cannot be beside `own`.
fn advice(own: Option<Interface>, other: Interface) -> Option<&'static str> {
    use Interface::*;
    Some(match (own, other) {
        (Some(RustAndMpich), Mpich) => return None,
        (Some(Rust), Mpich) | (Some(Mpich) | None, Rust) => {
            "to share one, give the oxmpi crate its feature \"c-api\" in the program"
        }
        (Some(Mpich) | None, RustAndMpich) => {
            "the program's C API is not exported, so link it with -C link-arg=-rdynamic"
        }
        (Some(Rust | RustAndMpich), Rust | RustAndMpich) => "link all Rust code into one of them",
        (Some(Rust | RustAndMpich), _) | (_, Rust | RustAndMpich) => {
            "build the C code against libmpi.so.12, and give the oxmpi crate its feature \"c-api\""
        }
        (Some(Mpich), Standard) | (Some(Standard), Mpich) => {
            "build all of the program against the same one"
        }
        // A tool or a translator may take the name of the library that it wraps.
        _ => return None,
    })
}

/// Describes the conflict, if this process has a second MPI library.
#[cold]
pub fn find() -> Option<String> {
    let objects = loaded::objects();
    let own = objects.iter().find(|object| object.holds_this_code())?;
    let name = |object: &Object| match object.path() {
        Some(path) => path.display().to_string(),
        None => "the program itself".to_owned(),
    };
    let mut others = objects.iter().filter(|object| !object.holds_this_code());
    others.find_map(|other| {
        let advice = advice(interface(own), interface(other)?)?;
        Some(format!(
            "this process has two MPI libraries, in {} and in {}, and each would have its own world; {advice}",
            name(own),
            name(other),
        ))
    })
}
