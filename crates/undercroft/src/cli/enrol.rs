//! `undercroft node add` and `set`.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use undercroft_client::wire::{Enrolment, NewPort, Node};
use undercroft_model::{
    BAREMETAL, BmcUrl, BootInterface, Driver, DriverInfo, Fingerprint, InspectInterface, MacAddr,
    NodeSettings, Properties, VerifyCa, check_capability, check_name,
};

use super::connect::connect;
use super::output::Output;
use super::prompt::bmc_password;
use super::{key_value, node};

#[derive(clap::Args)]
#[command(after_help = "The password comes from UNDERCROFT_BMC_PASSWORD, or from a prompt.")]
pub(super) struct Add {
    name: String,
    /// ipmi://HOST[:PORT] or redfish[+http]://HOST[:PORT][/SYSTEM-PATH]
    #[arg(long, value_name = "URL")]
    bmc: BmcUrl,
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
    #[arg(long, default_value = BAREMETAL, value_name = "CLASS")]
    resource_class: String,
    /// Such as cpus=32, local_gb=960 or capabilities=boot_mode:uefi
    #[arg(long = "property", value_name = "KEY=VALUE", value_parser = key_value)]
    properties: Vec<(String, String)>,
}

/// A mapping or a list is given as JSON; all else is text, which the server reads as its key needs.
fn setting(value: String) -> Value {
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

#[derive(clap::Args)]
pub(super) struct Set {
    node: String,
    #[arg(long)]
    name: Option<String>,
    /// A new BMC, in place of all of driver_info; needs --user
    #[arg(long, value_name = "URL", requires = "user")]
    bmc: Option<BmcUrl>,
    /// A new login; the password comes from UNDERCROFT_BMC_PASSWORD, or from a prompt
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
    /// Such as redfish_verify_ca=false; an empty value removes the key
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_value)]
    driver_info: Vec<(String, String)>,
    /// Such as cpus=32 or 'root_device={"serial":"S1"}'; an empty value removes the key
    #[arg(long = "property", value_name = "KEY=VALUE", value_parser = key_value)]
    properties: Vec<(String, String)>,
    /// Such as profile=compute or node=controller-0; an empty value removes the key
    #[arg(long = "capability", value_name = "KEY=VALUE", value_parser = key_value)]
    capabilities: Vec<(String, String)>,
    #[arg(long, value_name = "CLASS")]
    resource_class: Option<String>,
    /// ipxe, http-ipxe or redfish-virtual-media
    #[arg(long, value_name = "NAME")]
    boot_interface: Option<BootInterface>,
    /// agent, or redfish to inspect without booting
    #[arg(long, value_name = "NAME")]
    inspect_interface: Option<InspectInterface>,
    /// All of the node's traits, with commas between them
    #[arg(long, value_delimiter = ',', num_args = 0..=1)]
    traits: Option<Vec<String>>,
    #[arg(long, value_name = "MAC")]
    add_mac: Vec<MacAddr>,
    #[arg(long, value_name = "MAC")]
    remove_mac: Vec<MacAddr>,
    /// The physical network that a MAC is wired to; an empty name means ctlplane
    #[arg(long = "physical-network", value_name = "MAC=NAME", value_parser = wiring)]
    wiring: Vec<(MacAddr, Option<String>)>,
    /// A protected node is never undeployed, rebuilt or deleted
    #[arg(long, value_name = "BOOL")]
    protected: Option<bool>,
    /// Why it is protected
    #[arg(long, value_name = "TEXT")]
    protected_reason: Option<String>,
    /// Whether the disks are wiped before the node becomes available
    #[arg(long, value_name = "BOOL")]
    automated_clean: Option<bool>,
    /// A node in maintenance is not deployed, wiped or polled
    #[arg(long, value_name = "BOOL")]
    maintenance: Option<bool>,
    /// Why it is in maintenance
    #[arg(long, requires = "maintenance")]
    reason: Option<String>,
}

fn wiring(text: &str) -> Result<(MacAddr, Option<String>)> {
    let (mac, name) = text.split_once('=').context("write MAC=NAME")?;
    let name = Some(name).filter(|name| !name.is_empty());
    name.map(|name| check_name("physical network", name)).transpose()?;
    Ok((mac.parse()?, name.map(str::to_owned)))
}

