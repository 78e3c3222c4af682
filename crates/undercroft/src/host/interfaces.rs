//! Network interfaces, as `ip` reports them.

use std::net::{IpAddr, Ipv4Addr};

use anyhow::{Context, Result};
use ipnet::{IpNet, Ipv4Net};
use serde::Deserialize;

use super::iproute2;

#[derive(Clone, Debug)]
pub(crate) struct Interface {
    pub(crate) name: String,
    pub(crate) is_loopback: bool,
    pub(crate) is_up: bool,
    pub(crate) has_link: bool,
    pub(crate) mtu: u32,
    /// The primary one of each family comes first.
    pub(crate) addresses: Vec<IpNet>,
    /// Those of them that expire, as one from DHCP does.
    pub(crate) leased: Vec<IpAddr>,
    /// The bridge or bond that it is a port of.
    pub(crate) master: Option<String>,
    pub(crate) has_default_route: bool,
    /// The next hop of that route.
    pub(crate) gateway: Option<Ipv4Addr>,
}

impl Interface {
    pub(crate) fn ipv4(&self) -> impl Iterator<Item = Ipv4Net> {
        self.addresses.iter().filter_map(|net| if let IpNet::V4(net) = net { Some(*net) } else { None })
    }

    /// The one with this name, or a sentence that lists the others.
    pub(crate) fn find<'a>(all: &'a [Self], name: &str) -> Result<&'a Self, String> {
        all.iter().find(|interface| interface.name == name).ok_or_else(|| {
            let others = Vec::from_iter(all.iter().filter(|it| !it.is_loopback).map(|it| it.name.as_str()));
            let others = if others.is_empty() { "only loopback".into() } else { others.join(", ") };
            format!("there is no interface {name}; this machine has {others}")
        })
    }
}

#[derive(Deserialize)]
struct Link {
    ifname: String,
    flags: Vec<String>,
    mtu: u32,
    master: Option<String>,
    #[serde(default)]
    addr_info: Vec<Address>,
}

#[derive(Deserialize)]
struct Address {
    local: Option<IpAddr>,
    prefixlen: Option<u8>,
    #[serde(default)]
    dynamic: bool,
}

#[derive(Deserialize)]
struct Route {
    dev: Option<String>,
    gateway: Option<Ipv4Addr>,
    #[serde(default)]
    nexthops: Vec<Route>,
}

pub(crate) fn interfaces() -> Result<Vec<Interface>> {
    let links = iproute2("ip", &["-json", "address", "show"])?;
    let routes = iproute2("ip", &["-json", "route", "show", "default"])?;
    parse(&links, &routes).context("cannot understand what ip printed")
}

fn parse(links: &str, default_routes: &str) -> serde_json::Result<Vec<Interface>> {
    let routes: Vec<Route> = serde_json::from_str(default_routes)?;
    let interface = |link: Link| {
        let mut hops = routes.iter().flat_map(|route| std::iter::once(route).chain(&route.nexthops));
        let route = hops.find(|hop| hop.dev.as_ref() == Some(&link.ifname));
        let flag = |name: &str| link.flags.iter().any(|flag| flag == name);
        let addresses = link.addr_info.iter();
        Interface {
            is_loopback: flag("LOOPBACK"),
            is_up: flag("UP"),
            has_link: flag("LOWER_UP") && !flag("NO-CARRIER"),
            mtu: link.mtu,
            addresses: addresses.clone().filter_map(|it| IpNet::new(it.local?, it.prefixlen?).ok()).collect(),
            leased: addresses.filter(|it| it.dynamic).filter_map(|it| it.local).collect(),
            has_default_route: route.is_some(),
            gateway: route.and_then(|route| route.gateway),
            master: link.master,
            name: link.ifname,
        }
    };
    Ok(serde_json::from_str::<Vec<Link>>(links)?.into_iter().map(interface).collect())
}

/// `eno2`, in good order.
#[cfg(test)]
pub(crate) fn sample(address: &str) -> Interface {
    Interface {
        name: "eno2".into(),
        is_loopback: false,
        is_up: true,
        has_link: true,
        mtu: 1500,
        addresses: vec![address.parse().unwrap()],
        leased: Vec::new(),
        master: None,
        has_default_route: false,
        gateway: None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_and_each_hop_of_the_default_route_are_read() {
        let links = r#"[{"ifname":"e1","flags":["NO-CARRIER","BROADCAST","UP"],"mtu":9000,"addr_info":[
            {"family":"inet","local":"198.18.5.1","prefixlen":24,"dynamic":true},
            {"family":"inet6","local":"fd00::1","prefixlen":64}]},
            {"ifname":"e2","flags":["UP","LOWER_UP"],"mtu":1500,"master":"br0","addr_info":[]}]"#;
        let routes = r#"[{"dst":"default","nexthops":[{"gateway":"198.18.5.254","dev":"e1"}]}]"#;
        let [first, second] = &parse(links, routes).unwrap()[..] else { panic!() };
        assert_eq!(Vec::from_iter(first.ipv4().map(|net| net.to_string())), ["198.18.5.1/24"]);
        assert!(first.is_up && !first.has_link && first.leased.len() == 1);
        assert_eq!(first.gateway, "198.18.5.254".parse().ok());
        assert!(second.has_link && !second.has_default_route && second.master.is_some());
    }
}
