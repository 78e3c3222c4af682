//! Keeps what the site has given a stack in step with the stack's records.

use std::collections::{BTreeSet, HashSet};
use std::net::Ipv4Addr;

use undercroft_conductor::Conductor;
use undercroft_model::{CTLPLANE, Network, PowerState, ProvisionState};
use undercroft_store::{Entry, Reader, Writer};
use uuid::Uuid;

use crate::fabric::{Net, Subnet};
use crate::plan::{Inventory, own_fabric};
use crate::record::{Records, Version};
use crate::types::Spec;
use crate::{Error, Settings};

pub(crate) async fn inventory(
    reader: &mut Reader,
    stack: Uuid,
    settings: &Settings,
) -> Result<Inventory, Error> {
    let mut inventory = Inventory::new(stack, reader.nodes().await?);
    inventory.images = reader.entries().await?;
    inventory.flavors = reader.entries().await?;
    inventory.keys = reader.entries().await?;
    inventory.reservations = reader.reservations().await?;
    (inventory.fabric.nets, inventory.fabric.subnets) = (reader.entries().await?, reader.entries().await?);
    for network in reader.entries::<Network>().await? {
        // The store remembers ctlplane even if the configuration has dropped it.
        if network.name != CTLPLANE || settings.node_url.is_some() {
            inventory.fabric.add_site_network(network);
        }
    }
    Ok(inventory)
}

fn leases(records: &Records) -> BTreeSet<(&str, Ipv4Addr)> {
    let leases = records.targets().flat_map(|(_, version)| version.leases());
    leases.map(|lease| (lease.subnet.as_str(), lease.address.addr())).collect()
}

/// Claims the nodes, networks and addresses of a plan, in the transaction in which `inventory` was read.
pub(crate) async fn claim(
    writer: &mut Writer,
    records: &Records,
    inventory: &Inventory,
) -> Result<(), Error> {
    let stack = inventory.stack;
    for home in records.all().iter().filter_map(|record| record.draft()?.grant.home.as_ref()) {
        if inventory.node(home.node).is_none_or(|node| node.stack == Some(stack) && node.address.is_some()) {
            continue;
        }
        let Some(mut node) = writer.node(home.node).await? else { continue };
        if node.address.is_none() {
            writer.reserve_address(CTLPLANE, home.address, node.id).await?;
        }
        node.stack = Some(stack);
        writer.save_node(&mut node).await?;
    }
    let fabric = own_fabric(records, stack);
    for old in inventory.fabric.nets.iter().filter(|net| net.stack == Some(stack)) {
        // Servers stay on the old VLAN until they are rebuilt. A nameless net holds it until then.
        if fabric.net_with_id(&old.id).is_some_and(|new| new.vlan != old.vlan) {
            writer
                .put_entry(&Net { id: Uuid::new_v4().to_string(), name: String::new(), ..old.clone() })
                .await?;
        }
    }
    for old in inventory.fabric.subnets.iter().filter(|subnet| subnet.stack == Some(stack)) {
        if fabric.subnet_with_id(&old.id).is_none() {
            writer.put_entry(&Subnet { leaving: true, ..old.clone() }).await?;
        }
    }
    for net in &fabric.nets {
        writer.put_entry(net).await?;
    }
    for subnet in &fabric.subnets {
        writer.put_entry(subnet).await?;
    }
    let mut new = leases(records);
    for held in inventory.reservations.iter().filter(|held| held.stack == Some(stack)) {
        new.remove(&(held.network.as_str(), held.address));
    }
    for (subnet, address) in new {
        writer.hold_address(subnet, address, stack).await?;
    }
    Ok(())
}

