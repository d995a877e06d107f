//! What can be assumed of the file system that holds a file.

use std::{fs, io};

use nix::sys::statfs::fstatfs;

const EXT: u32 = 0xef53;
const XFS: u32 = 0x5846_5342;
const TMPFS: u32 = 0x0102_1994;
const BTRFS: u32 = 0x9123_683e;
const F2FS: u32 = 0xf2f5_2010;
const OVERLAY: u32 = 0x794c_7630;
const ZFS: u32 = 0x2fc1_2fc1;
const NFS: u32 = 0x6969;
const FUSE: u32 = 0x6573_5546;
const CIFS: u32 = 0xff53_4d42;
const SMB2: u32 = 0xfe53_4d42;
const PLAN9: u32 = 0x0102_1997;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// On this host, and a page that it has made writable needs no more space later.
    Mappable,
    /// Any other on this host.
    Local,
    /// A network file system whose hosts do not keep their page caches coherent, and may write back
    /// a whole page when a few bytes of it changed. It allows direct access at any alignment.
    Incoherent,
    /// Any other, such as Lustre or GPFS, which is taken to keep POSIX's promises.
    Parallel,
}

impl Kind {
    pub(super) fn of(file: &fs::File, file_type: fs::FileType) -> io::Result<Self> {
        if file_type.is_dir() {
            return Err(io::Error::from_raw_os_error(libc::EISDIR));
        }
        Ok(match fstatfs(file)?.filesystem_type().0 as u32 {
            _ if !file_type.is_file() => Self::Local,
            EXT | XFS | TMPFS => Self::Mappable,
            BTRFS | F2FS | OVERLAY | ZFS => Self::Local,
            NFS | FUSE | CIFS | SMB2 | PLAN9 => Self::Incoherent,
            _ => Self::Parallel,
        })
    }

    /// Whether a call costs a microsecond or so, and not a round trip.
    pub fn is_local(self) -> bool {
        matches!(self, Self::Mappable | Self::Local)
    }
}
