//! The driver `fake-hardware`: the jobs and states of any node, with no machine behind them.

use jiff::Timestamp;
use undercroft_model::{NextBoot, Node, PowerState, ProvisionState};
use undercroft_store::Writer;

use crate::job::Job;
use crate::{Conductor, Error};

impl Conductor {
    /// Lets every step succeed at once, and records each move from the state `before` on.
    pub(crate) async fn rehearse(
        &self,
        writer: &mut Writer,
        node: &mut Node,
        mut job: Job,
        mut before: ProvisionState,
    ) -> Result<(), Error> {
        let now = Timestamp::now();
        node.power.get_or_insert(PowerState::Off);
        while job.step().is_some() {
            self.record_move(node, before);
            before = node.state;
            job.succeed(node, now, &self.settings);
        }
        if job.inspects {
            (node.findings.inspection_started_at, node.findings.inspection_finished_at) =
                (Some(now), Some(now));
        }
        // A real machine that has one of its MACs must get nothing to boot.
        (node.next_boot, node.media) = (NextBoot::Nothing, None);
        if node.address.take_if(|_| node.state == ProvisionState::Available).is_some() {
            writer.release_addresses(node.id).await?;
        }
        self.save(writer, node, before).await
    }
}
