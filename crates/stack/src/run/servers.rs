//! Deploying servers, and rolling through those that take the place of running ones.

use std::collections::HashSet;
use std::net::Ipv4Addr;
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Map;
use undercroft_conductor::{Deployment, ImageSource, Instance, PowerAction, Request};
use undercroft_model::StackStatus::{DeleteComplete, UpdateInProgress};
use undercroft_model::{Action, ProvisionState};
use undercroft_store::NodeStanding;
use uuid::Uuid;

use super::{Facts, Need, Run, Task};
use crate::record::{Record, Records, Step, Trial, Version, Work};
use crate::user_data::user_data;

const MOST_BLAMED_UNPROVEN: usize = 2;

/// What a server may have to wait for.
pub(super) struct Turns {
    limit: usize,
    /// The servers that this operation has made unavailable.
    rolling: usize,
    /// Those that a failed roll left unproven, and that have yet to be taken up again.
    left_down: usize,
    /// What those depend on. It cannot wait for them.
    needed: HashSet<usize>,
    /// The nodes that a version has, which a replacement later in its chain is to take over.
    occupied: HashSet<Uuid>,
}

impl Turns {
    pub(super) fn is_occupied(&self, node: Uuid) -> bool {
        self.occupied.contains(&node)
    }

    fn has_one_for(&self, position: usize) -> bool {
        self.rolling + if self.needed.contains(&position) { 0 } else { self.left_down } < self.limit
    }
}

impl Run {
    pub(super) fn turns(&self) -> Turns {
        let all = self.records.all();
        let is_left_down = |record: &Record| record.is_down() && record.work.is_none();
        let mut needed = HashSet::new();
        for record in all.iter().rev() {
            if is_left_down(record) || needed.contains(&record.position) {
                needed.extend(
                    record.depends_on.iter().filter_map(|name| Some(self.records.named(name)?.position)),
                );
            }
        }
        let present = all.iter().filter(|record| record.status != DeleteComplete);
        Turns {
            limit: self.operation.max_unavailable as usize,
            rolling: all
                .iter()
                .filter(|record| (record.rolls() || record.is_down()) && record.work.is_some())
                .count(),
            left_down: all.iter().filter(|record| is_left_down(record)).count(),
            needed,
            occupied: present.filter_map(|record| Some(record.home()?.node)).collect(),
        }
    }

    pub(super) fn start_server(&mut self, position: usize, turns: &mut Turns, facts: &Facts) {
        let record = self.record(position);
        let Some(Step { action, version, .. }) = &record.next else { return };
        if matches!(action, Action::Change | Action::Resume) {
            let node = version.node().and_then(|node| facts.nodes.get(&node));
            match node.filter(|node| record.fenced && !node.maintenance) {
                Some(node) if node.busy => return,
                Some(node) if record.work.is_none() => {
                    self.ask_power(position, node.id, PowerAction::On);
                    self.edit(position).work = Some(Work::Fencing);
                    return self.set(position, UpdateInProgress, "powering on", facts.now);
                }
                Some(NodeStanding { last_error: Some(why), .. }) => {
                    return self.fail(position, format!("its node may be off: {why}"), facts.now);
                }
                _ => {}
            }
            self.take_up(position, "state changed".into(), facts.now);
            return match self.record(position).trial {
                Some(_) => self.edit(position).work = Some(Work::Deploying),
                None => self.complete(position, "state changed", facts.now),
            };
        }
        let Some(node) = version.node().and_then(|node| facts.nodes.get(&node)) else {
            return self.fail(position, "its node has left the stack", facts.now);
        };
        let needs_turn = record.rolls() && record.work.is_none() && !record.is_down();
        let occupied = *action != Action::Rebuild && turns.is_occupied(node.id);
        if node.busy || occupied || (needs_turn && !turns.has_one_for(position)) {
            return;
        }
        let evicted = *action == Action::Replace && self.operation.replace.as_ref() == Some(&record.name);
        let old = record.home().filter(|_| evicted || record.hands_over_addresses());
        let old = old.and_then(|home| Some((home.node_name.clone(), facts.nodes.get(&home.node)?)));
        if old.as_ref().is_some_and(|(_, old)| old.busy) {
            return;
        }
        turns.rolling += usize::from(needs_turn);
        let mut unfenced = None;
        match old {
            Some((name, old)) if record.work.is_none() => {
                self.ask_power(position, old.id, PowerAction::Off);
                let record = self.edit(position);
                (record.work, record.fenced) = (Some(Work::Fencing), true);
                return self.set(position, UpdateInProgress, format!("powering off {name}"), facts.now);
            }
            // Dead hardware cannot confirm that it is off, and the operator has said that it is dead.
            Some((name, NodeStanding { last_error: Some(why), maintenance: false, .. })) => {
                return self.fail(position, format!("node {name} still has its addresses: {why}"), facts.now);
            }
            Some((name, NodeStanding { last_error: Some(_), .. })) => {
                unfenced = Some(name);
            }
            _ => {}
        }
        let written = node.state.holds_system() || node.state == ProvisionState::Error || version.grant.ran;
        let again = *action == Action::Rebuild && written && node.state != ProvisionState::Available;
        let Some(deployment) = self.deployment(record, version).map(Box::new) else { return };
        let request = if again { Request::Rebuild(deployment) } else { Request::Deploy(deployment) };
        self.changes.tasks.push((position, Task::Deploy(node.id, request)));
        if let Some(name) = unfenced {
            let caveat = format!(
                "node {name} could not be powered off and may still be running, with the server's addresses; cut its power"
            );
            self.set(position, UpdateInProgress, &caveat, facts.now);
            self.operation.tally.caveat = Some(caveat);
        }
    }

