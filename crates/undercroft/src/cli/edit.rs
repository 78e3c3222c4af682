//! `undercroft node set`.

use anyhow::{Context, Result, ensure};
use clap::builder::BoolishValueParser;
use serde_json::{Value, json};
use undercroft_client::Client;
use undercroft_client::wire::{NewPort, Node};
use undercroft_model::{
    BmcUrl, BootInterface, DriverInfo, InspectInterface, MacAddr, Properties, check_capability, check_name,
};

use super::bulk::{Batch, Board};
use super::diagnostics::misuse;
use super::enrol::setting;
use super::output::Output;
use super::prompt::bmc_password;
use super::selection::Selection;
use super::{key_value, node};

#[derive(clap::Args)]
// Here --resource-class and --maintenance change nodes, so they cannot also choose them.
#[command(mut_arg("class", |class| class.alias(None)))]
#[command(mut_arg("in_maintenance", |flag| flag.alias(None)))]
#[command(mut_arg("not_in_maintenance", |flag| flag.alias(None)))]
pub(super) struct Set {
    #[command(flatten)]
    changes: Changes,
    #[command(flatten)]
    selection: Selection,
}

#[derive(Default, PartialEq, clap::Args)]
struct Changes {
    /// A new name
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
    /// What kind of node it is, as flavors ask for it
    #[arg(long, value_name = "CLASS")]
    resource_class: Option<String>,
    /// Which servers talk to its BMC; an empty name is the default group
    #[arg(long, value_name = "GROUP")]
    conductor_group: Option<String>,
    /// ipxe, http-ipxe or redfish-virtual-media
    #[arg(long, value_name = "NAME")]
    boot_interface: Option<BootInterface>,
    /// agent, or redfish to inspect without booting
    #[arg(long, value_name = "NAME")]
    inspect_interface: Option<InspectInterface>,
    /// All of the node's traits, with commas between them
    #[arg(long, value_delimiter = ',', num_args = 0..=1)]
    traits: Option<Vec<String>>,
    /// Add a MAC that may boot from the network
    #[arg(long, value_name = "MAC")]
    add_mac: Vec<MacAddr>,
    /// Remove a MAC
    #[arg(long, value_name = "MAC")]
    remove_mac: Vec<MacAddr>,
    /// The physical network that a MAC is wired to; an empty name means ctlplane
    #[arg(long = "physical-network", value_name = "MAC=NAME", value_parser = wiring)]
    wiring: Vec<(MacAddr, Option<String>)>,
    /// A protected node is never undeployed, rebuilt or deleted
    #[arg(long, value_name = "true|false", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    protected: Option<bool>,
    /// Why it is protected
    #[arg(long, value_name = "TEXT")]
    protected_reason: Option<String>,
    /// Whether the disks are wiped before the node becomes available
    #[arg(long, value_name = "true|false", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    automated_clean: Option<bool>,
    /// A node in maintenance is not deployed, wiped or polled
    #[arg(long, value_name = "true|false", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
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

impl Changes {
    /// Whether it holds something that no two nodes can share.
    fn is_for_one(&self) -> bool {
        let macs = self.add_mac.len() + self.remove_mac.len() + self.wiring.len();
        self.name.is_some() || self.bmc.is_some() || macs > 0
    }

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

    fn patch(&self, node: &Node, password: Option<&str>) -> Result<Vec<Value>> {
        let driver = node::field(node, "driver").as_str().unwrap_or_default();
        let mut changes = vec![
            ("name".to_owned(), json!(self.name)),
            ("resource_class".into(), json!(self.resource_class)),
            ("conductor_group".into(), json!(self.conductor_group)),
            ("automated_clean".into(), json!(self.automated_clean)),
            ("boot_interface".into(), json!(self.boot_interface)),
            ("inspect_interface".into(), json!(self.inspect_interface)),
            ("traits".into(), json!(self.traits)),
            ("protected".into(), json!(self.protected)),
            ("protected_reason".into(), json!(self.protected_reason)),
            ("properties/capabilities".into(), json!(self.changed_capabilities(node)?)),
        ];
        if let Some((user, password)) = self.user.as_deref().zip(password) {
            changes.extend(match &self.bmc {
                Some(url) => {
                    let (driver, info) =
                        DriverInfo::describe(url, Some(user.to_owned()), Some(password.to_owned().into()));
                    [("driver".into(), json!(driver)), ("driver_info".into(), json!(info))]
                }
                None => [("username", user), ("password", password)]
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

pub(super) async fn set(Set { changes, selection }: Set, out: Output) -> Result<()> {
    if changes == Changes::default() {
        return Err(misuse("say what to change, such as --maintenance true"));
    }
    if changes.is_for_one() && !selection.is_single() {
        return Err(misuse("a name, a BMC's address and a MAC belong to one node, so name only that one"));
    }
    let (client, nodes) = selection.targets().await?;
    let password = changes.user.as_deref().map(bmc_password).transpose()?;
    let change = async |node: &Node, _: &Board| apply(&client, &changes, node, password.as_deref()).await;
    let outcome = Batch::new(nodes, |_| Ok(())).run(&client, "changing", change).await;
    match outcome.nodes.first().filter(|_| selection.is_single()) {
        Some(node) => {
            outcome.check()?;
            node::show(&node.uuid.to_string(), out).await
        }
        None => outcome.show(out),
    }
}

async fn apply(client: &Client, set: &Changes, node: &Node, password: Option<&str>) -> Result<Node> {
    let id = node.uuid.to_string();
    let ports = client.ports(&id).await?;
    let port_with = |mac: &MacAddr| {
        ports
            .iter()
            .find(|port| port.address == *mac)
            .with_context(|| format!("node {} has no MAC {mac}", node.label()))
    };
    let removed = set.remove_mac.iter().map(port_with).collect::<Result<Vec<_>>>()?;
    let old_macs = set.wiring.iter().filter(|(mac, _)| !set.add_mac.contains(mac));
    let rewired = old_macs.map(|(mac, name)| Ok((port_with(mac)?.uuid, name))).collect::<Result<Vec<_>>>()?;
    let patch = set.patch(node, password)?;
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
    Ok(client.node(&id).await?)
}
