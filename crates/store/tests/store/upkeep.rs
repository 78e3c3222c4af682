//! Snapshots, restoring, new keys, newer formats and retention, whichever database is under them.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use sqlx::any::AnyRow;
use sqlx::{AnyConnection, AssertSqlSafe, Connection, Executor, Row};
use undercroft_model::{Digest, Event, EventKind, EventSink, Flavor, Mark, Stack, StackEvent, StackStatus};
use undercroft_store::{Error, FORMAT, Page, Recorder, Restore, SiteKey, Snapshot, Store, Work};
use uuid::Uuid;

use crate::cases::{THEN, node, open, stack};

/// Has a value in every sealed column. Each of those that is no history holds the digest of its table's name.
async fn fill(url: &str) -> (Store, Uuid, Uuid) {
    let (store, mut node, stack) = (open(url).await, node("a", "bmc", &[1, 2]), stack());
    let pinned = |table: &str| json!({"image": Digest::of(table.as_bytes())});
    node.settings.name = Some(Digest::of(b"node").to_string());
    let mut writer = store.write().await.unwrap();
    writer.add_node(&node).await.unwrap();
    writer.put_console(node.id, &pinned("console").to_string()).await.unwrap();
    writer.add_stack(&stack, &pinned("stack")).await.unwrap();
    writer.put_resource(stack.id, "Key", "id", None, &pinned("resource")).await.unwrap();
    writer.put_signal(stack.id, "Handle", "id", &pinned("signal")).await.unwrap();
    writer.start_operation(Work::Stack, stack.id, &pinned("operation")).await.unwrap();
    writer.delete_entry::<Flavor>("baremetal").await.unwrap();
    writer.commit().await.unwrap();
    (store, node.id, stack.id)
}

/// Opens all that [`fill`] sealed.
async fn opened(store: &Store, node: Uuid, stack: Uuid) -> Value {
    let mut reader = store.read().await.unwrap();
    json!([
        format!("{:?}", reader.nodes().await.unwrap()),
        reader.console(node).await.unwrap(),
        reader.definition::<Value>(stack).await.unwrap(),
        reader.resources::<Value>(stack).await.unwrap(),
        reader.signals::<Value>(stack).await.unwrap(),
        reader.operation::<Value>(stack).await.unwrap().map(|operation| operation.progress),
    ])
}

async fn pages(mut snapshot: Snapshot) -> Vec<Page> {
    let mut pages = Vec::new();
    let exported = snapshot.export(|page| {
        pages.push(serde_json::from_value(json!(page))?);
        Ok::<(), Error>(())
    });
    exported.await.unwrap();
    pages
}

/// Each row with its table, in no database's own order.
fn rows(pages: &[Page]) -> BTreeSet<String> {
    let of_page = |page: &Page| {
        let rows = json!(page)["rows"].as_array().unwrap().clone();
        Vec::from_iter(rows.iter().map(|row| format!("{} {row}", page.table)))
    };
    pages.iter().flat_map(of_page).collect()
}

async fn begin(url: &str) -> Result<Restore, Error> {
    Restore::begin(url, SiteKey::new(b"site"), FORMAT).await
}

async fn restore(url: &str, pages: &[Page]) -> Store {
    let mut restore = begin(url).await.unwrap();
    for page in pages {
        restore.add(page.clone()).await.unwrap();
    }
    let (writer, store) = restore.finish().await.unwrap();
    writer.commit().await.unwrap();
    store.close().await;
    open(url).await
}

fn sqlite(dir: &tempfile::TempDir, name: &str) -> String {
    format!("sqlite://{}/{name}?mode=rwc", dir.path().display())
}

pub(crate) async fn a_site_moves_into_an_empty_database_and_out_again(url: &str) {
    let dir = tempfile::tempdir().unwrap();
    let (first, node, stack) = fill(&sqlite(&dir, "first")).await;
    let recorder = Recorder::start(first.clone());
    (0..700).for_each(|_| recorder.record(Event::now(Some(node), EventKind::Step, "é".repeat(1000))));
    recorder.flush().await;
    let saved = pages(first.snapshot().await.unwrap()).await;
    assert_eq!(saved.iter().filter(|page| page.table == "event").count(), 2);

    let mut failing = begin(url).await.unwrap();
    failing.add(saved[0].clone()).await.unwrap();
    let stray = serde_json::from_value(json!({"table": "node; --", "columns": [], "rows": []})).unwrap();
    assert!(matches!(failing.add(stray).await, Err(Error::Conflict(_))));
    assert!(failing.add(saved[0].clone()).await.is_err());
    drop(failing);

    let second = restore(url, &saved).await;
    assert!(begin(url).await.err().unwrap().to_string().contains("not empty"));
    assert_eq!(opened(&second, node, stack).await, opened(&first, node, stack).await);
    assert_eq!(second.sign("token"), first.sign("token"));

    let snapshot = Snapshot::take(url, SiteKey::new(b"site")).await.unwrap();
    let mut writer = second.write().await.unwrap();
    writer.delete_node(node).await.unwrap();
    writer.commit().await.unwrap();
    let third = restore(&sqlite(&dir, "third"), &pages(snapshot).await).await;
    assert!(rows(&pages(third.snapshot().await.unwrap()).await) == rows(&saved));
    assert!(matches!(Snapshot::take(url, SiteKey::new(b"other")).await, Err(Error::WrongKey)));
}

