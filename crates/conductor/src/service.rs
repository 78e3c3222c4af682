//! The conductor's shared parts and its background work.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::{Arc, Weak};

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::{OwnedMutexGuard, Semaphore, mpsc};
use tokio::time::Instant;
use undercroft_model::{Digest, Event, EventKind, EventSink, NextBoot, Node, ProvisionState, Severity};
use undercroft_netboot::Hosts;
use undercroft_store::{NodeObserver, Recorder, Store, Work, Writer};
use uuid::Uuid;

use crate::activity::Tracker;
use crate::admission::admit_boot;
use crate::bmc::{Lines, Queues, Tapes};
use crate::fleet::{Fleet, FleetChanges};
use crate::roster::{Roster, Sighting};
use crate::{Activity, Error, Settings};

pub struct Conductor {
    pub(crate) store: Store,
    pub(crate) settings: Settings,
    pub(crate) tracker: Arc<Tracker>,
    pub(crate) roster: Arc<Roster>,
    fleet: Arc<Fleet>,
    pub(crate) sightings: tokio::sync::Mutex<mpsc::Receiver<Sighting>>,
    pub(crate) queues: Queues,
    pub(crate) lines: Lines,
    pub(crate) tapes: Tapes,
    pub(crate) next_power_on: tokio::sync::Mutex<Instant>,
    pub(crate) boots: Semaphore,
    node_turns: Mutex<HashMap<Uuid, Weak<tokio::sync::Mutex<()>>>>,
}

/// What is kept of the nodes in memory.
struct Copies(Arc<Roster>, Arc<Fleet>);

impl NodeObserver for Copies {
    fn changed(&self, id: Uuid, node: Option<&Node>) {
        self.0.changed(id, node);
        self.1.changed(id, node);
    }
}

impl Conductor {
    pub async fn new(store: Store, settings: Settings) -> Result<Arc<Self>, Error> {
        let (roster, sightings) = Roster::new(&settings, store.teller());
        let (roster, sightings, queues) = (Arc::new(roster), sightings.into(), Queues::new(&settings));
        let fleet = Arc::<Fleet>::default();
        store.observe(Arc::new(Copies(roster.clone(), fleet.clone()))).await?;
        let tracker = Arc::new(Tracker::new(Recorder::start(store.clone()), store.teller()));
        let (lines, tapes, node_turns) = Default::default();
        Ok(Arc::new(Self {
            store,
            boots: Semaphore::new(settings.boots_at_once),
            settings,
            tracker,
            roster,
            fleet,
            sightings,
            queues,
            lines,
            tapes,
            next_power_on: Instant::now().into(),
            node_turns,
        }))
    }

    /// Carries out node operations and syncs power until dropped, once the store has joined its site. What is
    /// cut short is taken up by another server, or at the next start.
    pub async fn run(self: Arc<Self>) {
        let dispatch = self.store.dispatch(Work::Node, |lease, term| self.clone().work(lease, term));
        tokio::join!(dispatch, self.sync_power(), self.follow_sightings(), self.follow_hints());
    }

    pub fn hosts(&self) -> Arc<dyn Hosts> {
        self.roster.clone()
    }

    /// The node that has this address reserved.
    pub fn node_at(&self, address: IpAddr) -> Option<Uuid> {
        let IpAddr::V4(address) = address else { return None };
        self.roster.by_address(address).map(|host| host.node)
    }

    pub fn events(&self) -> Arc<dyn EventSink> {
        self.tracker.clone()
    }

    /// Returns once the events recorded so far can be read from the store.
    pub async fn flush_events(&self) {
        self.tracker.recorder.flush().await;
    }

    pub fn activity(&self, node: Uuid) -> Option<Activity> {
        self.tracker.get(node)
    }

    /// With any text but a cursor from an earlier answer, the answer is the whole fleet.
    pub fn fleet(&self, cursor: &str) -> FleetChanges {
        self.fleet.since(cursor, |node| self.activity(node))
    }

    /// Why this server cannot boot the agent, if it cannot.
    pub fn check_netboot(&self) -> Result<(), Error> {
        let setup = self.settings.setup().map_err(String::from);
        let checked = setup.and_then(|setup| setup.check(setup.usual_interface(), false, NextBoot::Agent));
        checked.map_err(|why| Error::Refused(format!("this server cannot deploy or clean nodes: {why}")))
    }

    /// Why the node could not be booted that way, as it and this server stand.
    pub fn check_boot(&self, node: &Node, boot: NextBoot) -> Result<(), Error> {
        admit_boot(node, false, boot, &self.settings)
    }

    /// Adds a line to the node's timeline.
    pub fn note(&self, node: Uuid, kind: EventKind, severity: Severity, message: impl Into<String>) {
        self.tracker.record(Event::now(Some(node), kind, message).with_severity(severity));
    }

    /// Adds a metadata poll to the timeline, unless its `answer` is as before: systems poll for ever.
    pub fn note_poll(&self, node: Uuid, answer: Digest, severity: Severity, message: String) {
        if self.tracker.answered(node, answer) {
            self.note(node, EventKind::Metadata, severity, message);
        }
    }

    /// Saves the node, and records its move if it has left the state `before`.
    pub(crate) async fn save(
        &self,
        writer: &mut Writer,
        node: &mut Node,
        before: ProvisionState,
    ) -> Result<(), Error> {
        self.record_move(node, before);
        Ok(writer.save_node(node).await?)
    }

    pub(crate) fn record_move(&self, node: &mut Node, before: ProvisionState) {
        if node.state != before {
            node.provision_updated_at = Some(Timestamp::now());
            let message = format!("{before} → {}", node.state);
            let error = node.last_error.iter().map(|error| format!(": {error}"));
            tracing::info!(node = %node.label(), "{message}{}", error.collect::<String>());
            self.note(node.id, EventKind::State, Severity::Info, message);
        }
    }

    /// Keeps the power sync and a worker from recording a node's power states out of order. Under an id of
    /// its own, it also keeps an image from being downloaded twice.
    pub(crate) async fn node_turn(&self, node: Uuid) -> OwnedMutexGuard<()> {
        let turn = {
            let mut turns = self.node_turns.lock();
            let turn = turns.get(&node).and_then(Weak::upgrade).unwrap_or_default();
            turns.insert(node, Arc::downgrade(&turn));
            turn
        };
        turn.lock_owned().await
    }
}
