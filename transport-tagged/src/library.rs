//! Loads a vendor's library at run time.

use std::error::Error;

use oxmpi_transport::Fault;

/// A shared library, which is unloaded when this is dropped.
pub struct Library {
    file: String,
    handle: libloading::Library,
}

impl Library {
    /// Loads `chosen` if the user gave one, and else the first of `usual` that loads. Each is a path
    /// or a name for the dynamic linker. The error names every file looked for.
    ///
    /// # Safety
    /// The library's initialisers run, so the files must be that vendor's library.
    pub unsafe fn open(chosen: Option<&str>, usual: &[&str]) -> Result<Self, Fault> {
        let mut failures = Vec::new();
        for file in chosen.as_ref().map_or(usual, std::slice::from_ref) {
            // SAFETY: the caller guarantees the file.
            match unsafe { libloading::Library::new(file) } {
                Ok(handle) => {
                    let file = file.to_string();
                    return Ok(Self { file, handle });
                }
                Err(error) => {
                    let cause = error.source().unwrap_or(&error).to_string();
                    let cause = cause.strip_prefix(&format!("{file}: ")).unwrap_or(&cause);
                    failures.push(format!("cannot load {file}: {cause}"));
                }
            }
        }
        Err(failures.join("; ").into())
    }

    /// The address of a function or a variable, as the pointer type `T`.
    ///
    /// # Safety
    /// `T` must be right for the symbol, and must not be used once this library is dropped.
    pub unsafe fn symbol<T: Copy>(&self, name: &str) -> Result<T, Fault> {
        // SAFETY: the caller guarantees the type.
        match unsafe { self.handle.get::<T>(name.as_bytes()) } {
            Ok(symbol) => Ok(*symbol),
            Err(_) => Err(format!("{} has no symbol {name}", self.file).into()),
        }
    }
}

/// A function's name, and the sizes of its result and then its parameters.
pub type Shape = (&'static str, &'static [usize]);

/// Declares a table of a library's functions. `load` fills it from a [`Library`], which it then
/// keeps as `library`, and `SHAPES` is for [`Declarations`](crate::Declarations).
///
/// ```
/// use oxmpi_transport_tagged::{Library, functions};
///
/// functions! {
///     struct Maths {
///         fn cos(angle: f64) -> f64;
///     }
/// }
///
/// // SAFETY: this is the C library's own function, rightly declared.
/// unsafe {
///     let maths = Maths::load(Library::open(None, &["libm.so.6"])?)?;
///     assert_eq!((maths.cos)(0.0), 1.0);
/// }
/// # Ok::<(), oxmpi_transport::Fault>(())
/// ```
#[macro_export]
macro_rules! functions {
    ($(#[$about:meta])* $visibility:vis struct $table:ident {
        $(fn $name:ident($($parameter:ident: $type:ty),* $(,)?) $(-> $result:ty)?;)+
    }) => {
        $(#[$about])*
        $visibility struct $table {
            $(pub $name: unsafe extern "C" fn($($parameter: $type),*) $(-> $result)?,)+
            #[allow(dead_code)]
            pub library: $crate::Library,
        }

        impl $table {
            #[allow(dead_code)]
            pub const SHAPES: &[$crate::Shape] = &[$(
                (stringify!($name), &[size_of::<($($result,)?)>() $(, size_of::<$type>())*]),
            )+];

            /// # Safety
            /// The functions must be declared as the library defines them.
            pub unsafe fn load(library: $crate::Library) -> Result<Self, ::oxmpi_transport::Fault> {
                Ok(Self {
                    // SAFETY: the caller guarantees the types, and the table keeps the library.
                    $($name: unsafe { library.symbol(stringify!($name))? },)+
                    library,
                })
            }
        }
    };
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_missing_is_named() {
        // SAFETY: the only file that exists is the C library's, and no symbol is used.
        unsafe {
            let error = Library::open(None, &["libnone.so.1", "libnone.so"]).err();
            let cause = "cannot open shared object file: No such file or directory";
            assert_eq!(
                error.unwrap().to_string(),
                format!("cannot load libnone.so.1: {cause}; cannot load libnone.so: {cause}")
            );
            assert!(Library::open(Some("libnone.so"), &["libm.so.6"]).is_err());
            let library = Library::open(None, &["libnone.so", "libm.so.6"]).unwrap();
            let error = library.symbol::<*const u8>("none").unwrap_err();
            assert_eq!(error.to_string(), "libm.so.6 has no symbol none");
        }
    }
}
