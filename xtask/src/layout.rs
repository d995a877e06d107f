//! What an installation holds. Every way of installing starts from this one list.

use oxmpi_abi_table::{Flavor, fortran, header};

use Content::*;

/// Where a file of an installation comes from. None may hold the installation's own path.
pub enum Content {
    /// A program or library: its package, and cargo's name for the file.
    Built(&'static str, &'static str),
    /// A file of the checkout.
    Source(&'static str),
    /// What this function returns.
    Generated(fn() -> String),
    /// A folder that a program earlier in the list fills, when run with these arguments and its path.
    Written(&'static str, &'static [&'static str]),
    /// Another name for a file of the same folder.
    Link(&'static str),
}

/// The wrappers are copies, because each resolves links before it picks its language by its name.
const WRAPPER: Content = Built("oxmpi-commands", "mpicc");

/// Each path from the installation's root, and its content.
#[rustfmt::skip]
pub const LAYOUT: &[(&str, Content)] = &[
    ("bin/oxmpi", Built("oxmpi-commands", "oxmpi")),
    ("lib/liboxmpi_swap.so", Built("oxmpi-swap", "liboxmpi_swap.so")),
    ("share/man/man1", Written("bin/oxmpi", &["manual"])),
    ("share/bash-completion/completions", Written("bin/oxmpi", &["completions", "bash"])),
    ("share/zsh/site-functions", Written("bin/oxmpi", &["completions", "zsh"])),
    ("share/fish/vendor_completions.d", Written("bin/oxmpi", &["completions", "fish"])),

    ("bin/mpiexec", Built("oxmpi-hydra", "mpiexec")),
    ("bin/mpirun", Link("mpiexec")),

    ("bin/mpicc", WRAPPER),
    ("bin/mpicc_abi", WRAPPER),
    ("bin/mpicxx", WRAPPER),
    ("bin/mpicxx_abi", WRAPPER),
    ("bin/mpic++", Link("mpicxx")),
    ("bin/mpifort", WRAPPER),
    ("bin/mpif90", Link("mpifort")),
    ("bin/mpif77", WRAPPER),

    ("include/mpi.h", Generated(|| header(Flavor::Mpich))),
    ("lib/libmpi.so.12", Built("oxmpi-abi-mpich", "libmpi.so")),
    ("lib/libmpi.so", Link("libmpi.so.12")),
    ("lib/libmpich.so.12", Link("libmpi.so.12")),

    ("include/mpif.h", Generated(fortran::include_file)),
    ("include/mpi.F90", Generated(fortran::mpi_module)),
    ("include/mpi_f08.F90", Generated(fortran::mpi_f08_module)),
    ("include/mpi_f08_types.F90", Generated(fortran::types_module)),
    ("lib/libmpifort.so.12", Built("oxmpi-abi-fortran", "libmpifort.so")),
    ("lib/libmpifort.so", Link("libmpifort.so.12")),
    ("lib/libmpichfort.so.12", Link("libmpifort.so.12")),

    ("lib/libmpicxx.so.12", Built("oxmpi-abi-cxx", "libmpicxx.so")),
    ("lib/libmpichcxx.so.12", Link("libmpicxx.so.12")),

    ("include/mpi_abi.h", Generated(|| header(Flavor::Standard))),
    ("lib/libmpi_abi.so.1", Built("oxmpi-abi-standard", "libmpi_abi.so")),
    ("lib/libmpi_abi.so", Link("libmpi_abi.so.1")),

    ("lib/pkgconfig/oxmpi.pc", Source("cli/pkgconfig/oxmpi.pc")),
    ("lib/pkgconfig/oxmpi-abi.pc", Source("cli/pkgconfig/oxmpi-abi.pc")),
    ("lib/pkgconfig/mpich.pc", Source("cli/pkgconfig/mpich.pc")),
    ("lib/pkgconfig/mpi.pc", Source("cli/pkgconfig/mpich.pc")),
    ("lib/pkgconfig/mpi-c.pc", Source("cli/pkgconfig/mpich.pc")),
    ("lib/pkgconfig/mpi-cxx.pc", Source("cli/pkgconfig/mpich.pc")),

    ("include/pmi.h", Source("pmi/capi/include/pmi.h")),
    ("lib/libpmi.so.0", Built("oxmpi-pmi-capi", "libpmi.so")),
    ("lib/libpmi.so", Link("libpmi.so.0")),

    ("share/doc/oxmpi/LICENSE-APACHE", Source("LICENSE-APACHE")),
    ("share/doc/oxmpi/LICENSE-MIT", Source("LICENSE-MIT")),
];
