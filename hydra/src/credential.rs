//! How a proxy finds its parent, and how each proves that it belongs to the job.
//!
//! The parent writes a [`Credential`] to the proxy's stdin, so the secret is on no command line. Each
//! side then sends a keyed hash, so the secret never crosses the connection either.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Error, Result, bail, ensure};
use hex::FromHex;
use hmac_sha256::HMAC;

use crate::hosts::HostId;

/// Both ends must be the same release, since messages carry no field names.
const VERSION: &str = env!("CARGO_PKG_VERSION");

/// A keyed hash, which only a holder of the secret can make.
pub type Proof = [u8; 32];

#[derive(Clone, Copy)]
pub struct Secret([u8; 32]);

impl Secret {
    pub fn random() -> Result<Self> {
        let mut bytes = [0; 32];
        getrandom::fill(&mut bytes).context("cannot make a secret")?;
        Ok(Self(bytes))
    }

    fn proof(&self, role: &str, host: HostId) -> Proof {
        HMAC::mac(format!("{role} {host}"), self.0)
    }

    /// Takes the same time wherever `proof` is wrong.
    fn verify(&self, role: &str, host: HostId, proof: &Proof) -> bool {
        HMAC::verify(format!("{role} {host}"), self.0, proof)
    }

    /// The line with which the proxy of `host` opens. A parent accepts it once.
    pub fn greeting(&self, host: HostId) -> String {
        format!("{host} {}\n", hex::encode(self.proof("proxy", host)))
    }

    /// The host whose proxy sent `line`, if one did.
    pub fn greeter(&self, line: &[u8]) -> Option<HostId> {
        let (host, proof) = str::from_utf8(line).ok()?.trim_end().split_once(' ')?;
        let host = host.parse().ok()?;
        let proof = Proof::from_hex(proof).ok()?;
        self.verify("proxy", host, &proof).then_some(host)
    }

    /// The parent's reply to the greeting.
    pub fn welcome(&self, host: HostId) -> Proof {
        self.proof("parent", host)
    }

    /// Whether `reply` is that of the parent of `host`.
    pub fn is_welcome(&self, host: HostId, reply: &Proof) -> bool {
        self.verify("parent", host, reply)
    }
}

/// One line of text that admits one proxy to a job.
pub struct Credential {
    pub host: HostId,
    /// The parent's name or address.
    pub parent: String,
    pub port: u16,
    pub secret: Secret,
}

impl fmt::Display for Credential {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let (host, parent, port) = (self.host, &self.parent, self.port);
        let secret = hex::encode(self.secret.0);
        write!(out, "{VERSION} {host} {parent} {port} {secret}")
    }
}

impl FromStr for Credential {
    type Err = Error;

    fn from_str(line: &str) -> Result<Self> {
        let words: Vec<_> = line.split_whitespace().collect();
        let [version, host, parent, port, secret] = words[..] else {
            bail!(
                "mpiexec's address did not come on stdin; the command that starts a proxy must pass its stdin on"
            );
        };
        ensure!(
            version == VERSION,
            "this is release {VERSION}, but the job's is {version}"
        );
        Ok(Self {
            host: host.parse()?,
            parent: parent.into(),
            port: port.parse()?,
            secret: Secret(FromHex::from_hex(secret)?),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_greeting_holds_for_one_job_and_one_host() {
        let [ours, theirs] = [(); 2].map(|()| Secret::random().unwrap());
        let greeting = ours.greeting(7);
        assert_eq!(ours.greeter(greeting.as_bytes()), Some(7));
        assert_eq!(theirs.greeter(greeting.as_bytes()), None);
        assert_eq!(
            ours.greeter(greeting.replacen('7', "8", 1).as_bytes()),
            None
        );
        assert!(!greeting.contains(&hex::encode(ours.welcome(7))));
        assert!(ours.is_welcome(7, &ours.welcome(7)));
        assert!(!ours.is_welcome(7, &theirs.welcome(7)));
    }
}
