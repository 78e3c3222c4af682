//! Changes to nodes, numbered so that a server can read those that it lacks: when it is told to, now and then,
//! and at the start of each write transaction.

use std::collections::HashSet;

use undercroft_model::Node;
use uuid::Uuid;

use crate::query::Query;
use crate::row::{Columns, text};
use crate::{Error, Reader, Writer};

impl Reader {
    /// Shows the observer what other servers have changed. Hold the turn to write.
    pub(crate) async fn catch_up(&mut self) -> Result<(), Error> {
        if self.store.changes.observer.get().is_none() {
            return Ok(());
        }
        let seen = *self.store.peers.seen.borrow();
        let query = Query::new("SELECT * FROM node_change WHERE position > $1 ORDER BY position");
        let rows = self.all(query.bind(seen)).await?;
        if let Some(last) = rows.last() {
            let ids = rows.iter().map(|row| row.parsed("node_id")).collect::<Result<_, _>>()?;
            let nodes = self.nodes_changed_after(seen).await?;
            self.show(ids, &nodes, last.number("position")?);
        }
        Ok(())
    }

    /// Shows the observer every node. Hold the turn to write.
    pub(crate) async fn reload(&mut self) -> Result<(), Error> {
        let last = self.number(Query::new("SELECT COALESCE(MAX(position), 0) AS n FROM node_change")).await?;
        let nodes = self.nodes().await?;
        self.show(self.store.changes.shown(), &nodes, last);
        Ok(())
    }

    /// Those of `sought` that are not `found` have been deleted.
    fn show(&self, mut sought: HashSet<Uuid>, found: &[Node], position: i64) {
        for node in found {
            sought.remove(&node.id);
            self.store.changes.show(node.id, Some(node));
        }
        sought.into_iter().for_each(|id| self.store.changes.show(id, None));
        self.store.peers.seen.send_replace(position);
    }
}

impl Writer {
    /// `None` if the transaction changed no node.
    pub(crate) async fn number_change(&mut self) -> Result<Option<i64>, Error> {
        if self.changed_nodes.is_empty() {
            return Ok(None);
        }
        let query = Query::new(
            "WITH next AS (
                 INSERT INTO counter (name, value) VALUES ('node change', 1)
                 ON CONFLICT (name) DO UPDATE SET value = counter.value + 1 RETURNING value)
             INSERT INTO node_change (node_id, position) SELECT unnest(string_to_array($1, ',')), value FROM next
             ON CONFLICT (node_id) DO UPDATE SET position = excluded.position RETURNING position AS n",
        );
        let ids = Vec::from_iter(self.changed_nodes.iter().map(text)).join(",");
        self.number(query.bind(ids)).await.map(Some)
    }
}
