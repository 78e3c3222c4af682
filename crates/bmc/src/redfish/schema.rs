//! The few Redfish properties that we read. BMCs leave out or null almost any of them.

use serde::Deserialize;
use undercroft_model::{BootDevice, BootMode, Identity};

use crate::SystemReport;
use crate::capability::{BootReading, PowerReading};
use crate::error::one_line;

#[derive(Clone, Deserialize)]
pub(super) struct Link {
    #[serde(rename = "@odata.id")]
    pub path: Option<String>,
}

pub(super) fn path(link: &Option<Link>) -> Option<&str> {
    link.as_ref()?.path.as_deref()
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Root {
    pub redfish_version: Option<String>,
    pub systems: Option<Link>,
    links: Option<RootLinks>,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct RootLinks {
    sessions: Option<Link>,
}

impl Root {
    pub(super) fn sessions(&self) -> Option<&str> {
        path(&self.links.as_ref()?.sessions)
    }
}

#[derive(Deserialize)]
pub(super) struct Collection {
    #[serde(rename = "Members")]
    pub members: Option<Vec<Link>>,
    #[serde(rename = "Members@odata.nextLink")]
    pub next: Option<String>,
}

/// An `AllowableValues` list.
#[derive(Clone, Default, Deserialize)]
pub(super) struct Allowed(Option<Vec<Option<String>>>);

impl Allowed {
    pub(super) fn is_stated(&self) -> bool {
        self.0.as_ref().is_some_and(|values| !values.is_empty())
    }

    /// With no list, anything is worth trying.
    pub(super) fn permits(&self, value: &str) -> bool {
        !self.is_stated() || self.0.iter().flatten().flatten().any(|allowed| allowed == value)
    }
}

/// A ComputerSystem, or its Settings resource.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct System {
    pub power_state: Option<String>,
    manufacturer: Option<String>,
    model: Option<String>,
    serial_number: Option<String>,
    #[serde(rename = "SKU")]
    sku: Option<String>,
    #[serde(rename = "UUID")]
    uuid: Option<String>,
    pub boot: Option<Boot>,
    actions: Option<Actions>,
    #[serde(rename = "@Redfish.Settings")]
    settings: Option<Settings>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Settings {
    settings_object: Option<Link>,
}

#[derive(Deserialize)]
struct Actions {
    #[serde(rename = "#ComputerSystem.Reset")]
    reset: Option<Reset>,
}

#[derive(Clone, Deserialize)]
pub(super) struct Reset {
    pub target: Option<String>,
    #[serde(rename = "ResetType@Redfish.AllowableValues", default)]
    pub types: Allowed,
    #[serde(rename = "@Redfish.ActionInfo")]
    pub info: Option<String>,
}

impl System {
    pub(super) fn reset(&self) -> Option<&Reset> {
        self.actions.as_ref()?.reset.as_ref()
    }

    /// A GPU board has neither a reset action nor boot settings. A host may omit one of them for a while.
    pub(super) fn may_be_host(&self) -> bool {
        self.reset().is_some() || self.boot.is_some()
    }

    pub(super) fn settings(&self) -> Option<&str> {
        path(&self.settings.as_ref()?.settings_object)
    }

    pub(super) fn power(&self) -> Option<PowerReading> {
        match self.power_state.as_deref()?.to_ascii_lowercase().as_str() {
            "on" | "paused" => Some(PowerReading::On),
            "off" => Some(PowerReading::Off),
            "poweringon" => Some(PowerReading::PoweringOn),
            "poweringoff" => Some(PowerReading::PoweringOff),
            _ => None,
        }
    }

    pub(super) fn identity(&self) -> Identity {
        // Dell's SerialNumber is the board's. The system's serial in SMBIOS is the service tag, given as SKU.
        let dell = self.manufacturer.as_ref().is_some_and(|name| name.starts_with("Dell"));
        let serial = if dell { &self.sku } else { &self.serial_number };
        let uuid = self.uuid.as_ref().and_then(|text| text.trim().parse().ok());
        Identity::genuine(serial.as_deref().map(one_line).as_deref(), uuid)
    }

    pub(super) fn report(&self, path: &str) -> SystemReport {
        let text = |field: &Option<String>| field.as_deref().map(one_line).filter(|text| !text.is_empty());
        SystemReport {
            id: one_line(path.trim_end_matches('/')),
            power_state: self.power().map(PowerReading::state),
            manufacturer: text(&self.manufacturer),
            model: text(&self.model),
            identity: self.identity(),
        }
    }
}

#[derive(Deserialize)]
pub(super) struct Boot {
    #[serde(rename = "BootSourceOverrideTarget")]
    pub target: Option<String>,
    #[serde(rename = "BootSourceOverrideEnabled")]
    enabled: Option<String>,
    #[serde(rename = "BootSourceOverrideEnabled@Redfish.AllowableValues", default)]
    pub durations: Allowed,
    #[serde(rename = "BootSourceOverrideMode")]
    mode: Option<String>,
}

impl Boot {
    pub(super) fn reading(&self) -> BootReading {
        let (target, enabled, mode) = (self.target.as_deref(), self.enabled.as_deref(), self.mode.as_deref());
        let device =
            [BootDevice::Pxe, BootDevice::Disk].into_iter().find(|d| target == Some(device_name(*d)));
        BootReading {
            device: device.filter(|_| enabled != Some("Disabled")),
            mode: [BootMode::Bios, BootMode::Uefi].into_iter().find(|m| mode == Some(mode_name(*m))),
            persistent: enabled.map(|enabled| enabled == duration_name(true)),
        }
    }
}

pub(super) fn device_name(device: BootDevice) -> &'static str {
    match device {
        BootDevice::Pxe => "Pxe",
        BootDevice::Disk => "Hdd",
    }
}

pub(super) fn mode_name(mode: BootMode) -> &'static str {
    match mode {
        BootMode::Bios => "Legacy",
        BootMode::Uefi => "UEFI",
    }
}

pub(super) fn duration_name(persistent: bool) -> &'static str {
    if persistent { "Continuous" } else { "Once" }
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct ActionInfo {
    parameters: Vec<Parameter>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Parameter {
    name: Option<String>,
    #[serde(default)]
    allowable_values: Allowed,
}

impl ActionInfo {
    pub(super) fn reset_types(self) -> Allowed {
        let parameter = self.parameters.into_iter().find(|p| p.name.as_deref() == Some("ResetType"));
        parameter.map(|parameter| parameter.allowable_values).unwrap_or_default()
    }
}
