//! Wait conditions, and which servers can be heard from.

use std::collections::{BTreeSet, HashMap, HashSet};

use jiff::{SignedDuration, Timestamp};

use serde_json::json;
use undercroft_conductor::Duties;
use undercroft_memory::has_room;
use uuid::Uuid;

use super::{Facts, Run};
use crate::record::{Records, Work};
use crate::signal::verdict;
use crate::types::Spec;

#[derive(Default)]
pub(crate) struct Voices {
    /// By a handle's id, the positions of the servers that are given it.
    receivers: HashMap<String, Vec<usize>>,
    /// The servers that are told to poll or given a handle.
    vocal: HashSet<usize>,
    polling: HashSet<usize>,
}

impl Voices {
    /// A server receives the handles that reach it through configurations and nested stacks, and those that
    /// reach the resource whose Metadata it polls. One group can give each of its handles to each member of
    /// another, so a plan tries this within the limits first.
    pub(crate) fn of(records: &Records) -> Self {
        let mut reaching = HashMap::<usize, BTreeSet<&str>>::new();
        for (position, version) in records.targets().take_while(|_| has_room(0)) {
            let needed = records.all()[position].depends_on.iter().filter_map(|name| records.named(name));
            let carriers = needed.filter(|needed| {
                needed.target().is_some_and(|target| !target.kind.is_server() && !target.kind.is_condition())
            });
            let handles = carriers.filter_map(|carrier| reaching.get(&carrier.position)).flatten().copied();
            let handles =
                BTreeSet::from_iter(handles.chain(version.kind.is_handle().then_some(version.id.as_str())));
            reaching.insert(position, handles);
        }
        let mut voices = Self::default();
        let servers = records.targets().filter(|(_, version)| version.kind.is_server());
        for (position, server) in servers.take_while(|_| has_room(0)) {
            let metadata = server.metadata.unpack();
            let path = metadata.pointer("/os-collect-config/cfn/path").and_then(|path| path.as_str());
            let name = path.and_then(|path| path.split('.').next());
            let polled =
                name.and_then(|name| records.named(&format!("{}{name}", records.all()[position].prefix())));
            let sources = polled.map(|polled| polled.position).into_iter().chain([position]);
            let handles = BTreeSet::from_iter(sources.filter_map(|source| reaching.get(&source)).flatten());
            // What is not known yet gets the benefit of the doubt, which is to be waited for.
            let told = |handle: &&&str| {
                let user_data = server.server().and_then(|server| server.user_data.as_deref());
                user_data.is_some_and(|text| text.contains(**handle))
                    || json!([server.metadata, server.properties]).to_string().contains(**handle)
            };
            if path.is_some() || handles.iter().any(told) || !server.unknown.is_empty() {
                voices.vocal.insert(position);
            }
            voices.polling.extend(path.map(|_| position));
            for handle in handles {
                voices.receivers.entry((*handle).to_owned()).or_default().push(position);
            }
        }
        voices
    }

    pub(crate) fn can_show_life(&self, position: usize) -> bool {
        self.vocal.contains(&position)
    }

    pub(crate) fn duties(&self, records: &Records, server: usize) -> Duties {
        let mut unmet =
            records.all().iter().filter(|record| record.work.is_some() || record.status.is_failed());
        let signals =
            unmet.any(|record| match record.current.as_deref().and_then(|current| current.spec.as_ref()) {
                Some(Spec::WaitCondition { handle, .. }) => self.receivers(handle).contains(&server),
                _ => false,
            });
        Duties { polls: self.polling.contains(&server), signals, overdue: false }
    }

    fn receivers(&self, handle: &str) -> &[usize] {
        self.receivers.get(handle).map_or(&[], Vec::as_slice)
    }
}

impl Run {
    fn condition(&self, position: usize) -> Option<(&str, u32, u32)> {
        match &self.record(position).current.as_deref()?.spec {
            Some(Spec::WaitCondition { handle, count, timeout }) => Some((handle, *count, *timeout)),
            _ => None,
        }
    }

