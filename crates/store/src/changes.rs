//! Wakes whoever waits for a node, a stack or new work.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use tokio::sync::watch;
use undercroft_model::Node;
use uuid::Uuid;

/// Keeps a copy of the nodes in memory. It is told of commits in their order, before they are acknowledged.
pub trait NodeObserver: Send + Sync {
    /// `node` is `None` when it was deleted.
    fn changed(&self, id: Uuid, node: Option<&Node>);
}

#[derive(Default)]
pub(crate) struct Changes {
    watched: Mutex<HashMap<Uuid, watch::Sender<()>>>,
    pub(crate) observer: OnceLock<Arc<dyn NodeObserver>>,
}

impl Changes {
    pub(crate) fn watch(self: &Arc<Self>, topic: Uuid) -> Watch {
        let receiver = self.watched.lock().entry(topic).or_default().subscribe();
        Watch { changes: self.clone(), topic, receiver }
    }

    pub(crate) fn announce(&self, topic: Uuid) {
        if let Some(sender) = self.watched.lock().get(&topic) {
            sender.send_replace(());
        }
    }
}

/// Take one before reading, and no commit after the read is missed.
pub struct Watch {
    changes: Arc<Changes>,
    topic: Uuid,
    receiver: watch::Receiver<()>,
}

impl Watch {
    /// Returns after the next change, or after `patience` as a safety net.
    pub async fn changed(&mut self, patience: std::time::Duration) {
        let _ = tokio::time::timeout(patience, self.receiver.changed()).await;
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let mut watched = self.changes.watched.lock();
        if watched.get(&self.topic).is_some_and(|sender| sender.receiver_count() <= 1) {
            watched.remove(&self.topic);
        }
    }
}