/// Lets go of those of the stack's `nodes` that no server has or is to get. Returns whether it let any go.
pub(crate) async fn release_nodes(
    writer: &mut Writer,
    conductor: &Conductor,
    records: &Records,
    nodes: impl Iterator<Item = Uuid>,
) -> Result<bool, Error> {
    let held: HashSet<Uuid> = records.versions().filter_map(Version::node).collect();
    let mut released = false;
    for node in Vec::from_iter(nodes.filter(|node| !held.contains(node))) {
        let Some(mut node) = writer.node(node).await? else { continue };
        // A node that was left unwiped may still be using its address.
        if node.state == ProvisionState::Available {
            conductor.dismiss(writer, &mut node).await?;
            if node.busy {
                continue;
            }
            // So may the agent of an early write whose power-off failed.
            if node.last_error.is_none() || node.power == Some(PowerState::Off) {
                writer.release_addresses(node.id).await?;
            }
        }
        (node.stack, released) = (None, true);
        writer.save_node(&mut node).await?;
    }
    Ok(released)
}

/// Reserves the addresses of `server`, which is left unwiped and may go on using them, for its node.
pub(crate) async fn bequeath(
    writer: &mut Writer,
    records: &Records,
    server: &Version,
    stack: Uuid,
) -> Result<(), Error> {
    let (kept, Some(node)) = (leases(records), server.node()) else { return Ok(()) };
    // A node has one address on ctlplane.
    for link in server.links().iter().filter(|link| link.subnet != CTLPLANE) {
        let address = link.attachment.address.addr();
        if !kept.contains(&(link.subnet.as_str(), address))
            && writer.drop_address(&link.subnet, address, stack).await?
        {
            writer.reserve_address(&link.subnet, address, node).await?;
        }
    }
    Ok(())
}

/// Lets go of the networks and addresses that the records no longer hold. Until an operation has succeeded,
/// a system that it was to erase may be using them.
pub(crate) async fn release_networks(
    writer: &mut Writer,
    records: &Records,
    stack: Uuid,
) -> Result<(), Error> {
    let (kept, fabric) = (leases(records), own_fabric(records, stack));
    for held in writer.reservations().await? {
        if held.stack == Some(stack) && !kept.contains(&(held.network.as_str(), held.address)) {
            writer.drop_address(&held.network, held.address, stack).await?;
        }
    }
    for net in writer.entries::<Net>().await? {
        if net.stack == Some(stack) && fabric.net_with_id(&net.id).is_none() {
            writer.delete_entry::<Net>(&net.id).await?;
        }
    }
    for subnet in writer.entries::<Subnet>().await? {
        if subnet.stack == Some(stack) && fabric.subnet_with_id(&subnet.id).is_none() {
            writer.delete_entry::<Subnet>(&subnet.id).await?;
        }
    }
    Ok(())
}

/// Puts the key or flavor `new` in the place of `old`. The inner error says why that cannot be done.
pub(crate) async fn swap_entry(
    writer: &mut Writer,
    [old, new]: &[Option<Spec>; 2],
) -> Result<Result<(), String>, Error> {
    let key = |spec: &Option<Spec>| {
        if let Some(Spec::KeyPair { key, .. }) = spec { Some(key.clone()) } else { None }
    };
    let flavor =
        |spec: &Option<Spec>| if let Some(Spec::Flavor(flavor)) = spec { Some(flavor.clone()) } else { None };
    Ok(swap(writer, key(old), key(new)).await?.and(swap(writer, flavor(old), flavor(new)).await?))
}

/// An entry that an admin has put under the same name is neither deleted nor overwritten.
async fn swap<T: Entry + PartialEq>(
    writer: &mut Writer,
    old: Option<T>,
    new: Option<T>,
) -> Result<Result<(), String>, Error> {
    if let Some(old) = old
        && writer.entry::<T>(old.name()).await?.as_ref() == Some(&old)
    {
        writer.delete_entry::<T>(old.name()).await?;
    }
    let Some(new) = new else { return Ok(Ok(())) };
    if writer.entry::<T>(new.name()).await?.is_some_and(|listed| listed != new) {
        return Ok(Err(format!("there is another {} named {}", T::NOUN, new.name())));
    }
    Ok(Ok(writer.put_entry(&new).await?))
}
