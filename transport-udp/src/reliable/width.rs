//! Discovers the path's MTU. It starts as what the route says, and drops if long datagrams vanish
//! while short ones arrive.

use crate::wire::Header;

/// The data that fits jumbo frames, Ethernet, most tunnels, and every IPv6 path.
const PLATEAUS: [usize; 4] = [
    8952 - Header::LEN,
    1452 - Header::LEN,
    1352 - Header::LEN,
    1232 - Header::LEN,
];

/// The same data must be lost this often before its length is suspected.
const LOSSES_TO_NARROW: u8 = 6;

#[derive(Default)]
pub struct PathMtu {
    /// The most data in one datagram.
    pub payload: usize,
    /// By plateau: the number of the latest longer datagram that is known to have arrived.
    exceeded: [u64; PLATEAUS.len()],
}

impl PathMtu {
    pub fn new(payload: usize) -> Self {
        Self {
            payload,
            exceeded: [0; PLATEAUS.len()],
        }
    }

    pub fn arrive(&mut self, number: u64, len: usize) {
        for (exceeded, plateau) in self.exceeded.iter_mut().zip(PLATEAUS) {
            if len > plateau {
                *exceeded = number.max(*exceeded);
            }
        }
    }

    /// Notes that `len` bytes, which first went out as `first_number`, have been lost so many times.
    pub fn lose(&mut self, first_number: u64, len: usize, losses: u8) {
        let mut plateaus = self.exceeded.into_iter().zip(PLATEAUS);
        if let Some((exceeded, plateau)) = plateaus.find(|&(_, plateau)| plateau < len)
            && losses >= LOSSES_TO_NARROW
            && exceeded < first_number
        {
            self.payload = self.payload.min(plateau);
        }
    }
}
