//! How a node stands, from its record and its trail. No IO.

use std::time::Duration;

use jiff::Timestamp;
use undercroft_model::{Cause, Diagnosis, Mark, NextBoot, Node, PowerState, ProvisionState, Verdict};

use super::{Duties, Stall, Stranger, Trail};
use crate::Activity;

pub(super) struct Evidence<'a> {
    pub(super) node: &'a Node,
    /// Why no server looks after it, if none does.
    pub(super) absence: Option<String>,
    pub(super) trail: Trail,
    pub(super) stranger: Option<Stranger>,
    pub(super) activity: Option<Activity>,
    pub(super) duties: Duties,
    /// How long a boot may take.
    pub(super) patience: Duration,
    pub(super) now: Timestamp,
}

type Finding = (Verdict, Option<Cause>, String);

impl Evidence<'_> {
    pub(super) fn diagnose(&self) -> Diagnosis {
        let unserved =
            self.absence.as_ref().map(|why| (Verdict::Stopped, Some(Cause::NoServer), format!("it {why}")));
        let (verdict, cause, text) = if self.node.busy {
            unserved.unwrap_or_else(|| self.at_work())
        } else {
            let trouble = self.failure().or(unserved).or_else(|| self.system());
            trouble.or_else(|| self.bmc()).unwrap_or_else(|| self.at_rest())
        };
        // Every error says what happened and then, after a semicolon, what to do.
        let (summary, advice) =
            text.split_once("; ").map_or((&*text, None), |(a, b)| (a, Some(b.to_owned())));
        Diagnosis { node: self.node.label(), verdict, cause, summary: summary.into(), advice }
    }

    fn since(&self, then: Timestamp) -> Duration {
        self.now.duration_since(then).try_into().unwrap_or_default()
    }

    fn so_far(&self, stall: Stall, since: Timestamp) -> Finding {
        let waited = self.since(since).as_secs();
        let text = format!("so far, after {waited} s, {}; if that lasts, {}", stall.what, stall.advice);
        (Verdict::Working, Some(stall.cause), text)
    }

    fn at_work(&self) -> Finding {
        let booting = matches!(self.node.next_boot, NextBoot::Agent | NextBoot::Rescue);
        if let Some((_, at)) = self.trail.reached.filter(|(mark, _)| booting && *mark < Mark::Registered) {
            return self.so_far(self.trail.boot_stall(self.node, self.stranger), at);
        }
        let stage = self.activity.as_ref().map(|activity| match activity.percent {
            Some(percent) => format!(": {} ({percent}%)", activity.stage),
            None => format!(": {}", activity.stage),
        });
        (Verdict::Working, None, format!("it is in state {}{}", self.node.state, stage.unwrap_or_default()))
    }

    fn failure(&self) -> Option<Finding> {
        if let Some(error) = &self.node.last_error {
            let recorded = self.trail.failure.iter().find(|(_, message)| error.starts_with(message));
            let cause = recorded.map(|(cause, _)| *cause);
            let ended = self.trail.ending.as_ref().filter(|ending| error.starts_with(&ending.message));
            return Some((Verdict::Stopped, cause.or(ended.and_then(|ending| ending.cause)), error.clone()));
        }
        // A power command clears the error, and leaves the state.
        let ending = self.trail.ending.as_ref().filter(|_| self.node.state.is_failed())?;
        Some((Verdict::Stopped, ending.cause, ending.message.clone()))
    }

    fn system(&self) -> Option<Finding> {
        let since = self.node.provision_updated_at.filter(|_| self.node.state == ProvisionState::Active)?;
        let stall = self.trail.system_stall(self.duties)?;
        let late = self.duties.overdue || (!self.duties.signals && self.since(since) > self.patience);
        Some(if late || stall.cause == Cause::SignalledFailure {
            (Verdict::Stopped, Some(stall.cause), stall.to_string())
        } else {
            self.so_far(stall, since)
        })
    }

    /// What the power sync has found.
    fn bmc(&self) -> Option<Finding> {
        let (cause, message) = self.trail.failure.as_ref().filter(|_| self.node.power.is_none())?;
        matches!(cause, Cause::BmcSilent | Cause::LoginRefused | Cause::BmcFailed)
            .then(|| (Verdict::Stopped, Some(*cause), message.clone()))
    }

    fn at_rest(&self) -> Finding {
        let (node, name) = (self.node, self.node.label());
        let text = match node.state {
            _ if node.maintenance => format!(
                "it is in maintenance ({}); end that with `undercroft node set {name} --maintenance false`",
                node.maintenance_reason.as_deref().unwrap_or("no reason was given").replace("; ", ", ")
            ),
            ProvisionState::Enroll | ProvisionState::Manageable => format!(
                "it is in state {}, and nothing is under way; `undercroft node provide {name}` wipes it and \
                 makes it available",
                node.state
            ),
            ProvisionState::Active if node.power == Some(PowerState::Off) => {
                format!("it is deployed, but powered off; start it with `undercroft node power {name} on`")
            }
            ProvisionState::Active if self.trail.signalled => {
                "it is deployed, and has signalled success".into()
            }
            ProvisionState::Active if self.trail.polled => {
                "it is deployed, and has fetched its metadata".into()
            }
            ProvisionState::Active if self.trail.booted_disk => {
                "it is deployed, and its system has not called this server".into()
            }
            ProvisionState::Available
                if node.findings.standby.is_some_and(|standby| self.now < standby.until) =>
            {
                "it is available, and its agent stands by".into()
            }
            ProvisionState::Available => "it is available, and nothing is under way".into(),
            state => format!("it is in state {state}"),
        };
        (if node.state.is_failed() { Verdict::Stopped } else { Verdict::Fine }, None, text)
    }
}
