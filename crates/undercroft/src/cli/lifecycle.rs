//! The `undercroft node` commands that move nodes between states. Each waits for the result.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use futures_util::StreamExt;
use serde_json::json;
use undercroft_client::wire::{ConfigDrive, Node, PowerTarget, ProvisionRequest, Verb};
use undercroft_client::{Client, Error};
use undercroft_model::{ProvisionState, Trigger};

use super::connect::connect;
use super::output::{Output, remark};
use super::prompt::Consent;
use super::{node, read_text};

/// Bounds the connections that one command holds.
const AT_ONCE: usize = 256;

#[derive(clap::Args)]
pub(super) struct Selection {
    #[arg(value_name = "NODE", required = true)]
    nodes: Vec<String>,
}

impl Selection {
    /// Fails before anything is asked or done if a name is wrong, or a node is a stack's.
    async fn fetch(&self, client: &Client) -> Result<Vec<Node>> {
        let mut nodes: Vec<Node> = Vec::new();
        for name in &self.nodes {
            let node = client.node(name).await?;
            refuse_stacks_node(&node)?;
            if nodes.iter().all(|other| other.uuid != node.uuid) {
                nodes.push(node);
            }
        }
        Ok(nodes)
    }
}

fn refuse_stacks_node(node: &Node) -> Result<()> {
    let free = node::field(node, "driver_internal_info")["stack_id"].is_null();
    ensure!(free, "node {} belongs to a stack; delete the stack instead", node.label());
    Ok(())
}

/// Takes every node through the verbs that `route` gives for its state, and shows where each ended.
async fn drive(
    client: &Client,
    nodes: Vec<Node>,
    route: fn(ProvisionState) -> &'static [Verb],
    out: Output,
) -> Result<()> {
    let walk = async |mut node: Node| {
        let id = node.uuid.to_string();
        for verb in route(node.provision_state) {
            client.provision(&id, *verb).await?;
            node = client.settle(&id).await?;
            remark(format!("{} is {}", node.label(), node.provision_state));
        }
        Ok::<_, Error>(node)
    };
    let total = nodes.len();
    let results: Vec<_> = futures_util::stream::iter(nodes).map(walk).buffered(AT_ONCE).collect().await;
    let done: Vec<Node> = results
        .into_iter()
        .filter_map(|result| result.map_err(|error| remark(format!("error: {error}"))).ok())
        .collect();
    ensure!(done.len() == total, "{} of {total} node(s) failed", total - done.len());
    node::list(&done, out)
}

/// A node as the question before erasing lists it.
fn doomed(node: &Node) -> String {
    let later = if *node::field(node, "automated_clean") == false {
        "; not wiped, but overwritten by its next deploy"
    } else {
        ""
    };
    format!("{} ({}{later})", node.label(), node.provision_state)
}

pub(super) async fn manage(selection: Selection, out: Output) -> Result<()> {
    let client = connect()?;
    let route = |state| if state == ProvisionState::Manageable { &[][..] } else { &[Verb::Manage] };
    drive(&client, selection.fetch(&client).await?, route, out).await
}

pub(super) async fn provide(selection: Selection, consent: Consent, out: Output) -> Result<()> {
    let client = connect()?;
    let nodes = selection.fetch(&client).await?;
    let route = |state| match state {
        ProvisionState::Available => &[][..],
        ProvisionState::Enroll | ProvisionState::CleanFailed => &[Verb::Manage, Verb::Provide],
        _ => &[Verb::Provide],
    };
    let moved = nodes.iter().filter(|node| node.provision_state != ProvisionState::Available);
    consent.to_erase(&Vec::from_iter(moved.map(doomed)))?;
    drive(&client, nodes, route, out).await
}

pub(super) async fn undeploy(selection: Selection, consent: Consent, out: Output) -> Result<()> {
    let client = connect()?;
    let nodes = selection.fetch(&client).await?;
    consent.to_erase(&Vec::from_iter(nodes.iter().map(doomed)))?;
    drive(&client, nodes, |_| &[Verb::Undeploy], out).await
}

pub(super) async fn abort(node: &str, out: Output) -> Result<()> {
    let client = connect()?;
    client.provision(node, Verb::Abort).await?;
    match client.settle(node).await {
        // An abort that works ends in a failure state.
        Ok(_) | Err(Error::NodeFailed { .. }) => node::list(&[client.node(node).await?], out),
        Err(error) => Err(error.into()),
    }
}

#[derive(clap::Args)]
pub(super) struct Deploy {
    node: String,
    #[arg(long, value_name = "NAME")]
    image: String,
    /// An SSH key, by the name that `key add` gave it
    #[arg(long, value_name = "NAME")]
    key: Option<String>,
    /// A file for cloud-init
    #[arg(long, value_name = "FILE")]
    user_data: Option<PathBuf>,
    #[command(flatten)]
    consent: Consent,
}

pub(super) async fn deploy(deploy: Deploy, out: Output) -> Result<()> {
    let client = connect()?;
    let mut drive = ConfigDrive {
        user_data: deploy.user_data.as_deref().map(read_text).transpose()?,
        ..ConfigDrive::default()
    };
    if let Some(name) = &deploy.key {
        let key = client.keys().await?.into_iter().find(|key| key.name == *name);
        let key =
            key.with_context(|| format!("there is no key named {name:?}; add it with `undercroft key add`"))?;
        drive.meta_data.insert("public_keys".into(), json!({ name: key.public_key }));
    }
    let (image, node) = (&deploy.image, client.node(&deploy.node).await?);
    let (id, name, state) = (node.uuid.to_string(), node.label(), node.provision_state);
    let known = client.images().await?.iter().any(|known| known.name == *image);
    ensure!(known, "there is no image named {image:?}; add it with `undercroft image import`");
    // The server checks these too, but only after the patch below would have changed the node's record.
    refuse_stacks_node(&node)?;
    ensure!(
        state.after(Trigger::Deploy).is_some(),
        "node {name} is in state {state}; only an available node is deployed"
    );
    deploy.consent.to_erase(&[format!("{name} ({state})")])?;

    client
        .patch_node(&id, &json!([{"op": "add", "path": "/instance_info/image_source", "value": image}]))
        .await?;
    client.provision_with(&id, &ProvisionRequest { target: Verb::Deploy, configdrive: Some(drive) }).await?;
    remark(format!("deploying; `undercroft node timeline {name}` shows how far it is"));
    node::list(&[client.settle(&id).await?], out)
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub(super) enum Power {
    On,
    Off,
    /// Ask the operating system to shut down
    SoftOff,
    Reboot,
    SoftReboot,
    /// As last recorded
    Status,
}

pub(super) async fn power(name: &str, action: Power, out: Output) -> Result<()> {
    let client = connect()?;
    let target = match action {
        Power::On => Some(PowerTarget::On),
        Power::Off => Some(PowerTarget::Off),
        Power::SoftOff => Some(PowerTarget::SoftOff),
        Power::Reboot => Some(PowerTarget::Reboot),
        Power::SoftReboot => Some(PowerTarget::SoftReboot),
        Power::Status => None,
    };
    let node = match target {
        Some(target) => {
            client.power(name, target).await?;
            client.settle(name).await?
        }
        None => {
            remark("as last recorded; `undercroft bmc power` asks the BMC itself");
            client.node(name).await?
        }
    };
    out.show(&node, || node::power(&node).to_owned())
}
