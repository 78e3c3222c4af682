//! A deployed node's `network_data.json`, as cloud-init reads it. No IO.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;

use indexmap::IndexSet;
use ipnet::Ipv4Net;
use serde_json::{Value, json};
use undercroft_model::{Attachment, CTLPLANE, MacAddr, Network, Route, wire_of};

use crate::bonds::Bond;

const ETHERNET_MTU: u16 = 1500;

/// The node's own address on ctlplane, in the terms of its other addresses.
pub(crate) fn on_ctlplane(network: &Network, address: Ipv4Addr) -> Result<Attachment, String> {
    let outside = || format!("the node's address {address} is no longer in any subnet of ctlplane");
    let segment = network.segment_of(address).ok_or_else(outside)?;
    // The default route may lead elsewhere, and the server and the other racks must stay in reach.
    let others = network.segments().filter(|other| other.cidr != segment.cidr);
    let routes =
        others.filter_map(|other| Some(Route { destination: other.cidr, nexthop: segment.gateway? }));
    Ok(Attachment {
        network: network.name.clone(),
        address: segment.with_prefix(address),
        vlan: None,
        physical_network: None,
        mtu: Some(network.mtu),
        gateway: segment.gateway,
        routes: routes.collect(),
        dns: network.dns.clone(),
        floating: false,
    })
}

/// `attachments` begins with ctlplane's. `mac_on` finds the interface on a physical network.
pub(crate) fn network_data(
    attachments: &[Attachment],
    bonds: &[Bond],
    mac_on: impl Fn(&str) -> Result<MacAddr, String>,
) -> Result<Value, String> {
    let wires =
        IndexSet::<_>::from_iter(attachments.iter().map(|attachment| wire_of(&attachment.physical_network)));
    let (mut links, mut idle) = (Vec::new(), Vec::from_iter(bonds));
    for (index, wire) in wires.iter().copied().enumerate() {
        let carried = Vec::from_iter(attachments.iter().filter(|on| wire_of(&on.physical_network) == wire));
        let mac = mac_on(wire)?;
        let bond = idle.extract_if(.., |bond| bond.members.contains(&mac)).next();
        links.extend(links_on(wire, index + 1, mac, bond, &carried));
    }
    // These carry no address of ours, and are there for the system to use.
    for (bond, mac) in idle.into_iter().filter_map(|bond| Some((bond, *bond.members.first()?))) {
        let (own, members) = bond.links(&format!("bond:{mac}"), mac);
        links.extend(members.into_iter().chain([own]));
    }
    let networks = attachments.iter().zip(routes(attachments)).enumerate().map(|(index, (on, routes))| {
        json!({
            "id": if index == 0 { CTLPLANE.to_owned() } else { format!("network{index}") },
            "network_id": on.network,
            "link": link_id(wire_of(&on.physical_network), on.vlan),
            "type": "ipv4",
            "ip_address": on.address.addr(),
            "netmask": on.address.netmask(),
            "routes": routes,
        })
    });
    let dns = attachments.iter().flat_map(|on| &on.dns).filter(|address| !address.is_unspecified());
    let services =
        IndexSet::<_>::from_iter(dns).into_iter().map(|address| json!({"type": "dns", "address": address}));
    Ok(json!({"links": links, "networks": Vec::from_iter(networks), "services": Vec::from_iter(services)}))
}

/// A physical network's name has no colon, so these ids cannot collide.
fn link_id(wire: &str, vlan: Option<u16>) -> String {
    vlan.map_or_else(|| wire.to_owned(), |vlan| format!("{wire}:{vlan}"))
}