impl Set {
    /// The node's capabilities with the changes made, if there are any.
    fn changed_capabilities(&self, node: &Node) -> Result<Option<String>> {
        if self.capabilities.is_empty() {
            return Ok(None);
        }
        ensure!(
            self.properties.iter().all(|(key, _)| key != "capabilities"),
            "give --capability or --property capabilities=, not both"
        );
        let properties: Properties = serde_json::from_value(node::field(node, "properties").clone())?;
        let mut pairs = Vec::from_iter(properties.capability_pairs());
        for (key, value) in &self.capabilities {
            pairs.retain(|(other, _)| *other != key.as_str());
            if !value.is_empty() {
                check_capability(key, value)?;
                pairs.push((key.as_str(), value.as_str()));
            }
        }
        Ok(Some(Vec::from_iter(pairs.iter().map(|(key, value)| format!("{key}:{value}"))).join(",")))
    }

    fn patch(&self, node: &Node) -> Result<Vec<Value>> {
        let driver = node::field(node, "driver").as_str().unwrap_or_default();
        let mut changes = vec![
            ("name".to_owned(), json!(self.name)),
            ("resource_class".into(), json!(self.resource_class)),
            ("automated_clean".into(), json!(self.automated_clean)),
            ("boot_interface".into(), json!(self.boot_interface)),
            ("inspect_interface".into(), json!(self.inspect_interface)),
            ("traits".into(), json!(self.traits)),
            ("protected".into(), json!(self.protected)),
            ("protected_reason".into(), json!(self.protected_reason)),
            ("properties/capabilities".into(), json!(self.changed_capabilities(node)?)),
        ];
        if let Some(user) = &self.user {
            let password = bmc_password(user)?;
            changes.extend(match &self.bmc {
                Some(url) => {
                    let (driver, info) = DriverInfo::describe(url, Some(user.clone()), Some(password.into()));
                    [("driver".into(), json!(driver)), ("driver_info".into(), json!(info))]
                }
                None => [("username", user), ("password", &password)]
                    .map(|(key, text)| (format!("driver_info/{driver}_{key}"), json!(text))),
            });
        }
        changes.retain(|(_, value)| !value.is_null());
        let mut patch = Vec::from_iter(
            changes
                .iter()
                .map(|(path, value)| json!({"op": "add", "path": format!("/{path}"), "value": value})),
        );
        for (section, pairs) in [("driver_info", &self.driver_info), ("properties", &self.properties)] {
            for (key, value) in pairs {
                ensure!(
                    !key.contains("password"),
                    "a password is not taken as an argument; give --user instead"
                );
                let path = format!("/{section}/{}", key.replace('~', "~0").replace('/', "~1"));
                let op = if value.is_empty() { "remove" } else { "add" };
                patch.push(json!({"op": op, "path": path, "value": setting(value.clone())}));
            }
        }
        Ok(patch)
    }
}

pub(super) async fn set(set: Set, out: Output) -> Result<()> {
    let client = connect()?;
    let node = client.node(&set.node).await?;
    let id = node.uuid.to_string();
    let ports = client.ports(&id).await?;
    let port_with = |mac: &MacAddr| {
        ports
            .iter()
            .find(|port| port.address == *mac)
            .with_context(|| format!("node {} has no MAC {mac}", set.node))
    };
    let removed = set.remove_mac.iter().map(port_with).collect::<Result<Vec<_>>>()?;
    let old_macs = set.wiring.iter().filter(|(mac, _)| !set.add_mac.contains(mac));
    let rewired = old_macs.map(|(mac, name)| Ok((port_with(mac)?.uuid, name))).collect::<Result<Vec<_>>>()?;
    let patch = set.patch(&node)?;
    if !patch.is_empty() {
        client.patch_node(&id, &patch.into()).await?;
    }
    for mac in &set.add_mac {
        let physical_network =
            set.wiring.iter().rfind(|(wired, _)| wired == mac).and_then(|(_, name)| name.clone());
        client
            .create_port(&NewPort {
                address: *mac,
                node_uuid: node.uuid,
                pxe_enabled: None,
                physical_network,
            })
            .await?;
    }
    for (port, name) in rewired {
        client.set_physical_network(port, name.as_deref()).await?;
    }
    for port in removed {
        client.delete_port(port.uuid).await?;
    }
    match set.maintenance {
        Some(true) => client.start_maintenance(&id, set.reason.as_deref()).await?,
        Some(false) => client.end_maintenance(&id).await?,
        None => {}
    }
    node::show(&id, out).await
}
