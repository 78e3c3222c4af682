//! What the admin says about a node.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use strum::{Display, EnumString};
use uuid::Uuid;

use crate::{
    BmcAccess, BootInterface, BootMode, Driver, DriverInfo, Erase, Hint, Hints, Invalid, check_addressable,
    check_spare, lenient,
};

/// The fields that an admin sets, under Ironic's names.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NodeSettings {
    pub name: Option<String>,
    pub driver: Driver,
    #[serde(default)]
    pub driver_info: DriverInfo,
    #[serde(default)]
    pub properties: Properties,
    #[serde(default)]
    pub instance_info: InstanceInfo,
    #[serde(default)]
    pub extra: Map<String, Value>,
    pub description: Option<String>,
    pub resource_class: Option<String>,
    #[serde(default)]
    pub traits: BTreeSet<String>,
    /// False skips the wipe before the node becomes available.
    #[serde(default, deserialize_with = "lenient::flag")]
    pub automated_clean: Option<bool>,
    /// Without one, the site's usual way.
    pub boot_interface: Option<BootInterface>,
    pub inspect_interface: Option<InspectInterface>,
    pub chassis_uuid: Option<Uuid>,
    /// With `lessee`, selects nodes for lists and allocations. Neither grants or denies access.
    pub owner: Option<String>,
    pub lessee: Option<String>,
    pub shard: Option<String>,
    /// Only the servers of this group talk to its BMC.
    pub conductor_group: Option<String>,
    /// True keeps the node from becoming available again.
    #[serde(default, deserialize_with = "lenient::flag")]
    pub retired: Option<bool>,
    pub retired_reason: Option<String>,
    pub instance_name: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Properties {
    #[serde(deserialize_with = "lenient::number", skip_serializing_if = "Option::is_none")]
    pub cpus: Option<u64>,
    #[serde(deserialize_with = "lenient::number", skip_serializing_if = "Option::is_none")]
    pub memory_mb: Option<u64>,
    #[serde(deserialize_with = "lenient::number", skip_serializing_if = "Option::is_none")]
    pub local_gb: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpu_arch: Option<String>,
    /// `key:value` pairs with commas between them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub capabilities: Option<String>,
    #[serde(skip_serializing_if = "Hints::is_empty")]
    pub root_device: Hints,
    /// Cleaning spares each disk that matches one of these sets of hints.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub skip_block_devices: Vec<Hints>,
    /// In place of the site's setting.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub erase: Option<Erase>,
    /// True lets cleaning erase a disk that holds a cluster's file system.
    #[serde(deserialize_with = "lenient::flag", skip_serializing_if = "Option::is_none")]
    pub erase_shared_filesystems: Option<bool>,
    /// Without one, the node is on the server's own subnet.
    #[serde(deserialize_with = "lenient::text", skip_serializing_if = "Option::is_none")]
    pub rack: Option<String>,
    #[serde(flatten)]
    pub other: Map<String, Value>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct InstanceInfo {
    /// The name of an imported image, or a URL.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image_source: Option<String>,
    #[serde(deserialize_with = "lenient::number", skip_serializing_if = "Option::is_none")]
    pub ephemeral_gb: Option<u32>,
    #[serde(deserialize_with = "lenient::flag", skip_serializing_if = "Option::is_none")]
    pub preserve_ephemeral: Option<bool>,
    #[serde(flatten)]
    pub other: Map<String, Value>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Display, EnumString, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum InspectInterface {
    #[default]
    #[serde(alias = "inspector")]
    Agent,
    /// Asks the BMC, and boots nothing.
    Redfish,
}

/// Refuses an architecture that the ramdisk cannot run on. Old node lists say `i386` of any PC.
pub fn check_architecture(name: &str) -> Result<(), String> {
    let spellings = ["", "x86_64", "x86-64", "amd64", "x64", "x86", "i386", "i686"];
    if spellings.iter().any(|spelling| spelling.eq_ignore_ascii_case(name.trim())) {
        return Ok(());
    }
    Err(format!("has the architecture {name}, and only x86-64 is supported"))
}

impl NodeSettings {
    pub fn validate(&self) -> Result<(), Invalid> {
        self.name.iter().try_for_each(|name| check_addressable("node", name))?;
        crate::check_group(self.group())?;
        self.bmc()?;
        self.loader()?;
        // Other keys are kept as given, but a slip in one of these would cost a disk.
        for (key, start) in [("skip_block_devices", "skip_block"), ("root_device", "root_dev")] {
            let is_slip = |other: &&String| other.to_lowercase().replace('-', "_").starts_with(start);
            if let Some(slip) = self.properties.other.keys().find(is_slip) {
                return Err(Invalid::new(format!("the property {slip} has no meaning; did you mean {key}?")));
            }
        }
        let out_of_band = self.boot_interface == Some(BootInterface::RedfishVirtualMedia)
            || self.inspect_interface == Some(InspectInterface::Redfish);
        if out_of_band && self.driver != Driver::Redfish {
            return Err(Invalid::new("virtual media and inspection by Redfish need the driver redfish"));
        }
        Hint::parse_all(&self.properties.root_device).map_err(|error| Invalid::new(error.to_string()))?;
        check_spare(&self.properties.skip_block_devices).map_err(|error| Invalid::new(error.to_string()))?;
        self.properties.boot_mode().map(drop)
    }

    /// The loader that firmware gets, whatever architecture it claims.
    pub fn loader(&self) -> Result<Option<BootMode>, Invalid> {
        let bad = |value| Invalid::new(format!("pxe_loader is bios or uefi, not {value}"));
        let given = self.driver_info.other.get("pxe_loader");
        given
            .map(|value| value.as_str().and_then(|text| text.parse().ok()).ok_or_else(|| bad(value)))
            .transpose()
    }

    pub fn bmc(&self) -> Result<Option<BmcAccess>, Invalid> {
        self.driver_info.access(self.driver)
    }

    /// The default group's name is empty.
    pub fn group(&self) -> &str {
        self.conductor_group.as_deref().unwrap_or_default()
    }

    pub fn is_fake(&self) -> bool {
        self.driver == Driver::Fake
    }

    pub fn is_retired(&self) -> bool {
        self.retired == Some(true)
    }

    pub fn cleans(&self) -> bool {
        self.automated_clean.unwrap_or(true)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn keys_that_we_do_not_use_are_kept() {
        let given = json!({"cpus": 8, "capabilities": "profile:compute, boot_mode:UEFI", "vendor": ["a"]});
        let properties: Properties = serde_json::from_value(given.clone()).unwrap();
        assert_eq!(properties.boot_mode().unwrap(), Some(BootMode::Uefi));
        assert_eq!(serde_json::to_value(properties).unwrap(), given);
    }

    #[test]
    fn settings_that_cannot_work_together_are_refused() {
        for (mut given, cause) in [
            (json!({"boot_interface": "redfish-virtual-media"}), "need the driver redfish"),
            (json!({"driver_info": {"pxe_loader": "grub"}}), "bios or uefi"),
            (
                json!({"properties": {"capabilities": "secure_boot:true,boot_mode:bios"}}),
                "needs boot_mode:uefi",
            ),
            (json!({"properties": {"capabilities": "secure_boot:please"}}), "true or false"),
            (json!({"properties": {"skip_block_devices": [{"serail": "S1"}]}}), "serail"),
            (json!({"properties": {"skip_block_device": []}}), "did you mean skip_block_devices?"),
        ] {
            given["driver"] = "ipmi".into();
            let error = serde_json::from_value::<NodeSettings>(given).unwrap().validate().unwrap_err();
            assert!(error.to_string().contains(cause), "{error}");
        }
    }

    #[test]
    fn names_that_a_url_cannot_reach_are_refused() {
        for name in ["", "..", "a/b", "a b", "detail", "0f8fad5b-d9cb-469f-a165-70867728950e"] {
            let settings = NodeSettings { name: Some(name.into()), ..NodeSettings::default() };
            assert!(settings.validate().is_err(), "{name}");
        }
    }
}