/// The `number`th interface or the bond that it is in, and the VLANs on it.
fn links_on(
    wire: &str,
    number: usize,
    mac: MacAddr,
    bond: Option<&Bond>,
    carried: &[&Attachment],
) -> Vec<Value> {
    let mtu_of = |vlan| carried.iter().filter(|on| on.vlan == vlan).find_map(|on| on.mtu);
    let mtu = mtu_of(None).or_else(|| carried.iter().filter_map(|on| on.mtu).max());
    let with_mtu = |mut link: Value, mtu: Option<u16>| {
        if let Some(mtu) = mtu {
            link["mtu"] = mtu.into();
        }
        link
    };
    let vlans = IndexSet::<_>::from_iter(carried.iter().filter_map(|on| on.vlan));
    let plain = || (json!({"id": wire, "type": "phy", "ethernet_mac_address": mac}), Vec::new());
    let (parent, members) = bond.map_or_else(plain, |bond| bond.links(wire, mac));
    let (mut parent, mac) = (with_mtu(parent, mtu), bond.and_then(|bond| bond.group.address).unwrap_or(mac));
    if !vlans.is_empty() && bond.is_none() {
        // cloud-init calls a VLAN PARENT.ID, and Linux allows 15 characters: too few after enp129s0f0np0.
        parent["name"] = format!("nic{number}").into();
    }
    let tagged = vlans.into_iter().map(|vlan| {
        let id = link_id(wire, Some(vlan));
        let link =
            json!({"id": id, "type": "vlan", "vlan_link": wire, "vlan_id": vlan, "vlan_mac_address": mac});
        // An MTU that the parent has only for a sibling's sake says nothing about this VLAN.
        let own = mtu_of(Some(vlan)).or(mtu_of(None)).or(mtu.map(|_| ETHERNET_MTU));
        // Linux refuses a VLAN whose MTU is above its parent's.
        with_mtu(link, own.into_iter().chain(mtu).min())
    });
    members.into_iter().map(|member| with_mtu(member, mtu)).chain([parent]).chain(tagged).collect()
}

