//! This host's network addresses, and which of another host's are worth trying.

use std::io;
use std::net::IpAddr;

use nix::net::if_::InterfaceFlags;
use nix::sys::socket::SockaddrStorage;

/// How the names of container bridges, tunnels and VPNs start. They seldom lead to the other hosts.
const VIRTUAL: [&str; 15] = [
    "br-",
    "cali",
    "cni",
    "docker",
    "flannel",
    "lxc",
    "lxd",
    "podman",
    "tailscale",
    "tap",
    "tun",
    "veth",
    "virbr",
    "wg",
    "zt",
];

/// One address of an interface that is up.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Interface {
    /// As in `eth0`.
    pub name: String,
    /// IPv4 or IPv6.
    pub address: IpAddr,
    /// How many leading bits its subnet shares.
    pub prefix: u32,
    /// In Mbit/s, or 0 if the kernel does not say.
    pub speed: u32,
}

impl Interface {
    fn is_virtual(&self) -> bool {
        VIRTUAL.iter().any(|start| self.name.starts_with(start))
    }

    fn has_neighbour(&self, other: IpAddr) -> bool {
        other.is_ipv4() == self.address.is_ipv4()
            && (bits(other) ^ bits(self.address)).leading_zeros() >= self.prefix
    }
}

/// The address, from the highest bit down.
fn bits(address: IpAddr) -> u128 {
    match address {
        IpAddr::V4(address) => u128::from(address.to_bits()) << 96,
        IpAddr::V6(address) => address.to_bits(),
    }
}

fn ip(address: SockaddrStorage) -> Option<IpAddr> {
    let v4 = address.as_sockaddr_in().map(|it| it.ip().into());
    v4.or(address.as_sockaddr_in6().map(|it| it.ip().into()))
}

/// The usable addresses of this thread's network namespace.
pub(crate) fn of_this_namespace() -> io::Result<Vec<Interface>> {
    let usable = |entry: nix::ifaddrs::InterfaceAddress| {
        let address = ip(entry.address?)?;
        let is_link_local = matches!(address, IpAddr::V6(it) if it.is_unicast_link_local());
        let is_up = (entry.flags).contains(InterfaceFlags::IFF_UP | InterfaceFlags::IFF_RUNNING);
        let name = entry.interface_name;
        let speed = std::fs::read_to_string(format!("/sys/class/net/{name}/speed"));
        (is_up && !is_link_local).then_some(Interface {
            name,
            address,
            prefix: bits(ip(entry.netmask?)?).count_ones(),
            speed: speed.unwrap_or_default().trim().parse().unwrap_or(0),
        })
    };
    Ok(nix::ifaddrs::getifaddrs()?.filter_map(usable).collect())
}

/// The addresses of the interface `named`, or else of all: real before virtual, fast before slow,
/// IPv4 before IPv6, and loopback last. Link-local IPv6 addresses are left out.
pub fn list(named: Option<&str>) -> io::Result<Vec<Interface>> {
    let mut all = crate::namespace::launchers_interfaces()?.map_or_else(of_this_namespace, Ok)?;
    let mut names: Vec<_> = all.iter().map(|it| it.name.clone()).collect();
    all.retain(|it| named.is_none_or(|named| it.name == named));
    if all.is_empty() {
        names.sort();
        names.dedup();
        return Err(io::Error::other(match named {
            Some(named) => format!(
                "no interface named {named:?} is up; this host has: {}",
                names.join(", ")
            ),
            None => "no interface is up, not even loopback".into(),
        }));
    }
    all.sort_by_key(|it| {
        let slowness = std::cmp::Reverse(it.speed);
        (
            it.address.is_loopback(),
            it.is_virtual(),
            slowness,
            it.address.is_ipv6(),
        )
    });
    Ok(all)
}

/// Orders a peer's addresses, which came from its [`list`], for a host that has `mine`: those on a
/// subnet of a real interface, then routed ones, then those on a virtual subnet.
///
/// An address that this host also has would lead back here. It is left out, unless the peer is on
/// this host or has no other.
pub fn worth_trying(mine: &[Interface], theirs: &[IpAddr], is_intra_node: bool) -> Vec<IpAddr> {
    let is_mine =
        |address: &IpAddr| address.is_loopback() || mine.iter().any(|own| own.address == *address);
    let mut order = theirs.to_vec();
    if is_intra_node || theirs.iter().all(is_mine) {
        order.sort_by_key(|address| !address.is_loopback());
        return order;
    }
    order.retain(|address| !is_mine(address));
    order.sort_by_key(
        |&address| match mine.iter().find(|own| own.has_neighbour(address)) {
            Some(own) if own.is_virtual() => 2,
            Some(_) => 0,
            None => 1,
        },
    );
    order
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    fn tried(theirs: &str, is_intra_node: bool) -> String {
        let mine = [
            ("eth0", "10.1.0.1", 16),
            ("eth0", "fd00::1", 64),
            ("docker0", "172.17.0.1", 16),
            ("wg0", "10.9.0.1", 24),
        ];
        let mine = mine.map(|(name, address, prefix)| Interface {
            name: name.into(),
            address: address.parse().unwrap(),
            prefix,
            speed: 0,
        });
        let theirs: Vec<_> = theirs.split(' ').map(|it| it.parse().unwrap()).collect();
        let order = worth_trying(&mine, &theirs, is_intra_node);
        order
            .iter()
            .map(IpAddr::to_string)
            .collect::<Vec<_>>()
            .join(" ")
    }

    #[test]
    fn a_shared_real_subnet_comes_first_and_our_own_addresses_never() {
        let theirs = "10.9.0.2 192.168.5.5 172.17.0.1 10.1.7.7 fd00::2 127.0.0.1";
        assert_eq!(
            tried(theirs, false),
            "10.1.7.7 fd00::2 192.168.5.5 10.9.0.2"
        );
    }

    #[test]
    fn a_peer_on_this_host_is_tried_by_loopback_first() {
        assert_eq!(tried("10.1.0.1 127.0.0.1", true), "127.0.0.1 10.1.0.1");
        assert_eq!(tried("10.1.0.1 127.0.0.1", false), "127.0.0.1 10.1.0.1");
    }

    #[test]
    fn an_unknown_interface_is_refused_with_the_known_ones() {
        let refusal = list(Some("no-such")).unwrap_err().to_string();
        assert!(
            refusal.contains("\"no-such\"") && refusal.contains("lo"),
            "{refusal}"
        );
        assert!(list(Some("lo")).unwrap()[0].address.is_loopback());
    }
}
