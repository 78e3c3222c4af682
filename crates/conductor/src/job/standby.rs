//! Jobs that leave their agent up, and jobs that take such an agent instead of booting another.

use std::time::Duration;

use jiff::Timestamp;
use undercroft_model::{Digest, NextBoot, Node, PowerState, ProvisionState, Standby, Trigger};

use super::Step::*;
use super::waiting::after;
use super::{Agent, Boot, Goal, Job, apply};
use crate::Settings;

/// Longer than an agent takes to give up on a connection that has died, and to make another.
const TIME_TO_ANSWER: Duration = Duration::from_secs(50);

impl Job {
    /// Fits a new job to the agent that may stand by on its node, and to the one that it may leave there.
    pub(crate) fn fit_standby(&mut self, node: &mut Node, now: Timestamp, settings: &Settings) {
        if self.leaves_agent_up(node, settings) {
            self.steps.pop_back();
            self.steps.push_back(StandBy);
        }
        let Some(standby) = node.findings.standby.take() else { return };
        // An inspection is asked for after a change to the machine, which only its firmware may find.
        let suits = is_usable(&standby, node, now) && !self.inspects;
        let kept = match self.steps.iter().position(|step| *step == Netboot) {
            Some(netboot) if suits => {
                self.steps.remove(netboot - 1);
                (self.steps[netboot - 1], self.steps[netboot]) = (Recall, AwaitRecall);
                true
            }
            None if suits && matches!(self.goal, Goal::Provide { .. }) && !node.settings.is_retired() => {
                self.steps = [Verify].into();
                true
            }
            _ => self.steps == [PowerOn],
        };
        (node.findings.standby, self.ends_standby) = (kept.then_some(standby), !kept);
    }

    fn leaves_agent_up(&self, node: &Node, settings: &Settings) -> bool {
        let wanted = match self.goal {
            Goal::WriteEarly { .. } => return true,
            Goal::Provide { .. } if node.state == ProvisionState::Deleting => settings.standby_after_undeploy,
            Goal::Inspect | Goal::Clean { .. } | Goal::Provide { .. } => true,
            _ => false,
        };
        wanted && self.boots().is_some() && !settings.standby.is_zero() && !node.settings.is_retired()
    }

    pub(crate) fn ends_in_standby(&self) -> bool {
        self.steps.back() == Some(&StandBy)
    }

    /// What the node is to remember of `agent`, whose work has ended well.
    pub(crate) fn standby(
        &self,
        agent: Agent,
        node: &Node,
        now: Timestamp,
        settings: &Settings,
    ) -> Option<Standby> {
        // Its deploy is certain to come, after the servers that it depends on.
        let least = if matches!(self.goal, Goal::WriteEarly { .. }) {
            settings.agent_timeout
        } else {
            Duration::ZERO
        };
        let until = after(now, settings.standby.max(least));
        let address = node.address.filter(|_| self.ends_in_standby())?;
        Some(Standby { agent: Digest::of(agent.boot_id.as_bytes()), address, until })
    }

    /// Nothing is there to boot from the network meanwhile, so no other agent can take this one's place.
    pub(super) fn recall(&mut self, node: &mut Node, now: Timestamp) {
        self.boot = Some(Boot { recalled: true, ..Boot::new() });
        node.next_boot = NextBoot::Nothing;
        apply(node, Trigger::Wait);
        let time = if node.power == Some(PowerState::On) { TIME_TO_ANSWER } else { Duration::ZERO };
        self.deadline = Some(after(now, time));
    }

    pub(super) fn boot_instead(&mut self, node: &mut Node) {
        self.steps.pop_front();
        self.steps.push_front(AwaitAgent);
        node.findings.standby = None;
        self.boot_again(node);
    }

    /// Whether the job waits for the agent that stands by, or has it at work.
    pub(crate) fn has_recalled(&self) -> bool {
        self.boot.as_ref().is_some_and(|boot| boot.recalled && boot.outcome.is_none())
    }

    /// Ends an early write with its machine off, and no error. Returns whether that changed anything.
    pub(crate) fn call_off(&mut self, node: &mut Node) -> bool {
        let under_way = matches!(self.goal, Goal::WriteEarly { .. }) && self.steps != [PowerOff];
        if under_way {
            (self.steps, node.findings.standby) = ([PowerOff].into(), None);
            self.end_boot(node);
        }
        under_way
    }
}

/// Whether a new boot would give the same agent: at that address, and from firmware in that mode.
fn is_usable(standby: &Standby, node: &Node, now: Timestamp) -> bool {
    let asked = node.settings.properties.boot_mode().ok().flatten();
    let booted = node.hardware.as_ref().map(|hardware| hardware.boot_mode);
    now < standby.until && node.address == Some(standby.address) && (asked.is_none() || asked == booted)
}
