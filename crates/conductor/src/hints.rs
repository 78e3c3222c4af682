//! What servers tell each other of what they keep only in memory. One server may order a node's boot while
//! another hears its traffic, and a third is asked about it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::sync::broadcast::error::RecvError;
use undercroft_model::{Identity, MacAddr};
use uuid::Uuid;

use crate::{Activity, Conductor};

#[derive(Serialize, Deserialize)]
pub(crate) enum Hint {
    Activity(Uuid, Timestamp, Activity),
    Boot(Uuid),
    Stranger(MacAddr, Option<Uuid>),
}

impl Conductor {
    pub(crate) async fn follow_hints(&self) {
        let mut hints = self.store.hints();
        loop {
            match hints.recv().await.map(serde_json::from_value) {
                Ok(Ok(Hint::Activity(node, at, activity))) => self.tracker.heard(node, at, activity),
                Ok(Ok(Hint::Boot(node))) => self.tracker.forget_boot(node),
                Ok(Ok(Hint::Stranger(mac, uuid))) => {
                    self.roster.strangers.lock().saw(mac, Identity::genuine(None, uuid), Timestamp::now());
                }
                Ok(Err(_)) | Err(RecvError::Lagged(_)) => {}
                Err(RecvError::Closed) => return,
            }
        }
    }
}
