//! Drops history that has grown old.

use jiff::Timestamp;
use undercroft_model::Mark;

use crate::query::Query;
use crate::row::{Columns, text};
use crate::{Error, Store};

/// How many rows one transaction deletes.
const BATCH: i64 = 5000;

/// Only a day of the latest operation is spared, or a node that netboots in a loop would fill the database.
const OLD_EVENTS: &str = "SELECT event.position FROM event
    LEFT JOIN (SELECT node_id, MAX(position) AS began, MAX(at) + 86400000 AS day_after FROM event
               WHERE mark = $3 AND node_id IN (SELECT id FROM node) GROUP BY node_id) AS latest
        ON latest.node_id = event.node_id
    WHERE event.at < $1
        AND (latest.began IS NULL OR event.position < latest.began OR event.at > latest.day_after) LIMIT $2";

const OLD_STACK_EVENTS: &str = "SELECT position FROM stack_event
    WHERE at < $1 AND stack_id NOT IN (SELECT subject_id FROM operation) LIMIT $2";

const OLD_AUDIT_ENTRIES: &str = "SELECT position FROM audit WHERE at < $1 LIMIT $2";

/// A deleted stack's row is there only for its events.
const FORGET_STACKS: &str = "DELETE FROM stack WHERE sealed_definition IS NULL
    AND NOT EXISTS (SELECT 1 FROM stack_event WHERE stack_id = stack.id)
    AND NOT EXISTS (SELECT 1 FROM node WHERE stack_id = stack.id)
    AND NOT EXISTS (SELECT 1 FROM address WHERE stack_id = stack.id)";

impl Store {
    /// Drops the events before `cutoff`, but for the first day of each node's latest operation.
    pub async fn expire_events(&self, cutoff: Timestamp) -> Result<(), Error> {
        let old = || Query::new(OLD_EVENTS).bind(cutoff.as_millisecond()).bind(BATCH).bind(text(Mark::Began));
        while self.delete_batch("event", old()).await? {}
        Ok(())
    }

    /// Drops the stack events before `cutoff`, but for those of stacks that are in progress.
    pub async fn expire_stack_events(&self, cutoff: Timestamp) -> Result<(), Error> {
        let old = || Query::new(OLD_STACK_EVENTS).bind(cutoff.as_millisecond()).bind(BATCH);
        while self.delete_batch("stack_event", old()).await? {}
        self.delete(Query::new(FORGET_STACKS)).await
    }

    /// Drops the consoles that were last recorded before `cutoff`.
    pub async fn expire_consoles(&self, cutoff: Timestamp) -> Result<(), Error> {
        let query = Query::new("DELETE FROM console WHERE recorded_at < $1");
        self.delete(query.bind(cutoff.as_millisecond())).await
    }

    pub async fn expire_audit_trail(&self, cutoff: Timestamp) -> Result<(), Error> {
        let old = || Query::new(OLD_AUDIT_ENTRIES).bind(cutoff.as_millisecond()).bind(BATCH);
        while self.delete_batch("audit", old()).await? {}
        Ok(())
    }

    /// Whether `old` found any positions. The search is slow, so it does not take the writers' turn.
    async fn delete_batch(&self, table: &str, old: Query) -> Result<bool, Error> {
        let mut positions = Vec::new();
        for row in self.read().await?.all(old.long()).await? {
            positions.push(row.number("position")?.to_string());
        }
        if positions.is_empty() {
            return Ok(false);
        }
        let statement = format!("DELETE FROM {table} WHERE position IN ({})", positions.join(", "));
        self.delete(Query::new(statement).once()).await.map(|()| true)
    }

    async fn delete(&self, query: Query) -> Result<(), Error> {
        let mut writer = self.write().await?;
        writer.run(query.long()).await?;
        writer.commit().await
    }
}
