//! Several servers on one PostgreSQL.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use sqlx::{AnyConnection, Connection};
use tokio::task::JoinHandle;
use undercroft_model::Node;
use undercroft_store::{Error, Lease, Member, NodeObserver, SiteKey, Store, Work};
use uuid::Uuid;

use crate::cases::{member, node, open};
use crate::postgres;

/// It only keeps a failure from hanging.
const PATIENCE: Duration = Duration::from_secs(120);

#[derive(Default)]
struct Names(Mutex<HashMap<Uuid, String>>);

impl NodeObserver for Names {
    fn changed(&self, id: Uuid, node: Option<&Node>) {
        match node {
            Some(node) => self.0.lock().insert(id, node.label()),
            None => self.0.lock().remove(&id),
        };
    }
}

/// It neither beats nor listens until it attends, like a server that is paused.
struct Server {
    store: Store,
    names: Arc<Names>,
}

impl Server {
    async fn join(url: &str, name: &str, group: &str) -> Self {
        let (store, names) = (open(url).await, Arc::<Names>::default());
        store.observe(names.clone()).await.unwrap();
        store.join(Member { groups: vec![group.into()], ..member(name) }).await.unwrap();
        // However slowly the test runs, nobody expires before it is silenced.
        sql(url, "UPDATE server SET heartbeat_at = heartbeat_at + 600000").await;
        Self { store, names }
    }

    fn attend(&self) -> JoinHandle<Error> {
        let store = self.store.clone();
        tokio::spawn(async move { store.attend().await })
    }

    fn knows(&self) -> Vec<String> {
        self.names.0.lock().values().cloned().collect()
    }

    async fn claim(&self) -> Vec<Lease> {
        self.store.claim(Work::Node, &self.store.term()).await.unwrap()
    }

    /// Adds a node with an operation.
    async fn add(&self, name: &str, group: &str) -> Uuid {
        let mut node = node(name, name, &[]);
        node.settings.conductor_group = Some(group.into());
        let mut writer = self.store.write().await.unwrap();
        writer.add_node(&node).await.unwrap();
        writer.start_operation(Work::Node, node.id, &1).await.unwrap();
        writer.commit().await.unwrap();
        node.id
    }
}

async fn eventually(holds: impl AsyncFn() -> bool) {
    let wait = async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(PATIENCE, wait).await.expect("it happens");
}

/// Returns how many rows it touched.
async fn sql(url: &str, statement: &'static str) -> u64 {
    let mut database = AnyConnection::connect(url).await.unwrap();
    sqlx::query(statement).execute(&mut database).await.unwrap().rows_affected()
}

const SILENCE_A: &str = "UPDATE server SET heartbeat_at = started_at - 60000 WHERE name = 'a'";

#[tokio::test]
async fn every_server_follows_the_nodes_with_notices_and_without() {
    let database = postgres::Server::start();
    let url = &database.url();
    let (a, b) = (Server::join(url, "a", "").await, Server::join(url, "b", "").await);

    let first = a.add("first", "").await;
    assert!(b.knows().is_empty() && !a.store.settle().await.unwrap());
    let writer = b.store.write().await.unwrap();
    assert_eq!(b.knows(), ["first"], "a transaction needs no notice");
    drop(writer);

    // Their terms may have run out meanwhile.
    a.store.join(member("a")).await.unwrap();
    b.store.join(member("b")).await.unwrap();
    let (mut hints, _attending) = (b.store.hints(), [a.attend(), b.attend()]);
    eventually(async || {
        a.store.teller().tell(&"hello");
        !hints.is_empty()
    })
    .await;
    assert_eq!(hints.recv().await.unwrap(), "hello");

    // More subjects than one notice holds.
    let topics = Vec::from_iter((1..=400).map(Uuid::from_u128));
    let watches = Vec::from_iter(topics.iter().map(|topic| b.store.watch(*topic)));
    let mut writer = a.store.write().await.unwrap();
    topics.into_iter().for_each(|topic| writer.wake(topic));
    writer.delete_node(first).await.unwrap();
    writer.commit().await.unwrap();
    for mut watch in watches {
        tokio::time::timeout(PATIENCE, watch.changed(2 * PATIENCE)).await.expect("it is woken");
    }
    a.add("second", "").await;
    eventually(async || a.store.settle().await.unwrap()).await;
    assert_eq!(b.knows(), ["second"]);

    // As when the database fails over to a copy that lacks the last commit.
    let mut watch = b.store.watch(first);
    sql(url, "DELETE FROM node").await;
    let listeners = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE query = 'SELECT 1' OR query LIKE 'LISTEN%'";
    assert_eq!(sql(url, listeners).await, 2);
    tokio::time::timeout(PATIENCE, watch.changed(2 * PATIENCE)).await.expect("it is woken");
    eventually(async || a.knows().is_empty() && b.knows().is_empty()).await;
}

