//! Which MPI a library's file name belongs to.

/// One of our libraries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ours {
    /// C, with MPICH's ABI.
    Mpich,
    /// The Fortran bindings on top of that.
    Fortran,
    /// What C++ programs built with MPICH need in order to load.
    Cxx,
    /// C, with the standard ABI.
    Standard,
}

impl Ours {
    /// In the order of their numbers.
    pub const ALL: [Self; 4] = [Self::Mpich, Self::Fortran, Self::Cxx, Self::Standard];

    /// Its name in an installation.
    pub fn file(self) -> &'static str {
        match self {
            Self::Mpich => "libmpi.so.12",
            Self::Fortran => "libmpifort.so.12",
            Self::Cxx => "libmpicxx.so.12",
            Self::Standard => "libmpi_abi.so.1",
        }
    }
}

/// A library of some MPI.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Library {
    /// This one of ours can take its place.
    Replaceable(Ours),
    /// It has the ABI of the MPI so named.
    Foreign(&'static str),
}

/// Cray's MPICH puts the compiler into its libraries' names, as in `libmpi_gnu_91.so.12`.
const COMPILERS: [&str; 6] = ["amd", "aocc", "cray", "gnu", "intel", "nvidia"];

impl Library {
    /// Open MPI, and those made from it.
    pub const OPEN_MPI: Self = Self::Foreign("Open MPI");

    /// What a file name or path stands for, if it is an MPI's. It allocates nothing.
    pub fn named(path: &[u8]) -> Option<Self> {
        let name = str::from_utf8(path.rsplit(|&byte| byte == b'/').next()?).ok()?;
        let (stem, version) = name.strip_prefix("lib")?.split_once(".so")?;
        let major: Option<u32> = match version {
            "" => None,
            _ => Some(version.strip_prefix('.')?.split('.').next()?.parse().ok()?),
        };
        // A wheel adds a hash to each library that it carries, as in `libmpi-1a2b3c4d.so.12`.
        let (stem, hash) = stem.split_once('-').unwrap_or((stem, ""));
        if !(hash.bytes()).all(|byte| byte.is_ascii_hexdigit() || byte == b'-') {
            return None;
        }
        let mut words = stem.split('_');
        let stem = match words.next().zip(words.next()) {
            Some((start, compiler)) if major == Some(12) && COMPILERS.contains(&compiler) => start,
            _ => stem,
        };
        let ours = match stem {
            "mpi" | "mpich" => Ours::Mpich,
            "mpifort" | "mpichfort" | "mpichf90" => Ours::Fortran,
            "mpicxx" | "mpichcxx" => Ours::Cxx,
            "mpi_abi" => Ours::Standard,
            "mpi_cxx" | "mpi_mpifh" | "mpi_ibm" => return Some(Self::OPEN_MPI),
            _ if stem.starts_with("mpi_usempi") => return Some(Self::OPEN_MPI),
            "mpi_ilp64" => return Some(Self::Foreign("Intel MPI with 8-byte integers")),
            _ => return None,
        };
        Some(match (ours, major) {
            (_, None) | (Ours::Standard, Some(1)) => Self::Replaceable(ours),
            (Ours::Standard, _) => Self::Foreign("a draft of the standard ABI"),
            // MVAPICH 4 numbers MPICH's ABI 0.
            (_, Some(0 | 12)) => Self::Replaceable(ours),
            (Ours::Mpich, Some(20 | 40 | 80)) => Self::OPEN_MPI,
            _ => Self::Foreign("another MPI"),
        })
    }
}

/// What to tell the user whose `file` was built for `mpi`, an ABI that we lack.
pub fn refusal(file: &str, mpi: &str) -> String {
    format!(
        "{file} was built for {mpi}, whose ABI oxmpi does not have. Rebuild it with oxmpi's mpicc, or \
         install its build for MPICH (conda-forge: the mpi_mpich_* build; Debian: the -mpich package)"
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(names: &str, expected: Option<Library>) {
        for name in names.split_whitespace() {
            assert_eq!(Library::named(name.as_bytes()), expected, "{name}");
        }
    }

    #[test]
    fn every_packagers_name_is_replaced() {
        let replaced = |names, ours| check(names, Some(Library::Replaceable(ours)));
        replaced(
            "libmpi.so libmpi.so.12 /opt/a.so/lib/libmpi.so.12.6.2 libmpich.so.12 libmpi.so.0
             libmpi-1a2b3c4d.so.12.4.0 libmpi_gnu_91.so.12 libmpi_cray.so.12",
            Ours::Mpich,
        );
        replaced("libmpichfort.so.12 libmpifort_intel.so.12", Ours::Fortran);
        replaced("libmpichcxx.so.12", Ours::Cxx);
        replaced("libmpi_abi.so", Ours::Standard);
        for (number, ours) in Ours::ALL.into_iter().enumerate() {
            replaced(ours.file(), ours);
            assert_eq!(ours as usize, number);
        }
    }

    #[test]
    fn other_abis_are_told_apart() {
        check(
            "libmpi.so.40 libmpi-1a2b3c4d.so.40.30.1 libmpi_mpifh.so.12 libmpi_usempif08.so.40",
            Some(Library::OPEN_MPI),
        );
        check("libmpich.so.3", Some(Library::Foreign("another MPI")));
    }

    #[test]
    fn libraries_that_only_use_mpi_are_left_alone() {
        check(
            "libmpiP.so libmpi-tool.so libmpi_tracer.so libmpir.so.23 libboost_mpi.so.1.74.0
             libmpi.so.12.debug/x libmpi.sox libscalapack-mpich.so.2.2 /libmpi.so/libc.so.6",
            None,
        );
    }
}
