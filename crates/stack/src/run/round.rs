//! One round of an operation: what has finished, what can start, and whether it is over.

use std::collections::HashSet;

use jiff::{SignedDuration, Timestamp};
use undercroft_model::StackStatus::{CreateFailed, CreateInProgress, DeleteInProgress, UpdateInProgress};
use undercroft_model::{Action, ProvisionState};

use super::{Facts, Need, Run, Task, endings};
use crate::record::{Fate, Record, Work};
use crate::types::Spec;

impl Record {
    /// Whether its dependants may go ahead, as far as it alone is concerned.
    pub(super) fn is_up(&self) -> bool {
        self.next.is_none() && matches!(self.work, None | Some(Work::Proving { .. }))
    }
}

impl Run {
    /// The caller carries out the tasks, meets any need, and repeats with fresh facts until nothing changes.
    pub(crate) fn round(&mut self, facts: &Facts) -> Option<Need> {
        if let Some(minutes) =
            self.stack.timeout_mins.filter(|_| self.deadline().is_some_and(|at| at <= facts.now))
        {
            self.stop(format!("Timed out after {minutes} min"));
        }
        let mut need = None;
        for position in self.positions(|record| record.work.is_some()) {
            match self.record(position).work {
                Some(Work::Waiting { deadline }) => self.check_condition(position, deadline, facts),
                Some(Work::Deploying) if need.is_none() => need = self.check_deploy(position, facts),
                Some(Work::Proving { deadline }) => self.check_life(position, deadline, facts),
                _ => {}
            }
        }
        if self.failure.is_some() || need.is_some() {
            return need;
        }
        self.delete_what_is_due(facts);
        self.start_what_is_due(facts)
    }

    /// One pass serves, since each record comes after all that it depends on.
    fn start_what_is_due(&mut self, facts: &Facts) -> Option<Need> {
        let mut turns = self.turns();
        // With what is unchanged itself, but depends on something that is not up.
        let mut held_up = HashSet::new();
        for position in self.positions(Record::is_live) {
            let record = self.record(position);
            let waits = record.depends_on.iter().filter_map(|name| self.records.named(name));
            let waits = waits.into_iter().any(|needed| held_up.contains(&needed.position));
            match &record.next {
                _ if self.failure.is_some() => return None,
                Some(_) if waits => self.write_early(position, &turns, facts).unwrap_or_default(),
                Some(step) if !step.version.is_settled() && self.stale => return Some(Need::Values),
                Some(step) if !step.version.is_settled() => {
                    self.fail(position, "it depends on a value that is not known", facts.now);
                }
                Some(step) if step.version.kind.is_server() => self.start_server(position, &mut turns, facts),
                Some(_) => self.start_other(position, facts),
                None => {}
            }
            if waits || !self.record(position).is_up() {
                held_up.insert(position);
            }
        }
        None
    }

    /// Makes the planned version the current one. One that it replaces is retired.
    pub(super) fn take_up(&mut self, position: usize, reason: String, now: Timestamp) {
        self.open_parent(position, now);
        let record = self.edit(position);
        let old = record.clone();
        let Some(step) = record.next.take() else { return };
        let creating =
            step.action == Action::Create || (step.action == Action::Resume && old.status == CreateFailed);
        let status = if creating { CreateInProgress } else { UpdateInProgress };
        let is_news = old.status != status || !step.version.kind.is_container();
        record.current = Some(step.version.into());
        (record.leave, record.in_flight, record.fenced, record.written_early) = Default::default();
        if step.action == Action::Replace {
            let retired =
                self.records.push(Record { fate: Fate::Retired, next: None, work: None, trial: None, ..old });
            self.changes.records.insert(retired);
        }
        if is_news {
            self.set(position, status, reason, now);
        }
    }

    /// A nested stack or a group comes after its members, but is in progress from the first of them.
    pub(super) fn open_parent(&mut self, position: usize, now: Timestamp) {
        let parent = self.records.named(self.record(position).prefix().trim_end_matches('/'));
        if let Some(parent) = parent.filter(|parent| parent.next.is_some() && !parent.status.is_in_progress())
        {
            let status = if parent.current.is_some() { UpdateInProgress } else { CreateInProgress };
            let parent = parent.position;
            self.open_parent(parent, now);
            self.set(parent, status, "state changed", now);
        }
    }

    fn start_other(&mut self, position: usize, facts: &Facts) {
        let record = self.record(position);
        let entry = |spec: Option<&Spec>| spec.filter(|spec| spec.is_catalog_entry()).cloned();
        let new = entry(record.draft().and_then(|draft| draft.spec.as_ref()));
        let old = entry(record.current.as_deref().and_then(|current| current.spec.as_ref()));
        if new.is_some() {
            self.changes.tasks.push((position, Task::Catalog(Box::new([old, new]))));
        }
        self.take_up(position, "state changed".into(), facts.now);
        match &self.record(position).current {
            Some(current) if current.kind.is_condition() && current.grant.data.is_none() => {
                self.edit(position).work = Some(Work::Waiting { deadline: None });
            }
            _ => self.complete(position, "state changed", facts.now),
        }
    }

    /// Starts the clocks that are due, and ends the operation if it has failed or finished.
    pub(crate) fn conclude(&mut self, facts: &Facts) {
        let (word, complete, failed) = endings(self.stack.status);
        let idle = !facts.nodes.values().any(|node| node.busy);
        self.start_clocks(idle, facts.now);
        let working = self.positions(|record| record.work.is_some());
        // One that was written early for nothing is on its way off.
        let leaving = facts.nodes.values().any(|node| node.busy && node.state == ProvisionState::Available);
        if self.failure.is_none()
            && working.is_empty()
            && !leaving
            && !self.is_building()
            && !self.is_deleting()
        {
            match self.failed_deletion() {
                None => {
                    return self.set_stack(
                        complete,
                        format!("Stack {word} completed successfully"),
                        facts.now,
                    );
                }
                Some(reason) => self.stop(reason),
            }
        }
        if idle && working.is_empty() {
            let left = self.records.all().iter().find(|record| record.next.is_some());
            self.stop(format!("{} cannot get its node", left.map_or("a server", |record| &record.name)));
        }
        if let Some(reason) = self.failure.clone() {
            for position in self.positions(|record| record.status.is_in_progress()) {
                let holds_it = reason.contains(&format!(" {}/", self.record(position).name));
                self.fail(
                    position,
                    if holds_it { reason.clone() } else { format!("{word} aborted") },
                    facts.now,
                );
            }
            self.set_stack(failed, reason, facts.now);
        }
    }

    fn deadline(&self) -> Option<Timestamp> {
        let minutes = self.stack.timeout_mins.filter(|_| self.stack.status != DeleteInProgress)?;
        self.operation.started_at.checked_add(SignedDuration::from_mins(minutes.into())).ok()
    }

    /// When a round is due even if nothing happens.
    pub(crate) fn next_deadline(&self) -> Option<Timestamp> {
        let own = |record: &Record| match record.work {
            Some(Work::Waiting { deadline }) => deadline,
            Some(Work::Proving { deadline }) => Some(deadline),
            _ => None,
        };
        self.records.all().iter().filter_map(own).chain(self.deadline()).min()
    }
}
