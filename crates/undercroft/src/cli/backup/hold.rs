//! Stops a restored site from acting on what it believes. The machines may have been deployed, wiped or given
//! to another stack since the backup, so that even an active node's disk may not be what its record says.

use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;
use serde::de::IgnoredAny;
use undercroft_model::{NextBoot, Node, ProvisionState, Trigger};
use undercroft_store::Writer;

#[derive(Default, Serialize)]
pub(super) struct Held {
    /// How many are in maintenance now, which is all.
    nodes: usize,
    in_maintenance_before: Vec<String>,
    stopped_nodes: Vec<String>,
    stopped_stacks: Vec<String>,
}

/// Puts every node in maintenance, in which nothing erases it, and fails the work that was under way.
pub(super) async fn everything(writer: &mut Writer, made_at: Timestamp) -> Result<Held> {
    let restored = format!("the site was restored from a backup of {made_at:.0}");
    let stopped = format!("stopped, because {restored}");
    let mut held = Held::default();
    for mut node in writer.nodes().await? {
        if let Some(operation) = writer.operation::<IgnoredAny>(node.id).await? {
            writer.end_operation(operation.lease).await?;
            stop(&mut node, &stopped);
            held.stopped_nodes.push(node.label());
        }
        if node.maintenance {
            held.in_maintenance_before.push(node.label());
        } else {
            let reason = format!("{restored}; check that the machine is still as its record says");
            (node.maintenance, node.maintenance_reason) = (true, Some(reason));
        }
        writer.save_node(&mut node).await?;
        held.nodes += 1;
    }
    for stack in writer.stacks().await? {
        if undercroft_stack::halt(writer, stack.id, &stopped).await? {
            held.stopped_stacks.push(stack.name);
        }
    }
    Ok(held)
}

/// Fails the node's operation where it stands. Unlike an abort, this leaves the machine's power alone.
fn stop(node: &mut Node, reason: &str) {
    let is_discovery = node.target_state == Some(ProvisionState::Enroll);
    for trigger in [Trigger::Resume, if is_discovery { Trigger::Discovered } else { Trigger::Fail }] {
        node.state = node.state.after(trigger).unwrap_or(node.state);
    }
    if matches!(node.next_boot, NextBoot::Agent | NextBoot::Rescue) && node.target_state.is_some() {
        node.next_boot = NextBoot::Nothing;
    }
    (node.target_state, node.target_power, node.power) = (None, None, None);
    (node.last_error, node.fault) = (Some(reason.to_owned()), None);
    // The rebuild may have gone on to write the disk, so the old system must not be taken for intact.
    node.findings.rebuilt_from = None;
}

impl Held {
    /// What was done and what the operator must do, in paragraphs.
    pub(super) fn advice(&self) -> Vec<String> {
        let all = format!(
            "Machines may have changed since, so all {} node(s) are in maintenance, in which no disk is erased.\n\
             Deployed systems are served as before. Check each machine against `undercroft node list`: one that is\n\
             listed as free may have been deployed since. Then release it: `undercroft node set NODE --maintenance false`.",
            self.nodes
        );
        let lists = [
            ("These were in maintenance already, and keep their reasons", &self.in_maintenance_before),
            ("Work on these nodes was under way, and is not taken up", &self.stopped_nodes),
            ("These stacks were in progress, and fail when the server starts", &self.stopped_stacks),
        ];
        let lists = lists.into_iter().filter(|(_, names)| !names.is_empty());
        let lists = lists.map(|(what, names)| format!("{what}: {}", names.join(", ")));
        (self.nodes > 0).then_some(all).into_iter().chain(lists).collect()
    }
}

#[cfg(test)]
mod tests {
    use ProvisionState::*;

    use super::*;

    fn stopped(state: ProvisionState, target_state: Option<ProvisionState>, next_boot: NextBoot) -> Node {
        let new = Node::new(uuid::Uuid::nil(), Default::default(), Timestamp::UNIX_EPOCH);
        let mut node = Node { state, target_state, next_boot, ..new };
        stop(&mut node, "why");
        node
    }

    #[test]
    fn stopped_work_rests_in_its_failure_and_boots_no_agent() {
        for (states, target, expected) in [
            (&[Verifying][..], Manageable, Enroll),
            (&[Inspecting, InspectWait], Manageable, InspectFailed),
            (&[Inspecting, InspectWait], Enroll, Enroll),
            (&[Cleaning, CleanWait], Available, CleanFailed),
            (&[Deploying, DeployWait], Active, DeployFailed),
            (&[Adopting], Active, AdoptFailed),
            (&[Rescuing, RescueWait], Rescue, RescueFailed),
            (&[Unrescuing], Active, UnrescueFailed),
            (&[Deleting], Available, Error),
        ] {
            for &state in states {
                let node = stopped(state, Some(target), NextBoot::Agent);
                assert_eq!((node.state, node.next_boot), (expected, NextBoot::Nothing), "{state}");
            }
        }
    }

    #[test]
    fn a_stopped_power_command_leaves_the_state_and_the_boot() {
        for (state, boot) in [(Active, NextBoot::Disk), (Rescue, NextBoot::Rescue)] {
            let node = stopped(state, None, boot);
            assert_eq!((node.state, node.next_boot), (state, boot));
        }
    }
}
