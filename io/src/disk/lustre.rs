//! The striping of a file on Lustre. The numbers and the layout are those of `lustre_user.h`.

use std::fs::{self, OpenOptions};
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use bytemuck::{Pod, Zeroable};
use nix::sys::statfs::statfs;

const LUSTRE: u32 = 0x0bd0_0bd0;
/// The plain layouts, without and with a pool. Others have several components.
const LAYOUT_V1: u32 = 0x0bd1_0bd0;
const LAYOUT_V3: u32 = 0x0bd3_0bd0;
/// `LL_IOC_LOV_SETSTRIPE`.
const SET_STRIPE: libc::Ioctl = libc::_IOW::<libc::c_long>(b'f' as u32, 154);
/// `O_LOV_DELAY_CREATE`: the new file gets no layout yet.
const DELAY_LAYOUT: i32 = libc::O_NOCTTY | libc::O_ASYNC;
/// A stripe is a multiple of this.
const STRIPE_GRAIN: usize = 64 << 10;
/// The longest extended attribute in Linux.
const LONGEST_LAYOUT: usize = 64 << 10;

/// The start of `lov_user_md_v1`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Layout {
    magic: u32,
    pattern: u32,
    object: [u64; 2],
    stripe_size: u32,
    stripe_count: u16,
    first_target: u16,
}

/// How a file is dealt out over the servers. In a request, 0 stands for the folder's default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Striping {
    /// The bytes in a stripe.
    pub unit: usize,
    /// How many servers hold stripes. In a request, the largest number stands for all.
    pub factor: usize,
}

impl Striping {
    /// Creates a file with this striping, if there is none at `path` and its folder is on Lustre. Says whether
    /// it did. The ordinary open that follows reports any failure.
    pub fn create(self, path: &Path, permissions: u32) -> bool {
        let is_on_lustre = || {
            let path = std::path::absolute(path).ok()?;
            Some(statfs(path.parent()?).ok()?.filesystem_type().0 as u32 == LUSTRE)
        };
        if self == Self::default() || is_on_lustre() != Some(true) {
            return false;
        }
        let mut options = OpenOptions::new();
        options.write(true).create_new(true).mode(permissions);
        let Ok(file) = options.custom_flags(DELAY_LAYOUT).open(path) else {
            return false;
        };
        let mut layout = Layout {
            magic: LAYOUT_V1,
            stripe_size: u32::try_from(self.unit.next_multiple_of(STRIPE_GRAIN)).unwrap_or(0),
            stripe_count: self.factor.try_into().unwrap_or(u16::MAX),
            first_target: u16::MAX,
            ..Layout::zeroed()
        };
        // SAFETY: the call takes such a structure. If it is refused, the file gets the default layout.
        unsafe { libc::ioctl(file.as_raw_fd(), SET_STRIPE, &raw mut layout) };
        true
    }

    /// That of an open file, if it is on Lustre and has a plain layout.
    pub fn of(file: &fs::File) -> Option<Self> {
        let mut bytes = vec![0u8; LONGEST_LAYOUT];
        // SAFETY: the name is a C string, and the vector has that length.
        let len = unsafe {
            libc::fgetxattr(
                file.as_raw_fd(),
                c"lustre.lov".as_ptr(),
                bytes.as_mut_ptr().cast(),
                bytes.len(),
            )
        };
        let start = bytes
            .get(..usize::try_from(len).ok()?)?
            .get(..size_of::<Layout>())?;
        let layout: Layout = bytemuck::pod_read_unaligned(start);
        ([LAYOUT_V1, LAYOUT_V3].contains(&layout.magic) && layout.stripe_size > 0).then_some(Self {
            unit: layout.stripe_size as usize,
            factor: layout.stripe_count.into(),
        })
    }
}
