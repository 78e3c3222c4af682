//! What Ironic keeps beside nodes and ports: chassis, port groups and allocations.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use uuid::Uuid;

use crate::{Invalid, MacAddr, Node, ProvisionState, check_addressable, lenient};

/// In the order of the numbers that Linux also knows them by.
const BOND_MODES: [&str; 7] =
    ["balance-rr", "active-backup", "balance-xor", "broadcast", "802.3ad", "balance-tlb", "balance-alb"];

#[derive(Clone, Debug, PartialEq)]
pub struct Record<T> {
    pub id: Uuid,
    /// The node with which it is deleted.
    pub node: Option<Uuid>,
    pub created_at: Timestamp,
    pub updated_at: Option<Timestamp>,
    pub body: T,
}

impl<T> Record<T> {
    pub fn new(id: Uuid, node: Option<Uuid>, body: T) -> Self {
        Self { id, node, created_at: Timestamp::now(), updated_at: None, body }
    }
}

/// A label for nodes that share an enclosure.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Chassis {
    pub description: Option<String>,
    pub extra: Map<String, Value>,
}

/// Ports that the deployed system bonds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PortGroup {
    pub name: Option<String>,
    /// Without one, the bond takes a member's.
    pub address: Option<MacAddr>,
    #[serde(deserialize_with = "lenient::text")]
    pub mode: Option<String>,
    /// False says that the switch talks to no member by itself, so that none can boot from the network.
    #[serde(deserialize_with = "lenient::flag")]
    pub standalone_ports_supported: Option<bool>,
    /// The bonding driver's options, such as `miimon`.
    pub properties: Map<String, Value>,
    pub category: Option<String>,
    pub extra: Map<String, Value>,
}

impl PortGroup {
    pub fn mode(&self) -> &str {
        let given = self.mode.as_deref().unwrap_or("active-backup");
        given.parse().ok().and_then(|number: usize| BOND_MODES.get(number).copied()).unwrap_or(given)
    }

    pub fn lets_members_boot(&self) -> bool {
        self.standalone_ports_supported.unwrap_or(true)
    }

    /// Without the prefix `bond_`, which Ironic allows.
    pub fn options(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.properties.iter().map(|(key, value)| (key.strip_prefix("bond_").unwrap_or(key), value))
    }

    pub fn validate(&self) -> Result<(), Invalid> {
        self.name.iter().try_for_each(|name| check_addressable("port group", name))?;
        if !BOND_MODES.contains(&self.mode()) {
            let (mode, modes) = (self.mode(), BOND_MODES.join(", "));
            return Err(Invalid::new(format!("{mode:?} is no bonding mode; write one of {modes}")));
        }
        let unusable = |(key, value): &(&str, &Value)| {
            matches!(*key, "links" | "mode") || matches!(value, Value::Null | Value::Object(_))
        };
        self.options().find(unusable).map_or(Ok(()), |(key, _)| {
            Err(Invalid::new(format!(
                "the property {key:?} cannot be passed to the bonding driver; give options such as miimon=100"
            )))
        })
    }
}

/// A claim on a node. Its record has the node, or else `last_error` says why there was none.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Allocation {
    pub name: Option<String>,
    pub resource_class: Option<String>,
    pub traits: BTreeSet<String>,
    /// Empty for any node.
    pub candidate_nodes: Vec<Uuid>,
    pub owner: Option<String>,
    pub extra: Map<String, Value>,
    pub last_error: Option<String>,
}

impl Allocation {
    /// Why the node is not what was asked for, in words that follow its name.
    pub fn misfit(&self, node: &Node) -> Option<String> {
        let settings = &node.settings;
        let theirs = self.owner == settings.owner || self.owner == settings.lessee;
        if self.resource_class.is_some() && self.resource_class != settings.resource_class {
            Some("has another resource class".into())
        } else if !self.candidate_nodes.is_empty() && !self.candidate_nodes.contains(&node.id) {
            Some("is not among the candidates".into())
        } else if let Some(name) = self.traits.difference(&settings.traits).next() {
            Some(format!("lacks the trait {name}"))
        } else {
            self.owner
                .as_ref()
                .filter(|_| !theirs)
                .map(|owner| format!("is neither owned nor leased by {owner}"))
        }
    }

    /// Why the node cannot be taken now, in words that follow its name.
    pub fn objection(&self, node: &Node) -> Option<String> {
        if node.stack.is_some() {
            Some("belongs to a stack".into())
        } else if node.instance.is_some() {
            Some("has an instance already".into())
        } else if node.state != ProvisionState::Available {
            Some(format!("is in state {}", node.state))
        } else if node.maintenance {
            Some("is in maintenance".into())
        } else if node.power.is_none() {
            Some("has an unknown power state".into())
        } else {
            self.misfit(node)
        }
    }
}