/// Each attachment's routes. A destination appears once in all, the default one included.
fn routes(attachments: &[Attachment]) -> Vec<Vec<Value>> {
    let anywhere = Ipv4Net::default();
    // As in DHCP (RFC 3442), a host route to everywhere takes the gateway's place.
    let default = |on: &Attachment| {
        let listed = on.routes.iter().find(|route| route.destination.prefix_len() == 0).map(|r| r.nexthop);
        listed.or(on.gateway).map(|nexthop| Route { destination: anywhere, nexthop })
    };
    let ways_out = attachments.iter().enumerate().filter(|(_, on)| default(on).is_some());
    let way_out = ways_out.min_by_key(|(_, on)| !on.floating).map(|(index, _)| index);
    let mut routed = BTreeSet::new();
    let of = |(index, on): (usize, &Attachment)| {
        let specific = on.routes.iter().copied().filter(|route| route.destination.prefix_len() > 0);
        let all = default(on).filter(|_| way_out == Some(index)).into_iter().chain(specific);
        all.filter(|route| routed.insert(route.destination.trunc()))
            .map(|Route { destination: to, nexthop }| {
                json!({"network": to.network(), "netmask": to.netmask(), "gateway": nexthop})
            })
            .collect()
    };
    attachments.iter().enumerate().map(of).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// On 198.18.`subnet`.0/24, with `more` over the plainest settings.
    fn on(subnet: u8, more: Value) -> Attachment {
        let mut fields = json!({
            "network": format!("net{subnet}"), "address": format!("198.18.{subnet}.9/24"), "routes": [], "dns": [],
            "gateway": format!("198.18.{subnet}.1"), "floating": false,
        });
        fields.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        serde_json::from_value(fields).unwrap()
    }

    fn data(attachments: &[Attachment]) -> Value {
        network_data(attachments, &[], |wire| Ok(MacAddr([if wire == CTLPLANE { 2 } else { 4 }; 6]))).unwrap()
    }

    fn each(list: &Value, key: &str) -> Value {
        list.as_array().unwrap().iter().map(|item| item[key].clone()).collect()
    }

    #[test]
    fn addresses_share_links_by_wire_and_tag() {
        let data = data(&[
            on(0, json!({"mtu": 1500, "dns": ["198.18.0.2"]})),
            on(1, json!({"vlan": 100, "mtu": 9000, "dns": ["0.0.0.0", "198.18.1.2", "198.18.0.2"]})),
            on(2, json!({"vlan": 100, "physical_network": "storage", "mtu": 9000})),
            on(3, json!({"vlan": 100, "physical_network": "ctlplane"})),
            on(4, json!({})),
        ]);
        let (boot, other) = ("02:02:02:02:02:02", "04:04:04:04:04:04");
        let links = json!([
            {"id": "ctlplane", "type": "phy", "ethernet_mac_address": boot, "mtu": 1500, "name": "nic1"},
            {"id": "ctlplane:100", "type": "vlan", "vlan_link": "ctlplane", "vlan_id": 100,
             "vlan_mac_address": boot, "mtu": 1500},
            {"id": "storage", "type": "phy", "ethernet_mac_address": other, "mtu": 9000, "name": "nic2"},
            {"id": "storage:100", "type": "vlan", "vlan_link": "storage", "vlan_id": 100,
             "vlan_mac_address": other, "mtu": 9000},
        ]);
        assert_eq!(data["links"], links);
        let on_links = json!(["ctlplane", "ctlplane:100", "storage:100", "ctlplane:100", "ctlplane"]);
        assert_eq!(each(&data["networks"], "link"), on_links);
        assert_eq!(each(&data["services"], "address"), json!(["198.18.0.2", "198.18.1.2"]));
    }

    #[test]
    fn a_bond_takes_its_members_place_under_addresses_and_vlans() {
        let bond = |group: Value, members: [u8; 2]| Bond {
            group: serde_json::from_value(group).unwrap(),
            members: members.map(|byte| MacAddr([byte; 6])).into(),
        };
        let lacp = json!({"mode": 4, "address": "0a:0a:0a:0a:0a:0a", "properties": {"miimon": 100}});
        let bonds = [bond(json!({}), [6, 8]), bond(lacp, [4, 2])];
        let attachments = [on(0, json!({"mtu": 9000})), on(1, json!({"vlan": 100}))];
        let links = network_data(&attachments, &bonds, |_| Ok(MacAddr([2; 6]))).unwrap()["links"].take();
        assert_eq!(each(&links, "type"), json!(["phy", "phy", "bond", "vlan", "phy", "phy", "bond"]));
        let expected = json!({
            "id": "ctlplane", "type": "bond", "ethernet_mac_address": "0a:0a:0a:0a:0a:0a", "mtu": 9000,
            "bond_links": [links[0]["id"], links[1]["id"]], "bond_mode": "802.3ad", "bond_miimon": 100,
        });
        assert_eq!(links[2], expected);
        assert_eq!(links[3]["vlan_mac_address"], links[2]["ethernet_mac_address"]);
        assert_eq!(links[6]["bond_mode"], "active-backup");
    }

    #[test]
    fn a_vlan_does_not_take_its_siblings_jumbo_frames() {
        let jumbo = on(1, json!({"vlan": 100, "physical_network": "storage", "mtu": 9000}));
        let data = data(&[jumbo, on(2, json!({"vlan": 101, "physical_network": "storage"}))]);
        assert_eq!(each(&data["links"], "mtu"), json!([9000, 9000, 1500]));
    }

    #[test]
    fn a_rack_reaches_the_server_through_its_gateway_whatever_the_default_route_is() {
        let pool = json!({"start": "198.18.2.10", "end": "198.18.2.20"});
        let network = json!({
            "name": "ctlplane", "cidr": "198.18.0.0/24", "pools": [], "gateway": "198.18.0.1", "dns": [], "ntp": [],
            "mtu": 1500, "external": false,
            "racks": [{"name": "r2", "cidr": "198.18.2.0/25", "pool": pool, "gateway": "198.18.2.1"}],
        });
        let own =
            on_ctlplane(&serde_json::from_value(network).unwrap(), Ipv4Addr::new(198, 18, 2, 10)).unwrap();
        let own = &data(&[own, on(9, json!({"floating": true}))])["networks"][0];
        assert_eq!(own["netmask"], "255.255.255.128");
        assert_eq!(
            own["routes"],
            json!([{"network": "198.18.0.0", "netmask": "255.255.255.0", "gateway": "198.18.2.1"}])
        );
    }

    #[test]
    fn there_is_one_route_to_each_destination() {
        let gateways = |attachments: &[Attachment]| {
            let routes = each(&data(attachments)["networks"], "routes");
            Value::from_iter(routes.as_array().unwrap().iter().map(|routes| each(routes, "gateway")))
        };
        let routes = json!({"routes": [
            {"destination": "0.0.0.0/0", "nexthop": "198.18.1.7"},
            {"destination": "198.19.0.0/16", "nexthop": "198.18.1.8"},
        ]});
        let (plain, routed) = (on(0, json!({})), on(1, routes));
        assert_eq!(
            gateways(&[plain.clone(), routed.clone(), routed.clone()]),
            json!([["198.18.0.1"], ["198.18.1.8"], []])
        );
        assert_eq!(gateways(&[plain, on(2, json!({"floating": true}))]), json!([[], ["198.18.2.1"]]));
        assert_eq!(
            gateways(&[on(0, json!({"gateway": null})), routed, on(2, json!({}))]),
            json!([[], ["198.18.1.7", "198.18.1.8"], []])
        );
    }
}
