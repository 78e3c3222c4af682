//! Networks and their address pools.

use std::fmt;
use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use serde::{Deserialize, Serialize};

use crate::{Invalid, check_name};

/// The provisioning network. Every server has a port on it.
pub const CTLPLANE: &str = "ctlplane";
/// 802.1Q reserves 0 and 4095.
pub const VLANS: std::ops::RangeInclusive<u16> = 1..=4094;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Network {
    pub name: String,
    pub cidr: Ipv4Net,
    pub pools: Vec<Pool>,
    pub gateway: Option<Ipv4Addr>,
    pub dns: Vec<Ipv4Addr>,
    pub ntp: Vec<Ipv4Addr>,
    pub mtu: u16,
    pub external: bool,
    /// Without a tag, its frames are untagged.
    #[serde(default)]
    pub vlan: Option<u16>,
    /// Without one, it shares the wire of ctlplane.
    #[serde(default)]
    pub physical_network: Option<String>,
    /// Further subnets, behind routers. Only ctlplane has any.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub racks: Vec<Rack>,
}

/// A subnet of ctlplane whose DHCP requests come through a relay.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rack {
    pub name: String,
    pub cidr: Ipv4Net,
    pub pool: Pool,
    pub gateway: Ipv4Addr,
}

/// One subnet of a network: its own, or a rack's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Segment<'a> {
    pub rack: Option<&'a str>,
    pub cidr: Ipv4Net,
    pub gateway: Option<Ipv4Addr>,
    pub pools: &'a [Pool],
}

/// An address that a server has besides its node's own on ctlplane.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attachment {
    /// The network's name.
    pub network: String,
    /// With its subnet's prefix length.
    pub address: Ipv4Net,
    pub vlan: Option<u16>,
    /// Without one, it is on the interface that the node boots from.
    pub physical_network: Option<String>,
    /// Without one, that of the interface under it.
    pub mtu: Option<u16>,
    pub gateway: Option<Ipv4Addr>,
    pub routes: Vec<Route>,
    pub dns: Vec<Ipv4Addr>,
    pub floating: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Route {
    pub destination: Ipv4Net,
    pub nexthop: Ipv4Addr,
}

/// The addresses from `start` to `end`, both included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pool {
    pub start: Ipv4Addr,
    pub end: Ipv4Addr,
}

impl Pool {
    pub fn contains(&self, address: Ipv4Addr) -> bool {
        (self.start..=self.end).contains(&address)
    }
}

impl Network {
    pub fn validate(&self) -> Result<(), Invalid> {
        check_name("network", &self.name)?;
        let refuse = |why: String| Err(Invalid::new(format!("network {}: {why}", self.name)));
        if self.mtu < 576 {
            return refuse(format!("an MTU of {} is below IPv4's least, 576", self.mtu));
        }
        if let Some(vlan) = self.vlan.filter(|vlan| !VLANS.contains(vlan)) {
            return refuse(format!("a VLAN is numbered from 1 to 4094, not {vlan}"));
        }
        self.racks.iter().try_for_each(|rack| check_name("rack", &rack.name))?;
        for (index, segment) in self.segments().enumerate() {
            if let Err(why) = segment.check() {
                return refuse(if segment.rack.is_some() { format!("{segment}: {why}") } else { why });
            }
            for other in self.segments().take(index) {
                if other.rack == segment.rack {
                    return refuse(format!("{segment} is listed twice"));
                }
                if overlap(other.cidr, segment.cidr) {
                    return refuse(format!("{segment} overlaps {other}, {}", other.cidr));
                }
            }
        }
        Ok(())
    }

    /// Every address that may be given out in the network's own subnet, in order.
    pub fn addresses(&self) -> impl Iterator<Item = Ipv4Addr> {
        self.own_segment().addresses()
    }

    /// The network's own subnet, then the racks'.
    pub fn segments(&self) -> impl Iterator<Item = Segment<'_>> {
        let racks = self.racks.iter().map(|rack| Segment {
            rack: Some(&rack.name),
            cidr: rack.cidr,
            gateway: Some(rack.gateway),
            pools: std::slice::from_ref(&rack.pool),
        });
        std::iter::once(self.own_segment()).chain(racks)
    }

    /// The subnet of the rack with this name; without one, the network's own.
    pub fn segment(&self, rack: Option<&str>) -> Option<Segment<'_>> {
        self.segments().find(|segment| segment.rack == rack)
    }

    pub fn segment_of(&self, address: Ipv4Addr) -> Option<Segment<'_>> {
        self.segments().find(|segment| segment.cidr.contains(&address))
    }

    fn own_segment(&self) -> Segment<'_> {
        Segment { rack: None, cidr: self.cidr, gateway: self.gateway, pools: &self.pools }
    }
}

