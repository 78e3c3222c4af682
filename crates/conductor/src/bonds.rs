//! Port groups, as the bonds of `network_data.json`. No IO.

use serde_json::{Value, json};
use undercroft_model::{MacAddr, Node, PortGroup, Record};

pub(crate) struct Bond {
    pub(crate) group: PortGroup,
    /// Never empty.
    pub(crate) members: Vec<MacAddr>,
}

impl Bond {
    pub(crate) fn all_of(node: &Node, groups: Vec<Record<PortGroup>>) -> Vec<Self> {
        let bond = |group: Record<PortGroup>| {
            let members = node.ports.iter().filter(|port| port.group == Some(group.id)).map(|port| port.mac);
            Self { members: members.collect(), group: group.body }
        };
        groups.into_iter().map(bond).filter(|bond| !bond.members.is_empty()).collect()
    }

    /// The bond's own link and its members'. Without an address of its own, it takes the member `mac`'s.
    pub(crate) fn links(&self, id: &str, mac: MacAddr) -> (Value, Vec<Value>) {
        let member = |mac: &MacAddr| json!({"id": mac, "type": "phy", "ethernet_mac_address": mac});
        let mut bond = json!({
            "id": id,
            "type": "bond",
            "ethernet_mac_address": self.group.address.unwrap_or(mac),
            "bond_links": self.members,
            "bond_mode": self.group.mode(),
        });
        for (key, value) in self.group.options() {
            bond[format!("bond_{key}")] = value.clone();
        }
        (bond, self.members.iter().map(member).collect())
    }
}
