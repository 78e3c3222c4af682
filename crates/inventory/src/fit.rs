//! Whether one node can be one server.

use std::collections::BTreeSet;

use undercroft_model::{Disk, Flavor, Node, ProvisionState, check_architecture};

use crate::{Hints, reported_choice};

const GIB: u64 = 1 << 30;

/// What a server asks of its node.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Demand {
    pub flavor: Flavor,
    /// The room that the image, the volumes and the config drive take.
    pub disk_bytes: u64,
    /// The one that the image is laid out for.
    pub sector_size: Option<u32>,
    pub hints: Hints,
    /// The node needs a port on each.
    pub physical_networks: BTreeSet<String>,
    /// Whether it has a second address on ctlplane. Those come from the subnet that is no rack's.
    pub outside_racks: bool,
}

impl Demand {
    /// Why `node` will not do, in words that follow its name.
    pub(crate) fn objection(&self, node: &Node) -> Option<String> {
        unavailability(node).or_else(|| self.misfit(node))
    }

    /// Why the node's hardware will not do, whatever its state or owner.
    pub fn misfit(&self, node: &Node) -> Option<String> {
        let checks =
            [Self::wrong_kind, Self::wrong_wiring, Self::wrong_tags, Self::too_small, Self::wrong_disk];
        checks.into_iter().find_map(|check| check(self, node))
    }

    pub(crate) fn capabilities(&self) -> impl Iterator<Item = (&str, &str)> {
        let all = self.hints.capabilities.iter().chain(&self.flavor.capabilities);
        all.map(|(key, value)| (key.as_str(), value.as_str()))
    }

    /// Lower is better: a node that is tagged for one server, or for a role, is left to them if possible.
    pub(crate) fn reluctance(&self, node: &Node) -> [bool; 2] {
        ["node", "profile"].map(|tag| {
            node.settings.properties.capability(tag).is_some()
                && self.capabilities().all(|(key, _)| key != tag)
        })
    }

    fn wrong_kind(&self, node: &Node) -> Option<String> {
        let (flavor, settings) = (&self.flavor, &node.settings);
        let reported = node.hardware.as_ref().map(|hardware| &hardware.architecture);
        let differs = |what: &str, wanted: &Option<String>, has: Option<&String>| {
            let wanted =
                wanted.as_ref().filter(|wanted| !has.is_some_and(|has| words(has).eq(words(wanted))))?;
            Some(format!("{what} is {}, not {wanted}", has.map_or("unset", String::as_str)))
        };
        let architecture = settings.properties.cpu_arch.as_ref().or(reported);
        differs("resource class", &flavor.resource_class, settings.resource_class.as_ref())
            .or_else(|| differs("architecture", &flavor.architecture, architecture))
            .or_else(|| differs("architecture", &self.hints.architecture, architecture))
            .or_else(|| check_architecture(architecture?).err())
    }

    fn wrong_wiring(&self, node: &Node) -> Option<String> {
        let rack = node.settings.properties.rack.as_ref().filter(|_| self.outside_racks);
        rack.map(|rack| format!("is in rack {rack}, where its port's address on ctlplane cannot be reached"))
            .or_else(|| self.physical_networks.iter().find_map(|wire| node.require_mac_on(wire).err()))
    }

    fn wrong_tags(&self, node: &Node) -> Option<String> {
        let (flavor, hints, settings) = (&self.flavor, &self.hints, &node.settings);
        let lacking =
            self.capabilities().find(|(key, value)| settings.properties.capability(key) != Some(value));
        let missing = flavor.traits.union(&hints.traits).find(|name| !settings.traits.contains(*name));
        let mut forbidden = flavor.forbidden_traits.union(&hints.forbidden_traits);
        let forbidden = forbidden.find(|name| settings.traits.contains(*name));
        lacking
            .map(|(key, value)| format!("lacks the capability {key}:{value}"))
            .or_else(|| missing.map(|name| format!("lacks the trait {name}")))
            .or_else(|| forbidden.map(|name| format!("has the forbidden trait {name}")))
    }

    /// The admin's figures come before the agent's, which leave out what the firmware and kernel keep.
    fn too_small(&self, node: &Node) -> Option<String> {
        let (flavor, properties, hardware) =
            (&self.flavor, &node.settings.properties, node.hardware.as_ref());
        let memory_mb = properties.memory_mb.or(hardware.map(|hardware| hardware.memory_mb));
        short("CPUs", flavor.cpus.into(), properties.cpus.or(hardware.map(|hardware| hardware.cpus)))
            .or_else(|| short("MiB of memory", flavor.memory_mb.into(), memory_mb))
    }

    /// `local_gb` speaks of one disk only, so the figure that inspection gave yields to the agent's list.
    fn wrong_disk(&self, node: &Node) -> Option<String> {
        let local_gb = node.settings.properties.local_gb.filter(|size| *size > 0);
        let declared = || short("GiB of disk", self.least_bytes() / GIB, local_gb);
        match self.choice(node) {
            Some(Err(refusal)) => Some(format!("by its last report, {refusal}")),
            Some(Ok(_)) if local_gb.is_none() || local_gb == node.findings.filled.local_gb => None,
            Some(Ok(_)) => declared(),
            None => declared().or_else(|| {
                let room =
                    local_gb.map(|size| size.saturating_mul(GIB)).filter(|room| *room < self.disk_bytes)?;
                let (room, needed) = (room >> 20, self.disk_bytes.div_ceil(1 << 20));
                Some(format!("its disk has {room} MiB, and the server needs {needed}"))
            }),
        }
    }

    pub(crate) fn choice(&self, node: &Node) -> Option<Result<Disk, String>> {
        reported_choice(node, self.disk_bytes.max(self.least_bytes()), self.sector_size, true)
    }

    /// What the flavor promises of the root disk.
    pub fn least_bytes(&self) -> u64 {
        let Flavor { disk_gb, ephemeral_gb, .. } = self.flavor;
        if disk_gb == 0 { 0 } else { u64::from(disk_gb.saturating_add(ephemeral_gb)) * GIB }
    }
}

fn short(unit: &str, least: u64, has: Option<u64>) -> Option<String> {
    match has {
        _ if least == 0 => None,
        None => Some(format!("its {unit} are unknown, and the flavor asks for {least}")),
        Some(has) => (has < least).then(|| format!("has {has} {unit}, and the flavor asks for {least}")),
    }
}

/// Nova spells the resource class `gold.large` as `GOLD_LARGE`.
fn words(name: &str) -> impl Iterator<Item = String> {
    name.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).map(str::to_lowercase)
}

fn unavailability(node: &Node) -> Option<String> {
    if node.stack.is_some() {
        Some("belongs to another stack".into())
    } else if node.settings.is_fake() {
        Some("is fake hardware".into())
    } else if node.allocation.is_some() {
        Some("belongs to an allocation".into())
    } else if node.maintenance {
        Some("in maintenance".into())
    } else if node.state != ProvisionState::Available {
        Some(format!("in state {}, not available", node.state))
    } else if node.instance.is_some() {
        Some("is reserved by its instance_uuid".into())
    } else if node.boot_macs().next().is_none() {
        Some("has no MAC to boot from".into())
    } else if !matches!(node.settings.bmc(), Ok(Some(_))) {
        Some("has no BMC address".into())
    } else {
        None
    }
}
