//! Whether one node can be one server.

use undercroft_model::{Flavor, Hint, Node, ProvisionState};

const GIB: u64 = 1 << 30;

/// What a server asks of its node.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Demand<'a> {
    pub flavor: &'a Flavor,
    /// The room that the image and the config drive take.
    pub disk_bytes: u64,
}

impl Demand<'_> {
    /// Why `node` will not do, in words that follow its name.
    pub(crate) fn objection(&self, node: &Node) -> Option<String> {
        unavailability(node).or_else(|| self.wrong_kind(node)).or_else(|| self.too_small(node))
    }

    fn wrong_kind(&self, node: &Node) -> Option<String> {
        let (flavor, settings) = (self.flavor, &node.settings);
        let reported = node.hardware.as_ref().map(|hardware| &hardware.architecture);
        let differs = |what: &str, wanted: &Option<String>, has: Option<&String>| {
            let wanted = wanted.as_ref().filter(|wanted| has != Some(wanted))?;
            Some(format!("{what} is {}, not {wanted}", has.map_or("unset", String::as_str)))
        };
        let missing = flavor.traits.difference(&settings.traits).next();
        differs("resource class", &flavor.resource_class, settings.resource_class.as_ref())
            .or_else(|| {
                differs(
                    "architecture",
                    &flavor.architecture,
                    settings.properties.cpu_arch.as_ref().or(reported),
                )
            })
            .or_else(|| missing.map(|name| format!("lacks the trait {name}")))
    }

    /// The admin's figures come before the agent's, which leave out what the firmware and kernel keep.
    fn too_small(&self, node: &Node) -> Option<String> {
        let (flavor, properties, hardware) = (self.flavor, &node.settings.properties, node.hardware.as_ref());
        let largest_disk = hardware.and_then(|hardware| hardware.disks.iter().map(|disk| disk.bytes).max());
        let local_gb = properties.local_gb.filter(|size| *size > 0);
        let short = |unit: &str, least: u32, has: Option<u64>| match has {
            _ if least == 0 => None,
            None => Some(format!("its {unit} are unknown, and the flavor asks for {least}")),
            Some(has) => {
                (has < least.into()).then(|| format!("has {has} {unit}, and the flavor asks for {least}"))
            }
        };
        let room = largest_disk.or(local_gb.map(|size| size.saturating_mul(GIB)));
        short("CPUs", flavor.cpus, properties.cpus.or(hardware.map(|hardware| hardware.cpus)))
            .or_else(|| {
                short(
                    "MiB of memory",
                    flavor.memory_mb,
                    properties.memory_mb.or(hardware.map(|h| h.memory_mb)),
                )
            })
            .or_else(|| {
                short("GiB of disk", flavor.disk_gb, local_gb.or(largest_disk.map(|bytes| bytes / GIB)))
            })
            .or_else(|| {
                let (room, needed) =
                    (room.filter(|room| *room < self.disk_bytes)? >> 20, self.disk_bytes.div_ceil(1 << 20));
                Some(format!("its disk has {room} MiB, and the image needs {needed}"))
            })
    }
}

fn unavailability(node: &Node) -> Option<String> {
    if node.stack.is_some() {
        Some("belongs to another stack".into())
    } else if node.maintenance {
        Some("in maintenance".into())
    } else if node.state != ProvisionState::Available {
        Some(format!("in state {}, not available", node.state))
    } else if node.boot_macs().next().is_none() {
        Some("has no MAC to boot from".into())
    } else if !matches!(node.settings.bmc(), Ok(Some(_))) {
        Some("has no BMC address".into())
    } else {
        Hint::parse_all(&node.settings.properties.root_device).err().map(|error| error.to_string())
    }
}