async fn sql(database: &mut AnyConnection, statement: String) -> Vec<AnyRow> {
    sqlx::query(AssertSqlSafe(statement.clone())).fetch_all(database).await.expect(&statement)
}

/// Asks the database itself for its tables, so a new one is covered as soon as it is made.
pub(crate) async fn every_column_of_every_table_is_restored(url: &str) {
    /// A CHECK allows only one of an address's holders.
    const EMPTY: [&str; 1] = ["address.stack_id"];
    /// The servers of the old site, and their leases.
    const FORGOTTEN: [&str; 2] = ["server.", "operation.owner_id"];

    let dir = tempfile::tempdir().unwrap();
    let store = open(&sqlite(&dir, "source")).await;
    let mut source = AnyConnection::connect(&sqlite(&dir, "source")).await.unwrap();
    let mut expected = Vec::new();
    let tables = "SELECT name FROM sqlite_schema WHERE type = 'table' AND name <> '_sqlx_migrations'";
    for table in sql(&mut source, format!("{tables} ORDER BY rowid")).await {
        let (table, mut values): (String, _) = (table.get(0), Vec::new());
        let columns =
            sql(&mut source, format!("SELECT name, type, pk FROM pragma_table_info('{table}')")).await;
        assert!(columns.iter().any(|column| column.get::<i64, _>(2) > 0), "{table} needs a primary key");
        for column in &columns {
            let (name, kind): (String, String) = (column.get(0), column.get(1));
            let path = format!("{table}.{name}");
            assert!(["BIGINT", "TEXT"].contains(&kind.as_str()), "{path} is {kind}");
            let value = match kind.as_str() {
                _ if EMPTY.contains(&path.as_str()) => "NULL".into(),
                "BIGINT" => (i64::MAX - values.len() as i64).to_string(),
                // So that the foreign keys hold.
                _ if name == "id" || name.ends_with("_id") => "'one'".into(),
                _ => format!("'{path} é'"),
            };
            if value != "NULL" && !FORGOTTEN.iter().any(|forgotten| path.starts_with(forgotten)) {
                expected.push(format!("SELECT {name} FROM {table} WHERE {name} = {value}"));
            }
            values.push(value);
        }
        sql(&mut source, format!("INSERT INTO {table} VALUES ({})", values.join(", "))).await;
    }
    assert!(expected.len() > 100);

    restore(url, &pages(store.snapshot().await.unwrap()).await).await;
    let mut restored = AnyConnection::connect(url).await.unwrap();
    for query in expected {
        assert_eq!(sql(&mut restored, query.clone()).await.len(), 1, "{query}");
    }
}

pub(crate) async fn digests_are_found_in_every_record_but_not_in_history(url: &str) {
    let (store, ..) = fill(url).await;
    let expected =
        ["node", "stack", "resource", "signal", "operation"].map(|table| Digest::of(table.as_bytes()));
    assert_eq!(store.snapshot().await.unwrap().digests().await.unwrap(), expected.into());
}

pub(crate) async fn a_new_key_opens_everything_and_keeps_the_tokens_in_use(url: &str) {
    let (store, node, stack) = fill(url).await;
    let before = opened(&store, node, stack).await;
    let with = async |keys: &str| Store::open(url, SiteKey::new(keys.as_bytes())).await;

    // As after a crash before the commit: the site works, and writes with the new key.
    let both = with("new\r\nsite").await.unwrap();
    assert_eq!(opened(&both, node, stack).await, before);
    both.site_value("made meanwhile", 1).await.unwrap();
    with("newer\nnew\nsite").await.unwrap().reseal().await.unwrap();

    let rotated = with("newer").await.unwrap();
    assert_eq!(opened(&rotated, node, stack).await, before);
    assert_eq!(rotated.site_value("made meanwhile", 2).await.unwrap(), 1);
    assert_eq!(rotated.sign("token"), store.sign("token"));
    assert!(matches!(with("new\nsite").await, Err(Error::WrongKey)));

    let mut writer = rotated.write().await.unwrap();
    let lease = writer.operation::<serde::de::IgnoredAny>(stack).await.unwrap().unwrap().lease;
    writer.end_operation(lease).await.unwrap();
    writer.commit().await.unwrap();
    rotated.reseal().await.unwrap();
    assert_ne!(with("newer").await.unwrap().sign("token"), store.sign("token"));
}

