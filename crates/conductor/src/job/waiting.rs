//! When a job's waits end.

use std::time::Duration;

use jiff::Timestamp;
use undercroft_model::{Cause, Erase, Fault};

use super::{Failure, Goal, Job, Step};
use crate::{Settings, Stall};

/// How a waiting step stands.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Waiting {
    Still(Duration),
    Over(Result<(), Failure>),
    /// The machine did not come, and another boot is allowed.
    BootAgain,
    /// It did not come in any of its boots.
    Silent,
    /// An agent that stood by, or a system that was started by kexec, has not been heard from.
    Unanswered,
}

pub(super) fn after(now: Timestamp, limit: Duration) -> Timestamp {
    now.checked_add(limit).unwrap_or(Timestamp::MAX)
}

impl Job {
    pub(crate) fn waiting(&self, now: Timestamp, settings: &Settings) -> Waiting {
        let boot = self.boot.as_ref();
        let booting = self.step() != Some(Step::AwaitOutcome);
        let left = self.deadline.and_then(|deadline| Duration::try_from(deadline.duration_since(now)).ok());
        if self.step() == Some(Step::AwaitSystem) {
            return if self.has_system {
                Waiting::Over(Ok(()))
            } else {
                left.map_or(Waiting::Unanswered, Waiting::Still)
            };
        }
        if let Some(outcome) = boot.and_then(|boot| boot.outcome.clone()) {
            return Waiting::Over(outcome);
        }
        if booting && boot.is_some_and(|boot| boot.agent.is_some()) {
            return Waiting::Over(Ok(()));
        }
        match left {
            Some(left) => Waiting::Still(left),
            None if self.step() == Some(Step::AwaitRecall) => Waiting::Unanswered,
            None if booting && self.may_boot(settings) => Waiting::BootAgain,
            None if booting => Waiting::Silent,
            // A slow server would explain this as well as a slow disk.
            None => {
                Waiting::Over(Err(Failure::new(None, self.overdue(settings)).because(Cause::AgentSilent)))
            }
        }
    }

    pub(super) fn may_boot(&self, settings: &Settings) -> bool {
        // The deploy that follows an early write has all its own tries.
        self.boots < settings.boot_attempts && !matches!(self.goal, Goal::Discover | Goal::WriteEarly { .. })
    }

    /// Why a [`Waiting::Silent`] job fails.
    pub(crate) fn silence(&self, stall: &Stall, settings: &Settings) -> Failure {
        let limit = settings.boot_timeout.as_secs();
        let patience = match self.boots {
            1 => format!("it was given {limit} s"),
            boots => format!("it came no further in {boots} boots of {limit} s"),
        };
        Failure::new(Some(Fault::Boot), format!("{stall} ({patience})")).because(stall.cause)
    }

    fn overdue(&self, settings: &Settings) -> String {
        let limit = settings.agent_timeout.as_secs();
        let what = match self.limit {
            None => format!("the agent did not finish within {limit} s"),
            at if at == self.deadline => {
                format!("the erase did not finish within {} s", settings.erase_timeout.as_secs())
            }
            Some(_) => format!("the agent stopped reporting on its erase, and {limit} s have passed"),
        };
        format!("{what}; check its console, and the last of the ramdisk's log on its timeline")
    }

    pub(super) fn start_work(&mut self, now: Timestamp, settings: &Settings) {
        self.limit = (self.goal.erase() == Some(Erase::Full)).then(|| after(now, settings.erase_timeout));
        self.deadline = Some(after(now, settings.agent_timeout).min(self.limit.unwrap_or(Timestamp::MAX)));
    }

    /// Gives a full erase that reports progress more time, once half is used. Returns whether it did.
    pub(crate) fn renew(&mut self, now: Timestamp, settings: &Settings) -> bool {
        let Some((deadline, limit)) = self.deadline.zip(self.limit) else { return false };
        let due = deadline < limit && deadline < after(now, settings.agent_timeout / 2);
        if due {
            self.deadline = Some(after(now, settings.agent_timeout).min(limit));
        }
        due
    }
}
