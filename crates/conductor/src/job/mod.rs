//! A node's operation as stored steps, and how it and the node move on. No IO.

mod goal;
mod image;
mod kexec;
mod outage;
mod standby;
mod step;
#[cfg(test)]
mod tests;
mod waiting;

use std::collections::VecDeque;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use undercroft_model::{
    BootInterface, Cause, Fault, MacAddr, NextBoot, Node, PowerState, ProvisionState, Trigger,
};
use uuid::Uuid;

pub(crate) use self::goal::Goal;
pub use self::goal::PowerAction;
pub(crate) use self::step::Step;
pub(crate) use self::waiting::Waiting;
use crate::Settings;

/// Why a job fails.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Failure {
    pub(crate) reason: String,
    pub(crate) fault: Option<Fault>,
    pub(crate) cause: Option<Cause>,
}

impl Failure {
    pub(crate) fn new(fault: Option<Fault>, reason: impl Into<String>) -> Self {
        Self { reason: reason.into(), fault, cause: None }
    }

    pub(crate) fn for_maintenance() -> Self {
        Self::new(None, "the node was put in maintenance; nothing was written")
    }

    pub(crate) fn because(self, cause: Cause) -> Self {
        Self { cause: Some(cause), ..self }
    }
}

/// A boot that we ordered. Its agent's token is good for as long as this record stands.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Boot {
    pub(crate) order: Uuid,
    pub(crate) agent: Option<Agent>,
    pub(crate) outcome: Option<Result<(), Failure>>,
    /// Whether it is left out of the count of boots, since the server was away during it.
    #[serde(default)]
    excused: bool,
    /// Whether it is an earlier job's boot, whose agent has stood by.
    pub(crate) recalled: bool,
}

