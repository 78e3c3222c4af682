//! Turns templates, the site and a stack's records into the records of a plan, or into the reasons why it
//! cannot be carried out. No IO.
//!
//! A walk evaluates each resource from those before it, and decides what is to become of it. Addresses and
//! nodes are then given out for the whole stack at once. Those are values that templates read, so the two take
//! turns until neither changes anything.

mod containers;
mod declared;
mod inventory;
mod leases;
mod nodes;
mod remarks;
mod summary;
mod verdict;
mod walk;
mod wiring;

use std::borrow::Cow;

use jiff::Timestamp;
use serde_json::Value;
use undercroft_model::{Action, StackStatus, nests_within};
use undercroft_template::{Diagnostic, Span};

pub(crate) use self::inventory::Inventory;
pub(crate) use self::leases::{check_sharing, own_fabric};
use self::remarks::Remarks;
pub(crate) use self::summary::summarise;
use self::walk::Walk;
use crate::definition::{Blueprint, Output};
use crate::given::Remark;
use crate::kinds::Kind;
use crate::record::{Fate, Grant, Record, Records, Step, Version};
use crate::{Error, Settings};

/// Each turn after the second settles one more link in a chain of nested stacks whose very shape depends on
/// a server's address.
const MOST_TURNS: usize = 12;

/// No deeper than a template may nest; JSON parameters, signals and functions could take a value further.
pub(crate) fn is_shallow(value: &Value) -> bool {
    nests_within(value, 64)
}

#[derive(Clone, Copy)]
pub(crate) struct Planner<'a> {
    pub(crate) blueprint: &'a Blueprint,
    /// `None` to evaluate the templates alone.
    pub(crate) inventory: Option<&'a Inventory>,
    pub(crate) settings: &'a Settings,
    /// The server that is to leave its node.
    pub(crate) replace: Option<&'a str>,
    pub(crate) now: Timestamp,
}

pub(crate) struct Planned {
    pub(crate) records: Records,
    /// As they will be.
    pub(crate) outputs: Vec<Output>,
    pub(crate) warnings: Vec<Diagnostic>,
}

/// Which records a walk decides on.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Reach {
    All,
    /// Those that an operation has yet to start.
    Pending,
}

/// A walk's records, on their way through the steps that give things out.
struct Draft {
    records: Records,
    /// Where each live record is in the templates.
    spans: Vec<Span>,
    remarks: Remarks,
    changed: bool,
}

impl Planner<'_> {
    /// Plans a creation, from no records, or an update.
    pub(crate) fn plan(&self, stored: Records) -> Result<Planned, Error> {
        let mut planned = self.settle(Cow::Owned(self.take_stock(stored)), Reach::All)?;
        if let Some(inventory) = self.inventory {
            nodes::spare_or_refuse(&mut planned.records, inventory, self.replace)?;
            wiring::check_moves(&planned.records)?;
        }
        Ok(planned)
    }

    /// Evaluates again what an operation has not started, now that more is known. It may do less than was
    /// planned, but never erases more.
    pub(crate) fn revise(&self, records: &Records) -> Result<Records, Error> {
        let revised = self.settle(Cow::Borrowed(records), Reach::Pending)?.records;
        let same = |(old, new): (&Record, &Record)| {
            old.name == new.name && old.fate == new.fate && (new.erases().is_none() || old.erases().is_some())
        };
        if revised.all().len() == records.all().len() && records.all().iter().zip(revised.all()).all(same) {
            return Ok(revised);
        }
        Err(Error::Refused("the stack would now differ from its plan; update it to plan afresh".into()))
    }

    /// Drops what an earlier operation planned, and notes what has happened since it ended.
    fn take_stock(&self, stored: Records) -> Records {
        let fresh = |mut record: Record| {
            // A server that has started may have been told of an address that is only planned, so those stay.
            record
                .next
                .take_if(|step| step.version.kind.is_server() || step.version.kind == Kind::RandomString);
            if matches!(record.status, StackStatus::DeleteInProgress | StackStatus::DeleteFailed) {
                record.fate = Fate::Retired;
            }
            let node = record.home().and_then(|home| self.inventory?.node(home.node));
            record.written_early = false;
            record.in_flight = node.is_some_and(|node| node.busy);
            if let (Some(current), Some(node)) = (record.current_mut(), node) {
                current.grant.home.iter_mut().for_each(|home| home.node_name = node.label());
                if node.state.holds_system() {
                    current.grant.ran = true;
                    // A first deploy that outlived its operation has ended well.
                    record.trial.take_if(|trial| !trial.rolling);
                }
            }
            if let Some(trial) = &mut record.trial {
                trial.spared = false;
            }
            record
        };
        stored.into_vec().into_iter().map(fresh).collect()
    }

    fn settle(&self, mut records: Cow<'_, Records>, reach: Reach) -> Result<Planned, Error> {
        let bundle = &self.blueprint.bundle;
        for _ in 0..MOST_TURNS {
            let (mut draft, outputs) = bundle.within_limits(|| Walk::run(self, &records, reach))??;
            draft.remarks.check(bundle)?;
            if let Some(inventory) = self.inventory {
                let fabric = leases::give_out(&mut draft, inventory, self.settings);
                draft.remarks.check(bundle)?;
                wiring::wire(&mut draft, &fabric);
                draft.remarks.check(bundle)?;
                nodes::place(&mut draft, inventory)?;
                nodes::warn_of_racks(&mut draft, inventory);
                draft.remarks.check(bundle)?;
                if draft.changed {
                    records = Cow::Owned(draft.records);
                    let drafts =
                        records.to_mut().all_mut().iter_mut().filter_map(|record| record.next.as_mut());
                    drafts.for_each(|step| step.version.forget_values());
                    continue;
                }
                draft.remarks.check_unknowns(bundle)?;
                leases::check_sharing(&draft.records, inventory)?;
            }
            return Ok(Planned { records: draft.records, outputs, warnings: draft.remarks.warnings(bundle) });
        }
        Err(Error::Refused("the stack's servers depend on their own addresses in too long a chain".into()))
    }
}

impl Draft {
    /// Changes what the record at `position` is given. The next walk decides what that does to it.
    fn grant(&mut self, position: usize, change: impl FnOnce(&mut Grant)) {
        let record = &mut self.records.all_mut()[position];
        let Some(target) = record.target() else { return };
        let mut grant = target.grant.clone();
        change(&mut grant);
        if grant == target.grant {
            return;
        }
        match &mut record.next {
            Some(step) => step.version.grant = grant,
            None => {
                let changed = |current: &Version| Version { grant, ..current.clone() };
                record.next =
                    record.current.as_deref().map(|current| Step::new(Action::Change, changed(current)));
            }
        }
        self.changed = true;
    }

    fn refuse(&mut self, position: usize, why: impl std::fmt::Display) {
        let message = format!("{}: {why}", self.records.all()[position].name);
        self.remarks.mistake(Remark::new(self.spans[position], message));
    }
}
