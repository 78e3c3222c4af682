//! What each node of a lab is, and how it is described to others.

use anyhow::{Context, Result};
use serde_json::{Value, json};
use undercroft_client::wire::Enrolment;
use undercroft_model::{
    BAREMETAL, BmcProtocol, BmcUrl, BootInterface, DriverInfo, Identity, MacAddr, NodeSettings, Properties,
};
use uuid::Uuid;

use crate::addresses::RACK;
use crate::options::{Machines, Options};
use crate::spec::{Enrol, Spec};
use crate::vbmc::Login;

pub(crate) const ARCHITECTURE: &str = "x86_64";
pub(crate) const CPUS: u64 = 1;
pub(crate) const VENDOR: &str = "Undercroft";
pub(crate) const PRODUCT: &str = "Lab";

/// With less, the signed GRUB has no room for a kernel.
const GRUB_MEMORY_MB: u32 = 512;

pub(crate) fn name(index: u16) -> String {
    format!("node{index}")
}

pub(crate) fn index(node: &str) -> Option<u16> {
    node.strip_prefix("node")?.parse().ok().filter(|&index| name(index) == node)
}

#[derive(Clone)]
pub(crate) struct Node {
    pub name: String,
    pub mac: MacAddr,
    pub serial: String,
    pub uuid: Uuid,
    pub memory_mb: u64,
    pub spec: Spec,
    pub login: Login,
}

impl Node {
    pub(crate) fn new(index: u16, options: &Options) -> Result<Self> {
        let password = getrandom::u64().context("cannot make a BMC password")?;
        let spec = Spec::of(index, options)?;
        let least_memory_mb = if options.machines == Machines::Qemu { GRUB_MEMORY_MB } else { 0 };
        let [high, low] = index.to_be_bytes();
        Ok(Self {
            name: name(index),
            mac: MacAddr([0x52, 0x54, 0x00, 0x1a, high, low]),
            serial: format!("LAB{index:05}"),
            uuid: Uuid::new_v4(),
            memory_mb: options.memory.max(least_memory_mb).into(),
            spec,
            login: Login { user: "admin".into(), password: format!("{password:016x}") },
        })
    }

    /// The MAC of a NIC that only a fault puts in, and of which the server is not told.
    pub(crate) fn other_mac(&self) -> MacAddr {
        let mut mac = self.mac;
        mac.0[3] = 0x1c;
        mac
    }

    pub(crate) fn identity(&self) -> Identity {
        Identity { serial: Some(self.serial.clone()), uuid: Some(self.uuid) }
    }

    /// The first disk's size, unless that is under a gibibyte.
    fn disk_gb(&self) -> Option<u64> {
        self.spec.disks.first().map(|(_, bytes)| bytes >> 30).filter(|gb| *gb > 0)
    }

    fn capabilities(&self) -> String {
        let secure_boot = if self.spec.secure_boot { ",secure_boot:true" } else { "" };
        format!("boot_mode:{}{secure_boot}", self.spec.firmware)
    }

    /// The node as the server first sees it, if it does.
    pub(crate) fn enrolment(&self, bmc_port: u16) -> Option<Enrolment> {
        let url = BmcUrl { protocol: self.spec.bmc, host: "127.0.0.1".into(), port: bmc_port, system: None };
        let Login { user, password } = self.login.clone();
        let (driver, driver_info) = DriverInfo::describe(&url, Some(user), Some(password.into()));
        let mut node = NodeSettings {
            name: Some(self.name.clone()),
            driver,
            driver_info,
            boot_interface: Some(self.spec.boot).filter(|boot| *boot != BootInterface::Ipxe),
            resource_class: Some(BAREMETAL.into()),
            ..NodeSettings::default()
        };
        node.properties.capabilities = Some(self.capabilities());
        match self.spec.enrol {
            Enrol::None => None,
            Enrol::NoMacs => Some(Enrolment { node, macs: Vec::new() }),
            Enrol::Full => {
                node.properties = Properties {
                    cpus: Some(CPUS),
                    memory_mb: Some(self.memory_mb),
                    local_gb: self.disk_gb(),
                    cpu_arch: Some(ARCHITECTURE.into()),
                    rack: self.spec.relayed.then(|| RACK.into()),
                    ..node.properties
                };
                // Its disks are new, so it need not be cleaned yet.
                node.automated_clean = Some(false);
                Some(Enrolment { node, macs: vec![self.mac] })
            }
        }
    }

    /// The node's entry in TripleO's `instackenv.json`.
    pub(crate) fn instackenv(&self, bmc_port: u16) -> Value {
        let (kind, address) = match self.spec.bmc {
            BmcProtocol::Ipmi => ("ipmi", "127.0.0.1".to_owned()),
            BmcProtocol::Redfish => ("redfish", format!("https://127.0.0.1:{bmc_port}")),
            BmcProtocol::RedfishHttp => ("redfish", format!("http://127.0.0.1:{bmc_port}")),
        };
        json!({
            "name": self.name,
            "pm_type": kind,
            "pm_addr": address,
            "pm_port": bmc_port,
            "pm_user": self.login.user,
            "pm_password": self.login.password,
            "mac": [self.mac],
            "cpu": CPUS,
            "memory": self.memory_mb,
            "disk": self.disk_gb(),
            "arch": ARCHITECTURE,
            "capabilities": self.capabilities(),
        })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    fn rack(flags: &str) -> Vec<Node> {
        let options = crate::options::tests::options(flags);
        (0..options.nodes).map(|index| Node::new(index, &options).unwrap()).collect()
    }

    fn pairs(flags: &str) -> BTreeSet<String> {
        rack(flags).iter().map(|node| format!("{} {}", node.spec.bmc, node.spec.firmware)).collect()
    }

    #[test]
    fn four_nodes_have_every_pair_of_bmc_and_firmware() {
        assert_eq!(pairs("--nodes 4").len(), 4);
        assert_eq!(pairs("--nodes 4 --bmc ipmi --firmware uefi"), BTreeSet::from(["ipmi uefi".into()]));
    }

    #[test]
    fn nodes_share_no_address_or_password() {
        let nodes = rack("--nodes 600");
        assert_eq!(nodes.iter().map(|node| node.mac).collect::<BTreeSet<_>>().len(), 600);
        assert_eq!(nodes.iter().map(|node| &node.login.password).collect::<BTreeSet<_>>().len(), 600);
        for node in &nodes {
            node.enrolment(623).unwrap().node.validate().unwrap();
        }
    }
}
