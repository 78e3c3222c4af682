//! A node's reservation on ctlplane, which lies in its rack.

use std::net::Ipv4Addr;

use undercroft_inventory::NodeAddresses;
use undercroft_model::{CTLPLANE, Network, Node, ProvisionState};
use undercroft_store::Writer;

use crate::Error;

/// Whether nothing has been told of the node's address.
pub(crate) fn is_movable(node: &Node) -> bool {
    node.stack.is_none()
        && node.layout.is_none()
        && node.findings.adopted.is_none()
        && !node.state.holds_system()
}

/// Whether only the operator knows the address of the node's system, and may have left it out or mistyped it.
pub(crate) fn is_correctable(node: &Node) -> bool {
    node.findings.adopted.is_some()
        && node.layout.is_none()
        && node.state == ProvisionState::Active
        && !node.busy
}

async fn ctlplane(writer: &mut Writer) -> Result<Network, Error> {
    writer.entry(CTLPLANE).await?.ok_or_else(|| Error::Refused("there is no ctlplane network".into()))
}

/// Gives the node an address in its rack, unless it has one there or a stack or a system counts on the old one.
pub(crate) async fn reserve(writer: &mut Writer, node: &mut Node) -> Result<(), Error> {
    if node.address.is_some() && (node.stack.is_some() || node.state.holds_system()) {
        return Ok(());
    }
    let network = ctlplane(writer).await?;
    let segment = node.address.and_then(|address| network.segment_of(address));
    if segment.is_some_and(|segment| segment.rack == node.settings.properties.rack.as_deref()) {
        return Ok(());
    }
    let reserved = writer.reserved_addresses(CTLPLANE).await?;
    let address = NodeAddresses::new(&network, &reserved).take(node).map_err(Error::Refused)?;
    replace(writer, node, address).await
}

/// Reserves the address that a running system has, so that it is given to no other.
pub(crate) async fn adopt(
    writer: &mut Writer,
    node: &mut Node,
    address: Ipv4Addr,
    ours: Option<Ipv4Addr>,
) -> Result<(), Error> {
    let network = ctlplane(writer).await?;
    let refusal =
        |why| Error::Refused(format!("node {} cannot have the address {address}: {why}", node.label()));
    let segment = network.segment_of(address).ok_or_else(|| refusal("it is not on ctlplane"))?;
    if [Some(segment.cidr.network()), Some(segment.cidr.broadcast()), segment.gateway]
        .contains(&Some(address))
    {
        return Err(refusal("it is the subnet's own, or its gateway's"));
    }
    if ours == Some(address) {
        return Err(refusal("it is this server's"));
    }
    if node.address != Some(address) && writer.reserved_addresses(CTLPLANE).await?.contains(&address) {
        return Err(refusal("it is reserved already"));
    }
    node.settings.properties.rack = segment.rack.map(str::to_owned);
    replace(writer, node, address).await
}

async fn replace(writer: &mut Writer, node: &mut Node, address: Ipv4Addr) -> Result<(), Error> {
    if node.address.replace(address).is_some() {
        writer.release_addresses(node.id).await?;
    }
    Ok(writer.reserve_address(CTLPLANE, address, node.id).await?)
}
