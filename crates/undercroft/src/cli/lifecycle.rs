//! The `undercroft node` commands that move nodes between states, or forget them.

use std::net::Ipv4Addr;

use anyhow::{Result, bail, ensure};
use undercroft_client::wire::{CleanStep, Node, ProvisionRequest, StepInterface, StepName, Verb};
use undercroft_client::{Client, Error};
use undercroft_model::ProvisionState::{Available, Enroll, Manageable};
use undercroft_model::{ProvisionState, Trigger, protection_refusal};

use super::bulk::{Batch, Board, Outcome};
use super::connect::connect;
use super::node;
use super::output::{Output, remark, warn};
use super::prompt::Consent;
use super::selection::Selection;

/// The arguments of an action that may have to ask first.
#[derive(clap::Args)]
pub(super) struct Action {
    #[command(flatten)]
    pub(super) selection: Selection,
    #[command(flatten)]
    pub(super) consent: Consent,
}

impl Action {
    /// Asks, unless the user has named every node.
    pub(super) fn confirm_choice(&self, consequence: &str, batch: &Batch) -> Result<()> {
        if !self.selection.is_broad() {
            return Ok(());
        }
        self.consent.to_each(consequence, &Vec::from_iter(batch.going().map(standing)))
    }
}

pub(super) fn refuse_stacks_node(node: &Node) -> Result<()> {
    let free = node::field(node, "driver_internal_info")["stack_id"].is_null();
    ensure!(free, "node {} belongs to a stack; update or delete the stack instead", node.label());
    Ok(())
}

/// An allocation, or a client that has set `instance_uuid`, is about to deploy the node.
pub(super) fn refuse_reserved(node: &Node) -> Result<()> {
    let instance = node::field(node, "instance_uuid").as_str().filter(|_| node.provision_state == Available);
    instance.map_or(Ok(()), |instance| {
        bail!(
            "node {} is reserved for the instance {instance}; delete its allocation, or unset instance_uuid",
            node.label()
        )
    })
}

/// The server refuses too, but nobody should first be asked to agree.
pub(super) fn refuse_protected(node: &Node) -> Result<()> {
    let reason = node::field(node, "protected_reason").as_str();
    ensure!(*node::field(node, "protected") != true, protection_refusal(&node.label(), reason));
    Ok(())
}

fn refuse_erasing(node: &Node) -> Result<()> {
    refuse_stacks_node(node)?;
    refuse_protected(node)?;
    let name = node.label();
    ensure!(
        !node.maintenance,
        "node {name} is in maintenance; end that with `undercroft node set {name} --maintenance false`"
    );
    Ok(())
}

fn require(node: &Node, trigger: Trigger) -> Result<()> {
    let (name, state) = (node.label(), node.provision_state);
    ensure!(state.after(trigger).is_some(), "node {name} {}", state.refusal(trigger));
    Ok(())
}

/// For what [`from_manageable`] leads to.
fn require_manageable(node: &Node, trigger: Trigger) -> Result<()> {
    refuse_stacks_node(node)?;
    refuse_reserved(node)?;
    let (name, state) = (node.label(), node.provision_state);
    ensure!(!state.holds_system(), "node {name} is in state {state}; undeploy it first");
    if state == Manageable || state.after(Trigger::Manage).is_some() {
        Ok(())
    } else {
        require(node, trigger)
    }
}

/// `last`, after `manage` where that is needed.
fn from_manageable(state: ProvisionState, last: ProvisionRequest) -> Vec<ProvisionRequest> {
    let manage = state.after(Trigger::Manage).map(|_| Verb::Manage.into());
    manage.into_iter().chain([last]).collect()
}

