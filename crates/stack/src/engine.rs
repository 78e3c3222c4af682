//! Applies a stack's rounds to the store and the conductor.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use undercroft_conductor::Requester;
use undercroft_model::StackStatus;
use undercroft_store::{Lease, Reader, Writer};
use uuid::Uuid;

use crate::create::Creation;
use crate::definition::Definition;
use crate::record::Records;
use crate::run::{Facts, NodeAction, Run};
use crate::{Error, Stacks, create, delete};

const RETRY_PAUSE: Duration = Duration::from_secs(2);
/// Commits wake the engine; this only bounds the harm of a missed one.
const SAFETY_NET: Duration = Duration::from_secs(30);
/// Lets a burst of changes share one round.
const BREATH: Duration = Duration::from_millis(20);

impl Stacks {
    pub(crate) async fn work(self: Arc<Self>, lease: Lease) {
        while let Err(error) = self.advance(lease).await {
            tracing::error!(stack = %lease.subject, %error, "a round could not be recorded, and will be repeated");
            tokio::time::sleep(RETRY_PAUSE).await;
        }
    }

    /// Returns when the operation is over or no longer ours.
    async fn advance(&self, lease: Lease) -> Result<(), Error> {
        let mut changes = self.store.watch(lease.subject);
        let mut reader = self.store.read().await?;
        let Some(mut run) = load(&mut reader, lease.subject).await? else { return Ok(()) };
        let creation = match reader.definition::<Definition>(lease.subject).await? {
            Some(definition) if run.stack.status == StackStatus::CreateInProgress => Some(Creation {
                blueprint: definition.parse(&run.stack)?,
                node_url: self.node_url.clone().unwrap_or_default(),
            }),
            _ => None,
        };
        drop(reader);
        loop {
            let mut writer = self.store.write().await?;
            if writer.leased::<()>(lease).await?.is_none() {
                return Ok(());
            }
            let facts = gather(&mut writer, lease.subject).await?;
            match &creation {
                Some(creation) => creation.round(&mut run, &facts),
                None => delete::round(&mut run, &facts),
            }
            self.act(&mut writer, &mut run, facts.now).await?;
            save(&mut writer, &mut run).await?;
            if !run.stack.status.is_in_progress() {
                tracing::info!(stack = %run.stack.name, "{}: {}", run.stack.status, run.stack.reason.replace(char::is_control, " "));
                writer.end_operation(lease).await?;
                return Ok(writer.commit().await?);
            }
            writer.commit().await?;
            let deadline = creation.as_ref().and_then(|_| create::next_deadline(&run));
            let left = deadline
                .map(|deadline| deadline.duration_since(Timestamp::now()).try_into().unwrap_or_default());
            changes.changed(left.unwrap_or(SAFETY_NET).min(SAFETY_NET)).await;
            tokio::time::sleep(BREATH).await;
        }
    }

    /// Does what the round asks of the nodes. A refusal fails the server that asked.
    async fn act(&self, writer: &mut Writer, run: &mut Run, now: Timestamp) -> Result<(), Error> {
        let creating = run.stack.status == StackStatus::CreateInProgress;
        for (position, action) in std::mem::take(&mut run.changes.actions) {
            let Some(place) = &run.records.all()[position].placement else { continue };
            match self.act_on(writer, run.stack.id, place.node, action).await {
                Ok(()) => {}
                Err(undercroft_conductor::Error::Store(error)) => return Err(error.into()),
                Err(refusal) if creating => {
                    run.set(position, StackStatus::CreateFailed, refusal.to_string(), now);
                    create::conclude(run, now);
                    break;
                }
                Err(refusal) => {
                    run.set(position, StackStatus::DeleteFailed, refusal.to_string(), now);
                    delete::conclude(run, now);
                    // What this server held back can go now, and no node will say so.
                    writer.wake(run.stack.id);
                }
            }
        }
        Ok(())
    }

    async fn act_on(
        &self,
        writer: &mut Writer,
        stack: Uuid,
        node: Uuid,
        action: NodeAction,
    ) -> Result<(), undercroft_conductor::Error> {
        let gone = || undercroft_conductor::Error::NotFound(format!("node {node} has left the stack"));
        let mut node = writer.node(node).await?.filter(|node| node.stack == Some(stack)).ok_or_else(gone)?;
        match action {
            NodeAction::Ask(requests) => {
                for request in requests {
                    self.conductor.request(writer, &mut node, request, Requester::Stack(stack)).await?;
                }
            }
            NodeAction::Release => {
                // A node that was left unwiped may still be using its address.
                if node.state == undercroft_model::ProvisionState::Available {
                    writer.release_addresses(node.id).await?;
                }
                node.stack = None;
                writer.save_node(&mut node).await?;
            }
        }
        Ok(())
    }
}

pub(crate) async fn load(reader: &mut Reader, stack: Uuid) -> Result<Option<Run>, Error> {
    let Some(stack) = reader.stack(stack).await? else { return Ok(None) };
    let records = Records::new(reader.resources(stack.id).await?);
    Ok(Some(Run::new(stack, records)))
}

async fn gather(reader: &mut Reader, stack: Uuid) -> Result<Facts, Error> {
    let nodes = reader.standings(stack).await?.into_iter().map(|node| (node.id, node)).collect();
    let mut signals = HashMap::<_, Vec<_>>::new();
    for (handle, signal) in reader.signals(stack).await? {
        signals.entry(handle).or_default().push(signal);
    }
    Ok(Facts { now: Timestamp::now(), nodes, signals })
}

pub(crate) async fn save(writer: &mut Writer, run: &mut Run) -> Result<(), Error> {
    let (stack, changes) = (&run.stack, std::mem::take(&mut run.changes));
    for record in changes.records.iter().map(|position| &run.records.all()[*position]) {
        let node = record.placement.as_ref().map(|place| place.node);
        writer.put_resource(stack.id, &record.name, &record.physical_id, node, record).await?;
    }
    if !changes.events.is_empty() {
        writer.add_stack_events(stack.id, &changes.events).await?;
        writer.save_stack(stack).await?;
    }
    if stack.status == StackStatus::DeleteComplete {
        writer.empty_stack(stack.id).await?;
    }
    Ok(())
}
