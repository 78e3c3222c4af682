//! Writing the image of a server that has to wait for others, so that only its config drive and its boot wait.

use undercroft_conductor::Request;
use undercroft_model::{Action, ProvisionState};

use super::servers::Turns;
use super::{Facts, Run, Task};

impl Run {
    /// Once, and only onto a node that is available. If it fails, the deploy meets the same trouble and deals with it.
    pub(super) fn write_early(&mut self, position: usize, turns: &Turns, facts: &Facts) -> Option<()> {
        let record = self.record(position);
        let step = record.next.as_ref().filter(|_| self.operation.writes_early && !record.written_early)?;
        let is_sure =
            matches!(step.action, Action::Create | Action::Replace) && !step.uncertain && !step.tentative;
        let node = facts.nodes.get(&step.version.node().filter(|_| is_sure)?)?;
        if node.state != ProvisionState::Available || node.busy || turns.is_occupied(node.id) {
            return None;
        }
        let request = Request::WriteEarly(Box::new(self.writing(record, &step.version)?));
        self.changes.tasks.push((position, Task::Try(node.id, request)));
        self.edit(position).written_early = true;
        Some(())
    }
}