    fn ask_power(&mut self, position: usize, node: Uuid, action: PowerAction) {
        self.changes.tasks.push((position, Task::Ask(node, vec![Request::Power(action)])));
    }

    fn deployment(&self, record: &Record, version: &Version) -> Option<Deployment> {
        let server = version.server()?;
        let keys =
            Map::from_iter(server.key.iter().map(|key| (key.name.clone(), key.public_key.clone().into())));
        let instance = Instance {
            id: version.id.parse().ok()?,
            name: version.name().to_owned(),
            meta_data: Map::from_iter([
                ("public_keys".into(), keys.into()),
                ("meta".into(), server.meta.clone().into()),
            ]),
            user_data: user_data(version, server, &self.operation.node_url),
            attachments: version.links().iter().map(|link| link.attachment.clone()).collect(),
            ..Instance::default()
        };
        Some(Deployment { instance, ..self.writing(record, version)? })
    }

    /// All of a deployment but what goes on the config drive.
    pub(super) fn writing(&self, record: &Record, version: &Version) -> Option<Deployment> {
        let server = version.server()?;
        Some(Deployment {
            volumes: server.volumes.clone(),
            // A node that has served the flavor is not asked again.
            least_bytes: if record.action() == Action::Rebuild {
                0
            } else {
                server.demand(&[]).least_bytes()
            },
            preserve_ephemeral: record.preserves_ephemeral(),
            kexec: server.flavor.kexec,
            written_early: record.written_early,
            ..Deployment::of(ImageSource::Imported(server.image.digest), server.image.name.clone())
        })
    }

    /// The conductor has accepted the server's deploy. Returns the server's id.
    pub(crate) fn deploying(&mut self, position: usize, now: Timestamp) -> Option<String> {
        let record = self.record(position);
        let version = record.draft()?;
        let (id, image, home) =
            (version.id.clone(), &version.server()?.image.name, version.grant.home.as_ref()?);
        let doing = if record.action() == Action::Rebuild { "rebuilding with" } else { "deploying" };
        let reason = format!("{doing} {image} on {} at {}", home.node_name, home.address);
        let trial = Trial { rolling: record.rolls(), ..record.trial.unwrap_or_default() };
        let running = record.action() == Action::Rebuild && record.trial.is_none();
        let previous = record.current.clone().filter(|_| running);
        self.take_up(position, reason, now);
        let record = self.edit(position);
        record.previous = previous;
        (record.work, record.trial) = (Some(Work::Deploying), Some(trial));
        Some(id)
    }

    /// The server's old system is whole, so its rebuild is again only planned.
    pub(crate) fn reinstated(&mut self, position: usize, previous: Arc<Version>) {
        let record = self.edit(position);
        record.next = record.take_current().map(|version| Step::new(Action::Rebuild, version));
        (record.current, record.trial, record.fenced) = (Some(previous), None, true);
    }

