//! Reading or writing.

use oxmpi_runtime::comm::Kind;

/// Which way data moves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// From the file.
    Read,
    /// To the file.
    Write,
}

impl Direction {
    /// What a collective access is called in an error.
    pub(crate) fn kind(self) -> Kind {
        match self {
            Self::Read => Kind::FileRead,
            Self::Write => Kind::FileWrite,
        }
    }
}
