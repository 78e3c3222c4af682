//! A stack in memory during an operation, and the changes that one round asks for. No IO.

use std::collections::{BTreeSet, HashMap};

use jiff::Timestamp;
use undercroft_conductor::Request;
use undercroft_model::{Stack, StackEvent, StackStatus};
use undercroft_store::NodeStanding;
use uuid::Uuid;

use crate::record::Records;
use crate::wait::Signal;

/// What a round is decided on.
pub(crate) struct Facts {
    pub(crate) now: Timestamp,
    /// The stack's nodes.
    pub(crate) nodes: HashMap<Uuid, NodeStanding>,
    /// By the name of their handle.
    pub(crate) signals: HashMap<String, Vec<Signal>>,
}

pub(crate) enum NodeAction {
    /// In order, until one is refused.
    Ask(Vec<Request>),
    Release,
}

/// To be stored in one transaction.
#[derive(Default)]
pub(crate) struct Changes {
    /// The positions of the records that changed.
    pub(crate) records: BTreeSet<usize>,
    pub(crate) events: Vec<StackEvent>,
    /// Each for the node of the server at that position.
    pub(crate) actions: Vec<(usize, NodeAction)>,
}

pub(crate) struct Run {
    pub(crate) stack: Stack,
    pub(crate) records: Records,
    pub(crate) changes: Changes,
}

impl Run {
    pub(crate) fn new(stack: Stack, records: Records) -> Self {
        Self { stack, records, changes: Changes::default() }
    }

    pub(crate) fn set(
        &mut self,
        position: usize,
        status: StackStatus,
        reason: impl Into<String>,
        now: Timestamp,
    ) {
        let record = &mut self.records.all_mut()[position];
        (record.status, record.reason, record.updated_at) = (status, reason.into(), now);
        self.changes.records.insert(position);
        self.changes.events.push(StackEvent {
            id: Uuid::new_v4(),
            at: now,
            resource: record.name.clone(),
            physical_id: record.physical_id.clone(),
            status,
            reason: record.reason.clone(),
        });
    }

    pub(crate) fn set_stack(&mut self, status: StackStatus, reason: impl Into<String>, now: Timestamp) {
        let stack = &mut self.stack;
        (stack.status, stack.reason) = (status, reason.into());
        stack.updated_at = (status != StackStatus::CreateInProgress).then_some(now);
        self.changes.events.push(StackEvent {
            id: Uuid::new_v4(),
            at: now,
            resource: stack.name.clone(),
            physical_id: stack.id.to_string(),
            status,
            reason: stack.reason.clone(),
        });
    }

    /// The positions of the records that have `status`.
    pub(crate) fn having(&self, status: StackStatus) -> Vec<usize> {
        self.records
            .all()
            .iter()
            .filter(|record| record.status == status)
            .map(|record| record.position)
            .collect()
    }
}
