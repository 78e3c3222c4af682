//! `undercroft node add`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use serde_json::Value;
use undercroft_client::wire::Enrolment;
use undercroft_model::{
    BAREMETAL, BmcUrl, BootInterface, Driver, DriverInfo, Fingerprint, MacAddr, NodeSettings, VerifyCa,
};

use super::connect::connect;
use super::output::Output;
use super::prompt::bmc_password;
use super::{key_value, node};

#[derive(clap::Args)]
#[command(after_help = "The password comes from UNDERCROFT_BMC_PASSWORD, or from a prompt.")]
pub(super) struct Add {
    /// What to call it
    name: String,
    /// ipmi://HOST[:PORT] or redfish[+http]://HOST[:PORT][/SYSTEM-PATH]
    #[arg(long, value_name = "URL")]
    bmc: BmcUrl,
    /// The login to its BMC
    #[arg(long, value_name = "NAME")]
    user: String,
    /// Accept any certificate from a Redfish service
    #[arg(long)]
    insecure: bool,
    /// Verify a Redfish service against this CA file on the server [default: pin the first certificate seen]
    #[arg(long, value_name = "FILE", conflicts_with = "insecure")]
    ca_file: Option<PathBuf>,
    /// The SHA-256 fingerprint that a Redfish service's certificate must have
    #[arg(long, conflicts_with_all = ["insecure", "ca_file"])]
    fingerprint: Option<Fingerprint>,
    /// ipxe, http-ipxe or redfish-virtual-media
    #[arg(long, value_name = "NAME")]
    boot_interface: Option<BootInterface>,
    /// A MAC that may boot from the network [default: they are found]
    #[arg(long = "mac", value_name = "MAC")]
    macs: Vec<MacAddr>,
    /// What kind of node it is, as flavors ask for it
    #[arg(long, default_value = BAREMETAL, value_name = "CLASS")]
    resource_class: String,
    /// Such as cpus=32, local_gb=960 or capabilities=boot_mode:uefi
    #[arg(long = "property", value_name = "KEY=VALUE", value_parser = key_value)]
    properties: Vec<(String, String)>,
}

/// A mapping or a list is given as JSON; all else is text, which the server reads as its key needs.
pub(super) fn setting(value: String) -> Value {
    serde_json::from_str(&value)
        .ok()
        .filter(|parsed: &Value| parsed.is_object() || parsed.is_array())
        .unwrap_or(value.into())
}

pub(super) async fn add(add: Add, out: Output) -> Result<()> {
    let client = connect()?;
    let password = bmc_password(&add.user)?.into();
    let (driver, mut driver_info) = DriverInfo::describe(&add.bmc, Some(add.user), Some(password));
    driver_info.redfish_fingerprint = add.fingerprint.filter(|_| driver == Driver::Redfish);
    let verify = add.ca_file.map(VerifyCa::File).or(add.insecure.then_some(VerifyCa::Flag(false)));
    driver_info.redfish_verify_ca = verify.filter(|_| driver == Driver::Redfish);
    let properties = add.properties.into_iter().map(|(key, value)| (key, setting(value))).collect();
    let properties = serde_path_to_error::deserialize(Value::Object(properties)).context("bad --property")?;
    let (name, resource_class) = (Some(add.name.clone()), Some(add.resource_class));
    let node = NodeSettings {
        name,
        driver,
        driver_info,
        properties,
        resource_class,
        boot_interface: add.boot_interface,
        ..NodeSettings::default()
    };
    client.enrol(&[Enrolment { node, macs: add.macs }]).await?;
    node::show(&add.name, out).await
}