/// Takes every node through the requests that `route` gives for its state.
async fn drive(
    client: &Client,
    batch: Batch,
    doing: &str,
    route: impl Fn(ProvisionState) -> Vec<ProvisionRequest>,
) -> Outcome {
    let walk = async |listed: &Node, board: &Board| {
        // Whoever agreed did so for the node as it was listed.
        let mut node = client.node(&listed.uuid.to_string()).await?;
        let since = |node| node::field(node, "provision_updated_at");
        ensure!(
            since(&node) == since(listed),
            "it has become {} meanwhile, and was left alone",
            node.provision_state
        );
        for request in route(node.provision_state) {
            client.provision_with(&node.uuid.to_string(), &request).await?;
            node = board.settle(&node).await?;
        }
        Ok(node)
    };
    batch.run(client, doing, walk).await
}

/// A node as a question lists it.
fn standing(node: &Node) -> String {
    format!("{} ({})", node.label(), node.provision_state)
}

/// As [`standing`], before an automated cleaning.
fn doomed(node: &Node) -> String {
    if *node::field(node, "automated_clean") != false {
        return standing(node);
    }
    format!("{} ({}; not wiped, but overwritten by its next deploy)", node.label(), node.provision_state)
}

pub(super) async fn manage(selection: Selection, out: Output) -> Result<()> {
    let (client, nodes) = selection.targets().await?;
    let batch = Batch::new(nodes, |node| require_manageable(node, Trigger::Manage));
    let route = |state| if state == Manageable { vec![] } else { vec![Verb::Manage.into()] };
    drive(&client, batch, "managing", route).await.show(out)
}

pub(super) async fn provide(Action { selection, consent }: Action, out: Output) -> Result<()> {
    let (client, nodes) = selection.targets().await?;
    let batch = Batch::new(nodes, |node| match node.provision_state {
        Available => Ok(()),
        _ => refuse_erasing(node).and_then(|()| require_manageable(node, Trigger::Provide)),
    });
    let moved = batch.going().filter(|node| node.provision_state != Available);
    consent.to_erase(&Vec::from_iter(moved.map(doomed)))?;
    let route =
        |state| if state == Available { vec![] } else { from_manageable(state, Verb::Provide.into()) };
    drive(&client, batch, "providing", route).await.show(out)
}

pub(super) async fn undeploy(Action { selection, consent }: Action, out: Output) -> Result<()> {
    let (client, nodes) = selection.targets().await?;
    let batch =
        Batch::new(nodes, |node| refuse_erasing(node).and_then(|()| require(node, Trigger::Undeploy)));
    consent.to_erase(&Vec::from_iter(batch.going().map(doomed)))?;
    drive(&client, batch, "undeploying", |_| vec![Verb::Undeploy.into()]).await.show(out)
}

pub(super) async fn abort(action: Action, out: Output) -> Result<()> {
    let (client, nodes) = action.selection.targets().await?;
    let batch = Batch::new(nodes, |node| require(node, Trigger::Abort));
    action.confirm_choice("This stops the work on, and cuts the power of", &batch)?;
    let stop = async |node: &Node, board: &Board| {
        let id = node.uuid.to_string();
        client.provision(&id, Verb::Abort).await?;
        match board.settle(node).await {
            // An abort that works ends in a failure state.
            Ok(_) | Err(Error::NodeFailed { .. }) => Ok(client.node(&id).await?),
            Err(error) => Err(error.into()),
        }
    };
    batch.run(&client, "aborting", stop).await.show(out)
}

pub(super) async fn inspect(action: Action, out: Output) -> Result<()> {
    let (client, nodes) = action.selection.targets().await?;
    let batch = Batch::new(nodes, |node| require_manageable(node, Trigger::Inspect));
    action.confirm_choice("This may cut the power of, and boot the agent on", &batch)?;
    let was_available = batch.going().any(|node| node.provision_state == Available);
    let route = |state| from_manageable(state, Verb::Inspect.into());
    drive(&client, batch, "inspecting", route).await.show(out)?;
    remark("`undercroft node hardware NODE` shows what the agent found");
    if was_available {
        remark("inspected nodes are manageable; `undercroft node provide` makes them available again");
    }
    Ok(())
}

