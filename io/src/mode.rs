//! How a file is opened (MPI 5.0, section 15.2.1).

use oxmpi_runtime::{Result, ensure};

use crate::Direction;

bitflags::bitflags! {
    /// The access mode. It must be the same on all ranks.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Mode: u16 {
        /// `MPI_MODE_RDONLY`.
        const READ_ONLY = 1;
        /// `MPI_MODE_RDWR`.
        const READ_WRITE = 1 << 1;
        /// `MPI_MODE_WRONLY`.
        const WRITE_ONLY = 1 << 2;
        /// Makes the file if it does not exist.
        const CREATE = 1 << 3;
        /// With `CREATE`, fails if it does.
        const EXCLUSIVE = 1 << 4;
        /// Deletes the file when it is closed.
        const DELETE_ON_CLOSE = 1 << 5;
        /// Nothing else has the file open.
        const UNIQUE_OPEN = 1 << 6;
        /// Only the shared pointer is used.
        const SEQUENTIAL = 1 << 7;
        /// The pointers start at the end of the file.
        const APPEND = 1 << 8;
    }
}

impl Mode {
    pub(crate) fn check(self) -> Result<()> {
        let access = self & (Self::READ_ONLY | Self::READ_WRITE | Self::WRITE_ONLY);
        ensure!(
            access.bits().count_ones() == 1,
            Amode,
            "the access mode needs exactly one of MPI_MODE_RDONLY, MPI_MODE_RDWR and MPI_MODE_WRONLY"
        );
        ensure!(
            self.may_write() || !self.intersects(Self::CREATE | Self::EXCLUSIVE),
            Amode,
            "MPI_MODE_RDONLY cannot go with MPI_MODE_CREATE or MPI_MODE_EXCL"
        );
        ensure!(
            !self.contains(Self::READ_WRITE | Self::SEQUENTIAL),
            Amode,
            "MPI_MODE_RDWR cannot go with MPI_MODE_SEQUENTIAL"
        );
        Ok(())
    }

    pub(crate) fn may_write(self) -> bool {
        !self.contains(Self::READ_ONLY)
    }

    pub(crate) fn permit(self, direction: Direction) -> Result<()> {
        match direction {
            Direction::Read => ensure!(
                !self.contains(Self::WRITE_ONLY),
                Access,
                "the file was opened with MPI_MODE_WRONLY, so it cannot be read"
            ),
            Direction::Write => ensure!(
                self.may_write(),
                ReadOnly,
                "the file was opened with MPI_MODE_RDONLY, so it cannot be changed"
            ),
        }
        Ok(())
    }

    pub(crate) fn permit_random_access(self) -> Result<()> {
        ensure!(
            !self.contains(Self::SEQUENTIAL),
            UnsupportedOperation,
            "the file was opened with MPI_MODE_SEQUENTIAL, which allows only reads and writes at the shared file pointer"
        );
        Ok(())
    }
}
