//! Applies a stack's rounds to the store and the conductor.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use undercroft_conductor::{Request, Requester, Trail};
use undercroft_model::{Node, StackStatus};
use undercroft_store::{Lease, Reader, Writer, apart};
use uuid::Uuid;

use crate::definition::{Blueprint, Definition, Sources};
use crate::plan::Planner;
use crate::record::Records;
use crate::run::{Facts, Need, Operation, Run, Task};
use crate::signal::Signal;
use crate::{Error, Stacks, claims};

const RETRY_PAUSE: Duration = Duration::from_secs(2);
/// Commits wake the engine; this only bounds the harm of a missed one.
const SAFETY_NET: Duration = Duration::from_secs(30);
/// Lets a burst of changes share one round.
const BREATH: Duration = Duration::from_millis(20);
/// A round reads the whole stack, and keeps every other writer out meanwhile. So a large one rests this many times as
/// long as it has worked, up to a limit.
const REST: u32 = 8;
const LONGEST_REST: Duration = Duration::from_secs(2);
/// How long a TCP probe waits for an answer, and before the next one.
const PROBE_TIME: Duration = Duration::from_secs(1);

impl Stacks {
    pub(crate) async fn work(self: Arc<Self>, lease: Lease) {
        while let Err(error) = self.advance(lease).await {
            tracing::error!(stack = %lease.subject, %error, "a round could not be recorded, and will be repeated");
            tokio::time::sleep(RETRY_PAUSE).await;
        }
    }

    /// Returns when the operation is over or no longer ours.
    async fn advance(&self, lease: Lease) -> Result<(), Error> {
        let mut changes = self.store.watch(lease.subject);
        let Some((mut run, templates)) = load(&mut self.store.read().await?, lease).await? else {
            return Ok(());
        };
        // Only an operation that was cut short has clocks running already.
        run.restart_clocks(Timestamp::now());
        let blueprint = templates.as_ref().map(|(blueprint, _)| blueprint);
        loop {
            let answered = probe(&run).await;
            let mut writer = self.store.write().await?;
            let began = Instant::now();
            if writer.leased::<Operation>(lease).await?.is_none() {
                return Ok(());
            }
            for server in answered {
                writer.put_signal(lease.subject, &server, &Signal::life().unique_id, &Signal::life()).await?;
            }
            let tally = run.operation.tally.clone();
            self.rounds(&mut writer, &mut run, blueprint).await?;
            if run.operation.tally != tally {
                writer.save_operation(lease, &run.operation).await?;
            }
            save(&mut writer, &mut run).await?;
            if !run.stack.status.is_in_progress() {
                finish(&mut writer, &run, templates).await?;
                let status = run.stack.status;
                writer.conclude_operation(lease, action(status), status.is_failed()).await?;
                return Ok(writer.commit().await?);
            }
            writer.commit().await?;
            let rested = Instant::now() + (began.elapsed() * REST).min(LONGEST_REST);
            let probing = run.operation.probe_port.is_some() && run.unproven().next().is_some();
            let left = run
                .next_deadline()
                .map(|at| at.duration_since(Timestamp::now()).try_into().unwrap_or_default());
            changes
                .changed(left.unwrap_or(SAFETY_NET).min(if probing { PROBE_TIME } else { SAFETY_NET }))
                .await;
            tokio::time::sleep_until(rested.max(Instant::now() + BREATH).into()).await;
        }
    }

    /// Goes on until only a node, a signal or time can change anything.
    async fn rounds(
        &self,
        writer: &mut Writer,
        run: &mut Run,
        blueprint: Option<&Blueprint>,
    ) -> Result<(), Error> {
        let mut facts = gather(writer, run).await?;
        loop {
            let events = run.changes.events.len();
            let need = apart(|| run.round(&facts));
            let tasks = std::mem::take(&mut run.changes.tasks);
            let mut acted = !tasks.is_empty() || need.is_some();
            for (position, task) in tasks {
                if let Err(refusal) = self.carry_out(writer, run, position, task, facts.now).await? {
                    run.fail(position, refusal, facts.now);
                }
            }
            if let Some(need) = need {
                self.meet(writer, run, blueprint, need, facts.now).await?;
            }
            acted |=
                claims::release_nodes(writer, &self.conductor, &run.records, facts.nodes.keys().copied())
                    .await?;
            if acted {
                facts = gather(writer, run).await?;
            } else if run.changes.events.len() == events {
                run.conclude(&facts);
                return Ok(());
            }
        }
    }

