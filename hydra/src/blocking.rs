//! Blocking reads and writes on a descriptor that another process may have made non-blocking.

use std::io;
use std::os::fd::BorrowedFd;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

/// Makes `call`, and repeats it once `fd` is ready for as long as it would block.
fn retry(
    fd: BorrowedFd,
    wait: PollFlags,
    mut call: impl FnMut() -> nix::Result<usize>,
) -> nix::Result<usize> {
    loop {
        match call() {
            Err(Errno::EAGAIN | Errno::EINTR) => {
                let _ = poll(&mut [PollFd::new(fd, wait)], PollTimeout::NONE);
            }
            other => return other,
        }
    }
}

pub fn write_all(fd: BorrowedFd, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        bytes = &bytes[retry(fd, PollFlags::POLLOUT, || nix::unistd::write(fd, bytes))?..];
    }
    Ok(())
}

pub fn read(fd: BorrowedFd, buffer: &mut [u8]) -> nix::Result<usize> {
    retry(fd, PollFlags::POLLIN, || nix::unistd::read(fd, buffer))
}
