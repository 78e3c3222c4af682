//! Wakes whoever waits for a node, a stack or new work.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use tokio::sync::watch;
use undercroft_model::Node;
use uuid::Uuid;

/// Keeps a copy of the nodes in memory. It is told of this process's commits before they are acknowledged, and
/// of other servers' soon after. Within a write transaction it has been told of all.
pub trait NodeObserver: Send + Sync {
    /// `node` is `None` when it was deleted.
    fn changed(&self, id: Uuid, node: Option<&Node>);
}

#[derive(Default)]
pub(crate) struct Changes {
    watched: Mutex<HashMap<Uuid, watch::Sender<()>>>,
    pub(crate) observer: OnceLock<Arc<dyn NodeObserver>>,
    shown: Mutex<HashSet<Uuid>>,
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

    pub(crate) fn announce_all(&self) {
        self.watched.lock().values().for_each(|sender| sender.send_replace(()));
    }

    pub(crate) fn show(&self, id: Uuid, node: Option<&Node>) {
        let Some(observer) = self.observer.get() else { return };
        match node {
            Some(_) => self.shown.lock().insert(id),
            None => self.shown.lock().remove(&id),
        };
        observer.changed(id, node);
    }

    /// The nodes that the observer has.
    pub(crate) fn shown(&self) -> HashSet<Uuid> {
        self.shown.lock().clone()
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