pub(super) async fn clean(Action { selection, consent }: Action, full: bool, out: Output) -> Result<()> {
    let (client, nodes) = selection.targets().await?;
    let batch = Batch::new(nodes, |node| {
        refuse_erasing(node).and_then(|()| require_manageable(node, Trigger::Clean))
    });
    consent.to_erase(&Vec::from_iter(batch.going().map(standing)))?;
    let step = if full { StepName::EraseDevices } else { StepName::EraseDevicesMetadata };
    let clean_steps = vec![CleanStep { interface: StepInterface::Deploy, step }];
    let last = ProvisionRequest { clean_steps, ..Verb::Clean.into() };
    drive(&client, batch, "cleaning", |state| from_manageable(state, last.clone())).await.show(out)
}

pub(super) async fn adopt(name: &str, address: Option<Ipv4Addr>, out: Output) -> Result<()> {
    let client = connect()?;
    let batch = Batch::new(vec![client.node(name).await?], |_| Ok(()));
    let last = ProvisionRequest { address, ..Verb::Adopt.into() };
    drive(&client, batch, "adopting", |state| from_manageable(state, last.clone())).await.show(out)?;
    if address.is_none() {
        warn([format!(
            "if its system has an address on ctlplane, that may be given to another node; reserve it with \
             `undercroft node adopt {name} --address IP`"
        )]);
    }
    Ok(())
}

/// Neither touches a disk, so a stack's node and a protected one may be rescued too.
pub(super) async fn rescue(name: &str, verb: Verb, out: Output) -> Result<()> {
    let client = connect()?;
    let batch = Batch::new(vec![client.node(name).await?], |_| Ok(()));
    drive(&client, batch, "restarting", |_| vec![verb.into()]).await.show(out)
}

/// Waits for a deploy that has been started.
pub(super) async fn await_deploy(client: &Client, node: Node, out: Output) -> Result<()> {
    let wait = async |node: &Node, board: &Board| Ok(board.settle(node).await?);
    Batch::new(vec![node], |_| Ok(())).run(client, "deploying", wait).await.show(out)
}

fn refuse_deleting(node: &Node) -> Result<()> {
    refuse_stacks_node(node)?;
    refuse_protected(node)?;
    let (name, state) = (node.label(), node.provision_state);
    ensure!(
        node.maintenance || matches!(state, Enroll | Manageable | Available),
        "node {name} is in state {state}; undeploy it, or put it in maintenance to forget it as it is"
    );
    Ok(())
}

/// The address that a deployed node, which only maintenance lets go, may be running at.
fn address_in_use(node: &Node) -> Option<&str> {
    let address = node::field(node, "driver_internal_info")["ctlplane_address"].as_str();
    address.filter(|_| node.maintenance && node::power(node) != "off")
}

pub(super) async fn delete(Action { selection, consent }: Action, out: Output) -> Result<()> {
    let (client, nodes) = selection.targets().await?;
    let batch = Batch::new(nodes, refuse_deleting);
    if selection.is_broad() || batch.going().any(|node| address_in_use(node).is_some()) {
        let line = |node: &Node| match address_in_use(node) {
            Some(address) => {
                format!(
                    "{} may still be using {address}, which will be given to another node",
                    standing(node)
                )
            }
            None => standing(node),
        };
        consent.to_each("This forgets", &Vec::from_iter(batch.going().map(line)))?;
    }
    let forget = async |node: &Node, _: &Board| {
        client.delete_node(&node.uuid.to_string()).await?;
        Ok(node.clone())
    };
    let outcome = batch.run(&client, "deleting", forget).await;
    if out.json && !selection.is_single() {
        return outcome.show(out);
    }
    outcome.succeeded().try_for_each(|node| out.deleted("node", &node.label()))?;
    outcome.check()
}
