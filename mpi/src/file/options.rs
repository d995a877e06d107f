//! Opening a file.

use std::marker::PhantomData;
use std::path::Path;

use oxmpi_io::{self as io, Mode};

use super::File;
use crate::hints::Hints;
use crate::{Comm, Level, Result, deferred_free};

/// How to open a [`File`], in the manner of [`std::fs::OpenOptions`]. It must be the same on all ranks.
#[derive(Clone, Debug, Default)]
pub struct OpenOptions {
    read: bool,
    write: bool,
    create: bool,
    create_new: bool,
    append: bool,
    hints: Hints,
}

macro_rules! switches {
    ($($(#[$doc:meta])+ $name:ident,)+) => {$(
        $(#[$doc])+
        pub fn $name(&mut self, $name: bool) -> &mut Self {
            self.$name = $name;
            self
        }
    )+};
}

impl OpenOptions {
    /// Options that allow nothing yet.
    pub fn new() -> Self {
        Self::default()
    }

    switches! {
        /// Allows reading.
        read,
        /// Allows writing.
        write,
        /// Makes the file if there is none.
        create,
        /// Makes the file, and fails if there is one.
        create_new,
        /// Allows writing, and starts the pointers at the end of the file.
        append,
    }

    /// Gives a hint, such as `striping_unit`. Unknown ones are ignored.
    pub fn hint(&mut self, key: &str, value: &str) -> &mut Self {
        self.hints.set(key, value.as_ref());
        self
    }

    fn mode(&self) -> Mode {
        let mut mode = match (self.read, self.write || self.append) {
            (true, true) => Mode::READ_WRITE,
            (true, false) => Mode::READ_ONLY,
            (false, true) => Mode::WRITE_ONLY,
            (false, false) => Mode::empty(),
        };
        mode.set(Mode::CREATE, self.create || self.create_new);
        mode.set(Mode::EXCLUSIVE, self.create_new);
        mode.set(Mode::APPEND, self.append);
        mode
    }

    /// Opens the file on every rank of `comm`, or on none. Collective.
    pub fn open<L: Level>(&self, comm: &Comm<L>, path: impl AsRef<Path>) -> Result<File<L>> {
        let path = path.as_ref();
        call!("MPI_File_open", {
            let info = self.hints.info();
            let request = (info.as_ref())
                .map(|_| (path, self.mode()))
                .map_err(Clone::clone);
            let handle =
                comm.collectively(|comm| io::File::open(comm, request, info.as_ref().ok()))?;
            let file = File {
                object: handle.get()?,
                handle: Some(handle),
                level: PhantomData,
            };
            deferred_free::sweep().map(|()| file)
        })
    }
}
