//! A summary of every node, in memory, that says what has changed since a reader last looked.

use std::borrow::Cow;
use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;
use serde::Serialize;
use undercroft_model::{MacAddr, Node, ProvisionState};
use undercroft_store::NodeObserver;
use uuid::Uuid;

use crate::Activity;

#[derive(Clone, Debug, PartialEq, Serialize)]
struct Summary {
    uuid: Uuid,
    name: String,
    state: ProvisionState,
    since: Timestamp,
    power: Option<String>,
    /// Whether its state or its power is changing.
    working: bool,
    stage: Option<Cow<'static, str>>,
    percent: Option<u8>,
    error: Option<String>,
    maintenance: bool,
    protected: bool,
    stack: Option<Uuid>,
    rack: Option<String>,
    address: Option<Ipv4Addr>,
    macs: Vec<MacAddr>,
    bmc: Option<String>,
    cpus: Option<u64>,
    memory_mb: Option<u64>,
    local_gb: Option<u64>,
    description: Option<String>,
}

impl Summary {
    fn of(node: &Node) -> Self {
        let properties = &node.settings.properties;
        Self {
            uuid: node.id,
            name: node.label(),
            state: node.state,
            since: node.provision_updated_at.unwrap_or(node.created_at),
            power: node.power.map(|power| power.to_string()),
            working: !node.state.is_resting() || node.target_power.is_some(),
            stage: None,
            percent: None,
            error: node.last_error.clone(),
            maintenance: node.maintenance,
            protected: node.protected,
            stack: node.stack,
            rack: properties.rack.clone(),
            address: node.address,
            macs: node.ports.iter().map(|port| port.mac).collect(),
            bmc: node.settings.bmc().ok().flatten().map(|access| access.url.to_string()),
            cpus: properties.cpus,
            memory_mb: properties.memory_mb,
            local_gb: properties.local_gb,
            description: node.settings.description.clone(),
        }
    }
}

/// The nodes that have changed since a cursor was given out.
#[derive(Serialize)]
pub struct FleetChanges {
    cursor: String,
    /// Whether `nodes` is the whole fleet, and so replaces what the reader has.
    complete: bool,
    nodes: Vec<Arc<Summary>>,
}

#[derive(Default)]
pub(crate) struct Fleet(Mutex<Ledger>);

struct Ledger {
    /// Renewed by a restart or a deletion. That voids every cursor, so deleted nodes need not be remembered.
    epoch: Uuid,
    version: u64,
    /// Each with the version at which it last changed.
    nodes: HashMap<Uuid, (u64, Arc<Summary>)>,
}

impl Default for Ledger {
    fn default() -> Self {
        Self { epoch: Uuid::new_v4(), version: 0, nodes: HashMap::new() }
    }
}

impl Ledger {
    fn version_of(&self, cursor: &str) -> Option<u64> {
        let (epoch, version) = cursor.split_once('.')?;
        version.parse().ok().filter(|_| epoch.parse() == Ok(self.epoch))
    }

    /// Progress changes far more often than anyone looks, so it is taken up only when they do.
    fn note_progress(&mut self, activity: impl Fn(Uuid) -> Option<Activity>) {
        for (version, node) in self.nodes.values_mut().filter(|(_, node)| node.working) {
            let now = activity(node.uuid).map_or((None, None), |now| (Some(now.stage), now.percent));
            if node.stage != now.0 || node.percent != now.1 {
                let node = Arc::make_mut(node);
                (node.stage, node.percent) = now;
                self.version += 1;
                *version = self.version;
            }
        }
    }
}

impl Fleet {
    pub(crate) fn since(&self, cursor: &str, activity: impl Fn(Uuid) -> Option<Activity>) -> FleetChanges {
        let mut ledger = self.0.lock();
        ledger.note_progress(activity);
        let seen = ledger.version_of(cursor);
        let unseen = ledger.nodes.values().filter(|(version, _)| Some(*version) > seen);
        FleetChanges {
            cursor: format!("{}.{}", ledger.epoch, ledger.version),
            complete: seen.is_none(),
            nodes: unseen.map(|(_, node)| node.clone()).collect(),
        }
    }
}

impl NodeObserver for Fleet {
    fn changed(&self, id: Uuid, node: Option<&Node>) {
        let summary = node.map(Summary::of);
        let Ledger { epoch, version, nodes } = &mut *self.0.lock();
        match summary {
            Some(summary) if nodes.get(&id).is_some_and(|(_, known)| **known == summary) => {}
            Some(summary) => {
                *version += 1;
                nodes.insert(id, (*version, Arc::new(summary)));
            }
            None => {
                *epoch = Uuid::new_v4();
                nodes.remove(&id);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use undercroft_model::NodeSettings;

    use super::*;

    fn fleet_of_two() -> (Fleet, Node) {
        let node = || Node::new(Uuid::new_v4(), NodeSettings::default(), Timestamp::UNIX_EPOCH);
        let (fleet, first, second) = (Fleet::default(), node(), node());
        fleet.changed(first.id, Some(&first));
        fleet.changed(second.id, Some(&second));
        (fleet, first)
    }

    #[test]
    fn a_reader_gets_everything_once_and_then_only_what_changes() {
        let (fleet, node) = fleet_of_two();
        let all = fleet.since("", |_| None);
        assert_eq!((all.complete, all.nodes.len()), (true, 2));

        fleet.changed(node.id, Some(&node));
        let idle = fleet.since(&all.cursor, |_| None);
        assert_eq!((idle.complete, idle.nodes.len()), (false, 0));

        fleet.changed(node.id, Some(&Node { state: ProvisionState::Deploying, ..node }));
        let writing = |percent| move |_| Some(Activity { stage: "writing".into(), percent: Some(percent) });
        let mut cursor = idle.cursor;
        for (percent, expected) in [(10, vec![Some(10)]), (10, vec![]), (60, vec![Some(60)])] {
            let changes = fleet.since(&cursor, writing(percent));
            assert_eq!(Vec::from_iter(changes.nodes.iter().map(|node| node.percent)), expected);
            cursor = changes.cursor;
        }
    }

    #[test]
    fn a_cursor_from_before_a_deletion_or_from_another_server_starts_over() {
        let (fleet, node) = fleet_of_two();
        let before = fleet.since("", |_| None).cursor;
        fleet.changed(node.id, None);
        for cursor in [before, Fleet::default().since("", |_| None).cursor, "1.x".into()] {
            let changes = fleet.since(&cursor, |_| None);
            assert_eq!((changes.complete, changes.nodes.len()), (true, 1), "{cursor}");
        }
    }
}
