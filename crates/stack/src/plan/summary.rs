//! The plan as operators read it.

use undercroft_inventory::root_disk;
use undercroft_model::{Action, CTLPLANE, PlannedAddress, PlannedResource, PlannedServer};

use super::Inventory;
use crate::record::{Fate, Record, Records, Version};
use crate::types::Spec;

pub(crate) fn summarise(records: &Records, inventory: &Inventory) -> Vec<PlannedResource> {
    let planned = |record: &Record| {
        let version = record.target()?;
        let step = record.next.as_ref();
        let server = version.server().zip(version.grant.home.as_ref()).map(|(server, home)| {
            let disk = inventory.node(home.node).map(|node| root_disk(node, &server.demand(&[])));
            let (node, image) = (home.node_name.clone(), server.image.name.clone());
            PlannedServer { node, disk: disk.unwrap_or_default(), image }
        });
        Some(PlannedResource {
            name: record.name.clone(),
            type_name: version.type_name.clone(),
            action: record.action(),
            causes: match record.fate {
                Fate::Live => step.map(|step| step.causes.clone()).unwrap_or_default(),
                Fate::Removed => vec!["gone from the template, or left out by a count or a condition".into()],
                Fate::Retired => vec!["left from an earlier update".into()],
            },
            uncertain: step.is_some_and(|step| step.uncertain),
            server,
            addresses: addresses(version),
            erases: record.erases().map(|home| home.node_name.clone()),
            note: Some(notes(record, version).join("; ")).filter(|note| !note.is_empty()),
        })
    };
    records.all().iter().filter_map(planned).collect()
}

fn addresses(version: &Version) -> Vec<PlannedAddress> {
    let address = |network: &str, address, vlan, floating| PlannedAddress {
        network: network.into(),
        address,
        vlan,
        floating,
    };
    match &version.grant.home {
        Some(home) => {
            let links = version.links().iter().map(|link| &link.attachment);
            let links = links.map(|on| address(&on.network, on.address.addr(), on.vlan, on.floating));
            [address(CTLPLANE, home.address, None, false)].into_iter().chain(links).collect()
        }
        None => {
            let floating = matches!(version.spec, Some(Spec::FloatingIp { .. }));
            version
                .leases()
                .iter()
                .map(|on| address(&on.net_name, on.address.addr(), on.vlan, floating))
                .collect()
        }
    }
}

fn notes(record: &Record, version: &Version) -> Vec<String> {
    let action = record.action();
    let mut notes = Vec::new();
    match &version.spec {
        _ if matches!(action, Action::Keep | Action::Delete) => {}
        Some(Spec::Router { .. }) => {
            notes.push("only recorded: Undercroft programs no switch or router, and does no NAT".into());
        }
        Some(Spec::Net(net)) => {
            let wire = undercroft_model::wire_of(&net.physical_network);
            notes.push(match version.grant.vlan {
                Some(vlan) => format!("VLAN {vlan} on {wire}, which the switches must carry"),
                None => format!("untagged on {wire}"),
            });
        }
        _ => {}
    }
    let Some((old, home)) = record.current.as_deref().and_then(Version::server).zip(record.home()) else {
        return notes;
    };
    let has_ephemeral = old.ephemeral().next().is_some();
    let unseen =
        |step: &crate::record::Step| step.causes.iter().any(|cause| cause != crate::record::METADATA);
    if record.hands_over_addresses() {
        notes.push(format!("{} is powered off first, since its addresses move", home.node_name));
    }
    notes.extend(match action {
        Action::Replace | Action::Delete if record.leave => {
            Some(format!("{} is left unwiped", home.node_name))
        }
        Action::Rebuild if record.preserves_ephemeral() => Some("its ephemeral partition is kept".into()),
        Action::Rebuild | Action::Replace if has_ephemeral => Some("its ephemeral data is lost".into()),
        Action::Change if record.next.as_ref().is_some_and(unseen) => {
            Some("its config drive changes only at its next rebuild".into())
        }
        _ => None,
    });
    notes
}
