//! A stack in memory during an operation, and the changes that its rounds ask for. No IO.

mod conditions;
mod delete;
mod early;
mod round;
mod servers;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use undercroft_conductor::{Request, Trail};
use undercroft_model::StackStatus::{self, *};
use undercroft_model::{Stack, StackEvent};
use undercroft_store::NodeStanding;
use uuid::Uuid;

pub(crate) use self::conditions::Voices;
use crate::record::{Record, Records, Version};
use crate::signal::Signal;
use crate::types::Spec;

/// How an operation is to be carried out. It is stored with the operation's lease.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Operation {
    pub(crate) started_at: Timestamp,
    pub(crate) max_unavailable: u32,
    pub(crate) probe_port: Option<u16>,
    pub(crate) life_timeout: Duration,
    pub(crate) writes_early: bool,
    /// The server that is to leave its node.
    pub(crate) replace: Option<String>,
    /// Where deployed systems reach this site.
    pub(crate) node_url: String,
    /// Why it must fail without starting anything more.
    pub(crate) halted: Option<String>,
    #[serde(default)]
    pub(crate) tally: Tally,
}

/// What an operation has learned that no record holds.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Tally {
    deployed: bool,
    /// The nodes that were put in maintenance.
    blamed: usize,
    /// What the operator must still do, even if all else succeeds.
    caveat: Option<String>,
}

/// What a round is decided on.
pub(crate) struct Facts {
    pub(crate) now: Timestamp,
    /// The stack's nodes.
    pub(crate) nodes: HashMap<Uuid, NodeStanding>,
    /// By the id of their handle, or of the server whose life they show.
    pub(crate) signals: HashMap<String, Vec<Signal>>,
    /// Of the nodes whose time to call is up.
    pub(crate) trails: HashMap<Uuid, Trail>,
}

/// Something to do outside the stack, for the record at some position. A refusal fails that record.
pub(crate) enum Task {
    /// Once it is accepted, call [`Run::deploying`].
    Deploy(Uuid, Request),
    /// In order, until one is refused.
    Ask(Uuid, Vec<Request>),
    /// Its refusal fails nothing.
    Try(Uuid, Request),
    Quarantine(Uuid, String),
    /// If its failed rebuild touched nothing, call [`Run::reinstated`] with this version.
    Reinstate(Uuid, Arc<Version>),
    /// This server leaves the stack unwiped.
    Bequeath(Arc<Version>),
    /// Puts a key or a flavor in the place of another. Either may be missing.
    Catalog(Box<[Option<Spec>; 2]>),
}

/// Why a round cannot go on without the planner.
pub(crate) enum Need {
    /// A resource is due, and a value that it lacked may be known now.
    Values,
    /// The server at this position has lost its node, for this reason.
    Spare(usize, String),
}

/// To be stored in one transaction.
#[derive(Default)]
pub(crate) struct Changes {
    /// Whether the stack's own status was set. Saving that rewrites the row that holds its templates.
    pub(crate) stack: bool,
    /// The positions of the records that changed.
    pub(crate) records: BTreeSet<usize>,
    pub(crate) events: Vec<StackEvent>,
    pub(crate) tasks: Vec<(usize, Task)>,
}

pub(crate) struct Run {
    pub(crate) stack: Stack,
    pub(crate) operation: Operation,
    pub(crate) records: Records,
    pub(crate) changes: Changes,
    voices: Voices,
    /// Whether values may have become known since the records were last evaluated.
    stale: bool,
    /// What stops the operation. Nothing starts once it is set.
    failure: Option<String>,
}

/// The word for the operation that a status belongs to, and the statuses of its success and its failure.
fn endings(status: StackStatus) -> (&'static str, StackStatus, StackStatus) {
    match status {
        InitComplete | CreateInProgress | CreateComplete | CreateFailed => {
            ("CREATE", CreateComplete, CreateFailed)
        }
        UpdateInProgress | UpdateComplete | UpdateFailed => ("UPDATE", UpdateComplete, UpdateFailed),
        DeleteInProgress | DeleteComplete | DeleteFailed => ("DELETE", DeleteComplete, DeleteFailed),
    }
}

