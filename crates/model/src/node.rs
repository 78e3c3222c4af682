//! A node, and what has become of it.

use std::net::Ipv4Addr;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use strum::{Display, EnumString};
use uuid::Uuid;

use crate::{
    CTLPLANE, Digest, Hardware, Identity, Invalid, Layout, MacAddr, NodeSettings, PowerState, Properties,
    ProvisionState,
};

#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    pub id: Uuid,
    pub settings: NodeSettings,
    pub state: ProvisionState,
    pub target_state: Option<ProvisionState>,
    /// `None` while unknown.
    pub power: Option<PowerState>,
    pub target_power: Option<PowerState>,
    pub last_error: Option<String>,
    /// Set with `last_error`, if the node itself was to blame.
    pub fault: Option<Fault>,
    /// A protected node is never erased or deleted.
    pub protected: bool,
    pub protected_reason: Option<String>,
    pub maintenance: bool,
    pub maintenance_reason: Option<String>,
    /// While it is set, no stack or allocation takes the node.
    pub instance: Option<Uuid>,
    /// The allocation that has claimed the node, which lasts for as long as it is the instance.
    pub allocation: Option<Uuid>,
    /// The stack that has claimed the node.
    pub stack: Option<Uuid>,
    pub next_boot: NextBoot,
    /// Names the ISO of the last boot from virtual media, until that is known to be ejected.
    pub media: Option<Uuid>,
    pub findings: Findings,
    /// The agent's last report.
    pub hardware: Option<Hardware>,
    /// Of the last deploy, finished or not, until the node is available again.
    pub layout: Option<Layout>,
    pub created_at: Timestamp,
    pub updated_at: Option<Timestamp>,
    pub provision_updated_at: Option<Timestamp>,
    pub ports: Vec<Port>,
    /// The node's reservation on ctlplane.
    pub address: Option<Ipv4Addr>,
    /// Whether an operation is under way.
    pub busy: bool,
    /// The name of the server that has claimed it.
    pub worker: Option<String>,
}

/// What is known of a node's machine besides the agent's last report.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Findings {
    pub inspection_started_at: Option<Timestamp>,
    pub inspection_finished_at: Option<Timestamp>,
    /// Whether it was enrolled because it booted from the network.
    pub discovered: bool,
    /// What its BMC last said that it is.
    pub bmc_identity: Identity,
    /// What its BMC said when its running system was adopted.
    pub adopted: Option<Identity>,
    /// The image that is still on its disk, while no agent has come for its stack's rebuild.
    pub rebuilt_from: Option<String>,
    /// The properties that inspection has set. A value that differs from these is the admin's.
    pub filled: Properties,
    pub standby: Option<Standby>,
}

/// An agent that has done its work, and stays up for more.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Standby {
    /// The hash of its boot's id, which only the agent knows.
    pub agent: Digest,
    pub address: Ipv4Addr,
    pub until: Timestamp,
}

impl Standby {
    pub fn is_of(&self, boot_id: Uuid) -> bool {
        self.agent == Digest::of(boot_id.as_bytes())
    }
}

/// A failure that is the node's own, so that another node may well succeed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Fault {
    Bmc,
    Boot,
    Disk,
}

/// What a node gets when it boots from the network.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum NextBoot {
    /// No boot was ordered.
    Nothing,
    Agent,
    Rescue,
    Disk,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Port {
    pub id: Uuid,
    pub node: Uuid,
    pub mac: MacAddr,
    pub pxe_enabled: bool,
    /// Without one, it is taken to be on ctlplane.
    pub physical_network: Option<String>,
    pub group: Option<Uuid>,
    pub labels: PortLabels,
    pub created_at: Timestamp,
    pub updated_at: Option<Timestamp>,
}

/// What an admin notes about a port, under Ironic's names.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PortLabels {
    pub name: Option<String>,
    pub description: Option<String>,
    pub vendor: Option<String>,
    pub category: Option<String>,
    pub local_link_connection: Map<String, Value>,
    pub extra: Map<String, Value>,
}