#[tokio::test]
async fn a_new_key_leaves_nothing_of_the_old_in_sqlites_file() {
    let dir = tempfile::tempdir().unwrap();
    let url = sqlite(&dir, "db");
    let (store, node, _) = fill(&url).await;
    let mut writer = store.write().await.unwrap();
    writer.put_console(node, &"secret".repeat(9999)).await.unwrap();
    writer.commit().await.unwrap();
    let mut database = AnyConnection::connect(&url).await.unwrap();
    let old: String = sql(&mut database, "DELETE FROM console RETURNING sealed_text".into()).await[0].get(0);
    database.close().await.unwrap();
    store.close().await;

    let store = Store::open(&url, SiteKey::new(b"new\nsite")).await.unwrap();
    store.reseal().await.unwrap();
    store.close().await;
    let file = std::fs::read(dir.path().join("db")).unwrap();
    let file = String::from_utf8_lossy(&file);
    assert!(!(0..old.len() - 40).step_by(5000).any(|at| file.contains(&old[at..at + 40])));
}

const MIGRATE_ON: &str = "UPDATE _sqlx_migrations SET version = version + 100";

pub(crate) async fn a_newer_database_is_refused(url: &str) {
    open(url).await.close().await;
    AnyConnection::connect(url).await.unwrap().execute(MIGRATE_ON).await.unwrap();
    assert!(matches!(Store::open(url, SiteKey::new(b"site")).await, Err(Error::Newer(101..))));
    assert!(matches!(Snapshot::take(url, SiteKey::new(b"site")).await, Err(Error::Newer(101..))));
}

#[tokio::test]
async fn a_newer_sqlite_file_keeps_its_bytes_and_those_of_its_log() {
    let dir = tempfile::tempdir().unwrap();
    let _running = fill(&sqlite(&dir, "live")).await;
    AnyConnection::connect(&sqlite(&dir, "live")).await.unwrap().execute(MIGRATE_ON).await.unwrap();
    // As a crash leaves them, with commits that only the log has.
    let files = |name: &str| ["", "-wal"].map(|suffix| dir.path().join(format!("{name}{suffix}")));
    for (from, to) in files("live").into_iter().zip(files("copy")) {
        std::fs::copy(from, to).unwrap();
    }
    let bytes = || files("copy").map(|file| std::fs::read(file).unwrap());
    let before = bytes();
    assert!(matches!(Store::open(&sqlite(&dir, "copy"), SiteKey::new(b"site")).await, Err(Error::Newer(_))));
    assert!(bytes() == before);
}

pub(crate) async fn old_history_goes_but_not_a_nodes_latest_operation(url: &str) {
    let (store, node, busy) = fill(url).await;
    let (recorder, cutoff, gone) =
        (Recorder::start(store.clone()), THEN + SignedDuration::from_hours(48), Uuid::new_v4());
    for (node, at, mark, message) in [
        (Some(node), THEN, Some(Mark::Began), "earlier"),
        (Some(node), THEN, None, "earlier"),
        (None, THEN, None, "of no node"),
        (Some(gone), THEN, Some(Mark::Began), "of a deleted node"),
        (Some(node), cutoff, None, "kept, as young"),
        (Some(node), THEN, Some(Mark::Began), "kept, as the latest"),
        (Some(node), THEN, None, "kept, as the latest"),
        (Some(node), THEN + SignedDuration::from_hours(25), None, "long after the latest"),
        (None, cutoff, None, "kept, as young"),
    ] {
        recorder.record(Event { at, ..Event::now(node, EventKind::Step, message).with_mark(mark) });
    }
    recorder.flush().await;
    store.expire_events(cutoff).await.unwrap();
    let left = rows(&pages(store.snapshot().await.unwrap()).await);
    let kept = left.iter().filter(|row| row.starts_with("event ")).map(|row| row.contains("kept"));
    assert_eq!(Vec::from_iter(kept), [true; 4]);

    let [idle, deleted] = ["idle", "deleted"].map(|name| Stack { name: name.into(), ..stack() });
    let mut writer = store.write().await.unwrap();
    writer.add_stack(&idle, &()).await.unwrap();
    writer.add_stack(&deleted, &()).await.unwrap();
    writer.empty_stack(deleted.id).await.unwrap();
    for (stack, at) in [(busy, THEN), (idle.id, THEN), (idle.id, cutoff), (deleted.id, THEN)] {
        let (resource, physical_id, reason) = Default::default();
        let status = StackStatus::CreateComplete;
        let event = StackEvent { id: Uuid::new_v4(), at, resource, physical_id, status, reason };
        writer.add_stack_events(stack, &[event]).await.unwrap();
    }
    writer.commit().await.unwrap();
    store.expire_stack_events(cutoff).await.unwrap();
    for (stack, at) in [(busy, THEN), (idle.id, cutoff)] {
        let events = store.read().await.unwrap().stack_events(stack, None).await.unwrap();
        assert_eq!(Vec::from_iter(events.iter().map(|event| event.at)), [at]);
    }
    assert!(store.read().await.unwrap().stack(deleted.id).await.unwrap().is_none());

    for (cutoff, stays) in [(Timestamp::UNIX_EPOCH, true), (Timestamp::MAX, false)] {
        store.expire_consoles(cutoff).await.unwrap();
        assert_eq!(store.read().await.unwrap().console(node).await.unwrap().is_some(), stays);
    }
}
