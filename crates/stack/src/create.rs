//! One round of creating a stack: what has finished, and what can start. No IO.

use jiff::{SignedDuration, Timestamp};
use serde_json::Map;
use undercroft_conductor::{Deployment, Instance, Request};
use undercroft_model::ProvisionState;
use undercroft_model::StackStatus::{CreateComplete, CreateFailed, CreateInProgress, InitComplete};
use undercroft_store::NodeStanding;

use crate::definition::Blueprint;
use crate::properties::{Properties, Unready};
use crate::record::Record;
use crate::run::{Facts, NodeAction, Run};
use crate::spec::Spec;
use crate::{user_data, wait};

pub(crate) struct Creation {
    pub(crate) blueprint: Blueprint,
    pub(crate) node_url: String,
}

impl Creation {
    pub(crate) fn round(&self, run: &mut Run, facts: &Facts) {
        loop {
            let before = run.changes.events.len();
            for position in run.having(CreateInProgress) {
                check(run, position, facts);
            }
            if !run.having(CreateFailed).is_empty() {
                break;
            }
            for position in run.having(InitComplete) {
                if is_ready(run, position, facts)
                    && let Err(error) = self.start(run, position, facts.now)
                {
                    run.set(position, CreateFailed, error.into_diagnostic().to_string(), facts.now);
                    break;
                }
            }
            if run.changes.events.len() == before {
                break;
            }
        }
        start_clocks(run, facts.now);
        conclude(run, facts.now);
    }

    fn start(&self, run: &mut Run, position: usize, now: Timestamp) -> Result<(), Unready> {
        let (blueprint, records) = (&self.blueprint, &run.records);
        let record = &records.all()[position];
        let resource = &blueprint.template.resources[position];
        let given = Properties { blueprint, name: &record.name, resource, resources: records };
        let (spec, metadata) = (Spec::read(record, &given, records)?, given.metadata()?);

        let record = &mut run.records.all_mut()[position];
        (record.spec, record.metadata) = (Some(spec), metadata);
        let reason = match &record.placement {
            Some(place) => {
                format!("deploying {} on {} at {}", place.image_name, place.node_name, place.address)
            }
            None => "state changed".to_owned(),
        };
        if let Some(deployment) = self.deployment(record) {
            run.changes
                .actions
                .push((position, NodeAction::Ask(vec![Request::Deploy(Box::new(deployment))])));
        }
        run.set(position, CreateInProgress, reason, now);
        Ok(())
    }

    fn deployment(&self, record: &Record) -> Option<Deployment> {
        let (Some(place), Some(Spec::Server(server))) = (&record.placement, &record.spec) else {
            return None;
        };
        let user_data = match server.raw_user_data {
            true => server.user_data.clone(),
            false => Some(user_data::for_cfn_tools(record, server.user_data.as_deref(), &self.node_url)),
        };
        let meta_data = Map::from_iter([
            ("public_keys".to_owned(), place.public_keys.clone().into()),
            ("meta".to_owned(), server.meta.clone().into()),
        ]);
        let id = record.physical_id.parse().unwrap_or_default();
        let instance = Instance { id, name: server.name.clone(), meta_data, network_data: None, user_data };
        Some(Deployment { image: place.image, image_name: place.image_name.clone(), instance })
    }
}

fn node_of<'a>(record: &Record, facts: &'a Facts) -> Option<&'a NodeStanding> {
    facts.nodes.get(&record.placement.as_ref()?.node)
}

fn all_complete(run: &Run, names: &[String]) -> bool {
    names.iter().all(|name| run.records.named(name).is_some_and(|record| record.status == CreateComplete))
}

fn is_ready(run: &Run, position: usize, facts: &Facts) -> bool {
    let record = &run.records.all()[position];
    all_complete(run, &record.depends_on) && !node_of(record, facts).is_some_and(|node| node.busy)
}

fn check(run: &mut Run, position: usize, facts: &Facts) {
    let record = &run.records.all()[position];
    let outcome = match &record.spec {
        Some(Spec::Server(_)) => check_server(record, facts),
        Some(Spec::WaitCondition { .. }) => check_wait(run, position, facts),
        _ => Some(Ok(())),
    };
    match outcome {
        Some(Ok(())) => run.set(position, CreateComplete, "state changed", facts.now),
        Some(Err(reason)) => run.set(position, CreateFailed, reason, facts.now),
        None => {}
    }
}