impl Boot {
    fn new() -> Self {
        Self { order: Uuid::new_v4(), agent: None, outcome: None, excused: false, recalled: false }
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Agent {
    pub(crate) boot_id: Uuid,
    pub(crate) mac: MacAddr,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Job {
    pub(crate) goal: Goal,
    /// The first is under way. The job is over when none is left.
    steps: VecDeque<Step>,
    pub(crate) boot: Option<Boot>,
    boots: u32,
    /// When the present wait runs out.
    deadline: Option<Timestamp>,
    /// How far progress can put the deadline off.
    limit: Option<Timestamp>,
    /// Whether the node's settings and ports are to take from the agent's report.
    pub(crate) inspects: bool,
    /// A port that was added on the word of a DHCP request, until an agent bears that out.
    pub(crate) candidate: Option<MacAddr>,
    /// Why the job will fail, once the machine that we booted is off again.
    pub(crate) failure: Option<Failure>,
    /// Whether an agent stood by, at an address that it no longer needs.
    ends_standby: bool,
    /// Whether the system that was started by kexec has shown life.
    pub(crate) has_system: bool,
}

impl Job {
    fn new(goal: Goal, steps: &[Step]) -> Self {
        let (boot, boots, deadline, limit, inspects, candidate, failure, ends_standby, has_system) =
            Default::default();
        let steps = steps.iter().copied().collect();
        Self {
            goal,
            steps,
            boot,
            boots,
            deadline,
            limit,
            inspects,
            candidate,
            failure,
            ends_standby,
            has_system,
        }
    }

    pub(crate) fn step(&self) -> Option<Step> {
        self.steps.front().copied()
    }

    /// Whether the step under way is the last before an agent or a rescue system is called for.
    pub(crate) fn is_about_to_netboot(&self) -> bool {
        matches!(self.steps.get(1), Some(Step::Netboot | Step::AwaitRecall))
    }

    /// Whether it has yet to boot its machine from the network, or to call the agent that stands by.
    pub(crate) fn will_occupy(&self) -> bool {
        self.steps.iter().any(|step| matches!(step, Step::Netboot | Step::Recall))
    }

    /// Whether it is to end before its next step, which would switch a machine for a write that will be refused.
    pub(crate) fn yields_to_maintenance(&self, node: &Node) -> bool {
        let writes = matches!(self.goal, Goal::Deploy { .. } | Goal::WriteEarly { .. });
        node.maintenance && self.will_occupy() && (writes || self.goal.erase().is_some())
    }

    pub(crate) fn yield_to_maintenance(&mut self, node: &mut Node) {
        // It may be waiting for its image.
        apply(node, Trigger::Resume);
        self.fail(node, Failure::for_maintenance());
    }

    /// What the job will boot from the network, if anything.
    pub(crate) fn boots(&self) -> Option<NextBoot> {
        self.steps.contains(&Step::Netboot).then(|| self.ramdisk())
    }

    fn ramdisk(&self) -> NextBoot {
        if matches!(self.goal, Goal::Rescue) { NextBoot::Rescue } else { NextBoot::Agent }
    }

    pub(crate) fn succeed(&mut self, node: &mut Node, now: Timestamp, settings: &Settings) {
        node.power = match self.steps.pop_front() {
            Some(Step::PowerOff | Step::SoftOff) => Some(PowerState::Off),
            Some(step) if step.powers_on() => Some(PowerState::On),
            _ => node.power,
        };
        self.enter(node, now, settings);
    }

    /// Prepares for the step that has come first.
    fn enter(&mut self, node: &mut Node, now: Timestamp, settings: &Settings) {
        match self.step() {
            Some(Step::Netboot) => {
                leave_deleting(node);
                self.order_boot(node);
                if settings.boot_interface(node) == BootInterface::RedfishVirtualMedia {
                    node.media = Some(Uuid::new_v4());
                }
            }
            Some(Step::AwaitAgent | Step::AwaitRescue) => {
                apply(node, Trigger::Wait);
                self.deadline = Some(waiting::after(now, settings.boot_timeout));
            }
            Some(Step::AwaitOutcome) => self.start_work(now, settings),
            Some(Step::PowerOff | Step::StandBy) => self.end_boot(node),
            Some(Step::AwaitRecall) => self.recall(node, now),
            Some(Step::AwaitSystem) => self.deadline = Some(waiting::after(now, settings.kexec_timeout)),
            Some(Step::BootDisk) => node.next_boot = NextBoot::Disk,
            Some(Step::FetchImage | Step::Verify | Step::Survey | Step::Recall | Step::PreferDisk) => {}
            Some(Step::PowerOn | Step::SoftOff | Step::WindDown) => {}
            None => self.finish(node),
        }
    }

    fn order_boot(&mut self, node: &mut Node) {
        node.next_boot = self.ramdisk();
        self.boot = Some(Boot::new());
        self.boots += 1;
    }

    pub(crate) fn boot_again(&mut self, node: &mut Node) {
        self.steps.push_front(Step::Netboot);
        self.steps.push_front(Step::PowerOff);
        self.end_boot(node);
    }

    /// Takes the long way, after [`Waiting::Unanswered`], and says which that is.
    pub(crate) fn fall_back(&mut self, node: &mut Node, settings: &Settings) -> String {
        if self.step() == Some(Step::AwaitRecall) {
            self.boot_instead(node);
            return "booting another agent: the one that stood by is gone".into();
        }
        let why = format!(
            "within {} s of its kexec, the system did not poll, signal or answer on port {}",
            settings.kexec_timeout.as_secs(),
            settings.kexec_probe_port
        );
        self.reboot_instead(node, &why)
    }

    /// Ends the job. A machine that we booted is powered off first, so that nothing goes on writing to its
    /// disk or using its address.
    pub(crate) fn fail(&mut self, node: &mut Node, failure: Failure) {
        self.failure.get_or_insert(failure);
        self.steps.clear();
        node.findings.standby = None;
        if self.boot.is_some() && !matches!(self.goal, Goal::Discover) {
            self.steps.push_back(Step::PowerOff);
            self.end_boot(node);
        } else {
            self.finish(node);
        }
    }

    /// Whether the job is over and has left nothing running at the node's address. A stack frees its own.
    pub(crate) fn frees_address(&self, node: &Node) -> bool {
        let idle = match self.goal {
            Goal::Discover | Goal::Inspect | Goal::Clean { .. } | Goal::Provide { .. } => {
                self.failure.is_none()
            }
            Goal::Power => self.ends_standby && self.failure.is_none(),
            _ => false,
        };
        self.steps.is_empty() && idle && node.stack.is_none() && node.findings.standby.is_none()
    }

    fn end_boot(&mut self, node: &mut Node) {
        (self.boot, self.deadline) = (None, None);
        node.next_boot = NextBoot::Nothing;
        apply(node, Trigger::Resume);
    }

    fn finish(&mut self, node: &mut Node) {
        node.last_error = self.failure.as_ref().map(|failure| failure.reason.clone());
        node.fault = self.failure.as_ref().and_then(|failure| failure.fault);
        (node.target_state, node.target_power) = (None, None);
        match (&self.goal, &self.failure) {
            (Goal::Power | Goal::WriteEarly { .. }, _) => {}
            (Goal::Discover, _) => {
                self.end_boot(node);
                apply(node, Trigger::Discovered);
            }
            (_, Some(_)) => apply(node, Trigger::Fail),
            (Goal::Clean { .. }, None) => {
                node.layout = None;
                apply(node, Trigger::Cleaned);
            }
            (Goal::Provide { .. }, None) if node.settings.is_retired() => {
                leave_deleting(node);
                (node.layout, node.findings.adopted) = (None, None);
                apply(node, Trigger::Cleaned);
            }
            (Goal::Adopt, None) => {
                node.findings.adopted = Some(node.findings.bmc_identity.clone());
                node.next_boot = NextBoot::Disk;
                apply(node, Trigger::Done);
            }
            (_, None) => {
                leave_deleting(node);
                // A rescue ends in its wait.
                apply(node, Trigger::Resume);
                apply(node, Trigger::Done);
            }
        }
        if node.state == ProvisionState::Available {
            (node.layout, node.findings.adopted) = (None, None);
        }
    }
}

/// Moves the node if its state takes the trigger; a step's triggers are harmless where it does not.
fn apply(node: &mut Node, trigger: Trigger) {
    node.state = node.state.after(trigger).unwrap_or(node.state);
}

/// Once an undeployed machine is off, its instance is gone and cleaning begins.
fn leave_deleting(node: &mut Node) {
    if node.state == ProvisionState::Deleting {
        apply(node, Trigger::Done);
        node.instance = None;
        node.next_boot = NextBoot::Nothing;
        (node.settings.instance_info, node.settings.instance_name) = Default::default();
    }
}
