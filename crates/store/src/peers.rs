//! Keeps servers in step, over PostgreSQL's NOTIFY. A notice only makes a server look sooner.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sqlx::Executor;
use sqlx::postgres::PgListener;
use tokio::sync::{Notify, broadcast, watch};
use tokio::time::{sleep, timeout};
use uuid::Uuid;

use crate::health::soon;
use crate::query::Query;
use crate::servers::HEARTBEAT;
use crate::{Error, Reader, Store, Writer};

const CHANNEL: &str = "undercroft";
/// After this long without a notice, the connection is tested and the changes are read anyway.
const SAFETY_NET: Duration = Duration::from_secs(5);
const SETTLE_PATIENCE: Duration = Duration::from_secs(3);
/// Lets hints gather.
const GATHER: Duration = Duration::from_millis(50);
const QUEUED_HINTS: usize = 4096;
// A notice holds 8000 bytes.
const TOPICS_IN_NOTICE: usize = 150;
const HINTS_IN_NOTICE: usize = 24;

#[derive(Serialize, Deserialize)]
enum Notice {
    Commit { from: Option<String>, topics: Vec<Uuid> },
    Gossip { from: String, seen: i64, hints: Vec<Value> },
}

pub(crate) struct Peers {
    /// The last change that the observer has been shown. It is set only under the turn to write.
    pub(crate) seen: watch::Sender<i64>,
    /// The same of the other servers, by name.
    seen_by: watch::Sender<HashMap<String, i64>>,
    behind: Notify,
    must_reload: AtomicBool,
    told: Mutex<Vec<Value>>,
    heard: broadcast::Sender<Value>,
}

impl Default for Peers {
    fn default() -> Self {
        let (seen, seen_by, behind, must_reload, told) = Default::default();
        Self { seen, seen_by, behind, must_reload, told, heard: broadcast::Sender::new(QUEUED_HINTS) }
    }
}

impl Reader {
    async fn notify(&mut self, notice: &Notice) -> Result<(), Error> {
        let query = Query::new("SELECT 1 FROM pg_notify($1, $2)").bind(CHANNEL);
        self.all(query.bind(serde_json::to_string(notice)?)).await.map(drop)
    }
}

impl Writer {
    /// Has the commit tell the other servers. Returns the number of its change, if it changed a node.
    pub(crate) async fn publish(&mut self) -> Result<Option<i64>, Error> {
        let topics = Vec::from_iter(self.topics.union(&self.changed_nodes).copied());
        let from = self.store.member().map(|member| member.name.clone());
        for topics in topics.chunks(TOPICS_IN_NOTICE) {
            self.notify(&Notice::Commit { from: from.clone(), topics: topics.into() }).await?;
        }
        self.number_change().await
    }
}

/// Passes facts that are not stored on to the other servers, if the site can have any.
pub struct Teller(Option<Arc<Peers>>);

impl Teller {
    /// The hint may get lost. Keep it under 300 bytes.
    pub fn tell(&self, hint: &impl Serialize) {
        if let Some(peers) = &self.0
            && let Ok(hint) = serde_json::to_value(hint)
        {
            let mut told = peers.told.lock();
            if told.len() < QUEUED_HINTS {
                told.push(hint);
                peers.seen.send_modify(|_| {});
            }
        }
    }
}

impl Store {
    pub fn teller(&self) -> Teller {
        Teller(self.is_shared().then(|| self.peers.clone()))
    }

    /// What the other servers tell from now on.
    pub fn hints(&self) -> broadcast::Receiver<Value> {
        self.peers.heard.subscribe()
    }