/// A server is complete once it is written and powered on: its configuration may depend on it.
fn check_server(record: &Record, facts: &Facts) -> Option<Result<(), String>> {
    let name = &record.placement.as_ref()?.node_name;
    let Some(node) = node_of(record, facts) else {
        return Some(Err(format!("node {name} has left the stack")));
    };
    match node.state {
        ProvisionState::Active => Some(Ok(())),
        ProvisionState::DeployFailed => {
            Some(Err(format!("node {name}: {}", node.last_error.as_deref().unwrap_or("the deploy failed"))))
        }
        _ => None,
    }
}

fn check_wait(run: &mut Run, position: usize, facts: &Facts) -> Option<Result<(), String>> {
    let record = &run.records.all()[position];
    let (Some(Spec::WaitCondition { handle, count, timeout }), Some(wait)) = (&record.spec, &record.wait)
    else {
        return None;
    };
    let signals = facts.signals.get(handle).map_or(&[][..], Vec::as_slice);
    let from = || {
        let servers = wait.receivers.iter().take(5).filter_map(|name| {
            Some(format!("{name} on node {}", run.records.named(name)?.placement.as_ref()?.node_name))
        });
        Some(servers.collect::<Vec<_>>().join(", "))
            .filter(|from| !from.is_empty())
            .map(|from| format!(" from {from}"))
    };
    match wait::verdict(signals, *count) {
        Some(Ok(data)) => {
            run.records.all_mut()[position].wait.as_mut()?.data = Some(data);
            Some(Ok(()))
        }
        Some(Err(reason)) => Some(Err(format!("FAILURE signal{}: {reason}", from().unwrap_or_default()))),
        None => wait.deadline.filter(|deadline| *deadline <= facts.now).map(|_| {
            let (received, from) = (signals.len(), from().unwrap_or_default());
            Err(format!("timed out after {timeout} s, with {received} of {count} signals{from}"))
        }),
    }
}

/// A condition's time runs once the servers that are to signal it are up. If nothing else can happen, those
/// servers are waiting for conditions themselves, and the time runs anyway.
fn start_clocks(run: &mut Run, now: Timestamp) {
    let moving = |record: &Record| match record.status {
        CreateInProgress => record
            .wait
            .as_ref()
            .is_none_or(|wait| wait.deadline.is_some() || all_complete(run, &wait.receivers)),
        InitComplete => all_complete(run, &record.depends_on),
        _ => false,
    };
    let stalled = !run.records.all().iter().any(moving);
    for position in run.having(CreateInProgress) {
        let record = &run.records.all()[position];
        let (Some(Spec::WaitCondition { timeout, .. }), Some(wait)) = (&record.spec, &record.wait) else {
            continue;
        };
        if wait.deadline.is_some() || !(stalled || all_complete(run, &wait.receivers)) {
            continue;
        }
        let deadline = now.checked_add(SignedDuration::from_secs((*timeout).into())).ok();
        if let Some(wait) = &mut run.records.all_mut()[position].wait {
            wait.deadline = deadline;
        }
        run.changes.records.insert(position);
    }
}

/// Ends the operation if it has failed, run out of time or finished.
pub(crate) fn conclude(run: &mut Run, now: Timestamp) {
    let failed = run.records.all().iter().find(|record| record.status == CreateFailed);
    let failure = failed.map(|record| format!("Resource CREATE failed: {}: {}", record.name, record.reason));
    if failure.is_none() && run.records.all().iter().all(|record| record.status == CreateComplete) {
        return run.set_stack(CreateComplete, "Stack CREATE completed successfully", now);
    }
    let late = stack_deadline(run).filter(|deadline| *deadline <= now);
    let late = late.and(run.stack.timeout_mins).map(|minutes| format!("Timed out after {minutes} min"));
    if let Some(reason) = failure.or(late) {
        // Servers that this round was about to start are left untouched.
        run.changes.actions.clear();
        for position in run.having(CreateInProgress) {
            run.set(position, CreateFailed, "CREATE aborted", now);
        }
        run.set_stack(CreateFailed, reason, now);
    }
}

fn stack_deadline(run: &Run) -> Option<Timestamp> {
    run.stack.created_at.checked_add(SignedDuration::from_mins(run.stack.timeout_mins?.into())).ok()
}

/// When a round is due even if nothing happens.
pub(crate) fn next_deadline(run: &Run) -> Option<Timestamp> {
    let waiting = run.records.all().iter().filter(|record| record.status == CreateInProgress);
    waiting.filter_map(|record| record.wait.as_ref()?.deadline).chain(stack_deadline(run)).min()
}
