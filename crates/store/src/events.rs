//! Timelines. Events pass through a bounded queue, so that recording one never delays an answer.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};
use undercroft_model::{Event, EventKind, EventSink, Mark};
use uuid::Uuid;

use crate::meters::Meters;
use crate::query::Query;
use crate::row::{Columns, Row, maybe_text, text};
use crate::session::Durability;
use crate::{Error, Reader, Store};

const QUEUE: usize = 65_536;
/// Each batch rewrites a page of the index for each node in it, so large ones cost less.
const BATCH: usize = 4096;
/// Each statement is a round trip during which nobody else can write, and each length is prepared anew.
const ROWS_IN_INSERT: usize = 16;
/// Lets a batch gather, so that events take few turns from durable writes.
const GATHER: Duration = Duration::from_millis(50);
const MESSAGE_CHARS: usize = 2000;
const MOST_READ: i64 = 10_000;

enum Item {
    Event(Event),
    Flush(oneshot::Sender<()>),
}

#[derive(Clone)]
pub struct Recorder {
    queue: mpsc::Sender<Item>,
    dropped: Arc<AtomicU64>,
    meters: Arc<Meters>,
}

impl Recorder {
    /// Spawns the task that writes the events. It ends with the last clone of the recorder.
    pub fn start(store: Store) -> Self {
        let (queue, items) = mpsc::channel(QUEUE);
        let dropped = Arc::<AtomicU64>::default();
        let meters = store.meters.clone();
        tokio::spawn(drain(store, items, dropped.clone()));
        Self { queue, dropped, meters }
    }

    /// Returns once all that was recorded so far has been written.
    pub async fn flush(&self) {
        let (done, written) = oneshot::channel();
        if self.queue.send(Item::Flush(done)).await.is_ok() {
            let _ = written.await;
        }
    }
}

impl EventSink for Recorder {
    fn record(&self, mut event: Event) {
        if event.message.len() > MESSAGE_CHARS {
            event.message = event.message.chars().take(MESSAGE_CHARS).collect();
        }
        self.meters.events.with_label_values(&[text(event.kind), text(event.severity)]).inc();
        if self.queue.try_send(Item::Event(event)).is_err() {
            self.meters.dropped_events.inc();
            self.dropped.fetch_add(1, Ordering::Relaxed);
        }
    }
}

async fn drain(store: Store, mut queue: mpsc::Receiver<Item>, dropped: Arc<AtomicU64>) {
    let mut items = Vec::new();
    while queue.recv_many(&mut items, BATCH).await > 0 {
        if let Err(error) = append(&store, &items).await {
            tracing::error!(%error, "timeline events were lost");
            let lost = items.iter().filter(|item| matches!(item, Item::Event(_))).count();
            store.meters.dropped_events.inc_by(lost as u64);
        }
        for item in items.drain(..) {
            if let Item::Flush(done) = item {
                let _ = done.send(());
            }
        }
        if let count @ 1.. = dropped.swap(0, Ordering::Relaxed) {
            tracing::warn!(count, "timeline events were dropped because the database is too slow");
        }
        if queue.len() < BATCH {
            tokio::time::sleep(GATHER).await;
        }
    }
}

async fn append(store: &Store, items: &[Item]) -> Result<(), Error> {
    let events =
        items.iter().filter_map(|item| if let Item::Event(event) = item { Some(event) } else { None });
    let events: Vec<&Event> = events.collect();
    if events.is_empty() {
        return Ok(());
    }
    let mut writer = store.write_with(Durability::Soon).await?;
    let first = writer.positions("event", events.len()).await?;
    for (some, first) in events.chunks(ROWS_IN_INSERT).zip((first..).step_by(ROWS_IN_INSERT)) {
        writer.run(insert(some, first)).await?;
    }
    writer.commit().await
}

/// For one row, for two, and so on.
static INSERTS: LazyLock<[String; ROWS_IN_INSERT]> = LazyLock::new(|| {
    const COLUMNS: [&str; 9] =
        ["position", "at", "node_id", "mac", "kind", "severity", "message", "mark", "cause"];
    let row =
        |row| Vec::from_iter((1..=COLUMNS.len()).map(|column| format!("${}", row * COLUMNS.len() + column)));
    std::array::from_fn(|last| {
        let rows = Vec::from_iter((0..=last).map(|index| row(index).join(", ")));
        format!("INSERT INTO event ({}) VALUES ({})", COLUMNS.join(", "), rows.join("), ("))
    })
});

fn insert(events: &[&Event], first: i64) -> Query {
    let statement = INSERTS[events.len() - 1].as_str();
    (first..).zip(events).fold(Query::new(statement), |query, (position, event)| {
        query
            .bind(position)
            .bind(event.at.as_millisecond())
            .bind(maybe_text(event.node))
            .bind(maybe_text(event.mac))
            .bind(text(event.kind))
            .bind(text(event.severity))
            .bind(text(&event.message))
            .bind(maybe_text(event.mark))
            .bind(maybe_text(event.cause))
    })
}

impl Reader {
    /// The node's events after the position `after`, oldest first, each with its own position.
    pub async fn timeline(&mut self, node: Uuid, after: i64, limit: u32) -> Result<Vec<(i64, Event)>, Error> {
        let query =
            Query::new("SELECT * FROM event WHERE node_id = $1 AND position > $2 ORDER BY position LIMIT $3");
        let rows = self.all(query.bind(text(node)).bind(after).bind(i64::from(limit))).await?;
        rows.iter().map(|row| Ok((row.number("position")?, event(row)?))).collect()
    }

    /// The node's events since the last `count` operations began, oldest first, without the ramdisk's log.
    pub async fn latest_operations(&mut self, node: Uuid, count: u32) -> Result<Vec<Event>, Error> {
        let query = Query::new(
            "SELECT * FROM event WHERE node_id = $1 AND kind <> $2 AND position >= COALESCE(
                 (SELECT position FROM event WHERE node_id = $1 AND mark = $3
                  ORDER BY position DESC LIMIT 1 OFFSET $4), 0)
             ORDER BY position DESC LIMIT $5",
        )
        .bind(text(node))
        .bind(text(EventKind::AgentLog))
        .bind(text(Mark::Began))
        .bind(i64::from(count.saturating_sub(1)))
        .bind(MOST_READ);
        self.all(query).await?.iter().rev().map(event).collect()
    }
}

fn event(row: &Row) -> Result<Event, Error> {
    Ok(Event {
        at: row.time("at")?,
        node: row.maybe("node_id")?,
        mac: row.maybe("mac")?,
        kind: row.parsed("kind")?,
        severity: row.parsed("severity")?,
        message: row.text("message")?,
        mark: row.maybe("mark")?,
        cause: row.maybe("cause")?,
    })
}
