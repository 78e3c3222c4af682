//! What this crate asks of the inventory.

use std::net::Ipv4Addr;

use undercroft_model::{BootMode, MacAddr, NextBoot};
use uuid::Uuid;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Host {
    pub node: Uuid,
    pub hostname: Option<String>,
    /// The node's reservation on the provisioning network.
    pub address: Option<Ipv4Addr>,
    pub boot: NextBoot,
    /// Whether its UEFI firmware gets shim and GRUB in place of iPXE.
    pub secure_boot: bool,
    /// The interface to use after a boot from virtual media, in which none has asked for DHCP.
    pub mac: Option<MacAddr>,
    /// Overrides the architecture that its PXE firmware claims.
    pub loader: Option<BootMode>,
    /// It was discovered and has no BMC, so its agent must restart it whatever goes wrong.
    pub unclaimed: bool,
}

/// Firmware that is looking for something to boot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Asking<'a> {
    pub mac: MacAddr,
    /// The machine's SMBIOS UUID, if it sent one that is more than a filler.
    pub guid: Option<Uuid>,
    /// The rack whose relay passed the request on; none on the server's own subnet.
    pub rack: Option<&'a str>,
}

impl Asking<'_> {
    /// Firmware and BMCs disagree on the byte order of a UUID's first three fields, so both match.
    pub fn has_guid(&self, uuid: Uuid) -> bool {
        self.guid.is_some_and(|guid| guid == uuid || guid.to_bytes_le() == uuid.into_bytes())
    }
}

/// Called for every packet, so all methods answer from memory and none blocks.
pub trait Hosts: Send + Sync {
    /// Finds a node by any of its MACs.
    fn by_mac(&self, mac: MacAddr) -> Option<Host>;
    fn by_address(&self, address: Ipv4Addr) -> Option<Host>;
    /// The node whose present boot has this random token. Its ISO is served for as long as there is one.
    fn by_media(&self, token: Uuid) -> Option<Host>;
    /// Told of each DISCOVER from firmware or iPXE, known or not, before `by_mac` is asked. A client that
    /// gets no answer asks again, so what this starts need not be done when it returns.
    fn asking(&self, asking: &Asking<'_>);
    /// The last byte of the rescue initrd has been sent. A BMC may fetch it before the node is on.
    fn rescue_fetched(&self, node: Uuid);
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
