//! Fixtures for the unit tests and for fuzzing.

use std::net::Ipv4Addr;
#[cfg(test)]
use std::panic::{RefUnwindSafe, catch_unwind};
use std::time::Duration;

#[cfg(test)]
use undercroft_model::MacAddr;
use undercroft_model::{Digest, Network, NextBoot, Pool, Rack};
use uuid::Uuid;

use crate::{Config, Host, Setup};

#[cfg(test)]
pub(crate) const MAC: MacAddr = MacAddr([2, 0, 0, 0, 0, 1]);
pub(crate) const SERVER: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 1);
pub(crate) const NODE: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 10);
pub(crate) const RELAY: Ipv4Addr = Ipv4Addr::new(198, 18, 2, 1);
pub(crate) const RACKED: Ipv4Addr = Ipv4Addr::new(198, 18, 2, 10);

pub(crate) fn config() -> Config {
    Config {
        interface: "ctlplane".into(),
        address: SERVER,
        http_port: 8080,
        tls_port: 8443,
        pin: Digest::of(b"certificate"),
        network: Network {
            name: "ctlplane".into(),
            cidr: "198.18.0.0/24".parse().expect("a subnet"),
            pools: vec![],
            gateway: None,
            dns: vec![],
            ntp: vec![],
            mtu: 1500,
            external: false,
            vlan: None,
            physical_network: None,
            racks: vec![Rack {
                name: "r2".into(),
                cidr: "198.18.2.0/25".parse().expect("a subnet"),
                pool: Pool { start: RACKED, end: RACKED },
                gateway: RELAY,
            }],
        },
        setup: Setup::new("boot".into()),
        kernel_args: vec![],
        router_advertisements: true,
        reply_delay: Duration::ZERO,
        tftp_block_size: None,
        floating: false,
    }
}

pub(crate) fn host(boot: NextBoot) -> Host {
    Host {
        node: Uuid::nil(),
        hostname: Some("Node_0\n".into()),
        address: Some(NODE),
        boot,
        secure_boot: false,
        mac: None,
        loader: None,
        unclaimed: false,
    }
}

/// Every prefix of `packet`, and every change of one byte.
#[cfg(test)]
pub(crate) fn damaged(packet: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    (0..packet.len()).flat_map(move |at| {
        let changed = (0..=255).map(move |byte| [&packet[..at], &[byte], &packet[at + 1..]].concat());
        changed.chain([packet[..at].to_vec()])
    })
}

/// Gives `check` random bytes, and `valid` with random runs changed, added and cut. A failure names its seed.
#[cfg(test)]
pub(crate) fn for_seeded_inputs(valid: &[u8], check: impl Fn(&[u8]) + RefUnwindSafe) {
    for seed in 0..20_000 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut bytes = if seed % 10 == 0 { Vec::new() } else { valid.to_vec() };
        for _ in 0..random.usize(1..6) {
            let start = random.usize(..=bytes.len());
            let end = (start + random.usize(..4)).min(bytes.len());
            let length = if random.u8(..) < 200 { end - start } else { random.usize(..300) };
            bytes.splice(start..end, (0..length).map(|_| random.u8(..)));
        }
        if seed % 4 == 0 {
            bytes.truncate(random.usize(..=bytes.len()));
        }
        assert!(catch_unwind(|| check(&bytes)).is_ok(), "seed {seed}: {bytes:02x?}");
    }
}