    /// The inner error is a refusal, which changes nothing.
    async fn carry_out(
        &self,
        writer: &mut Writer,
        run: &mut Run,
        position: usize,
        task: Task,
        now: Timestamp,
    ) -> Result<Result<(), String>, Error> {
        let stack = run.stack.id;
        let done = match task {
            Task::Bequeath(server) => {
                return claims::bequeath(writer, &run.records, &server, stack).await.map(Ok);
            }
            Task::Catalog(entries) => return claims::swap_entry(writer, &entries).await,
            // Its fellow in this round was refused, and a roll stops at the first failure.
            Task::Deploy(..) if run.has_failed() => Ok(()),
            Task::Deploy(node, request) => {
                let done = self.ask(writer, stack, node, vec![request]).await;
                if let Some(server) = done.as_ref().ok().and_then(|()| run.deploying(position, now)) {
                    writer.delete_signals(stack, &server).await?;
                }
                done
            }
            Task::Reinstate(node, previous) => {
                if let Some(mut node) = writer.node(node).await?
                    && self.conductor.reinstate(writer, &mut node).await?
                {
                    run.reinstated(position, previous);
                }
                Ok(())
            }
            Task::Ask(node, requests) => self.ask(writer, stack, node, requests).await,
            Task::Try(node, request) => match self.ask(writer, stack, node, vec![request]).await {
                failed @ Err(undercroft_conductor::Error::Store(_)) => failed,
                _ => Ok(()),
            },
            Task::Quarantine(node, reason) => match own_node(writer, stack, node).await {
                Ok(mut node) => self.conductor.quarantine(writer, &mut node, reason).await,
                Err(error) => Err(error),
            },
        };
        match done {
            Err(undercroft_conductor::Error::Store(error)) => Err(error.into()),
            done => Ok(done.map_err(|refusal| refusal.to_string())),
        }
    }

    async fn ask(
        &self,
        writer: &mut Writer,
        stack: Uuid,
        node: Uuid,
        requests: Vec<Request>,
    ) -> Result<(), undercroft_conductor::Error> {
        let mut node = own_node(writer, stack, node).await?;
        for request in requests {
            self.conductor.request(writer, &mut node, request, Requester::Stack(stack)).await?;
        }
        Ok(())
    }

    async fn meet(
        &self,
        writer: &mut Writer,
        run: &mut Run,
        blueprint: Option<&Blueprint>,
        need: Need,
        now: Timestamp,
    ) -> Result<(), Error> {
        let blueprint = blueprint.ok_or_else(|| Error::NotFound("the stack has no template".into()))?;
        let inventory = claims::inventory(writer, run.stack.id, &self.settings).await?;
        let replace = run.operation.replace.as_deref();
        let planner =
            Planner { blueprint, inventory: Some(&inventory), settings: &self.settings, replace, now };
        let revised = apart(|| match &need {
            Need::Values => planner.revise(&run.records),
            Need::Spare(position, _) => planner.revise(&run.without_node(*position)),
        });
        match (revised, need) {
            (Ok(records), need) => {
                claims::claim(writer, &records, &inventory).await?;
                apart(|| {
                    run.revised(records);
                    drop(inventory);
                    undercroft_memory::release();
                });
                if let Need::Spare(position, reason) = need {
                    run.spared(position, &reason, now);
                }
            }
            (Err(error), Need::Values) => run.stop(error.to_string()),
            (Err(error), Need::Spare(position, reason)) => {
                let why = error.to_string();
                let why = why.split([';', '\n']).next().unwrap_or_default();
                run.fail(position, format!("{reason}, and no spare can take its place ({why})"), now);
            }
        }
        Ok(())
    }
}

fn action(ended: StackStatus) -> &'static str {
    match ended {
        StackStatus::UpdateComplete | StackStatus::UpdateFailed => "update",
        StackStatus::DeleteComplete | StackStatus::DeleteFailed => "delete",
        _ => "create",
    }
}

