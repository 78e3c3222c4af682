//! The conductor's shared parts and its background work.

use std::collections::HashMap;
use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;
use undercroft_model::{Event, EventKind, EventSink, Node, ProvisionState, Severity};
use undercroft_netboot::Hosts;
use undercroft_store::{Recorder, Store, Work, Writer};
use uuid::Uuid;

use crate::activity::Tracker;
use crate::roster::Roster;
use crate::{Activity, Error};

#[derive(Clone, Debug)]
pub struct Settings {
    /// Where the kernel and the ramdisk are; `None` when this server has no provisioning interface.
    pub boot_dir: Option<PathBuf>,
    /// From power-on to the agent's first call.
    pub boot_timeout: Duration,
    pub boot_attempts: u32,
    /// From the agent's first call to the end of its work.
    pub agent_timeout: Duration,
    pub bmc_timeout: Duration,
    pub power_timeout: Duration,
    /// Zero turns the power sync off.
    pub power_sync_interval: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            boot_dir: None,
            // A large server's POST can take 15 minutes.
            boot_timeout: Duration::from_secs(20 * 60),
            boot_attempts: 2,
            agent_timeout: Duration::from_secs(60 * 60),
            bmc_timeout: Duration::from_secs(10),
            power_timeout: Duration::from_secs(120),
            power_sync_interval: Duration::from_secs(60),
        }
    }
}

pub struct Conductor {
    pub(crate) store: Store,
    pub(crate) settings: Settings,
    pub(crate) tracker: Arc<Tracker>,
    roster: Arc<Roster>,
    bmc_turns: Mutex<HashMap<Uuid, Weak<tokio::sync::Mutex<()>>>>,
}

impl Conductor {
    pub async fn new(store: Store, settings: Settings) -> Result<Arc<Self>, Error> {
        let roster = Arc::<Roster>::default();
        store.observe(roster.clone()).await?;
        let tracker = Arc::new(Tracker::new(Recorder::start(store.clone())));
        Ok(Arc::new(Self { store, settings, tracker, roster, bmc_turns: Mutex::default() }))
    }

    /// Carries out node operations and syncs power until dropped. What is cut short is taken up at the
    /// next start.
    pub async fn run(self: Arc<Self>, server: Uuid) {
        let dispatch = self.store.dispatch(Work::Node, server, |lease| self.clone().work(lease));
        tokio::join!(dispatch, self.sync_power());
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

    /// Why this server cannot boot the agent, if it cannot.
    pub fn check_netboot(&self) -> Result<(), Error> {
        let why = match self.settings.boot_dir.as_deref().map(undercroft_netboot::missing_boot_files) {
            Some(missing) if missing.is_empty() => return Ok(()),
            Some(missing) => format!("it lacks {}; run `undercroft ramdisk build`", missing.join(", ")),
            None => "its configuration names no provisioning interface; add a [ctlplane] section".into(),
        };
        Err(Error::Refused(format!("this server cannot deploy or clean nodes: {why}")))
    }

    /// Adds a line to the node's timeline.
    pub fn note(&self, node: Uuid, kind: EventKind, severity: Severity, message: impl Into<String>) {
        self.tracker.record(Event::now(Some(node), kind, message).with_severity(severity));
    }

    /// Saves the node, and records its move if it has left the state `before`.
    pub(crate) async fn save(
        &self,
        writer: &mut Writer,
        node: &mut Node,
        before: ProvisionState,
    ) -> Result<(), Error> {
        if node.state != before {
            node.provision_updated_at = Some(Timestamp::now());
            let (severity, message) = match &node.last_error {
                Some(error) => (Severity::Error, format!("{before} → {}: {error}", node.state)),
                None => (Severity::Info, format!("{before} → {}", node.state)),
            };
            tracing::info!(node = %node.label(), "{}", message.replace(char::is_control, " "));
            self.note(node.id, EventKind::State, severity, message);
        }
        Ok(writer.save_node(node).await?)
    }

    /// Keeps the power sync and a worker from talking to one BMC at once, or recording states out of order.
    pub(crate) async fn bmc_turn(&self, node: Uuid) -> OwnedMutexGuard<()> {
        let turn = {
            let mut turns = self.bmc_turns.lock();
            let turn = turns.get(&node).and_then(Weak::upgrade).unwrap_or_default();
            turns.insert(node, Arc::downgrade(&turn));
            turn
        };
        turn.lock_owned().await
    }

    pub(crate) fn bmc_options(&self) -> undercroft_bmc::Options {
        undercroft_bmc::Options {
            timeout: self.settings.bmc_timeout,
            power_timeout: self.settings.power_timeout,
        }
    }
}