/// The name of the physical network that a port, a network or an attachment is on.
pub fn wire_of(physical_network: &Option<String>) -> &str {
    physical_network.as_deref().unwrap_or(CTLPLANE)
}

impl Port {
    pub fn new(node: Uuid, mac: MacAddr, pxe_enabled: bool, now: Timestamp) -> Self {
        let (physical_network, group, labels, updated_at) = Default::default();
        Self {
            id: Uuid::new_v4(),
            node,
            mac,
            pxe_enabled,
            physical_network,
            group,
            labels,
            created_at: now,
            updated_at,
        }
    }
}

/// Why the protected node `name` is not erased.
pub fn protection_refusal(name: &str, reason: Option<&str>) -> String {
    let reason = reason.map(|reason| format!(" ({reason})")).unwrap_or_default();
    format!("node {name} is protected{reason}; lift that with `undercroft node set {name} --protected false`")
}

impl Node {
    /// A node in `enroll`.
    pub fn new(id: Uuid, settings: NodeSettings, now: Timestamp) -> Self {
        Self {
            id,
            settings,
            state: ProvisionState::Enroll,
            target_state: None,
            power: None,
            target_power: None,
            last_error: None,
            fault: None,
            protected: false,
            protected_reason: None,
            maintenance: false,
            maintenance_reason: None,
            instance: None,
            allocation: None,
            stack: None,
            next_boot: NextBoot::Nothing,
            media: None,
            findings: Findings::default(),
            hardware: None,
            layout: None,
            created_at: now,
            updated_at: None,
            provision_updated_at: None,
            ports: Vec::new(),
            address: None,
            busy: false,
            worker: None,
        }
    }

    /// The name, or else the UUID.
    pub fn label(&self) -> String {
        self.settings.name.clone().unwrap_or_else(|| self.id.to_string())
    }

    /// The MACs that may boot from the network.
    pub fn boot_macs(&self) -> impl Iterator<Item = MacAddr> {
        let boots = |port: &&Port| port.pxe_enabled && wire_of(&port.physical_network) == CTLPLANE;
        self.ports.iter().filter(boots).map(|port| port.mac)
    }

    /// The first MAC on a physical network, of a bonded port if there is one.
    pub fn mac_on(&self, wire: &str) -> Option<MacAddr> {
        let wired = self.ports.iter().filter(|port| wire_of(&port.physical_network) == wire);
        wired.min_by_key(|port| port.group.is_none()).map(|port| port.mac)
    }

    /// The first MAC on a physical network, or why there is none, in words that follow the node's name.
    pub fn require_mac_on(&self, wire: &str) -> Result<MacAddr, String> {
        self.mac_on(wire).ok_or_else(|| {
            format!(
                "has no port on the physical network {wire}; name one with \
                 `undercroft node set --physical-network MAC={wire}`"
            )
        })
    }

    /// For when the settings were `old` until now. A state that was reached without a machine says nothing
    /// about a real one, and the reverse.
    pub fn follow_driver(&mut self, old: &NodeSettings) -> Result<(), Invalid> {
        if self.settings.is_fake() == old.is_fake() {
            return Ok(());
        }
        if !matches!(self.state, ProvisionState::Enroll | ProvisionState::Manageable) {
            let (name, state) = (self.label(), self.state);
            return Err(Invalid::new(format!(
                "node {name} is in state {state}; the driver changes to or from fake-hardware only in enroll or \
                 manageable"
            )));
        }
        (self.state, self.power) = (ProvisionState::Enroll, None);
        Ok(())
    }

    pub fn check_unprotected(&self) -> Result<(), Invalid> {
        if !self.protected {
            return Ok(());
        }
        Err(Invalid::new(protection_refusal(&self.label(), self.protected_reason.as_deref())))
    }
}
