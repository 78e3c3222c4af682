//! Reads each idle node's power state now and then. It records, and never enforces.

use std::collections::HashMap;

use futures_util::StreamExt;
use parking_lot::Mutex;
use undercroft_bmc::Bmc;
use undercroft_model::{DriverInfo, EventKind, Node, ProvisionState, Severity};
use uuid::Uuid;

use crate::{Conductor, Error};

/// Enough that a rack of dead BMCs does not hold up the round.
const AT_ONCE: usize = 128;

/// The settings that each BMC has refused. Trying a wrong password every round would lock the account.
type Refused = Mutex<HashMap<Uuid, DriverInfo>>;

fn is_due(node: &Node) -> bool {
    !node.busy && !node.maintenance && node.state != ProvisionState::Enroll
}

impl Conductor {
    pub(crate) async fn sync_power(&self) {
        let refused = Refused::default();
        while !self.settings.power_sync_interval.is_zero() {
            tokio::time::sleep(self.settings.power_sync_interval).await;
            if let Err(error) = self.sync_round(&refused).await {
                tracing::error!(%error, "the power sync could not list the nodes");
            }
        }
    }

    async fn sync_round(&self, refused: &Refused) -> Result<(), Error> {
        let nodes = self.store.read().await?.nodes().await?;
        let due: Vec<Uuid> = nodes.into_iter().filter(is_due).map(|node| node.id).collect();
        let sync = |node| async move {
            if let Err(error) = self.sync_node(node, refused).await {
                tracing::error!(%node, %error, "a power state could not be recorded");
            }
        };
        futures_util::stream::iter(due).for_each_concurrent(AT_ONCE, sync).await;
        Ok(())
    }

    async fn sync_node(&self, id: Uuid, refused: &Refused) -> Result<(), Error> {
        let _turn = self.bmc_turn(id).await;
        let Some(node) = self.store.read().await?.node(id).await?.filter(is_due) else { return Ok(()) };
        let Ok(Some(access)) = node.settings.bmc() else { return Ok(()) };
        // A known state means that some other operation has logged in since.
        if node.power.is_none() && refused.lock().get(&id) == Some(&node.settings.driver_info) {
            return Ok(());
        }
        let mut bmc = Bmc::new(access, self.bmc_options());
        let reading = bmc.power_state().await;
        bmc.close().await;
        match &reading {
            Err(error) if !error.is_transient() => {
                refused.lock().insert(id, node.settings.driver_info.clone())
            }
            _ => refused.lock().remove(&id),
        };
        let power = reading.as_ref().ok().copied();
        if power == node.power {
            return Ok(());
        }
        let message = match reading {
            Ok(power) => format!("power was found {power}"),
            Err(error) => format!("power is unknown: {error}"),
        };
        let severity = if node.power.is_some() { Severity::Warning } else { Severity::Info };
        self.note(id, EventKind::Power, severity, message);
        let mut writer = self.store.write().await?;
        if let Some(node) = writer.node(id).await? {
            writer.save_node(&mut Node { power, ..node }).await?;
        }
        Ok(writer.commit().await?)
    }
}