impl<'a> Segment<'a> {
    /// Every address that may be given out, in order.
    pub fn addresses(&self) -> impl Iterator<Item = Ipv4Addr> + use<'a> {
        self.pools.iter().flat_map(|pool| pool.start..=pool.end)
    }

    /// `address` with this subnet's prefix length.
    pub fn with_prefix(&self, address: Ipv4Addr) -> Ipv4Net {
        Ipv4Net::new_assert(address, self.cidr.prefix_len())
    }

    fn check(&self) -> Result<(), String> {
        let cidr = self.cidr;
        if cidr.trunc() != cidr {
            return Err(format!("{cidr} is a host's address; the network is {}", cidr.trunc()));
        }
        let ends = self.pools.iter().flat_map(|pool| [pool.start, pool.end]);
        let is_host = |address: &Ipv4Addr| cidr.network() < *address && *address < cidr.broadcast();
        if let Some(stray) = ends.chain(self.gateway).find(|address| !is_host(address)) {
            return Err(format!("{stray} is not a host address in {cidr}"));
        }
        for (index, pool) in self.pools.iter().enumerate() {
            let Pool { start, end } = pool;
            if start > end {
                return Err(format!("the pool from {start} to {end} ends before it starts"));
            }
            if self.pools.iter().take(index).any(|other| other.start <= *end && *start <= other.end) {
                return Err(format!("the pool from {start} to {end} overlaps another"));
            }
            if let Some(gateway) = self.gateway.filter(|gateway| pool.contains(*gateway)) {
                return Err(format!("the gateway {gateway} lies in the pool; move one of them"));
            }
        }
        Ok(())
    }
}

impl fmt::Display for Segment<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.rack {
            Some(name) => write!(out, "rack {name}"),
            None => out.write_str("the server's own subnet"),
        }
    }
}

/// Whether two ranges share an address.
pub fn overlap(one: Ipv4Net, other: Ipv4Net) -> bool {
    one.contains(&other.network()) || other.contains(&one.network())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn network(start: &str, end: &str) -> Network {
        Network {
            name: "n".into(),
            cidr: "198.18.0.0/24".parse().unwrap(),
            pools: vec![Pool { start: start.parse().unwrap(), end: end.parse().unwrap() }],
            gateway: "198.18.0.1".parse().ok(),
            dns: vec![],
            ntp: vec![],
            mtu: 1500,
            external: false,
            vlan: None,
            physical_network: None,
            racks: vec![],
        }
    }

    #[test]
    fn a_pool_holds_only_addresses_that_a_node_can_use() {
        assert_eq!(network("198.18.0.2", "198.18.0.254").validate(), Ok(()));
        for (start, end, why) in [
            ("198.18.0.1", "198.18.0.9", "gateway"),
            ("198.18.0.2", "198.18.0.255", "not a host address"),
            ("198.18.0.9", "198.18.0.2", "ends before"),
        ] {
            assert!(network(start, end).validate().unwrap_err().to_string().contains(why), "{why}");
        }
    }

    fn rack(name: &str, third: u8) -> Rack {
        let host = |last| Ipv4Addr::new(198, 18, third, last);
        let pool = Pool { start: host(10), end: host(11) };
        Rack { name: name.into(), cidr: Ipv4Net::new_assert(host(0), 25), pool, gateway: host(1) }
    }

    #[test]
    fn each_rack_is_a_subnet_of_its_own() {
        let with = |racks| Network { racks, ..network("198.18.0.2", "198.18.0.9") };
        let network = with(vec![rack("a", 1), rack("b", 2)]);
        assert_eq!(network.validate(), Ok(()));
        let segment = network.segment(Some("b")).unwrap();
        let first = segment.addresses().next().unwrap();
        assert_eq!(segment.with_prefix(first).to_string(), "198.18.2.10/25");
        assert_eq!(network.segment_of(first), Some(segment));
        for (racks, why) in [
            (vec![rack("a", 0)], "rack a overlaps the server's own subnet"),
            (vec![rack("a", 1), rack("b", 1)], "rack b overlaps rack a"),
            (vec![rack("a", 1), rack("a", 2)], "listed twice"),
            (vec![Rack { gateway: first, ..rack("a", 1) }], "rack a: 198.18.2.10 is not a host address"),
        ] {
            assert!(with(racks).validate().unwrap_err().to_string().contains(why), "{why}");
        }
    }
}
