//! The text that tells a client where a port is, and proves its right to connect.

use std::fmt::Write;
use std::net::IpAddr;

use oxmpi_process::{Result, error};

/// What `MPI_MAX_PORT_NAME` leaves room for in either ABI.
const LONGEST: usize = 255;
const SCHEME: &str = "oxmpi";

/// What one end says to show that it knows the name.
pub type Password = u128;

/// As text, `oxmpi/CLIENT/SERVER/PORT/ADDRESS,ADDRESS`, which is one word to a shell.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PortName {
    pub client: Password,
    pub server: Password,
    pub port: u16,
    /// Best first.
    pub addresses: Vec<IpAddr>,
}

impl PortName {
    /// It leaves out the addresses that do not fit.
    pub fn encode(&self) -> String {
        let mut text = format!(
            "{SCHEME}/{:032x}/{:032x}/{}",
            self.client, self.server, self.port
        );
        let mut separator = '/';
        for address in self.addresses.iter().map(IpAddr::to_string) {
            if text.len() + address.len() < LONGEST {
                let _ = write!(text, "{separator}{address}");
                separator = ',';
            }
        }
        text
    }

    /// Its failure does not repeat the text, which may hold most of a secret.
    pub fn decode(text: &[u8]) -> Result<Self> {
        let parse = || {
            let words: Vec<_> = str::from_utf8(text).ok()?.trim_ascii().split('/').collect();
            let [SCHEME, client, server, port, addresses] = words[..] else {
                return None;
            };
            Some(Self {
                client: Password::from_str_radix(client, 16).ok()?,
                server: Password::from_str_radix(server, 16).ok()?,
                port: port.parse().ok()?,
                addresses: addresses
                    .split(',')
                    .map(|it| it.parse().ok())
                    .collect::<Option<_>>()?,
            })
        };
        parse().ok_or_else(|| error!(Port, "the port's name did not come from MPI_Open_port"))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_name_fits_and_keeps_its_best_addresses(
            client: u128,
            server: u128,
            port: u16,
            addresses in prop::collection::vec(any::<IpAddr>(), 1..20),
        ) {
            let name = PortName { client, server, port, addresses };
            let text = name.encode();
            prop_assert!(text.len() <= LONGEST);
            let mut read = PortName::decode(text.as_bytes()).unwrap();
            prop_assert!(read.addresses.starts_with(&name.addresses[..name.addresses.len().min(3)]));
            read.addresses = name.addresses.clone();
            prop_assert_eq!(read, name);
        }
    }

    #[test]
    fn other_text_is_refused() {
        for text in [
            "",
            "host:27",
            "oxmpi/1/2/3",
            "oxmpi/1/2/70000/::1",
            "oxmpi/1/2/3/host",
        ] {
            assert_eq!(
                PortName::decode(text.as_bytes()).unwrap_err().class(),
                oxmpi_process::ErrorClass::Port
            );
        }
    }
}