    /// A server is up once it is written and powered on: its configuration may depend on it.
    pub(super) fn check_deploy(&mut self, position: usize, facts: &Facts) -> Option<Need> {
        let record = self.record(position);
        let (home, trial) = (record.home()?.clone(), record.trial.unwrap_or_default());
        let Some(node) = facts.nodes.get(&home.node) else {
            self.fail(position, format!("node {} has left the stack", home.node_name), facts.now);
            return None;
        };
        if node.state.holds_system() {
            self.operation.tally.deployed = true;
            self.edit(position).previous = None;
            self.edit(position).current_mut()?.grant.ran = true;
            if trial.rolling && node.state.is_rescue() {
                // The roll must not take another server down while this one is.
                let reason = format!(
                    "node {} is in state {}; unrescue it, and update again",
                    home.node_name, node.state
                );
                self.fail(position, reason, facts.now);
            } else if trial.rolling
                && (self.operation.probe_port.is_some() || self.voices.can_show_life(position))
            {
                self.await_life(position, facts.now);
                let reason = format!("waiting for the new system on {} to show life", home.node_name);
                self.set(position, self.record(position).status, reason, facts.now);
            } else {
                self.complete(position, "state changed", facts.now);
            }
        } else if node.state.is_resting() {
            let why = node.last_error.as_deref().unwrap_or("the deploy failed");
            let reason = format!("node {}: {why}", home.node_name);
            let own_fault = node.fault.is_some() && !record.current.as_deref()?.grant.ran;
            if own_fault && self.suspects_site(facts) {
                if !facts.nodes.values().any(|node| node.busy) {
                    let doubt = "no node has deployed, so check the site before the nodes";
                    self.fail(position, format!("{reason}; {doubt}"), facts.now);
                }
            } else if own_fault {
                self.operation.tally.blamed += 1;
                let entry = format!("its first deploy for stack {} failed: {why}", self.stack.name);
                self.changes.tasks.push((position, Task::Quarantine(home.node, entry)));
                let reason = format!("{reason}; it is now in maintenance");
                if !trial.spared && self.failure.is_none() {
                    return Some(Need::Spare(position, reason));
                }
                self.fail(position, reason, facts.now);
            } else {
                if let Some(previous) = self.edit(position).previous.take() {
                    self.changes.tasks.push((position, Task::Reinstate(home.node, previous)));
                }
                self.fail(position, reason, facts.now);
            }
        }
        None
    }

    /// A broken network or ramdisk looks like each node's own fault, and would put the pool in maintenance.
    /// So while several have failed and none has succeeded, no more are blamed.
    fn suspects_site(&self, facts: &Facts) -> bool {
        let failed = facts.nodes.values().filter(|node| node.fault.is_some() && !node.maintenance);
        !self.operation.tally.deployed && self.operation.tally.blamed + failed.count() > MOST_BLAMED_UNPROVEN
    }

    /// The records as they would be if the server at `position` had yet to be placed.
    pub(crate) fn without_node(&self, position: usize) -> Records {
        let mut records = self.records.clone();
        let record = &mut records.all_mut()[position];
        record.next = record.take_current().map(|mut version| {
            version.grant.home = None;
            Step::new(Action::Create, version)
        });
        (record.work, record.trial) =
            (None, Some(Trial { spared: true, ..record.trial.unwrap_or_default() }));
        records
    }

    pub(crate) fn spared(&mut self, position: usize, reason: &str, now: Timestamp) {
        self.set(
            position,
            self.record(position).status,
            format!("{reason}, and a spare takes its place"),
            now,
        );
    }

    pub(super) fn await_life(&mut self, position: usize, now: Timestamp) {
        let deadline = now.checked_add(self.operation.life_timeout).unwrap_or(Timestamp::MAX);
        self.edit(position).work = Some(Work::Proving { deadline });
    }

    pub(super) fn check_life(&mut self, position: usize, deadline: Timestamp, facts: &Facts) {
        let record = self.record(position);
        let Some((current, home)) = record.current.as_deref().zip(record.home()) else { return };
        if facts.signals.contains_key(&current.id) {
            self.complete(position, "the new system has shown life", facts.now);
        } else if deadline <= facts.now {
            let probe = self.operation.probe_port.map(|port| format!(", and no answer on port {port}"));
            let reason = format!(
                "the new system on node {} showed no life within {} s: no metadata poll, no signal{}{}",
                home.node_name,
                self.operation.life_timeout.as_secs(),
                probe.unwrap_or_default(),
                self.explain_silence(&[position], facts)
            );
            self.fail(position, reason, facts.now);
        }
    }

    /// The id and the address of each server that has yet to show life.
    pub(crate) fn unproven(&self) -> impl Iterator<Item = (String, Ipv4Addr)> {
        let proving =
            self.records.all().iter().filter(|record| matches!(record.work, Some(Work::Proving { .. })));
        proving.filter_map(|record| Some((record.current.as_deref()?.id.clone(), record.home()?.address)))
    }
}
