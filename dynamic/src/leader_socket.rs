//! The socket over which the leaders of two jobs exchange addresses.

use std::io;
use std::os::fd::AsFd;

use oxmpi_comm::comm::Bridge;
use oxmpi_engine::sockets::SocketWait;
use oxmpi_process::{Error, ErrorClass, Result};

/// Starts each message, so that a peer which is not this release of oxmpi is told from one that is.
const MARK: &[u8] = concat!("oxmpi ", env!("CARGO_PKG_VERSION"), "\n").as_bytes();

/// Room for the business cards of the largest job.
const LONGEST_MESSAGE: usize = 1 << 31;

/// A socket between two leaders. Its failures have the given class.
pub struct LeaderSocket<S>(pub S, pub ErrorClass);

impl<S: AsFd> LeaderSocket<S> {
    fn carry(&self, mine: &[u8]) -> io::Result<Vec<u8>> {
        let mut waiter = SocketWait::default();
        if waiter.exchange(&self.0, MARK, MARK.len())? != MARK {
            return Err(io::Error::other(
                "it does not use this release of oxmpi, as both must",
            ));
        }
        let own_len = (mine.len() as u64).to_le_bytes();
        let len = waiter.exchange(&self.0, &own_len, own_len.len())?;
        match u64::from_le_bytes(bytemuck::pod_read_unaligned(&len)) as usize {
            len @ ..=LONGEST_MESSAGE => waiter.exchange(&self.0, mine, len),
            len => Err(io::Error::other(format!(
                "the other end announced {len} bytes, which is more than any job needs"
            ))),
        }
    }
}

impl<S: AsFd> Bridge for LeaderSocket<S> {
    fn swap(&mut self, mine: Vec<u8>) -> Result<Vec<u8>> {
        self.carry(&mine).map_err(|cause| {
            let message = format_args!("cannot exchange addresses with the other job: {cause}");
            Error::new(self.1, message)
        })
    }
}
