//! Who has each name, UUID, MAC and BMC.

use std::collections::HashMap;
use std::net::IpAddr;

use undercroft_model::{BmcProtocol, BmcUrl, MacAddr, Node};
use uuid::Uuid;

use super::merge::bmc_url;

/// A host, and its port with whether that is IPMI's. The usual ports of all protocols lead to one BMC.
type Peer = (String, Option<(bool, u16)>);

fn peer(url: &BmcUrl) -> Peer {
    let address = url.host.trim_matches(['[', ']']).parse::<IpAddr>();
    let host =
        address.map_or_else(|_| url.host.trim_end_matches('.').into(), |ip| ip.to_canonical().to_string());
    (host, (url.port != url.protocol.default_port()).then_some((url.protocol == BmcProtocol::Ipmi, url.port)))
}

fn system(url: &BmcUrl) -> Option<String> {
    url.system.as_deref().map(str::to_lowercase)
}

/// `T` stands for a node.
pub(super) struct Owners<T> {
    pub(super) ids: HashMap<Uuid, T>,
    pub(super) names: HashMap<String, T>,
    pub(super) macs: HashMap<MacAddr, T>,
    bmcs: HashMap<Peer, HashMap<Option<String>, T>>,
}

impl<T: Copy> Owners<T> {
    pub(super) fn new() -> Self {
        Self { ids: HashMap::new(), names: HashMap::new(), macs: HashMap::new(), bmcs: HashMap::new() }
    }

    /// An earlier owner keeps what it has.
    pub(super) fn add(&mut self, node: &Node, owner: T) {
        self.ids.entry(node.id).or_insert(owner);
        if let Some(name) = &node.settings.name {
            self.names.entry(name.clone()).or_insert(owner);
        }
        for port in &node.ports {
            self.macs.entry(port.mac).or_insert(owner);
        }
        if let Some(url) = bmc_url(&node.settings) {
            self.bmcs.entry(peer(&url)).or_default().entry(system(&url)).or_insert(owner);
        }
    }

    /// The nodes that `url` could control. Only naming both their systems tells two nodes of one BMC apart.
    pub(super) fn of_bmc(&self, url: &BmcUrl) -> Vec<T> {
        let Some(systems) = self.bmcs.get(&peer(url)) else { return Vec::new() };
        match system(url) {
            None => systems.values().copied().collect(),
            named => [named, None].iter().filter_map(|system| systems.get(system).copied()).collect(),
        }
    }
}
