//! Operations under way, and the leases under which servers carry them out.

use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;
use strum::Display;
use tokio::task::JoinSet;
use uuid::Uuid;

use crate::row::{Columns, text};
use crate::{Error, Reader, Store, Watch, Writer};

/// A server's operations are taken over when it has been silent for this long.
const LEASE_MILLISECONDS: i64 = 10_000;
const HEARTBEAT: Duration = Duration::from_secs(2);
/// The topic on which new operations are announced.
const NEW_WORK: Uuid = Uuid::nil();

#[derive(Clone, Copy, Debug, Display)]
#[strum(serialize_all = "lowercase")]
pub enum Work {
    Node,
    Stack,
}

/// The right to advance an operation. It ends when the operation is replaced or claimed again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lease {
    /// The node or the stack.
    pub subject: Uuid,
    pub operation: Uuid,
    pub epoch: i64,
}

pub struct Operation<T> {
    pub lease: Lease,
    pub progress: T,
}

impl Reader {
    pub async fn operation<T: DeserializeOwned>(
        &mut self,
        subject: Uuid,
    ) -> Result<Option<Operation<T>>, Error> {
        let query = sqlx::query("SELECT id, epoch, sealed_progress FROM operation WHERE subject_id = $1");
        let Some(row) = self.first(query.bind(text(subject))).await? else { return Ok(None) };
        let lease = Lease { subject, operation: row.parsed("id")?, epoch: row.number("epoch")? };
        let progress = self.store.key.open(&place(lease.operation), &row.text("sealed_progress")?)?;
        Ok(Some(Operation { lease, progress }))
    }

    /// The operation's progress, while `lease` still holds.
    pub async fn leased<T: DeserializeOwned>(&mut self, lease: Lease) -> Result<Option<T>, Error> {
        let operation = self.operation(lease.subject).await?;
        Ok(operation.filter(|operation| operation.lease == lease).map(|operation| operation.progress))
    }

    async fn clock(&mut self) -> Result<i64, Error> {
        self.number(sqlx::query(self.store.backend.clock())).await
    }
}

fn place(operation: Uuid) -> String {
    format!("operation {operation}")
}

impl Writer {
    /// Queues an operation in place of any that the subject has.
    pub async fn start_operation(
        &mut self,
        kind: Work,
        subject: Uuid,
        progress: &impl Serialize,
    ) -> Result<(), Error> {
        let id = Uuid::new_v4();
        let query = sqlx::query(
            "INSERT INTO operation (subject_id, kind, id, epoch, sealed_progress, started_at)
             VALUES ($1, $2, $3, 0, $4, $5)
             ON CONFLICT (subject_id) DO UPDATE SET id = $3, owner_id = NULL, sealed_progress = $4, started_at = $5",
        );
        let sealed = self.store.key.seal(&place(id), progress)?;
        self.topics.extend([subject, NEW_WORK]);
        let query = query.bind(text(subject)).bind(text(kind)).bind(text(id)).bind(sealed);
        self.run(query.bind(Timestamp::now().as_millisecond())).await.map(drop)
    }

    pub async fn save_operation(&mut self, lease: Lease, progress: &impl Serialize) -> Result<(), Error> {
        let query = sqlx::query(
            "UPDATE operation SET sealed_progress = $4 WHERE subject_id = $1 AND id = $2 AND epoch = $3",
        );
        let sealed = self.store.key.seal(&place(lease.operation), progress)?;
        let query =
            query.bind(text(lease.subject)).bind(text(lease.operation)).bind(lease.epoch).bind(sealed);
        let held = self.run(query).await?;
        self.confirm(lease, held)
    }

    pub async fn end_operation(&mut self, lease: Lease) -> Result<(), Error> {
        let query = sqlx::query("DELETE FROM operation WHERE subject_id = $1 AND id = $2 AND epoch = $3");
        let held =
            self.run(query.bind(text(lease.subject)).bind(text(lease.operation)).bind(lease.epoch)).await?;
        self.confirm(lease, held)
    }

    fn confirm(&mut self, lease: Lease, held: bool) -> Result<(), Error> {
        self.topics.insert(lease.subject);
        held.then_some(())
            .ok_or_else(|| Error::Conflict(format!("operation {} was taken over", lease.operation)))
    }

    async fn heartbeat(&mut self, server: Uuid) -> Result<i64, Error> {
        let now = self.clock().await?;
        let query = sqlx::query(
            "INSERT INTO server (id, heartbeat_at) VALUES ($1, $2) ON CONFLICT (id) DO UPDATE SET heartbeat_at = $2",
        );
        self.run(query.bind(text(server)).bind(now)).await?;
        Ok(now)
    }
}

impl Store {
    /// Frees what an earlier run of this server left claimed, so that it is taken up at once.
    pub async fn release_leases(&self, server: Uuid) -> Result<(), Error> {
        let mut writer = self.write().await?;
        writer
            .run(sqlx::query("UPDATE operation SET owner_id = NULL WHERE owner_id = $1").bind(text(server)))
            .await?;
        writer.commit().await
    }

    pub async fn has_live_server_besides(&self, server: Uuid) -> Result<bool, Error> {
        let mut reader = self.read().await?;
        let since = reader.clock().await? - LEASE_MILLISECONDS;
        let query = sqlx::query("SELECT id FROM server WHERE id <> $1 AND heartbeat_at > $2");
        Ok(reader.first(query.bind(text(server)).bind(since)).await?.is_some())
    }

    /// Renews the server's heartbeat, and claims the operations that no live server holds.
    pub async fn claim(&self, kind: Work, server: Uuid) -> Result<Vec<Lease>, Error> {
        let mut writer = self.write().await?;
        let now = writer.heartbeat(server).await?;
        let query = sqlx::query(
            "UPDATE operation SET owner_id = $2, epoch = epoch + 1
             WHERE kind = $1
               AND (owner_id IS NULL OR owner_id NOT IN (SELECT id FROM server WHERE heartbeat_at > $3))
             RETURNING subject_id, id, epoch",
        );
        let mut leases = Vec::new();
        for row in
            writer.all(query.bind(text(kind)).bind(text(server)).bind(now - LEASE_MILLISECONDS)).await?
        {
            let (subject, operation) = (row.parsed("subject_id")?, row.parsed("id")?);
            leases.push(Lease { subject, operation, epoch: row.number("epoch")? });
            writer.topics.insert(subject);
        }
        writer.commit().await?;
        Ok(leases)
    }

    /// Claims operations for ever, and runs `work` for each in a task. Dropping this stops those tasks.
    pub async fn dispatch<F>(&self, kind: Work, server: Uuid, work: impl Fn(Lease) -> F)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let mut workers = JoinSet::new();
        let mut new_work: Watch = self.watch(NEW_WORK);
        loop {
            while workers.try_join_next().is_some() {}
            match self.claim(kind, server).await {
                Ok(leases) => leases.into_iter().for_each(|lease| drop(workers.spawn(work(lease)))),
                Err(error) => tracing::error!(%error, "cannot claim {kind} operations"),
            }
            new_work.changed(HEARTBEAT).await;
        }
    }
}
