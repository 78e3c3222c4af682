//! How a job goes on after an outage: the server's, or the machine's.

use std::time::Duration;

use jiff::Timestamp;
use undercroft_model::{Cause, Fault, Node};

use super::waiting::after;
use super::{Failure, Goal, Job, Step};
use crate::Settings;

/// For a machine that has kept asking for its ramdisk, or trying to register.
const TIME_TO_CALL: Duration = Duration::from_secs(120);

impl Job {
    /// Whether a worker has ordered a boot that is still under way. A discovered machine booted by itself.
    pub(crate) fn has_booted(&self) -> bool {
        self.boot.is_some() && !matches!(self.goal, Goal::Discover)
    }

    /// The machine may have reached nobody for any length of time, and is not to blame for that.
    pub(crate) fn resume(&mut self, now: Timestamp, settings: &Settings) {
        let time = match self.step() {
            Some(Step::AwaitOutcome) => settings.agent_timeout,
            Some(Step::AwaitSystem) => settings.kexec_timeout,
            _ => TIME_TO_CALL.min(settings.boot_timeout),
        };
        let Some(boot) = &mut self.boot else { return };
        // Firmware that got no answer has gone on to the disk, and only another boot brings it back.
        if boot.agent.is_none() && !std::mem::replace(&mut boot.excused, true) {
            self.boots = self.boots.saturating_sub(1);
        }
        let least = after(now, time);
        for end in [&mut self.deadline, &mut self.limit].into_iter().flatten() {
            *end = least.max(*end);
        }
    }

    /// The machine was found off during its agent's work. Returns whether that work begins again.
    pub(crate) fn lose_power(&mut self, node: &mut Node, settings: &Settings) -> bool {
        let unfinished = self.boot.as_ref().is_some_and(|boot| boot.outcome.is_none());
        if self.step() != Some(Step::AwaitOutcome) || !unfinished {
            return false;
        }
        let again = self.may_boot(settings) && !node.maintenance;
        if again {
            self.steps.push_front(Step::AwaitAgent);
            self.boot_again(node);
        } else if node.maintenance {
            let reason =
                "the machine went off during the agent's work, and was left off since it is in maintenance";
            self.fail(node, Failure::new(None, reason).because(Cause::AgentSilent));
        } else {
            let reason = "the machine lost its power during the agent's work; check its power supply, starting \
                          with `undercroft node events`";
            self.fail(node, Failure::new(Some(Fault::Boot), reason).because(Cause::AgentSilent));
        }
        again
    }
}