    /// Returns once every live server's observer knows what ours does, and says whether it came to that.
    pub async fn settle(&self) -> Result<bool, Error> {
        if !self.is_shared() {
            return Ok(true);
        }
        let ours = *self.peers.seen.borrow();
        let servers = self.read().await?.site_servers().await?;
        let all_know = |seen_by: &HashMap<String, i64>| {
            servers
                .alive()
                .all(|server| self.is_this(Some(server)) || seen_by.get(&server.name) >= Some(&ours))
        };
        let mut seen_by = self.peers.seen_by.subscribe();
        Ok(timeout(SETTLE_PATIENCE, seen_by.wait_for(all_know)).await.is_ok())
    }

    pub(crate) async fn follow_peers(&self, name: &str) -> Infallible {
        tokio::join!(self.keep_listening(name), self.keep_up(), self.gossip(name)).0
    }

    async fn keep_listening(&self, name: &str) -> Infallible {
        loop {
            let Err(error) = self.listen(name).await;
            if self.term().holds() {
                tracing::warn!(%error, "cannot hear the other servers; connecting again");
            }
            sleep(HEARTBEAT).await;
        }
    }

    async fn listen(&self, name: &str) -> Result<Infallible, Error> {
        let options = self.pool.connect_options();
        let mut listener =
            soon(async { Ok(PgListener::connect(options.database_url.as_str()).await?) }).await?;
        listener.eager_reconnect(false);
        soon(async { Ok(listener.listen(CHANNEL).await?) }).await?;
        // Anything may have been missed, and a database that has failed over may even have lost changes.
        self.peers.must_reload.store(true, Ordering::Relaxed);
        self.peers.behind.notify_one();
        self.changes.announce_all();
        let lost = || sqlx::Error::Io(std::io::ErrorKind::ConnectionReset.into());
        loop {
            match timeout(SAFETY_NET, listener.try_recv()).await {
                Ok(notice) => self.hear(notice?.ok_or_else(lost)?.payload(), name),
                Err(_) => soon(async { Ok(listener.execute("SELECT 1").await.map(drop)?) }).await?,
            }
        }
    }

    fn hear(&self, notice: &str, name: &str) {
        match serde_json::from_str(notice) {
            Ok(Notice::Commit { from, topics }) if from.as_deref() != Some(name) => {
                self.peers.behind.notify_one();
                topics.into_iter().for_each(|topic| self.changes.announce(topic));
            }
            Ok(Notice::Gossip { from, seen, hints }) if from != name => {
                self.peers.seen_by.send_if_modified(|seen_by| seen_by.insert(from, seen) != Some(seen));
                hints.into_iter().for_each(|hint| drop(self.peers.heard.send(hint)));
            }
            _ => {}
        }
    }

    async fn keep_up(&self) -> Infallible {
        loop {
            let _ = timeout(SAFETY_NET, self.peers.behind.notified()).await;
            let _turn = self.turn.lock().await;
            let whole = self.peers.must_reload.swap(false, Ordering::Relaxed);
            let read = async {
                let mut reader = self.read_in_turn().await?;
                if whole { reader.reload().await } else { reader.catch_up().await }
            };
            if let Err(error) = read.await {
                self.peers.must_reload.fetch_or(whole, Ordering::Relaxed);
                tracing::warn!(%error, "cannot read the other servers' changes");
            }
        }
    }

    async fn gossip(&self, name: &str) -> Infallible {
        let mut news = self.peers.seen.subscribe();
        loop {
            let seen = *news.borrow_and_update();
            let mut hints = std::mem::take(&mut *self.peers.told.lock());
            let send = async {
                let mut reader = self.read().await?;
                loop {
                    let some = hints.drain(..hints.len().min(HINTS_IN_NOTICE)).collect();
                    reader.notify(&Notice::Gossip { from: name.into(), seen, hints: some }).await?;
                    if hints.is_empty() {
                        return Ok::<_, Error>(());
                    }
                }
            };
            if let Err(error) = send.await {
                tracing::debug!(%error, "hints for the other servers were lost");
            }
            sleep(GATHER).await;
            let _ = timeout(SAFETY_NET, news.changed()).await;
        }
    }
}
