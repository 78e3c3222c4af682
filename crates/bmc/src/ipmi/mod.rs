//! The IPMI driver: each capability as IPMI commands.

mod client;
mod link;

use std::time::Duration;

use undercroft_ipmi::{BootFlags, Control, DeviceId, Request, power_is_on};
use undercroft_model::{BmcAccess, BootDevice, BootMode, Identity};
use uuid::Uuid;

use self::client::Client;
use crate::capability::{Boot, BootReading, Describe, Power, PowerAction, PowerReading};
use crate::error::Fault;
use crate::trace::Tracer;
use crate::{BootRequest, Report, SystemReport};

pub(crate) struct Ipmi(Client);

impl Ipmi {
    pub(crate) fn new(access: BmcAccess, timeout: Duration) -> Self {
        Self(Client::new(access, timeout))
    }

    pub(crate) fn set_tracer(&mut self, tracer: Tracer) {
        self.0.tracer = tracer;
    }

    pub(crate) async fn close(&mut self) {
        self.0.close().await;
    }

    async fn read<T>(&mut self, request: Request, parse: fn(&[u8]) -> Option<T>) -> Result<T, Fault> {
        parse(&self.0.ask(request).await?)
            .ok_or_else(|| Fault::Garbled { request: request.to_string(), why: "it is too short".into() })
    }

    /// For a request that we can do without: `None` if the BMC lacks it.
    async fn ask_optional(&mut self, request: Request) -> Result<Option<Vec<u8>>, Fault> {
        match self.0.ask(request).await {
            Err(Fault::Refused { .. }) => Ok(None),
            outcome => outcome.map(Some),
        }
    }
}

impl Power for Ipmi {
    async fn read_power(&mut self) -> Result<PowerReading, Fault> {
        let on = self.read(Request::ChassisStatus, power_is_on).await?;
        Ok(if on { PowerReading::On } else { PowerReading::Off })
    }

    async fn request_power(&mut self, action: PowerAction) -> Result<(), Fault> {
        let control = match action {
            PowerAction::On => Control::On,
            PowerAction::Off => Control::Off,
            PowerAction::SoftOff => Control::SoftOff,
        };
        self.0.ask(Request::Control(control)).await.map(drop)
    }
}

impl Boot for Ipmi {
    async fn read_boot(&mut self) -> Result<BootReading, Fault> {
        let flags = self.read(Request::BootFlags, BootFlags::from_reply).await?;
        Ok(BootReading {
            device: [BootDevice::Pxe, BootDevice::Disk].into_iter().find(|d| selector(*d) == flags.selector),
            mode: Some(boot_mode(flags)),
            // OpenIPMI's BMC obeys the flags but never reports them as valid.
            persistent: flags.valid.then_some(flags.persistent),
        })
    }

    async fn request_boot(&mut self, request: BootRequest) -> Result<Option<String>, Fault> {
        // One byte holds both the mode and the valid bit, so the mode cannot be left out.
        let (mode, warning) = match request.mode {
            Some(given) => (given, None),
            None => mode_to_keep(self.read(Request::BootFlags, BootFlags::from_reply).await?),
        };
        let flags = BootFlags {
            valid: true,
            persistent: request.persistent,
            uefi: mode == BootMode::Uefi,
            selector: selector(request.device),
        };
        self.ask_optional(Request::KEEP_BOOT_FLAGS).await?;
        self.0.ask(Request::SetBootFlags(flags)).await.map(|_| warning)
    }
}

fn boot_mode(flags: BootFlags) -> BootMode {
    if flags.uefi { BootMode::Uefi } else { BootMode::Bios }
}

/// Cleared flags read as BIOS whatever the firmware uses, so their mode comes with a warning.
fn mode_to_keep(flags: BootFlags) -> (BootMode, Option<String>) {
    let mode = boot_mode(flags);
    let warning = format!(
        "no boot mode was given and the BMC holds no valid one, so {mode} was sent, which may switch the \
         machine's mode; set the node's boot_mode capability to uefi or bios"
    );
    (mode, (!flags.valid).then_some(warning))
}

fn selector(device: BootDevice) -> u8 {
    match device {
        BootDevice::Pxe => BootFlags::PXE,
        BootDevice::Disk => BootFlags::DISK,
    }
}

impl Describe for Ipmi {
    async fn report(&mut self) -> Result<Report, Fault> {
        let power_state = Some(self.read_power().await?.state());
        let device =
            self.ask_optional(Request::DeviceId).await?.and_then(|reply| DeviceId::from_data(&reply));
        let identity = self.identity().await?;
        Ok(Report {
            protocol: format!("IPMI 2.0, {}", self.0.suite()),
            firmware: device.map(|id| format!("{}.{:02}", id.major_fw_revision, id.minor_fw_revision)),
            systems: vec![SystemReport {
                id: "chassis".into(),
                power_state,
                manufacturer: None,
                model: None,
                identity,
            }],
        })
    }

    /// Reads the GUID in SMBIOS byte order, which most vendors use although IPMI specifies another.
    async fn identity(&mut self) -> Result<Identity, Fault> {
        let guid = self.ask_optional(Request::SystemGuid).await?;
        Ok(Identity::genuine(None, guid.and_then(|bytes| Uuid::from_slice_le(&bytes).ok())))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_valid_flags_tell_the_mode() {
        let cleared = BootFlags { valid: false, persistent: false, uefi: false, selector: 0 };
        assert!(mode_to_keep(cleared).1.unwrap().contains("boot_mode capability"));
        assert_eq!(mode_to_keep(BootFlags { valid: true, uefi: true, ..cleared }), (BootMode::Uefi, None));
    }
}
