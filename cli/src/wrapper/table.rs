//! The wrappers' own flags: their spellings and their lines of help.

/// What to print instead of running the compiler.
#[derive(Clone, Copy)]
pub enum Query {
    Command,
    CompileCommand,
    LinkCommand,
    CompileFlags,
    LinkFlags,
    IncludeFolders,
    LibraryFolders,
    Libraries,
    Version,
    Help,
}

#[derive(Clone, Copy)]
pub enum Effect {
    Print(Query),
    Echo,
    StandardAbi,
    Tool,
    NoLibrary,
    /// MPICH has it and we do not, for this reason.
    Refused(&'static str),
}

pub struct Flag {
    /// One that ends in `=` has its value attached.
    pub spellings: &'static [&'static str],
    pub value: &'static str,
    pub effect: Effect,
    pub help: &'static str,
}

macro_rules! flags {
    ($($($spelling:literal)|+ $($value:ident)? => $effect:expr, $help:literal;)+) => {
        &[$(Flag {
            spellings: &[$($spelling),+],
            value: stringify!($($value)?),
            effect: $effect,
            help: $help,
        }),+]
    };
}

use Effect::*;
use Query::*;

/// The `showme` spellings are Open MPI's. Meson 1.0 knows no others.
pub const FLAGS: &[Flag] = flags! {
    "-show" | "-showme" | "--showme" => Print(Command), "print the command and run nothing";
    "-compile-info" | "-compile_info" => Print(CompileCommand), "print a command that compiles";
    "-link-info" | "-link_info" => Print(LinkCommand), "print a command that links";
    "-show-compile-info" | "-showme:compile" | "--showme:compile"
        => Print(CompileFlags), "print the flags added for compiling";
    "-show-link-info" | "-showme:link" | "--showme:link"
        => Print(LinkFlags), "print the flags added for linking";
    "-showme:incdirs" | "--showme:incdirs" => Print(IncludeFolders), "print the folders of headers";
    "-showme:libdirs" | "--showme:libdirs" => Print(LibraryFolders), "print the folder of libraries";
    "-showme:libs" | "--showme:libs" => Print(Libraries), "print the names of the libraries";
    "-showme:version" | "--showme:version" => Print(Version), "print oxmpi's version";
    "-echo" => Echo, "print the command on stderr, and run it";
    "-mpi-abi" | "-mpi_abi" => StandardAbi, "use the standard ABI of MPI 5.0";
    "-profile=" NAME => Tool, "link the PMPI tool libNAME before MPI";
    "-nativelinking" => NoLibrary, "link without MPI's libraries";
    "-static-mpi" => Refused("oxmpi has only shared libraries"), "";
    "-config=" NAME => Refused("name the compiler and its flags in OXMPI_CC, OXMPI_CXX or OXMPI_FC"), "";
    "-help" => Print(Help), "print this; --help is the compiler's";
};

/// The flag that `argument` is, and its value.
pub fn find(argument: &str) -> Option<(&'static Flag, &str)> {
    FLAGS.iter().find_map(|flag| {
        let values = flag.spellings.iter();
        let mut values = values.filter_map(|spelling| argument.strip_prefix(spelling));
        let value = values.find(|value| value.is_empty() || !flag.value.is_empty());
        value.map(|value| (flag, value))
    })
}