    /// The nodes whose silence is about to fail a wait condition or a roll.
    pub(crate) fn overdue_nodes(&self, now: Timestamp) -> BTreeSet<Uuid> {
        let servers = self.records.all().iter().flat_map(|record| match record.work {
            Some(Work::Waiting { deadline: Some(deadline) }) if deadline <= now => {
                self.condition(record.position).map_or(&[][..], |(handle, ..)| self.voices.receivers(handle))
            }
            Some(Work::Proving { deadline }) if deadline <= now => std::slice::from_ref(&record.position),
            _ => &[],
        });
        servers.filter_map(|server| Some(self.record(*server).home()?.node)).collect()
    }

    /// What `node why` says of the first of these servers that has not done its part, to follow a reason.
    pub(super) fn explain_silence(&self, servers: &[usize], facts: &Facts) -> String {
        let stalled = servers.iter().find_map(|server| {
            let home = self.record(*server).home()?;
            let stall =
                facts.trails.get(&home.node)?.system_stall(self.voices.duties(&self.records, *server))?;
            Some(format!("; node {}: {stall}", home.node_name))
        });
        stalled.unwrap_or_default()
    }

    pub(super) fn check_condition(&mut self, position: usize, deadline: Option<Timestamp>, facts: &Facts) {
        let Some((handle, count, timeout)) = self.condition(position) else { return };
        let signals = facts.signals.get(handle).map_or(&[][..], Vec::as_slice);
        let from = || {
            let servers = self.voices.receivers(handle).iter().take(5).map(|server| self.record(*server));
            let servers = servers
                .filter_map(|server| Some(format!("{} on node {}", server.name, server.home()?.node_name)));
            let servers = Vec::from_iter(servers).join(", ");
            if servers.is_empty() { servers } else { format!(" from {servers}") }
        };
        match verdict(signals, count) {
            Some(Ok(data)) => {
                if let Some(current) = self.edit(position).current_mut() {
                    current.grant.data = Some(data);
                }
                self.stale = true;
                self.complete(position, "state changed", facts.now);
            }
            Some(Err(reason)) => {
                self.fail(position, format!("FAILURE signal{}: {reason}", from()), facts.now)
            }
            None if deadline.is_some_and(|deadline| deadline <= facts.now) => {
                let reason = format!(
                    "timed out after {timeout} s, with {} of {count} signals{}{}",
                    signals.len(),
                    from(),
                    self.explain_silence(self.voices.receivers(handle), facts)
                );
                self.fail(position, reason, facts.now);
            }
            None => {}
        }
    }

    /// A condition's time runs once the servers that are to signal it are up. If nothing else can happen, those
    /// servers are waiting for conditions themselves, and the time runs anyway. `idle` is whether no node is
    /// at work.
    pub(super) fn start_clocks(&mut self, idle: bool, now: Timestamp) {
        let unstarted =
            self.positions(|record| matches!(record.work, Some(Work::Waiting { deadline: None })));
        let are_up = |position: &usize| {
            let receivers =
                self.condition(*position).map_or(&[][..], |(handle, ..)| self.voices.receivers(handle));
            receivers.iter().all(|server| self.record(*server).is_up())
        };
        let due = Vec::from_iter(unstarted.iter().copied().filter(are_up));
        let working = self.records.all().iter().filter(|record| record.work.is_some()).count();
        for position in if idle && due.is_empty() && working == unstarted.len() { unstarted } else { due } {
            self.start_clock(position, now);
        }
    }

    fn start_clock(&mut self, position: usize, now: Timestamp) {
        let timeout = self.condition(position).map_or(0, |(.., timeout)| timeout);
        let deadline = now.checked_add(SignedDuration::from_secs(timeout.into())).ok();
        self.edit(position).work = Some(Work::Waiting { deadline });
    }

    /// For after an outage, during which no system could fetch its metadata or be heard.
    pub(crate) fn restart_clocks(&mut self, now: Timestamp) {
        for position in self.positions(|record| record.work.is_some()) {
            match self.record(position).work {
                Some(Work::Waiting { deadline: Some(_) }) => self.start_clock(position, now),
                Some(Work::Proving { .. }) => self.await_life(position, now),
                _ => {}
            }
        }
    }
}
