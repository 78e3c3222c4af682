//! Deleting what an update has replaced or removed, or a whole stack, dependants first.

use std::collections::HashSet;

use undercroft_conductor::Request;
use undercroft_model::StackStatus::{DeleteComplete, DeleteFailed, DeleteInProgress, InitComplete};
use undercroft_model::{ProvisionState, Trigger};
use undercroft_store::NodeStanding;

use super::{Facts, Run, Task};
use crate::record::{Fate, Record, Work};

enum Move {
    Ask(Vec<Request>),
    Done(String),
    Failed(String),
}

fn is_left(record: &Record) -> bool {
    !record.is_live() && !matches!(record.status, DeleteComplete | DeleteFailed)
}

impl Run {
    /// Gives deletions that failed another try. With `everything`, the whole stack is to go.
    pub(super) fn prepare_deletions(&mut self, everything: bool) {
        for record in self.records.all_mut() {
            if everything {
                (record.next, record.work) = (None, None);
                record.fate = if record.is_live() { Fate::Removed } else { record.fate };
                record.leave = record.current.as_deref().is_some_and(|current| current.retain);
                record.status = if record.current.is_some() { record.status } else { DeleteComplete };
            }
            if record.status == DeleteFailed {
                (record.status, record.reason) = (InitComplete, "DELETE will be tried again".into());
            }
        }
    }

    pub(super) fn is_deleting(&self) -> bool {
        self.records.all().iter().any(is_left)
    }

    pub(super) fn failed_deletion(&self) -> Option<String> {
        let Record { name, reason, .. } =
            self.records.all().iter().find(|record| record.status == DeleteFailed)?;
        Some(format!(
            "Resource DELETE failed: {name}: {reason}. Mend that and try again, or put the node in maintenance \
             first to leave it unwiped"
        ))
    }

    /// A replaced server goes as soon as its successor has shown life, since the roll may need its node.
    /// All else waits until nothing that stays can still be using it.
    pub(super) fn delete_what_is_due(&mut self, facts: &Facts) {
        let building = self.is_building();
        let left = || self.records.all().iter().filter(|record| is_left(record));
        let removed = left().filter(|record| record.fate == Fate::Removed);
        let needed: HashSet<&String> = removed.flat_map(|record| &record.depends_on).collect();
        let superseded = |record: &Record| {
            let is_done = |next: &Record| {
                next.is_live() && next.home().is_some() && next.next.is_none() && next.trial.is_none()
            };
            record.home().is_some() && self.records.named(&record.name).is_some_and(is_done)
        };
        let due = left().filter(|record| match record.fate {
            Fate::Retired => !building || superseded(record),
            _ => !building && !needed.contains(&record.name),
        });
        for position in Vec::from_iter(due.map(|record| record.position)) {
            self.delete(position, facts);
        }
    }

    fn delete(&mut self, position: usize, facts: &Facts) {
        let record = self.record(position);
        let server =
            record.home().and_then(|home| Some((home.node_name.clone(), facts.nodes.get(&home.node)?)));
        let Some((name, node)) = server else {
            let spec = record.current.as_deref().and_then(|current| current.spec.clone());
            if let Some(entry) = spec.filter(|spec| spec.is_catalog_entry()) {
                self.changes.tasks.push((position, Task::Catalog(Box::new([Some(entry), None]))));
            }
            self.edit(position).work = None;
            return self.set(position, DeleteComplete, "state changed", facts.now);
        };
        match free_node(record, &name, node) {
            Some(Move::Ask(requests)) => {
                self.changes.tasks.push((position, Task::Ask(node.id, requests)));
                self.edit(position).work = Some(Work::Freeing);
                self.set(position, DeleteInProgress, format!("undeploying {name}"), facts.now);
            }
            Some(Move::Done(reason)) => {
                let unwiped = record
                    .current
                    .clone()
                    .filter(|current| current.grant.ran && node.state != ProvisionState::Available);
                self.changes.tasks.extend(unwiped.map(|server| (position, Task::Bequeath(server))));
                self.edit(position).work = None;
                self.set(position, DeleteComplete, reason, facts.now);
            }
            Some(Move::Failed(reason)) => self.fail(position, reason, facts.now),
            None => {}
        }
    }
}

/// The server's next move, or `None` while its node is at work.
fn free_node(record: &Record, name: &str, node: &NodeStanding) -> Option<Move> {
    let leave = record.leave || node.maintenance;
    Some(match node.state {
        ProvisionState::Available => Move::Done(format!("{name} is available")),
        ProvisionState::DeployWait | ProvisionState::RescueWait if !leave => {
            Move::Ask(vec![Request::Undeploy])
        }
        _ if node.busy => return None,
        state if leave => {
            let why = if node.maintenance { "is in maintenance, and " } else { "" };
            Move::Done(format!("{name} {why}was left unwiped in state {state}"))
        }
        _ if record.work.is_some() => {
            Move::Failed(format!("node {name}: {}", node.last_error.as_deref().unwrap_or("not freed")))
        }
        state if state.after(Trigger::Undeploy).is_some() => Move::Ask(vec![Request::Undeploy]),
        ProvisionState::Manageable => Move::Ask(vec![Request::Provide]),
        _ => Move::Ask(vec![Request::Manage, Request::Provide]),
    })
}
