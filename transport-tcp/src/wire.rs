//! The wire format: addresses, the greeting that opens a connection, and the length word before
//! each frame.

use std::net::IpAddr;

use bytemuck::{Pod, Zeroable};
use oxmpi_transport::{Fault, MAX_HEAD};

pub type Secret = [u8; 16];

/// Where a process listens, with the secrets by which it and a client authenticate each other.
#[derive(Clone)]
pub struct Address {
    pub port: u16,
    /// A client sends this.
    pub key: Secret,
    /// The listener answers with this.
    pub reply: Secret,
    pub ips: Vec<IpAddr>,
}

impl Address {
    pub fn encode(&self) -> Vec<u8> {
        let fields = (self.port, self.key, self.reply, &self.ips);
        postcard::to_stdvec(&fields).expect("any address can be encoded")
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, Fault> {
        let (port, key, reply, ips) =
            postcard::from_bytes(bytes).map_err(|_| "its address is damaged")?;
        Ok(Self {
            port,
            key,
            reply,
            ips,
        })
    }
}

/// The first bytes in each direction.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Greeting {
    pub secret: Secret,
    pub job: u64,
    pub rank: u32,
    pub purpose: u32,
}

impl Greeting {
    /// From a client: this connection is to carry frames. From the listener: agreed.
    pub const CARRY: u32 = 1;
    /// From a client: this is a sentinel, which stays idle.
    pub const WATCH: u32 = 2;
    /// From the listener: another connection will be used instead.
    pub const NEEDLESS: u32 = 3;

    /// Takes the same time wherever the secret is wrong.
    pub fn shows(&self, secret: &Secret) -> bool {
        hmac_sha256::Hash::verify(self.secret, &hmac_sha256::Hash::hash(secret))
    }
}

/// The longest body of a frame. It bounds what is copied when the socket fills up.
pub const MAX_BODY: usize = 256 << 10;

pub const MARK: usize = 4;

/// The last bytes that a process sends when it closes normally.
pub const GOODBYE: [u8; MARK] = [u8::MAX; MARK];

/// Starts a frame with the lengths of its head and body.
#[inline]
pub fn mark(head: usize, body: usize) -> [u8; MARK] {
    ((head << 24 | body) as u32).to_le_bytes()
}

/// The two lengths, if they are within bounds.
#[inline]
pub fn lengths(mark: [u8; MARK]) -> Option<(usize, usize)> {
    let word = u32::from_le_bytes(mark) as usize;
    Some((word >> 24, word & 0xff_ffff))
        .filter(|&(head, body)| head <= MAX_HEAD && body <= MAX_BODY)
}
