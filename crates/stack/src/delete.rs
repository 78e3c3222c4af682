//! One round of deleting a stack, dependants first. No IO.

use std::collections::HashSet;

use jiff::Timestamp;
use undercroft_conductor::Request;
use undercroft_model::StackStatus::{DeleteComplete, DeleteFailed, DeleteInProgress};
use undercroft_model::{ProvisionState, Trigger};
use undercroft_store::NodeStanding;

use crate::record::Record;
use crate::run::{Facts, NodeAction, Run};

/// Begins a deletion, or another try at one that failed.
pub(crate) fn begin(run: &mut Run, now: Timestamp) {
    run.set_stack(DeleteInProgress, "Stack DELETE started", now);
    for position in run.having(DeleteFailed) {
        run.set(position, undercroft_model::StackStatus::InitComplete, "DELETE will be tried again", now);
    }
}

pub(crate) fn round(run: &mut Run, facts: &Facts) {
    loop {
        let before = run.changes.events.len();
        for position in unblocked(run) {
            // What this round has asked of a node does not show in the facts yet.
            if !run.changes.records.contains(&position) {
                advance(run, position, facts);
            }
        }
        if run.changes.events.len() == before {
            return conclude(run, facts.now);
        }
    }
}

/// The records still to be deleted that nothing depends on any more.
fn unblocked(run: &Run) -> Vec<usize> {
    let left =
        || run.records.all().iter().filter(|record| !matches!(record.status, DeleteComplete | DeleteFailed));
    let needed: HashSet<&String> = left().flat_map(|record| &record.depends_on).collect();
    left().filter(|record| !needed.contains(&record.name)).map(|record| record.position).collect()
}

fn advance(run: &mut Run, position: usize, facts: &Facts) {
    let record = &run.records.all()[position];
    let server =
        record.placement.as_ref().and_then(|place| Some((&place.node_name, facts.nodes.get(&place.node)?)));
    let Some((name, node)) = server else {
        return run.set(position, DeleteComplete, "state changed", facts.now);
    };
    if let Some((status, reason, action)) = free_node(record, name, node) {
        run.changes.actions.extend(action.map(|action| (position, action)));
        run.set(position, status, reason, facts.now);
    }
}

type Move = (undercroft_model::StackStatus, String, Option<NodeAction>);

/// The server's next move, or `None` while its node is at work.
fn free_node(record: &Record, name: &str, node: &NodeStanding) -> Option<Move> {
    let ask =
        |requests| Some((DeleteInProgress, format!("undeploying {name}"), Some(NodeAction::Ask(requests))));
    match node.state {
        ProvisionState::Available => {
            Some((DeleteComplete, format!("{name} is available"), Some(NodeAction::Release)))
        }
        ProvisionState::DeployWait if !node.maintenance => ask(vec![Request::Undeploy]),
        _ if node.busy => None,
        state if node.maintenance => {
            let reason = format!("{name} is in maintenance, and was left unwiped in state {state}");
            Some((DeleteComplete, reason, Some(NodeAction::Release)))
        }
        _ if record.status == DeleteInProgress => Some((
            DeleteFailed,
            format!("node {name}: {}", node.last_error.as_deref().unwrap_or("not freed")),
            None,
        )),
        state if state.after(Trigger::Undeploy).is_some() => ask(vec![Request::Undeploy]),
        ProvisionState::Manageable => ask(vec![Request::Provide]),
        _ => ask(vec![Request::Manage, Request::Provide]),
    }
}

/// A failure waits for the rest, so that one dead node does not keep the others.
pub(crate) fn conclude(run: &mut Run, now: Timestamp) {
    if !unblocked(run).is_empty() {
        return;
    }
    match run.records.all().iter().find(|record| record.status == DeleteFailed) {
        None => run.set_stack(DeleteComplete, "Stack DELETE completed successfully", now),
        Some(Record { name, reason, .. }) => {
            let reason = format!(
                "Resource DELETE failed: {name}: {reason}. Mend that and delete again, or put the node in \
                 maintenance first to leave it unwiped"
            );
            run.set_stack(DeleteFailed, reason, now);
        }
    }
}
