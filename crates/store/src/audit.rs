//! The audit trail. A request's entry goes into the transaction of its first change to the database, so that neither
//! is stored without the other, and the two wait for the disk once.

use std::cell::Cell;

use undercroft_model::AuditEntry;

use crate::query::Query;
use crate::row::{Columns, Row, damaged, maybe_text, text};
use crate::session::Durability;
use crate::{Error, Reader, Store, Writer};

tokio::task_local! {
    /// The entry of the request that this task carries out, and its position once it is stored.
    static REQUEST: (AuditEntry, Cell<Option<i64>>);
}

fn entry_from(row: &Row) -> Result<(i64, AuditEntry), Error> {
    let entry = AuditEntry {
        at: row.time("at")?,
        token: row.text("token")?,
        peer: row.parsed("peer")?,
        method: row.text("method")?,
        path: row.text("path")?,
        target: row.maybe("target")?,
        status: row.number("status")?.try_into().map_err(|_| damaged("status"))?,
    };
    Ok((row.number("position")?, entry))
}

impl Store {
    /// Carries out `request` under `entry`, which gets its status from the outcome. The change is made by the time
    /// that this can fail, so a failure goes to the log.
    pub async fn audited<T>(
        &self,
        entry: AuditEntry,
        request: impl Future<Output = T>,
        status: impl FnOnce(&T) -> u16,
    ) -> T {
        let request = async { (request.await, REQUEST.with(|(_, position)| position.get())) };
        let (outcome, position) = REQUEST.scope((entry.clone(), Cell::new(None)), request).await;
        let entry = AuditEntry { status: status(&outcome), ..entry };
        if let Err(error) = self.complete(&entry, position).await {
            tracing::error!(%error, ?entry, "a request or its status is missing from the audit trail");
        }
        outcome
    }

    async fn complete(&self, entry: &AuditEntry, position: Option<i64>) -> Result<(), Error> {
        let mut writer = self.write_with(position.map_or(Durability::AtOnce, |_| Durability::Soon)).await?;
        match position {
            Some(position) => {
                let update = Query::new("UPDATE audit SET status = $2 WHERE position = $1");
                writer.run(update.bind(position).bind(i64::from(entry.status))).await.map(drop)?
            }
            None => writer.add_audit_entry(entry).await.map(drop)?,
        }
        writer.commit().await
    }
}

impl Reader {
    /// The entries before the position `before`, newest first, each with its own position.
    pub async fn audit_trail(
        &mut self,
        token: Option<&str>,
        before: i64,
        limit: u32,
    ) -> Result<Vec<(i64, AuditEntry)>, Error> {
        let sql = match token {
            Some(_) => {
                "SELECT * FROM audit WHERE position < $1 AND token = $3 ORDER BY position DESC LIMIT $2"
            }
            None => "SELECT * FROM audit WHERE position < $1 ORDER BY position DESC LIMIT $2",
        };
        let mut query = Query::new(sql).bind(before).bind(i64::from(limit));
        if let Some(token) = token {
            query = query.bind(text(token));
        }
        self.all(query).await?.iter().map(entry_from).collect()
    }
}

impl Writer {
    /// Adds the entry of this task's request, if it has one that is not stored. Tell [`stored`] after the commit.
    pub(crate) async fn audit_request(&mut self) -> Result<Option<i64>, Error> {
        match REQUEST.try_with(|(entry, position)| position.get().is_none().then(|| entry.clone())) {
            Ok(Some(entry)) => self.add_audit_entry(&entry).await.map(Some),
            _ => Ok(None),
        }
    }

    /// Returns its position.
    async fn add_audit_entry(&mut self, entry: &AuditEntry) -> Result<i64, Error> {
        let position = self.positions("audit", 1).await?;
        let insert = Query::new(
            "INSERT INTO audit (position, at, token, peer, method, path, target, status)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8)",
        )
        .bind(position)
        .bind(entry.at.as_millisecond())
        .bind(text(&entry.token))
        .bind(text(entry.peer))
        .bind(text(&entry.method))
        .bind(text(&entry.path))
        .bind(maybe_text(entry.target.as_ref()))
        .bind(i64::from(entry.status));
        self.run(insert).await.map(|_| position)
    }
}

pub(crate) fn stored(position: i64) {
    REQUEST.with(|(_, stored)| stored.set(Some(position)));
}
