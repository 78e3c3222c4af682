//! What this crate asks of the inventory.

use std::net::Ipv4Addr;

use undercroft_model::{MacAddr, NextBoot};
use uuid::Uuid;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Host {
    pub node: Uuid,
    pub hostname: Option<String>,
    /// The node's reservation on the provisioning network.
    pub address: Option<Ipv4Addr>,
    pub boot: NextBoot,
}

/// Called for every packet, so both methods answer from memory.
pub trait Hosts: Send + Sync {
    /// Finds a node by any of its MACs.
    fn by_mac(&self, mac: MacAddr) -> Option<Host>;
    fn by_address(&self, address: Ipv4Addr) -> Option<Host>;
}

/// Why a MAC gets neither an address nor a script.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, thiserror::Error)]
pub(crate) enum Unserved {
    #[error("no enrolled node has this MAC address")]
    UnknownMac,
    #[error("no boot was ordered for this node")]
    NoBootOrdered,
    #[error("the node has no address on the provisioning network")]
    NoAddress,
}

/// The host with its address, if it is to be answered.
pub(crate) fn served(host: Option<&Host>) -> Result<(&Host, Ipv4Addr), Unserved> {
    let host = host.ok_or(Unserved::UnknownMac)?;
    if host.boot == NextBoot::Nothing {
        return Err(Unserved::NoBootOrdered);
    }
    Ok((host, host.address.ok_or(Unserved::NoAddress)?))
}
