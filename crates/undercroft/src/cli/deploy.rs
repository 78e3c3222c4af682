//! `undercroft node deploy` and `rebuild`.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use undercroft_client::Client;
use undercroft_client::wire::{ConfigDrive, Node, ProvisionRequest, Verb};
use undercroft_model::Trigger;

use super::connect::connect;
use super::lifecycle::{await_deploy, refuse_protected, refuse_reserved, refuse_stacks_node};
use super::output::{Output, remark};
use super::prompt::Consent;
use super::{node, read_text};

/// What goes on the config drive.
#[derive(clap::Args)]
struct Contents {
    /// An SSH key, by the name that `key add` gave it
    #[arg(long, value_name = "NAME")]
    key: Option<String>,
    /// A file for cloud-init
    #[arg(long, value_name = "FILE")]
    user_data: Option<PathBuf>,
}

impl Contents {
    /// `None` if nothing was given, which for a rebuild means the last one.
    async fn drive(&self, client: &Client) -> Result<Option<ConfigDrive>> {
        let user_data = self.user_data.as_deref().map(read_text).transpose()?;
        let mut drive = ConfigDrive { user_data, ..ConfigDrive::default() };
        if let Some(name) = &self.key {
            let key = client.keys().await?.into_iter().find(|key| key.name == *name);
            let key = key.with_context(|| {
                format!("there is no key named {name:?}; add it with `undercroft key add`")
            })?;
            drive.meta_data.insert("public_keys".into(), json!({ name: key.public_key }));
        }
        Ok((self.key.is_some() || self.user_data.is_some()).then_some(drive))
    }
}

#[derive(clap::Args)]
pub(super) struct Deploy {
    /// An available node's name or UUID
    node: String,
    /// The image, by the name that `image import` gave it
    #[arg(long, value_name = "NAME")]
    image: String,
    #[command(flatten)]
    contents: Contents,
    /// Add a partition that a rebuild can preserve
    #[arg(long, value_name = "GIB")]
    ephemeral_gb: Option<u32>,
    #[command(flatten)]
    consent: Consent,
}

pub(super) async fn deploy(deploy: Deploy, out: Output) -> Result<()> {
    let client = connect()?;
    let configdrive = deploy.contents.drive(&client).await?;
    let node = client.node(&deploy.node).await?;
    let (name, state) = (node.label(), node.provision_state);
    check_image(&client, &deploy.image).await?;
    refuse_stacks_node(&node)?;
    refuse_reserved(&node)?;
    ensure!(
        state.after(Trigger::Deploy).is_some(),
        "node {name} is in state {state}; only an available node is deployed"
    );
    deploy.consent.to_erase(&[format!("{name} ({state})")])?;

    let info = [
        ("image_source", json!(deploy.image)),
        ("ephemeral_gb", json!(deploy.ephemeral_gb)),
        ("preserve_ephemeral", Value::Null),
    ];
    start(&client, &node, &info, ProvisionRequest { configdrive, ..Verb::Deploy.into() }).await?;
    await_deploy(&client, node, out).await
}

#[derive(clap::Args)]
pub(super) struct Rebuild {
    /// A deployed node's name or UUID
    node: String,
    /// The image [default: the one that it was last deployed with]
    #[arg(long, value_name = "NAME")]
    image: Option<String>,
    #[command(flatten)]
    contents: Contents,
    /// Spare the ephemeral partition
    #[arg(long)]
    preserve_ephemeral: bool,
    /// Accepted for scripts; a rebuild is always waited for
    #[arg(long = "wait")]
    _wait: bool,
    #[command(flatten)]
    consent: Consent,
}

pub(super) async fn rebuild(rebuild: Rebuild, out: Output) -> Result<()> {
    let client = connect()?;
    let node = client.node(&rebuild.node).await?;
    let (name, state) = (node.label(), node.provision_state);
    refuse_stacks_node(&node)?;
    refuse_protected(&node)?;
    ensure!(
        state.after(Trigger::Rebuild).is_some(),
        "node {name} is in state {state}; only a deployed node is rebuilt"
    );
    match &rebuild.image {
        Some(image) => check_image(&client, image).await?,
        None => ensure!(node::field(&node, "instance_info")["image_source"].is_string(), "give --image"),
    }
    let configdrive = rebuild.contents.drive(&client).await?;
    let has_ephemeral = node::field(&node, "driver_internal_info")["ephemeral_partitions"] != 0;
    ensure!(
        has_ephemeral || !rebuild.preserve_ephemeral,
        "node {name} has no ephemeral partition to preserve; `undercroft node deploy --ephemeral-gb` makes one"
    );
    let spared = if rebuild.preserve_ephemeral { "; its ephemeral partition is spared" } else { "" };
    rebuild.consent.to_erase(&[format!("{name} ({state}{spared})")])?;

    let mut info = vec![("preserve_ephemeral", json!(rebuild.preserve_ephemeral))];
    info.extend(rebuild.image.map(|image| ("image_source", json!(image))));
    start(&client, &node, &info, ProvisionRequest { configdrive, ..Verb::Rebuild.into() }).await?;
    await_deploy(&client, node, out).await
}

async fn check_image(client: &Client, name: &str) -> Result<()> {
    let known = client.images().await?.iter().any(|known| known.name == name);
    ensure!(known, "there is no image named {name:?}; add it with `undercroft image import`");
    Ok(())
}

/// Sets `info` in the node's `instance_info` for the request, and takes that back if the request is refused.
async fn start(
    client: &Client,
    node: &Node,
    info: &[(&str, Value)],
    request: ProvisionRequest,
) -> Result<()> {
    let (id, before) = (node.uuid.to_string(), node::field(node, "instance_info"));
    let set = |key: &str, value: &Value| json!({"op": "add", "path": format!("/instance_info/{key}"), "value": value});
    let patch: Value = info.iter().map(|(key, value)| set(key, value)).collect();
    let undo: Value = info.iter().map(|(key, _)| set(key, &before[*key])).collect();
    client.patch_node(&id, &patch).await?;
    if let Err(refusal) = client.provision_with(&id, &request).await {
        // The refusal says more than a failure to undo would.
        let _ = client.patch_node(&id, &undo).await;
        return Err(refusal.into());
    }
    remark(format!("deploying; `undercroft node timeline {}` shows how far it is", node.label()));
    Ok(())
}
