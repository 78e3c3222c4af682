//! Listening sockets, as `ss` reports them. Unlike /proc/net, it shows the interface that a socket is tied to.

use std::fmt;
use std::net::{IpAddr, SocketAddr};

use anyhow::Result;

use super::iproute2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Protocol {
    Tcp,
    Udp,
}

impl fmt::Display for Protocol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Tcp { "TCP" } else { "UDP" })
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Listener {
    protocol: Protocol,
    /// None for every address of both families.
    address: Option<IpAddr>,
    port: u16,
    interface: Option<String>,
    /// The name and the id. Only root sees those of other users' sockets.
    pub(crate) process: Option<(String, u32)>,
}

pub(crate) fn listeners() -> Result<Vec<Listener>> {
    let options = ["--no-header", "--listening", "--numeric", "--tcp", "--udp", "--processes"];
    Ok(iproute2("ss", &options)?.lines().filter_map(Listener::parse).collect())
}

impl Listener {
    pub(crate) fn parse(line: &str) -> Option<Self> {
        let mut columns = line.split_whitespace();
        let protocol = if columns.next()? == "tcp" { Protocol::Tcp } else { Protocol::Udp };
        let (host, port) = columns.nth(3)?.rsplit_once(':')?;
        let (host, interface) =
            host.split_once('%').map_or((host, None), |(host, it)| (host, Some(it.into())));
        let address = match host.trim_matches(['[', ']']) {
            "*" => None,
            address => Some(address.parse::<IpAddr>().ok()?.to_canonical()),
        };
        let process = line.split_once("((\"").and_then(|(_, users)| {
            let (name, rest) = users.split_once("\",pid=")?;
            Some((name.to_owned(), rest.split(',').next()?.parse().ok()?))
        });
        Some(Self { protocol, address, port: port.parse().ok()?, interface, process })
    }

    /// Whether the kernel would refuse a new socket at `wanted`, tied to `interface`, because of this one.
    pub(crate) fn blocks(&self, protocol: Protocol, wanted: SocketAddr, interface: Option<&str>) -> bool {
        let apart = self.interface.as_deref().zip(interface).is_some_and(|(theirs, ours)| theirs != ours);
        let overlaps = |held: IpAddr| {
            let either_is_any = held.is_unspecified() || wanted.ip().is_unspecified();
            held == wanted.ip() || (either_is_any && held.is_ipv4() == wanted.is_ipv4())
        };
        self.protocol == protocol && self.port == wanted.port() && !apart && self.address.is_none_or(overlaps)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_socket_is_in_the_way_only_where_it_overlaps_ours() {
        let blocks = |local: &str| {
            let listener = Listener::parse(&format!("udp UNCONN 0 0 {local} 0.0.0.0:*")).unwrap();
            listener.blocks(Protocol::Udp, "198.18.0.1:69".parse().unwrap(), Some("eno2"))
        };
        for local in ["0.0.0.0:69", "*:69", "*%eno2:69", "198.18.0.1%eno2:69", "[::ffff:198.18.0.1]:69"] {
            assert!(blocks(local), "{local}");
        }
        for local in ["0.0.0.0%virbr0:69", "127.0.0.1:69", "[::]:69", "[fe80::1]%eno2:69", "0.0.0.0:690"] {
            assert!(!blocks(local), "{local}");
        }
    }

    #[test]
    fn the_first_process_is_named() {
        let line = r#"tcp LISTEN 0 128 *:80 *:* users:(("web server",pid=547,fd=4),("b",pid=1,fd=9))"#;
        assert_eq!(Listener::parse(line).unwrap().process, Some(("web server".into(), 547)));
    }
}
