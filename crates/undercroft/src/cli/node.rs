//! `undercroft node`.

use std::net::Ipv4Addr;

use anyhow::Result;
use serde_json::{Value, json};
use undercroft_client::wire::{Node, Port, Verb};

use super::connect::connect;
use super::lifecycle::Action;
use super::output::{Output, cell, table};
use super::selection::Selection;
use super::{console, deploy, diagnose, edit, enrol, hardware, lifecycle, node_list, power};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Enrol or update the nodes in a list, all or none
    Import(node_list::Import),
    /// Write the nodes as a list that imports again, without passwords
    Export(node_list::Export),
    /// Enrol one node
    Add(enrol::Add),
    /// Change nodes, or put them in maintenance
    Set(Box<edit::Set>),
    /// List the nodes
    List(Selection),
    /// Show a node
    Show {
        /// Its name or UUID
        node: String,
    },
    /// Forget nodes; their disks and power are not touched
    Delete(Action),
    /// Say where a node stopped, and what to check
    Why {
        /// Its name or UUID
        node: String,
    },
    /// Show each step and exchange in a node's life, and where the time went
    Timeline {
        /// Its name or UUID
        node: String,
        /// Show only where the time went, for each recent operation
        #[arg(long)]
        phases: bool,
    },
    /// Read or change the power of nodes; a soft action asks the operating system first
    #[command(override_usage = power::USAGE)]
    Power(Action),
    /// Check the login to each node's BMC, or take available nodes out of use
    Manage(Selection),
    /// Find out what nodes are made of, without touching their disks
    Inspect(Action),
    /// Show what the agent last found in a node
    Hardware {
        /// Its name or UUID
        node: String,
    },
    /// Read a node's sensors from its BMC
    Sensors {
        /// Its name or UUID
        node: String,
    },
    /// Read the event log of a node's BMC
    Events {
        /// Its name or UUID
        node: String,
    },
    /// Attach to a node's serial console, over IPMI
    Console(console::Console),
    /// Wipe or erase nodes, and leave them manageable
    Clean {
        #[command(flatten)]
        action: Action,
        /// Erase everything, and not only partition tables and signatures
        #[arg(long)]
        full: bool,
    },
    /// Take over a running node as active, without a reboot
    Adopt {
        /// Its name or UUID
        node: String,
        /// Its address on ctlplane, to be reserved
        #[arg(long)]
        address: Option<Ipv4Addr>,
    },
    /// Restart an active node into the site's rescue system; its disks are not touched
    Rescue {
        /// Its name or UUID
        node: String,
    },
    /// Restart a rescued node from its disk
    Unrescue {
        /// Its name or UUID
        node: String,
    },
    /// Wipe nodes and make them available
    Provide(Action),
    /// Write an image to a node, without a stack
    Deploy(deploy::Deploy),
    /// Write an image to a deployed node again, without a stack
    Rebuild(deploy::Rebuild),
    /// Wipe deployed nodes and make them available again
    Undeploy(Action),
    /// Give up operations that are waiting for their nodes
    Abort(Action),
}

pub(super) async fn run(command: Command, out: Output) -> Result<()> {
    match command {
        Command::Import(import) => node_list::import(import, out).await,
        Command::Export(export) => node_list::export(export, out).await,
        Command::Add(add) => enrol::add(add, out).await,
        Command::Set(set) => edit::set(*set, out).await,
        Command::List(selection) => list(&selection.find(&connect()?).await?, out),
        Command::Show { node } => show(&node, out).await,
        Command::Delete(action) => lifecycle::delete(action, out).await,
        Command::Why { node } => diagnose::why(&node, out).await,
        Command::Timeline { node, phases } => diagnose::timeline(&node, phases, out).await,
        Command::Power(action) => power::run(action, out).await,
        Command::Manage(selection) => lifecycle::manage(selection, out).await,
        Command::Inspect(action) => lifecycle::inspect(action, out).await,
        Command::Hardware { node } => {
            let found = connect()?.hardware(&node).await?;
            out.show(&found, || hardware::describe(&found))
        }
        Command::Sensors { node } => hardware::sensors(&connect()?.sensors(&node).await?, out),
        Command::Events { node } => hardware::events(&connect()?.event_log(&node).await?, out),
        Command::Console(attach) => console::run(attach, out).await,
        Command::Clean { action, full } => lifecycle::clean(action, full, out).await,
        Command::Adopt { node, address } => lifecycle::adopt(&node, address, out).await,
        Command::Rescue { node } => lifecycle::rescue(&node, Verb::Rescue, out).await,
        Command::Unrescue { node } => lifecycle::rescue(&node, Verb::Unrescue, out).await,
        Command::Provide(action) => lifecycle::provide(action, out).await,
        Command::Deploy(deploy) => deploy::deploy(deploy, out).await,
        Command::Rebuild(rebuild) => deploy::rebuild(rebuild, out).await,
        Command::Undeploy(action) => lifecycle::undeploy(action, out).await,
        Command::Abort(action) => lifecycle::abort(action, out).await,
    }
}

pub(super) fn field<'a>(node: &'a Node, key: &str) -> &'a Value {
    node.other.get(key).unwrap_or(&Value::Null)
}

pub(super) fn list(nodes: &[Node], out: Output) -> Result<()> {
    out.list(nodes, ["NAME", "STATE", "POWER", "DRIVER", "CLASS", "ADDRESS", "IMAGE"], |node| {
        let maintenance = if node.maintenance { " (maintenance)" } else { "" };
        let protected = if *field(node, "protected") == true { " (protected)" } else { "" };
        [
            node.label(),
            format!("{}{maintenance}{protected}", node.provision_state),
            power(node).to_owned(),
            cell(field(node, "driver")),
            cell(field(node, "resource_class")),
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
        let worth_showing = |(_, value): &(String, Value)| {
            let links = value[0]["href"].is_string();
            !links && ![Value::Null, json!({}), json!([])].contains(value)
        };
        let rows = fields.into_iter().filter(worth_showing).map(|(key, value)| match value {
            Value::Object(entries) => {
                let set = entries.iter().filter(|(_, value)| !value.is_null());
                [key, Vec::from_iter(set.map(|(k, v)| format!("{k}: {}", cell(v)))).join("\n")]
            }
            value => [key, cell(value)],
        });
        table(rows.chain([["macs".to_owned(), cell(macs)]]))
    })
}
