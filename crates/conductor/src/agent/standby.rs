//! An agent that stays up between two jobs. It has no token meanwhile, and registers again when it is wanted.
//!
//! No timer ends a standby. The agent's own call does, and the agent then powers its machine off, so the power is
//! never cut to a machine that somebody has since restarted by hand. If the agent is gone, the power sync does.

use std::net::IpAddr;
use std::time::Duration;

use jiff::Timestamp;
use undercroft_model::agent::{Registration, Welcome};
use undercroft_model::{EventKind, Node, PowerState, Severity};
use undercroft_store::{Operation, Work, Writer};
use uuid::Uuid;

use super::LONG_POLL;
use crate::job::Job;
use crate::{Conductor, Error};

/// Whether the node's standby has run out, with no job to take its agent.
pub(crate) fn is_overdue(node: &Node) -> bool {
    !node.busy && node.findings.standby.is_some_and(|standby| standby.until < Timestamp::now())
}

impl Conductor {
    /// `None` if the agent is to ask again. It is refused once it is no longer wanted.
    pub async fn stand_by(&self, from: IpAddr, registration: Registration) -> Result<Option<Welcome>, Error> {
        let dismissed = || Error::Refused("this agent is no longer wanted".into());
        let id = self.node_at(from).ok_or_else(dismissed)?;
        let (mut changes, mut reader) = (self.store.watch(id), self.store.read().await?);
        let node = reader.node(id).await?.ok_or_else(dismissed)?;
        let job = if node.busy { reader.operation::<Job>(id).await? } else { None };
        drop(reader);
        if job.is_some_and(|job| job.progress.has_recalled()) {
            return self.admit(from, registration, true).await.map(Some);
        }
        let standby = node.findings.standby.filter(|standby| standby.is_of(registration.boot_id));
        match Duration::try_from(standby.ok_or_else(dismissed)?.until.duration_since(Timestamp::now())) {
            Ok(left) => changes.changed(left.min(LONG_POLL)).await,
            // The job may be about to want it.
            Err(_) if node.busy => changes.changed(LONG_POLL).await,
            Err(_) => self.expire(id).await?,
        }
        Ok(None)
    }

    /// Ends the node's standby, if its time is up.
    pub(crate) async fn expire(&self, node: Uuid) -> Result<(), Error> {
        let mut writer = self.store.write().await?;
        let Some(mut node) = writer.node(node).await?.filter(is_overdue) else { return Ok(()) };
        self.dismiss(&mut writer, &mut node).await?;
        if node.stack.is_none() {
            writer.release_addresses(node.id).await?;
        }
        Ok(writer.commit().await?)
    }

    /// Ends the node's standby or its early write, within the caller's transaction. Its address stays reserved.
    pub async fn dismiss(&self, writer: &mut Writer, node: &mut Node) -> Result<(), Error> {
        if let Some(Operation { progress: mut job, .. }) = writer.operation::<Job>(node.id).await? {
            if !job.call_off(node) {
                return Ok(());
            }
            self.note(
                node.id,
                EventKind::Step,
                Severity::Warning,
                "called off: its stack no longer needs it",
            );
            // A new operation, so that the worker cannot take the step that it is in for the one that follows.
            writer.start_operation(Work::Node, node.id, &job).await?;
        } else if node.findings.standby.take().is_some() {
            self.note(
                node.id,
                EventKind::Power,
                Severity::Info,
                "its agent is not needed, and powers it off",
            );
            node.power = Some(PowerState::Off);
        } else {
            return Ok(());
        }
        Ok(writer.save_node(node).await?)
    }
}
