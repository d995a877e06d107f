//! Tells a process that is stopped, as in a debugger, from one that runs, has died, or is cut off.
//!
//! The kernel of a stopped process accepts a connection, and then nothing happens. A running
//! process closes a connection whose greeting lacks its key.

use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use oxmpi_sys::{interfaces, sentinel};
use oxmpi_transport::Fault;

use crate::wire::{Address, Greeting};

/// A question to a peer that has gone silent on another transport.
pub struct Inquiry {
    /// A connection to each address, and whether our greeting has been sent on it.
    calls: Vec<(TcpStream, bool)>,
}

impl Inquiry {
    /// Starts connecting to the process whose TCP network has `address`. It never blocks.
    pub fn start(address: &[u8], is_intra_node: bool, timeout: Duration) -> Result<Self, Fault> {
        let Address { port, ips, .. } = Address::decode(address)?;
        let ips = interfaces::worth_trying(&interfaces::list(None)?, &ips, is_intra_node);
        let call = |ip| Some((sentinel::open((ip, port).into(), timeout).ok()?, false));
        let calls = ips.into_iter().filter_map(call).collect();
        Ok(Self { calls })
    }

    /// Whether the peer is stopped: a greeting that an earlier call delivered is still unanswered.
    pub fn look(&mut self) -> bool {
        let mut is_stopped = false;
        self.calls.retain_mut(|(stream, has_greeted)| {
            if *has_greeted {
                let is_quiet =
                    matches!(stream.read(&mut [0]), Err(it) if it.kind() == ErrorKind::WouldBlock);
                is_stopped |= is_quiet && matches!(sentinel::unacknowledged(stream), Ok(0));
                return is_quiet;
            }
            let greeted = stream.write_all(&[0; size_of::<Greeting>()]);
            *has_greeted = greeted.is_ok();
            greeted
                .err()
                .is_none_or(|it| it.kind() == ErrorKind::WouldBlock)
        });
        is_stopped
    }

    /// Whether every connection has been answered or has failed.
    pub fn is_over(&self) -> bool {
        self.calls.is_empty()
    }
}
