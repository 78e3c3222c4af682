//! Boot devices, and powering a node on to boot in the way that its settings ask for.

use undercroft_bmc::{Bmc, BmcError, BootRequest};
use undercroft_model::{BootDevice, BootInterface, BootMode, Node, PowerState};

use super::Trouble;
use crate::{Conductor, Error};

impl Conductor {
    /// The boot override as the BMC reports it: the device, and whether it is persistent.
    pub async fn boot_device(&self, node: &Node) -> Result<(Option<BootDevice>, Option<bool>), Error> {
        let mut turn = self.turn(node, None).await?;
        let reading = turn.bmc().boot_device().await;
        Ok(turn.end(reading.map_err(Trouble::Bmc)).await?)
    }

    pub async fn set_boot_device(
        &self,
        node: &Node,
        device: BootDevice,
        persistent: bool,
    ) -> Result<(), Error> {
        let request = BootRequest { device, mode: self.boot_mode(node, device), persistent };
        let mut turn = self.turn(node, Some(self.trace(node))).await?;
        let warnings = turn.bmc().set_boot(request).await;
        for warning in turn.end(warnings.map_err(Trouble::Bmc)).await? {
            self.warn(node, warning);
        }
        Ok(())
    }

    fn boot_mode(&self, node: &Node, device: BootDevice) -> Option<BootMode> {
        let by_http =
            self.settings.boot_interface(node) == BootInterface::HttpIpxe && device != BootDevice::Disk;
        let reported = node.hardware.as_ref().map(|hardware| hardware.boot_mode);
        let asked = node.settings.properties.boot_mode().ok().flatten();
        by_http.then_some(BootMode::Uefi).or(asked).or(reported)
    }

    pub(super) async fn netboot(&self, bmc: &mut Bmc, node: &Node) -> Result<(), Trouble> {
        if node.settings.properties.secure_boot() && matches!(bmc.secure_boot().await, Ok(Some(false))) {
            self.warn(node, "the node has the capability secure_boot, but its firmware has Secure Boot off");
        }
        let device = match self.settings.boot_interface(node) {
            BootInterface::Ipxe => BootDevice::Pxe,
            BootInterface::HttpIpxe => BootDevice::Http,
            BootInterface::RedfishVirtualMedia => {
                self.insert(bmc, node).await?;
                BootDevice::Cdrom
            }
        };
        match self.boot(bmc, node, device).await {
            Err(error) if device == BootDevice::Http && error.is_unsupported() => {
                self.warn(node, format!("the firmware's own network boot is asked for instead: {error}"));
                Ok(self.boot(bmc, node, BootDevice::Pxe).await?)
            }
            result => Ok(result?),
        }
    }

    async fn insert(&self, bmc: &mut Bmc, node: &Node) -> Result<(), Trouble> {
        let url = node.media.and_then(|token| self.settings.boot.as_ref()?.media_url(token));
        let url = url.ok_or_else(|| Trouble::Refused("this boot has no ISO; ask for it again".into()))?;
        // When a step is repeated, the machine may be running from the ISO already.
        if bmc.needs_starting().await? {
            bmc.insert_media(&url).await?;
        }
        Ok(())
    }

    /// Sets the device just before power-on, since an IPMI override lapses after a minute.
    pub(super) async fn boot(&self, bmc: &mut Bmc, node: &Node, device: BootDevice) -> Result<(), BmcError> {
        // A repeated step finds the machine booting from that device, and a BMC may refuse changes meanwhile.
        if bmc.needs_starting().await? {
            self.choose_device(bmc, node, device).await?;
        }
        bmc.ensure_power(PowerState::On).await
    }

    /// The disk for good, and any other device once.
    pub(super) async fn choose_device(
        &self,
        bmc: &mut Bmc,
        node: &Node,
        device: BootDevice,
    ) -> Result<(), BmcError> {
        let request = BootRequest {
            device,
            mode: self.boot_mode(node, device),
            persistent: device == BootDevice::Disk,
        };
        for warning in bmc.set_boot(request).await? {
            self.warn(node, warning);
        }
        Ok(())
    }
}
