//! A deploy whose agent starts the new system itself. It is not over until that system has shown life.

use undercroft_model::{NextBoot, Node, Trigger};

use super::Step::*;
use super::{Failure, Goal, Job, apply};

impl Job {
    /// The node's own word comes before its flavor's, since it is the hardware that may not bear a kexec.
    pub(crate) fn may_kexec(&self, node: &Node) -> bool {
        matches!(&self.goal, Goal::Deploy { deployment, .. } if node.settings.properties.kexec().unwrap_or(deployment.kexec))
    }

    /// The agent has loaded the system, and starts it as soon as it is answered.
    pub(crate) fn start_system(&mut self, node: &mut Node) {
        self.steps.retain(|step| step.is_wait());
        self.steps.extend([PreferDisk, AwaitSystem]);
        node.next_boot = NextBoot::Disk;
        apply(node, Trigger::Resume);
    }

    pub(crate) fn awaits_system(&self) -> bool {
        self.steps.back() == Some(&AwaitSystem) && !self.has_system
    }

    /// Gives up on the system that was started, and says so. It may well be up, so it gets the time to shut down.
    pub(crate) fn reboot_instead(&mut self, node: &mut Node, why: &str) -> String {
        (self.steps, self.boot, self.deadline) = ([WindDown, PowerOff, BootDisk].into(), None, None);
        if !node.maintenance {
            return format!("rebooting: {why}");
        }
        let reason = format!("{why}; the machine was left on, since it is in maintenance");
        self.fail(node, Failure::new(None, &reason));
        reason
    }
}