#[tokio::test]
async fn work_keeps_to_its_group_and_moves_when_its_server_falls_silent_or_leaves() {
    let database = postgres::Server::start();
    let url = &database.url();
    let (a, far) = (Server::join(url, "a", "").await, Server::join(url, "far", "east").await);
    let _attending = far.attend();
    let (remote, _) = (a.add("remote", "east").await, a.add("nobodys", "west").await);
    for index in 0..8 {
        a.add(&format!("n{index}"), "").await;
    }
    assert_eq!(Vec::from_iter(far.claim().await.iter().map(|lease| lease.subject)), [remote]);
    let (old, old_term) = (a.claim().await, a.store.term());
    assert_eq!(old.len(), 8);

    let b = Server::join(url, "b", "").await;
    let mut writer = b.store.write().await.unwrap();
    for lease in &old {
        writer.start_operation(Work::Node, lease.subject, &2).await.unwrap();
    }
    writer.commit().await.unwrap();
    assert_eq!(b.claim().await, [], "a may still be in a step of the operations that were replaced");
    let old = a.claim().await;
    assert_eq!((old.len(), a.claim().await.len()), (8, 0));

    let b_attending = b.attend();
    sql(url, SILENCE_A).await;
    eventually(async || b.claim().await.len() == 8).await;
    assert!(a.store.write().await.unwrap().save_operation(old[0], &3).await.is_err());
    let shown = far.store.read().await.unwrap().node(old[0].subject).await.unwrap().unwrap();
    assert_eq!(shown.worker.as_deref(), Some("b"));

    let _attending = a.attend();
    eventually(async || a.store.term() != old_term).await;
    assert!(!old_term.holds() && a.store.term().holds());
    assert_eq!(a.claim().await, []);
    b_attending.abort();
    assert!(b_attending.await.unwrap_err().is_cancelled());
    b.store.leave().await;
    assert_eq!(a.claim().await.len(), 8);
}

#[tokio::test]
async fn a_server_that_freezes_in_a_transaction_does_not_hold_up_the_others() {
    let database = postgres::Server::start();
    let url = &database.url();
    let (a, b) = (Server::join(url, "a", "").await, Server::join(url, "b", "").await);
    let _attending = b.attend();
    let mut frozen = a.store.write().await.unwrap();
    frozen.add_node(&node("undone", "bmc", &[])).await.unwrap();
    sql(url, SILENCE_A).await;

    tokio::time::timeout(PATIENCE, b.add("done", "")).await.expect("it gets its turn");
    assert!(frozen.commit().await.is_err());
    assert_eq!(b.store.read().await.unwrap().nodes().await.unwrap().len(), 1);
}

#[tokio::test]
async fn a_server_starts_although_the_only_other_has_frozen_in_a_transaction() {
    let database = postgres::Server::start();
    let url = &database.url();
    let (a, b) = (Server::join(url, "a", "").await, open(url).await);
    let frozen = a.store.write().await.unwrap();
    sql(url, SILENCE_A).await;

    tokio::time::timeout(PATIENCE, b.join(member("b"))).await.expect("it gets its turn").unwrap();
    assert!(frozen.commit().await.is_err());
}

#[tokio::test]
async fn a_writer_does_not_wait_behind_readers() {
    let database = postgres::Server::start();
    let a = Server::join(&database.url(), "a", "").await;
    let mut readers = Vec::new();
    while let Ok(reader) = tokio::time::timeout(Duration::from_secs(1), a.store.read()).await {
        readers.push(reader.unwrap());
    }
    a.add("written", "").await;
    assert_eq!(a.knows(), ["written"]);
}

#[tokio::test]
async fn a_name_has_one_server_and_a_new_key_needs_all_of_them_stopped() {
    let database = postgres::Server::start();
    let url = &database.url();
    let a = Server::join(url, "a", "").await;
    let namesake = open(url).await.join(Member { id: Uuid::new_v4(), ..member("a") }).await;
    assert!(namesake.unwrap_err().to_string().contains("another live server is named a"));

    // A copy of its data directory passes for its restart, so the original must give way.
    let copy = Server::join(url, "a", "").await;
    assert!(a.attend().await.unwrap().to_string().contains("another live server is named a"));

    let rotating = Store::open(url, SiteKey::new(b"new\nsite")).await.unwrap();
    assert!(rotating.reseal().await.unwrap_err().to_string().contains(": a; stop them"));
    sql(url, "UPDATE server SET term = NULL").await;
    rotating.reseal().await.unwrap();
    assert!(matches!(copy.attend().await.unwrap(), Error::WrongKey));
    assert!(matches!(copy.store.write().await, Err(Error::WrongKey)));
}
