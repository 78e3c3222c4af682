//! Reads the power state of this server's share of the idle nodes now and then. It records, and never enforces.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::JoinSet;
use undercroft_model::{DriverInfo, Event, EventKind, EventSink, Node, PowerState, ProvisionState, Severity};
use undercroft_store::Term;
use uuid::Uuid;

use super::Trouble;
use crate::agent::standby;
use crate::{Conductor, Error};

const AT_ONCE: usize = 128;
/// A reading that takes longer no longer counts among those at once, so dead BMCs hold up no others.
const PROMPT: Duration = Duration::from_millis(250);

#[derive(Default)]
struct Notes {
    reading: HashSet<Uuid>,
    /// The settings that each BMC has refused. Trying a wrong password every round would lock the account.
    refused: HashMap<Uuid, DriverInfo>,
}

fn is_due(node: &Node) -> bool {
    !node.busy && !node.maintenance && node.state != ProvisionState::Enroll
}

impl Conductor {
    pub(crate) async fn sync_power(self: &Arc<Self>) {
        let (notes, permits) = (Arc::<Mutex<Notes>>::default(), Arc::new(Semaphore::new(AT_ONCE)));
        let mut readings = JoinSet::new();
        while !self.settings.power_sync_interval.is_zero() {
            tokio::time::sleep(self.settings.power_sync_interval).await;
            while readings.try_join_next().is_some() {}
            let due = self.due_nodes().await;
            let due =
                due.inspect_err(|error| tracing::error!(%error, "the power sync could not list the nodes"));
            for node in due.unwrap_or_default() {
                if notes.lock().reading.insert(node)
                    && let Ok(permit) = permits.clone().acquire_owned().await
                {
                    readings.spawn(self.clone().sync_task(node, notes.clone(), permit));
                }
            }
        }
    }

    /// Those whose BMCs answered last time come first.
    async fn due_nodes(&self) -> Result<Vec<Uuid>, Error> {
        let mut reader = self.store.read().await?;
        let servers = reader.site_servers().await?;
        let brief = |node: Node| {
            (is_due(&node) && self.store.is_this(servers.for_node(&node))).then_some((node.id, node.power))
        };
        let mut nodes = reader.nodes_in_brief(brief).await?;
        nodes.sort_by_key(|(_, power)| power.is_none());
        Ok(nodes.into_iter().map(|(id, _)| id).collect())
    }

    async fn sync_task(self: Arc<Self>, node: Uuid, notes: Arc<Mutex<Notes>>, permit: OwnedSemaphorePermit) {
        let mut sync = std::pin::pin!(self.sync_node(node, &notes));
        let early = tokio::time::timeout(PROMPT, &mut sync).await;
        drop(permit);
        let result = match early {
            Ok(result) => result,
            Err(_) => sync.await,
        };
        if let Err(error) = result {
            tracing::error!(%node, %error, "a power state could not be recorded");
        }
        notes.lock().reading.remove(&node);
    }

    async fn sync_node(&self, id: Uuid, notes: &Mutex<Notes>) -> Result<(), Error> {
        let _turn = self.node_turn(id).await;
        let Some(node) = self.store.read().await?.node(id).await?.filter(is_due) else { return Ok(()) };
        let info = &node.settings.driver_info;
        // A known state means that some other operation has logged in since.
        let refused = node.power.is_none() && notes.lock().refused.get(&id) == Some(info);
        if refused || !self.serves(&node) || !matches!(node.settings.bmc(), Ok(Some(_))) {
            return Ok(());
        }
        let term = self.store.term();
        let reading = self.read_power(&term, &node).await;
        if !term.holds() {
            return Ok(());
        }
        let refused = reading.as_ref().is_err_and(|error| !error.is_transient());
        if refused {
            notes.lock().refused.insert(id, info.clone());
        } else {
            notes.lock().refused.remove(&id);
        }
        let power = reading.as_ref().ok().copied();
        if standby::is_overdue(&node) && power == Some(PowerState::Off) {
            return self.expire(id).await;
        }
        if power == node.power && !refused {
            return Ok(());
        }
        let cause = reading.as_ref().err().and_then(Trouble::cause);
        let message = match reading {
            Ok(power) => format!("power was found {power}"),
            Err(error) => format!("power is unknown: {error}"),
        };
        let severity = if node.power.is_some() || refused { Severity::Warning } else { Severity::Info };
        self.tracker.record(
            Event::now(Some(id), EventKind::Power, message).with_severity(severity).with_cause(cause),
        );
        let mut writer = self.store.write().await?;
        // Another server may have switched it since, if the shares have changed.
        if let Some(node) = writer.node(id).await?.filter(|now| now.updated_at == node.updated_at) {
            writer.save_node(&mut Node { power, ..node }).await?;
        }
        Ok(writer.commit().await?)
    }

    pub(super) async fn read_power(&self, term: &Term, node: &Node) -> Result<PowerState, Trouble> {
        let mut turn = self.turn_in(term, node, None).await?;
        let reading = turn.bmc().power_state().await;
        turn.leave().await;
        Ok(reading?)
    }
}
