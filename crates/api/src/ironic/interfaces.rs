//! Ironic's hardware interfaces. A driver has one of each, and a choice only of how to boot and inspect.

use std::borrow::Cow;

use undercroft_model::{Driver, NodeSettings};

use super::body::Fields;
use crate::error::{ApiError, Result};

pub(super) const INTERFACES: [&str; 13] = [
    "bios",
    "boot",
    "console",
    "deploy",
    "firmware",
    "inspect",
    "management",
    "network",
    "power",
    "raid",
    "rescue",
    "storage",
    "vendor",
];

pub(super) fn choices(driver: Driver, interface: &str) -> &'static [&'static str] {
    match (interface, driver) {
        ("bios", _) => &["no-bios"],
        ("console", _) => &["no-console"],
        ("firmware", _) => &["no-firmware"],
        ("raid", _) => &["no-raid"],
        ("vendor", _) => &["no-vendor"],
        ("network" | "storage", _) => &["noop"],
        (_, Driver::Fake) => &["fake"],
        ("boot", Driver::Ipmi) => &["ipxe", "http-ipxe"],
        ("boot", Driver::Redfish) => &["ipxe", "http-ipxe", "redfish-virtual-media"],
        ("inspect", Driver::Redfish) => &["agent", "redfish"],
        ("inspect" | "rescue", _) => &["agent"],
        ("deploy", _) => &["direct"],
        (_, Driver::Ipmi) => &["ipmitool"],
        (_, Driver::Redfish) => &["redfish"],
    }
}

pub(super) fn usual(driver: Driver, interface: &str) -> &'static str {
    choices(driver, interface).first().copied().unwrap_or_default()
}

/// A node's field `INTERFACE_interface`.
pub(super) fn of(settings: &NodeSettings, interface: &str) -> Cow<'static, str> {
    let chosen = match interface {
        "boot" => settings.boot_interface.map(|boot| boot.to_string()),
        "inspect" => settings.inspect_interface.map(|inspect| inspect.to_string()),
        _ => None,
    };
    chosen.map_or_else(|| usual(settings.driver, interface).into(), Cow::Owned)
}

/// Takes those that are no setting. Each must name what the driver has anyway.
pub(super) fn take_fixed(fields: &mut Fields, driver: Driver) -> Result<()> {
    let fixed = |interface: &&str| driver == Driver::Fake || !matches!(*interface, "boot" | "inspect");
    for interface in INTERFACES.into_iter().filter(fixed) {
        let (name, only) = (format!("{interface}_interface"), usual(driver, interface));
        if let Some(given) = fields.take::<String>(&name)?.filter(|given| given != only) {
            return Err(ApiError::bad(format!(
                "{name} {given:?} is not supported; {driver} has only {only}"
            )));
        }
    }
    Ok(())
}