impl Run {
    pub(crate) fn new(stack: Stack, operation: Operation, records: Records) -> Self {
        let (voices, failure) = (Voices::of(&records), operation.halted.clone());
        Self { stack, operation, records, changes: Changes::default(), voices, stale: true, failure }
    }

    /// Starts the operation that `status` names.
    pub(crate) fn begin(&mut self, status: StackStatus) {
        self.changes.records.extend(0..self.records.all().len());
        self.prepare_deletions(status == DeleteInProgress);
        self.set_stack(status, format!("Stack {} started", endings(status).0), self.operation.started_at);
    }

    /// Takes the planner's answer to a [`Need`].
    pub(crate) fn revised(&mut self, records: Records) {
        let pending = self.records.all().iter().chain(records.all()).filter(|record| record.next.is_some());
        self.changes.records.extend(pending.map(|record| record.position));
        (self.voices, self.records, self.stale) = (Voices::of(&records), records, false);
    }

    fn record(&self, position: usize) -> &Record {
        &self.records.all()[position]
    }

    fn edit(&mut self, position: usize) -> &mut Record {
        self.changes.records.insert(position);
        &mut self.records.all_mut()[position]
    }

    fn positions(&self, wanted: impl Fn(&Record) -> bool) -> Vec<usize> {
        self.records.all().iter().filter(|record| wanted(record)).map(|record| record.position).collect()
    }

    fn set(&mut self, position: usize, status: StackStatus, reason: impl Into<String>, now: Timestamp) {
        let record = self.edit(position);
        (record.status, record.reason, record.updated_at) = (status, reason.into(), now);
        let event = StackEvent {
            id: Uuid::new_v4(),
            at: now,
            resource: record.name.clone(),
            physical_id: record.shown().map(|version| version.id.clone()).unwrap_or_default(),
            status,
            reason: record.reason.clone(),
        };
        self.changes.events.push(event);
    }

    fn complete(&mut self, position: usize, reason: impl Into<String>, now: Timestamp) {
        let record = self.edit(position);
        (record.work, record.trial) = (None, None);
        self.set(position, endings(self.record(position).status).1, reason, now);
    }

    pub(crate) fn fail(&mut self, position: usize, reason: impl Into<String>, now: Timestamp) {
        self.open_parent(position, now);
        let record = self.edit(position);
        record.work = None;
        let (word, _, failed) = endings(match record.current {
            _ if !record.is_live() => DeleteFailed,
            Some(_) if !record.status.is_in_progress() && record.next.is_some() => UpdateFailed,
            _ => record.status,
        });
        self.set(position, failed, reason, now);
        // One dead node must not keep the others from being freed.
        if self.is_building() || self.record(position).is_live() {
            let Record { name, reason, .. } = self.record(position);
            self.stop(format!("Resource {word} failed: {name}: {reason}"));
        }
    }

    pub(crate) fn stop(&mut self, reason: String) {
        self.failure.get_or_insert(reason);
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.failure.is_some()
    }

    /// Whether anything that stays has yet to be made or changed.
    fn is_building(&self) -> bool {
        self.records
            .all()
            .iter()
            .any(|record| record.is_live() && (record.next.is_some() || record.work.is_some()))
    }

    fn set_stack(&mut self, status: StackStatus, reason: impl Into<String>, now: Timestamp) {
        self.changes.stack = true;
        let stack = &mut self.stack;
        (stack.status, stack.reason) = (status, reason.into());
        stack.reason.extend(self.operation.tally.caveat.iter().map(|caveat| format!("; {caveat}")));
        stack.updated_at = (status != CreateInProgress).then_some(now);
        self.changes.events.push(StackEvent {
            id: Uuid::new_v4(),
            at: now,
            resource: stack.name.clone(),
            physical_id: stack.id.to_string(),
            status,
            reason: stack.reason.clone(),
        });
    }
}
