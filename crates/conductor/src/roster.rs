//! What DHCP needs to know about each node, in memory.

use std::collections::HashMap;
use std::net::Ipv4Addr;

use parking_lot::RwLock;
use undercroft_model::{MacAddr, Node, hostname};
use undercroft_netboot::{Host, Hosts};
use undercroft_store::NodeObserver;
use uuid::Uuid;

#[derive(Default)]
pub(crate) struct Roster(RwLock<Tables>);

#[derive(Default)]
struct Tables {
    hosts: HashMap<Uuid, (Host, Vec<MacAddr>)>,
    by_mac: HashMap<MacAddr, Uuid>,
    by_address: HashMap<Ipv4Addr, Uuid>,
}

impl Tables {
    fn host(&self, id: Option<&Uuid>) -> Option<Host> {
        self.hosts.get(id?).map(|(host, _)| host.clone())
    }

    /// Leaves alone what the same commit has given to another node.
    fn remove(&mut self, id: Uuid) {
        let Some((host, macs)) = self.hosts.remove(&id) else { return };
        for mac in macs {
            if self.by_mac.get(&mac) == Some(&id) {
                self.by_mac.remove(&mac);
            }
        }
        if let Some(address) = host.address.filter(|address| self.by_address.get(address) == Some(&id)) {
            self.by_address.remove(&address);
        }
    }

    fn add(&mut self, node: &Node) {
        let hostname = node.settings.name.as_deref().map(hostname);
        let macs: Vec<MacAddr> = node.boot_macs().collect();
        self.by_mac.extend(macs.iter().map(|mac| (*mac, node.id)));
        self.by_address.extend(node.address.map(|address| (address, node.id)));
        self.hosts.insert(
            node.id,
            (Host { node: node.id, hostname, address: node.address, boot: node.next_boot }, macs),
        );
    }
}

impl NodeObserver for Roster {
    fn changed(&self, id: Uuid, node: Option<&Node>) {
        let mut tables = self.0.write();
        tables.remove(id);
        if let Some(node) = node {
            tables.add(node);
        }
    }
}

impl Hosts for Roster {
    fn by_mac(&self, mac: MacAddr) -> Option<Host> {
        let tables = self.0.read();
        tables.host(tables.by_mac.get(&mac))
    }

    fn by_address(&self, address: Ipv4Addr) -> Option<Host> {
        let tables = self.0.read();
        tables.host(tables.by_address.get(&address))
    }
}
