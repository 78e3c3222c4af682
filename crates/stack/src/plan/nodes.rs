//! Gives servers their nodes, and checks what the plan would do to the nodes that they have.

use std::collections::{HashMap, HashSet};

use undercroft_inventory::{Demand, NodeAddresses, Shortage, assign};
use undercroft_model::{Action, CTLPLANE, Node, StackStatus};
use uuid::Uuid;

use super::{Draft, Inventory};
use crate::Error;
use crate::given::Remark;
use crate::record::{Fate, Home, Record, Records, Version};

struct Homeless {
    position: usize,
    demand: Demand,
    replaces: bool,
}

pub(super) fn place(draft: &mut Draft, inventory: &Inventory) -> Result<(), Error> {
    let records = &draft.records;
    let homeless = records.targets().filter(|(_, version)| version.grant.home.is_none()).filter_map(
        |(position, version)| {
            let demand = version.server()?.demand(version.grant.links.as_ref()?);
            Some(Homeless { position, demand, replaces: records.all()[position].rolls() })
        },
    );
    let mut homeless = Vec::from_iter(homeless);
    // A replacement for want of a value may be called off by the next turn, and then needs no spare.
    let is_sure =
        |server: &Homeless| !records.all()[server.position].next.as_ref().is_some_and(|step| step.tentative);
    if draft.changed || homeless.iter().any(is_sure) {
        homeless.retain(is_sure);
    }
    let free = if homeless.is_empty() { Vec::new() } else { free_nodes(records, inventory) };
    let nodes = find_nodes(&homeless, &free, &donors(records, inventory)).map_err(|shortage| {
        let help = "\na replaced server needs a spare node; image_update_policy REBUILD needs none";
        Error::Refused(format!("{shortage}{}", if homeless.iter().any(|h| h.replaces) { help } else { "" }))
    })?;

    let has_url =
        |(_, version): (usize, &Version)| !version.kind.is_handle() || version.grant.secret.is_some();
    if homeless.is_empty() && records.targets().all(has_url) {
        return Ok(());
    }
    let missing = || {
        Error::Refused("there is no ctlplane network; add a [ctlplane] section to the configuration".into())
    };
    let ctlplane = inventory.fabric.subnet_with_id(CTLPLANE).ok_or_else(missing)?;
    let mut reserved = inventory.reserved(CTLPLANE);
    for version in records.versions() {
        let leases = version.leases().iter().filter(|lease| lease.subnet == CTLPLANE);
        reserved.extend(
            leases.map(|lease| lease.address.addr()).chain(version.grant.home.as_ref().map(|h| h.address)),
        );
    }
    let mut addresses = NodeAddresses::new(&ctlplane.network, &reserved);
    for (server, node) in homeless.iter().zip(nodes) {
        let home = Home {
            node: node.id,
            node_name: node.label(),
            address: node.address.map_or_else(|| addresses.take(node), Ok).map_err(Error::Refused)?,
            mac: node
                .boot_macs()
                .next()
                .ok_or_else(|| Error::Refused(format!("node {} has no MAC", node.label())))?,
        };
        draft.grant(server.position, |grant| grant.home = Some(home));
    }
    Ok(())
}

/// The nodes that no server of the stack has. One that only an abandoned plan had claimed is free again.
fn free_nodes(records: &Records, inventory: &Inventory) -> Vec<Node> {
    let held: HashSet<Uuid> = records.versions().filter_map(|version| version.node()).collect();
    let free = inventory.nodes().iter().filter(|node| !held.contains(&node.id));
    free.map(|node| Node { stack: node.stack.filter(|stack| *stack != inventory.stack), ..node.clone() })
        .collect()
}

/// The nodes that replaced servers give up, each with the position of the server that must be up first.
fn donors<'a>(records: &Records, inventory: &'a Inventory) -> Vec<(usize, &'a Node)> {
    let promised: HashSet<Uuid> = records.all().iter().filter_map(|record| record.draft()?.node()).collect();
    let donor = |record: &Record| {
        let successor = match (record.fate, &record.next) {
            (Fate::Live, Some(step)) if step.action == Action::Replace && !step.tentative => record,
            (Fate::Retired, _) if record.status != StackStatus::DeleteComplete => {
                records.named(&record.name).filter(|successor| successor.is_live())?
            }
            _ => return None,
        };
        let (current, node) = (record.current.as_deref()?, inventory.node(record.home()?.node)?);
        let kept = node.maintenance || current.retain || node.stack != Some(inventory.stack);
        let usable = !kept && !promised.contains(&node.id) && successor.target()?.kind.is_server();
        usable.then_some((successor.position, node))
    };
    let mut donors = Vec::from_iter(records.all().iter().filter_map(donor));
    donors.sort_by_key(|(position, _)| *position);
    donors
}

