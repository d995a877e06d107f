//! Gives the library's functions and data their symbols.

#[cfg(target_arch = "x86_64")]
macro_rules! jump {
    () => {
        "jmp {}"
    };
}

#[cfg(target_arch = "aarch64")]
macro_rules! jump {
    () => {
        "b {}"
    };
}

/// Exports `body` under each name. Stable Rust cannot export an alias, so each is one jump, which
/// leaves the arguments in place and compiles quickly.
macro_rules! export {
    ($body:path: [$($name:literal),+]) => {
        $(const _: () = {
            #[unsafe(naked)]
            #[unsafe(export_name = $name)]
            unsafe extern "C" fn alias() {
                std::arch::naked_asm!(jump!(), sym $body)
            }
        };)+
    };
}

/// Defines a function that gives the addresses by which the program knows some of our symbols.
macro_rules! addresses {
    ($function:ident: $($name:ident)+) => {
        pub fn $function() -> Vec<*mut c_void> {
            unsafe extern "C" {
                $(fn $name();)+
            }
            vec![$($name as *mut c_void),+]
        }
    };
}

/// Exports a constant of `mpi_f08` that is a handle.
macro_rules! handle {
    ($name:literal = $value:literal) => {
        const _: () = {
            #[unsafe(export_name = $name)]
            static HANDLE: c_int = $value;
        };
    };
}

/// Exports what gfortran needs of a type of so many `INTEGER`s, to keep one in a `CLASS(*)`.
macro_rules! derived_type {
    ($number:literal, $ints:expr, $table:literal $default:literal $copy:literal) => {
        const _: () = {
            #[unsafe(export_name = $default)]
            static DEFAULT: [c_int; $ints] = [0; $ints];

            #[unsafe(export_name = $copy)]
            unsafe extern "C" fn copy(from: *const c_int, to: *mut c_int) {
                to.copy_from(from, $ints)
            }

            #[unsafe(export_name = $table)]
            static TABLE: support::TypeTable = support::TypeTable::new($number, &DEFAULT, copy);
        };
    };
}