async fn own_node(reader: &mut Reader, stack: Uuid, node: Uuid) -> Result<Node, undercroft_conductor::Error> {
    let gone = || undercroft_conductor::Error::NotFound(format!("node {node} has left the stack"));
    reader.node(node).await?.filter(|node| node.stack == Some(stack)).ok_or_else(gone)
}

type Templates = Option<(Blueprint, Sources)>;

/// A deletion needs no templates, so it works whatever has become of them.
async fn load(reader: &mut Reader, lease: Lease) -> Result<Option<(Run, Templates)>, Error> {
    let (operation, stack) = (reader.leased::<Operation>(lease).await?, reader.stack(lease.subject).await?);
    let Some((operation, stack)) = operation.zip(stack) else { return Ok(None) };
    let records = reader.resources(stack.id).await?;
    let mut run = apart(|| Run::new(stack, operation, Records::stored(records)));
    let templates = match reader.definition::<Definition>(lease.subject).await? {
        Some(Definition { sources, parameters, .. }) if run.stack.status != StackStatus::DeleteInProgress => {
            let blueprint = apart(|| Blueprint::new(&sources, parameters, &run.stack));
            blueprint.map_err(|error| run.stop(error.to_string())).ok().map(|blueprint| (blueprint, sources))
        }
        _ => None,
    };
    Ok(Some((run, templates)))
}

async fn gather(reader: &mut Reader, run: &Run) -> Result<Facts, Error> {
    let (stack, now) = (run.stack.id, Timestamp::now());
    let nodes = reader.standings(stack).await?.into_iter().map(|node| (node.id, node)).collect();
    let mut signals = HashMap::<_, Vec<_>>::new();
    for (handle, signal) in reader.signals(stack).await? {
        signals.entry(handle).or_default().push(signal);
    }
    let mut trails = HashMap::new();
    for node in run.overdue_nodes(now) {
        trails.insert(node, Trail::read(reader, node).await?);
    }
    Ok(Facts { now, nodes, signals, trails })
}

/// The ids of the new systems that accept a connection on the probe port.
async fn probe(run: &Run) -> Vec<String> {
    let mut probes = tokio::task::JoinSet::new();
    if let Some(port) = run.operation.probe_port {
        for (server, address) in run.unproven() {
            let connecting =
                tokio::time::timeout(PROBE_TIME, tokio::net::TcpStream::connect((address, port)));
            probes.spawn(async move { matches!(connecting.await, Ok(Ok(_))).then_some(server) });
        }
    }
    probes.join_all().await.into_iter().flatten().collect()
}

pub(crate) async fn save(writer: &mut Writer, run: &mut Run) -> Result<(), Error> {
    let (stack, changes) = (&run.stack, std::mem::take(&mut run.changes));
    // In order: a successor takes over its name's row before the retired version gets one of its own.
    for record in changes.records.iter().map(|position| &run.records.all()[*position]) {
        let Some(version) = record.shown() else { continue };
        if record.status == StackStatus::DeleteComplete {
            writer.delete_resource(stack.id, &version.id).await?;
        } else {
            writer.put_resource(stack.id, &record.key(), &version.id, version.node(), record).await?;
        }
    }
    writer.add_stack_events(stack.id, &changes.events).await?;
    if changes.stack {
        writer.save_stack(stack).await?;
    }
    Ok(())
}

async fn finish(writer: &mut Writer, run: &Run, templates: Templates) -> Result<(), Error> {
    let stack = &run.stack;
    tracing::info!(stack = %stack.name, "{}: {}", stack.status, stack.reason);
    if !stack.status.is_failed() {
        claims::release_networks(writer, &run.records, stack.id).await?;
    }
    if let Some((blueprint, sources)) = templates {
        let definition = apart(|| {
            let definition = blueprint.define(sources, &run.records, false);
            // Storing the definition takes several copies of it.
            drop(blueprint);
            undercroft_memory::release();
            definition
        })?;
        writer.redefine_stack(stack, &definition).await?;
    }
    if stack.status == StackStatus::DeleteComplete {
        writer.empty_stack(stack.id).await?;
    }
    Ok(())
}