/// A node for each server. With too few spares, later replacements take the nodes that earlier ones give up,
/// in as many chains side by side as the spares allow.
fn find_nodes<'a>(
    homeless: &[Homeless],
    free: &'a [Node],
    donors: &[(usize, &'a Node)],
) -> Result<Vec<&'a Node>, Shortage> {
    let mut chains = donors.len() + 1;
    loop {
        let inherited = inherit(homeless, donors, chains);
        let rest = homeless.iter().filter(|server| !inherited.contains_key(&server.position));
        match assign(&Vec::from_iter(rest.map(|server| server.demand.clone())), free) {
            Ok(assigned) => {
                let mut assigned = assigned.into_iter();
                let node =
                    |server: &Homeless| inherited.get(&server.position).copied().or_else(|| assigned.next());
                return Ok(homeless.iter().filter_map(node).collect());
            }
            Err(shortage) if chains == 1 => return Err(shortage),
            Err(_) => chains /= 2,
        }
    }
}

/// A replacement takes the first node that fits it, once `chains` such nodes are on their way.
fn inherit<'a>(
    homeless: &[Homeless],
    donors: &[(usize, &'a Node)],
    chains: usize,
) -> HashMap<usize, &'a Node> {
    let (mut left, mut inherited) = (donors.to_vec(), HashMap::new());
    for server in homeless.iter().filter(|server| server.replaces && chains <= donors.len()) {
        let earlier = left.iter().take_while(|(position, _)| *position < server.position).enumerate();
        let fitting = earlier.filter(|(_, (_, node))| server.demand.misfit(node).is_none());
        let fitting = Vec::from_iter(fitting.map(|(at, _)| at).take(chains));
        if let Some(first) = fitting.first().filter(|_| fitting.len() == chains) {
            inherited.insert(server.position, left.remove(*first).1);
        }
    }
    inherited
}

/// Marks the nodes that will be left unwiped, and refuses a plan that would write where it must not.
pub(super) fn spare_or_refuse(
    records: &mut Records,
    inventory: &Inventory,
    evicted: Option<&str>,
) -> Result<(), Error> {
    let mut objections = Vec::new();
    for record in records.all_mut() {
        let Some(node) = record.home().and_then(|home| inventory.node(home.node)) else { continue };
        record.leave = node.maintenance || record.current.as_deref().is_some_and(|current| current.retain);
        let protection = record.erases().and_then(|_| node.check_unprotected().err());
        let why = protection.map(|error| error.to_string()).or_else(|| {
            objection(record, node, evicted == Some(&record.name))
                .map(|why| format!("node {} {why}", node.label()))
        });
        objections.extend(why.map(|why| format!("{}: {why}", record.name)));
    }
    if objections.is_empty() { Ok(()) } else { Err(Error::Refused(objections.join("\n"))) }
}

fn objection(record: &Record, node: &Node, evicted: bool) -> Option<String> {
    if record.leave && record.has_run() && record.hands_over_addresses() && !evicted {
        return Some(
            "is to be left running, with addresses that its successor needs; use `undercroft stack replace`"
                .into(),
        );
    }
    let target = record.draft().filter(|_| record.action() == Action::Rebuild)?;
    let server = target.server()?;
    if node.maintenance {
        return Some(
            "is in maintenance and cannot be rebuilt; end that, or use `undercroft stack replace`".into(),
        );
    }
    if node.state.is_rescue() {
        return Some(format!(
            "is in state {} and cannot be rebuilt; end that with `undercroft node unrescue`",
            node.state
        ));
    }
    if record.preserves_ephemeral()
        && let Err(why) = undercroft_conductor::check_preserving(node, server.image.bytes, &server.volumes)
    {
        return Some(format!("cannot keep its ephemeral partition: {why}"));
    }
    // A node that has served the flavor is not asked again: its tags may have changed since.
    let demand =
        Demand { flavor: Default::default(), hints: Default::default(), ..server.demand(target.links()) };
    demand.misfit(node).map(|why| format!("cannot be rebuilt: {why}"))
}

/// A port that no server has is a virtual address, which the servers' software moves among them.
pub(super) fn warn_of_racks(draft: &mut Draft, inventory: &Inventory) {
    let targets = || draft.records.targets();
    let in_rack = |node: &&Node| node.settings.properties.rack.is_some();
    let racked = targets().filter_map(|(_, version)| inventory.node(version.node()?)).find(in_rack);
    let Some(racked) = racked else { return };
    let taken: HashSet<_> =
        targets().flat_map(|(_, version)| version.links()).map(|link| &link.port).collect();
    let is_virtual = |version: &Version| {
        version.leases().iter().any(|lease| lease.subnet == CTLPLANE) && !taken.contains(&version.id)
    };
    for position in Vec::from_iter(targets().filter(|(_, version)| is_virtual(version)).map(|(at, _)| at)) {
        let message = format!(
            "{}: this address works only on servers outside the racks, and node {} is in one",
            draft.records.all()[position].name,
            racked.label()
        );
        draft.remarks.warn(Remark::new(draft.spans[position], message));
    }
}
