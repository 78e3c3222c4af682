//! Operations under way, and the leases under which servers carry them out.

use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;
use strum::Display;
use tokio::task::JoinSet;
use undercroft_model::BmcUrl;
use uuid::Uuid;

use crate::query::Query;
use crate::row::{Columns, text};
use crate::servers::HEARTBEAT;
use crate::{Error, Reader, Store, Term, Writer};

/// The topic on which new operations are announced.
pub(crate) const NEW_WORK: Uuid = Uuid::nil();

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
        let query = Query::new("SELECT id, epoch, sealed_progress FROM operation WHERE subject_id = $1");
        let Some(row) = self.first(query.bind(text(subject))).await? else { return Ok(None) };
        let lease = Lease { subject, operation: row.parsed("id")?, epoch: row.number("epoch")? };
        let progress = self.store.key.open(&place(lease.operation), row.str("sealed_progress")?)?;
        Ok(Some(Operation { lease, progress }))
    }

    /// The operation's progress, while `lease` still holds.
    pub async fn leased<T: DeserializeOwned>(&mut self, lease: Lease) -> Result<Option<T>, Error> {
        let operation = self.operation(lease.subject).await?;
        Ok(operation.filter(|operation| operation.lease == lease).map(|operation| operation.progress))
    }

    /// The subjects whose operations this server should take: its share of those that no live server holds.
    async fn claimable(&mut self, kind: Work, term: &Term) -> Result<Vec<Uuid>, Error> {
        let query = Query::new(
            "SELECT subject_id, owner_id, conductor_group, bmc
             FROM operation LEFT JOIN node ON node.id = subject_id
             WHERE kind = $1 AND (owner_id IS NULL OR (owner_id = $2 AND taken = 0)
                                  OR owner_id NOT IN (SELECT term FROM server WHERE term IS NOT NULL))",
        );
        let (rows, mut subjects) = (self.all(query.bind(text(kind)).bind(text(term.id))).await?, Vec::new());
        if rows.is_empty() {
            return Ok(subjects);
        }
        let servers = self.site_servers().await?;
        for row in rows {
            let (subject, group) = (row.parsed("subject_id")?, row.maybe::<String>("conductor_group")?);
            // One address that does not parse must not stop all work.
            let bmc = row.maybe::<BmcUrl>("bmc").unwrap_or_default();
            let server = match kind {
                Work::Node => servers.for_machine(subject, &group.unwrap_or_default(), bmc.as_ref()),
                Work::Stack => servers.for_stack(subject),
            };
            if row.maybe("owner_id")? == Some(term.id) || self.store.is_this(server) {
                subjects.push(subject);
            }
        }
        Ok(subjects)
    }
}

fn place(operation: Uuid) -> String {
    format!("operation {operation}")
}

impl Writer {
    /// Queues an operation in place of any that the subject has. It goes to the same server, which alone can
    /// tell when the old one's last step is over.
    pub async fn start_operation(
        &mut self,
        kind: Work,
        subject: Uuid,
        progress: &impl Serialize,
    ) -> Result<(), Error> {
        let id = Uuid::new_v4();
        let query = Query::new(
            "INSERT INTO operation (subject_id, kind, id, epoch, taken, sealed_progress, started_at)
             VALUES ($1, $2, $3, 0, 0, $4, $5)
             ON CONFLICT (subject_id) DO UPDATE SET id = $3, taken = 0, sealed_progress = $4, started_at = $5",
        );
        let sealed = self.store.key.seal(&place(id), progress)?;
        self.topics.extend([subject, NEW_WORK]);
        let query = query.bind(text(subject)).bind(text(kind)).bind(text(id)).bind(sealed);
        self.run(query.bind(Timestamp::now().as_millisecond())).await.map(drop)
    }

    pub async fn save_operation(&mut self, lease: Lease, progress: &impl Serialize) -> Result<(), Error> {
        let query = Query::new(
            "UPDATE operation SET sealed_progress = $4 WHERE subject_id = $1 AND id = $2 AND epoch = $3",
        );
        let sealed = self.store.key.seal(&place(lease.operation), progress)?;
        let query =
            query.bind(text(lease.subject)).bind(text(lease.operation)).bind(lease.epoch).bind(sealed);
        let held = self.run(query).await?;
        self.confirm(lease, held)
    }

    pub async fn end_operation(&mut self, lease: Lease) -> Result<(), Error> {
        let query = Query::new("DELETE FROM operation WHERE subject_id = $1 AND id = $2 AND epoch = $3");
        let held =
            self.run(query.bind(text(lease.subject)).bind(text(lease.operation)).bind(lease.epoch)).await?;
        self.confirm(lease, held)
    }

    fn confirm(&mut self, lease: Lease, held: bool) -> Result<(), Error> {
        self.topics.insert(lease.subject);
        held.then_some(())
            .ok_or_else(|| Error::Conflict(format!("operation {} was taken over", lease.operation)))
    }
}

impl Store {
    /// Takes this server's share of the operations that no live server holds.
    pub async fn claim(&self, kind: Work, term: &Term) -> Result<Vec<Lease>, Error> {
        let mut leases = Vec::new();
        // Most looks find nothing, and need no turn to write.
        if self.read().await?.claimable(kind, term).await?.is_empty() {
            return Ok(leases);
        }
        let mut writer = self.write().await?;
        for subject in writer.claimable(kind, term).await? {
            let query = Query::new(
                "UPDATE operation SET owner_id = $2, taken = 1, epoch = epoch + 1 WHERE subject_id = $1
                 RETURNING id, epoch",
            );
            for row in writer.all(query.bind(text(subject)).bind(text(term.id))).await? {
                leases.push(Lease { subject, operation: row.parsed("id")?, epoch: row.number("epoch")? });
            }
            writer.wake(subject);
        }
        let committed = writer.commit().await;
        if committed.is_err() && self.is_shared() {
            // Only the answer may have been lost, and nobody would work on what this term then holds.
            term.end();
        }
        committed.map(|()| leases)
    }

    /// Claims operations for ever, and runs `work` for each in a task. The end of their term stops those tasks,
    /// and so does dropping this.
    pub async fn dispatch<F>(&self, kind: Work, work: impl Fn(Lease, Term) -> F)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let (mut terms, mut new_work) = (self.presence.term.subscribe(), self.watch(NEW_WORK));
        loop {
            let term = terms.borrow_and_update().clone();
            let serve = async {
                let mut workers = JoinSet::new();
                loop {
                    while workers.try_join_next().is_some() {}
                    let claimed = self.claim(kind, &term).await;
                    let claimed = claimed
                        .inspect_err(|error| tracing::error!(%error, "cannot claim {kind} operations"));
                    for lease in claimed.unwrap_or_default() {
                        workers.spawn(work(lease, term.clone()));
                    }
                    new_work.changed(HEARTBEAT).await;
                }
            };
            tokio::select! {
                biased;
                () = term.ended() => {}
                () = serve => {}
            }
            let _ = terms.changed().await;
        }
    }
}
