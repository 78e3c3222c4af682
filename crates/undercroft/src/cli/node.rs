//! `undercroft node`.

use std::net::Ipv4Addr;

use anyhow::Result;
use serde_json::{Value, json};
use undercroft_client::wire::{Node, Port, Verb};

use super::connect::connect;
use super::output::{Output, cell, table};
use super::prompt::Consent;
use super::{console, deploy, diagnose, enrol, hardware, lifecycle, node_list};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Enrol or update the nodes in a list, all or none
    Import(node_list::Import),
    /// Write the nodes as a list that imports again, without passwords
    Export(node_list::Export),
    /// Enrol one node
    Add(enrol::Add),
    /// Change a node
    Set(enrol::Set),
    /// List the nodes
    List,
    /// Show a node
    Show { node: String },
    /// Forget a node; its disks and power are not touched
    Delete {
        node: String,
        #[command(flatten)]
        consent: Consent,
    },
    /// Say where a node stopped, and what to check
    Why { node: String },
    /// Show each step and exchange in a node's life, and where the time went
    Timeline {
        node: String,
        /// Show only where the time went, for each recent operation
        #[arg(long)]
        phases: bool,
    },
    /// Read or change a node's power
    Power { node: String, action: lifecycle::Power },
    /// Check the login to each node's BMC, or take available nodes out of use
    Manage(lifecycle::Selection),
    /// Find out what nodes are made of, without touching their disks
    Inspect(lifecycle::Selection),
    /// Show what the agent last found in a node
    Hardware { node: String },
    /// Read a node's sensors from its BMC
    Sensors { node: String },
    /// Read the event log of a node's BMC
    Events { node: String },
    /// Attach to a node's serial console, over IPMI
    Console(console::Console),
    /// Wipe or erase nodes, and leave them manageable
    Clean {
        #[command(flatten)]
        selection: lifecycle::Selection,
        /// Erase everything, and not only partition tables and signatures
        #[arg(long)]
        full: bool,
        #[command(flatten)]
        consent: Consent,
    },
    /// Take over a running node as active, without a reboot
    Adopt {
        node: String,
        /// Its address on ctlplane, to be reserved
        #[arg(long)]
        address: Option<Ipv4Addr>,
    },
    /// Restart an active node into the site's rescue system; its disks are not touched
    Rescue { node: String },
    /// Restart a rescued node from its disk
    Unrescue { node: String },
    /// Wipe nodes and make them available
    Provide {
        #[command(flatten)]
        selection: lifecycle::Selection,
        #[command(flatten)]
        consent: Consent,
    },
    /// Write an image to a node, without a stack
    Deploy(deploy::Deploy),
    /// Write an image to a deployed node again, without a stack
    Rebuild(deploy::Rebuild),
    /// Wipe deployed nodes and make them available again
    Undeploy {
        #[command(flatten)]
        selection: lifecycle::Selection,
        #[command(flatten)]
        consent: Consent,
    },
    /// Give up an operation that is waiting for its node
    Abort { node: String },
}

pub(super) async fn run(command: Command, out: Output) -> Result<()> {
    match command {
        Command::Import(import) => node_list::import(import, out).await,
        Command::Export(export) => node_list::export(export, out).await,
        Command::Add(add) => enrol::add(add, out).await,
        Command::Set(set) => enrol::set(set, out).await,
        Command::List => list(&connect()?.nodes().await?, out),
        Command::Show { node } => show(&node, out).await,
        Command::Delete { node, consent } => delete(&node, consent, out).await,
        Command::Why { node } => diagnose::why(&node, out).await,
        Command::Timeline { node, phases } => diagnose::timeline(&node, phases, out).await,
        Command::Power { node, action } => lifecycle::power(&node, action, out).await,
        Command::Manage(selection) => lifecycle::manage(selection, out).await,
        Command::Inspect(selection) => lifecycle::inspect(selection, out).await,
        Command::Hardware { node } => {
            let found = connect()?.hardware(&node).await?;
            out.show(&found, || hardware::describe(&found))
        }
        Command::Sensors { node } => hardware::sensors(&connect()?.sensors(&node).await?, out),
        Command::Events { node } => hardware::events(&connect()?.event_log(&node).await?, out),
        Command::Console(attach) => console::run(attach, out).await,
        Command::Clean { selection, full, consent } => lifecycle::clean(selection, full, consent, out).await,
        Command::Adopt { node, address } => lifecycle::adopt(&node, address, out).await,
        Command::Rescue { node } => lifecycle::rescue(&node, Verb::Rescue, out).await,
        Command::Unrescue { node } => lifecycle::rescue(&node, Verb::Unrescue, out).await,
        Command::Provide { selection, consent } => lifecycle::provide(selection, consent, out).await,
        Command::Deploy(deploy) => deploy::deploy(deploy, out).await,
        Command::Rebuild(rebuild) => deploy::rebuild(rebuild, out).await,
        Command::Undeploy { selection, consent } => lifecycle::undeploy(selection, consent, out).await,
        Command::Abort { node } => lifecycle::abort(&node, out).await,
    }
}

pub(super) fn field<'a>(node: &'a Node, key: &str) -> &'a Value {
    node.other.get(key).unwrap_or(&Value::Null)
}

pub(super) fn list(nodes: &[Node], out: Output) -> Result<()> {
    out.list(nodes, ["NAME", "STATE", "POWER", "DRIVER", "ADDRESS", "IMAGE"], |node| {
        let maintenance = if node.maintenance { " (maintenance)" } else { "" };
        let protected = if *field(node, "protected") == true { " (protected)" } else { "" };
        [
            node.label(),
            format!("{}{maintenance}{protected}", node.provision_state),
            power(node).to_owned(),
            cell(field(node, "driver")),
            cell(&field(node, "driver_internal_info")["ctlplane_address"]),
            cell(&field(node, "instance_info")["image_source"]),
        ]
    })
}

pub(super) fn power(node: &Node) -> &str {
    node.power_state.as_deref().map_or("unknown", |state| state.trim_start_matches("power "))
}

pub(super) async fn show(name: &str, out: Output) -> Result<()> {
    let client = connect()?;
    let node = client.node(name).await?;
    let mac = |port: &Port| match port.other.get("physical_network").and_then(Value::as_str) {
        Some(wire) => format!("{} (on {wire})", port.address),
        None => port.address.to_string(),
    };
    let macs: Vec<_> = client.ports(name).await?.iter().map(mac).collect();
    out.show(&node, || {
        let Value::Object(fields) = json!(node) else { return String::new() };
        let worth_showing = |(key, value): &(String, Value)| {
            !["links", "states"].contains(&key.as_str()) && *value != json!({})
        };
        let rows = fields.into_iter().filter(worth_showing).map(|(key, value)| match value {
            Value::Object(entries) => {
                [key, Vec::from_iter(entries.iter().map(|(k, v)| format!("{k}: {}", cell(v)))).join("\n")]
            }
            value => [key, cell(value)],
        });
        table(rows.chain([["macs".to_owned(), cell(macs)]]))
    })
}

async fn delete(name: &str, consent: Consent, out: Output) -> Result<()> {
    let client = connect()?;
    let node = client.node(name).await?;
    lifecycle::refuse_protected(&node)?;
    let address = field(&node, "driver_internal_info")["ctlplane_address"].as_str();
    // Outside maintenance the server refuses to delete a deployed node at all.
    if let Some(address) = address.filter(|_| node.maintenance && power(&node) != "off") {
        consent
            .to(&format!("Node {name} may still be using {address}, which will be given to another node."))?;
    }
    client.delete_node(name).await?;
    out.deleted("node", name)
}
