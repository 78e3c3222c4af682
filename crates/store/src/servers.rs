//! The servers of a site: joining, heartbeats, and ending the terms of those that fall silent.
//!
//! A SQLite site has one server, which needs no heartbeat.

use std::convert::Infallible;
use std::future::pending;
use std::sync::OnceLock;
use std::time::Duration;

use sqlx::{AnyConnection, Connection};
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, timeout};
use undercroft_model::{Server, Servers};
use uuid::Uuid;

use crate::operations::NEW_WORK;
use crate::query::Query;
use crate::row::{Columns, Row, text};
use crate::term::LEASE;
use crate::{Error, Reader, Store, Term};

pub(crate) const HEARTBEAT: Duration = Duration::from_secs(1);
/// Leaves time for another try on a new connection before the term ends.
const HEARTBEAT_PATIENCE: Duration = Duration::from_secs(3);
const JOIN_PATIENCE: Duration = Duration::from_secs(30);
const LEAVE_PATIENCE: Duration = Duration::from_secs(1);
const LEASE_MILLISECONDS: i64 = LEASE.as_millis() as i64;
/// A server that has been dead for a week is no longer listed.
const FORGET_MILLISECONDS: i64 = 7 * 24 * 60 * 60 * 1000;

const RENEW: &str = "UPDATE server SET heartbeat_at = $2 WHERE term = $1";
/// A row is locked by a server that is joining, which may be stalled.
const EXPIRE: &str = "UPDATE server SET term = NULL WHERE name IN (
        SELECT name FROM server WHERE term IS NOT NULL AND heartbeat_at <= $1 FOR UPDATE SKIP LOCKED)
    RETURNING name";
/// A server that froze or was cut off in a transaction would keep every other from writing.
const EVICT: &str = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE datname = current_database() AND usename = session_user AND application_name LIKE 'undercroft writer %'
      AND wait_event_type = 'Client' AND state_change < clock_timestamp() - interval '5 seconds'
      AND application_name NOT IN (
        SELECT 'undercroft writer ' || term FROM server WHERE term IS NOT NULL AND heartbeat_at > $1)";

/// Who a server is.
#[derive(Clone, Debug)]
pub struct Member {
    pub name: String,
    /// Of its data directory, which tells a restart from another server of the same name.
    pub id: Uuid,
    pub groups: Vec<String>,
}

/// This process among the site's servers.
#[derive(Default)]
pub(crate) struct Presence {
    /// With an id for this run.
    member: OnceLock<(Member, Uuid)>,
    pub(crate) term: watch::Sender<Term>,
    cut_off: Notify,
}

impl Presence {
    /// Gives up on a statement when the term ends. Its answer may have been lost in a partition, and waiting
    /// for ever would keep this process's other writers out.
    pub(crate) async fn unless_cut_off<T>(
        &self,
        statement: impl Future<Output = sqlx::Result<T>>,
    ) -> Result<T, Error> {
        tokio::select! {
            biased;
            done = statement => Ok(done?),
            () = self.cut_off.notified() => Err(Error::CutOff),
        }
    }
}

impl Reader {
    pub async fn site_servers(&mut self) -> Result<Servers, Error> {
        let since = if self.store.is_shared() { self.clock().await? - LEASE_MILLISECONDS } else { 0 };
        let server = |row: &Row| {
            Ok(Server {
                name: row.text("name")?,
                groups: serde_json::from_str(row.str("conductor_groups")?)?,
                alive: row.maybe::<Uuid>("term")?.is_some() && row.number("heartbeat_at")? > since,
                started_at: row.time("started_at")?,
                heartbeat_at: row.time("heartbeat_at")?,
            })
        };
        let rows = self.all(Query::new("SELECT * FROM server ORDER BY name")).await?;
        rows.iter().map(server).collect::<Result<_, Error>>().map(Servers)
    }

    /// For what no running server would survive. A SQLite site's is kept out by its directory's lock.
    pub async fn require_no_server(&mut self) -> Result<(), Error> {
        let servers = self.site_servers().await?;
        let names = Vec::from_iter(servers.alive().map(|server| server.name.as_str())).join(", ");
        if names.is_empty() || !self.store.is_shared() {
            return Ok(());
        }
        Err(Error::Conflict(format!(
            "these servers have used the database within the last {LEASE:?}: {names}; stop them first"
        )))
    }

    async fn clock(&mut self) -> Result<i64, Error> {
        self.number(Query::new(self.store.backend.clock())).await
    }
}

impl Store {
    /// Makes this process one of the site's servers, and frees what its last run held. Call [`Self::attend`] next.
    pub async fn join(&self, member: Member) -> Result<(), Error> {
        let (member, run) = self.presence.member.get_or_init(|| (member, Uuid::new_v4()));
        self.begin_term(member, *run, "id", member.id).await
    }

    /// A server may have died or frozen in a transaction, with no other there to undo it and let this one write.
    pub(crate) async fn evict_before_joining(&self) -> Infallible {
        if self.is_shared() && self.term().id.is_nil() {
            Box::pin(self.beat()).await
        } else {
            pending().await
        }
    }

    /// `None` unless it has joined.
    pub fn member(&self) -> Option<&Member> {
        self.presence.member.get().map(|(member, _)| member)
    }

    pub fn is_this(&self, server: Option<&Server>) -> bool {
        server.zip(self.member()).is_some_and(|(server, member)| server.name == member.name)
    }

    /// The latest, which may be over.
    pub fn term(&self) -> Term {
        self.presence.term.borrow().clone()
    }

    /// Keeps this server in the site, and in step with the others. It returns only why the server must stop.
    pub async fn attend(&self) -> Error {
        let Some((member, run)) = self.presence.member.get().filter(|_| self.is_shared()) else {
            return pending().await;
        };
        tokio::select! {
            error = self.rejoin(member, *run) => error,
            never = self.beat() => match never {},
            never = self.follow_peers(&member.name) => match never {},
        }
    }

    /// Lets others take over at once, or if the database does not answer, once the lease has run out. Stop
    /// attending first.
    pub async fn leave(&self) {
        let term = self.term();
        term.end();
        let leave = async {
            let mut writer = self.write().await?;
            writer
                .run(Query::new("UPDATE server SET term = NULL WHERE term = $1").bind(text(term.id)))
                .await?;
            writer.wake(NEW_WORK);
            writer.commit().await
        };
        if !matches!(timeout(LEAVE_PATIENCE, leave).await, Ok(Ok(()))) {
            tracing::warn!("cannot tell the database that this server has stopped");
        }
    }

    /// Takes the name from a live server only if its `column` has the value `ours`.
    async fn begin_term(&self, member: &Member, run: Uuid, column: &str, ours: Uuid) -> Result<(), Error> {
        let (name, mut writer) = (&member.name, self.write().await?);
        let term = Term::new(self.is_shared().then(Instant::now));
        let now = writer.clock().await?;
        let forgotten = if self.is_shared() { now - FORGET_MILLISECONDS } else { i64::MAX };
        writer.run(Query::new("DELETE FROM server WHERE heartbeat_at < $1").bind(forgotten)).await?;
        let holder =
            Query::new("SELECT * FROM server WHERE name = $1 AND term IS NOT NULL AND heartbeat_at > $2");
        if let Some(holder) = writer.first(holder.bind(text(name)).bind(now - LEASE_MILLISECONDS)).await?
            && holder.parsed::<Uuid>(column)? != ours
        {
            return Err(Error::Conflict(format!(
                "another live server is named {name}; give each its own `name` in [cluster]"
            )));
        }
        let query = Query::new(
            "INSERT INTO server (name, id, run, term, conductor_groups, started_at, heartbeat_at)
             VALUES ($1, $2, $3, $4, $5, $6, $6)
             ON CONFLICT (name) DO UPDATE SET id = $2, run = $3, term = $4, conductor_groups = $5, heartbeat_at = $6,
                 started_at = CASE server.run WHEN $3 THEN server.started_at ELSE $6 END",
        );
        let query = query.bind(text(name)).bind(text(member.id)).bind(text(run)).bind(text(term.id));
        writer.run(query.bind(serde_json::to_string(&member.groups)?).bind(now)).await?;
        writer.wake(NEW_WORK);
        writer.commit().await?;
        self.presence.term.send_replace(term);
        Ok(())
    }

    async fn rejoin(&self, member: &Member, run: Uuid) -> Error {
        loop {
            self.term().ended().await;
            tracing::warn!(
                "this server has lost its lease, and sends nothing to BMCs until it has a new one"
            );
            loop {
                self.presence.cut_off.notify_waiters();
                match timeout(JOIN_PATIENCE, self.begin_term(member, run, "run", run)).await {
                    Ok(Ok(())) => break,
                    Ok(Err(error @ (Error::WrongKey | Error::Conflict(_)))) => return error,
                    failure => tracing::debug!(?failure, "cannot get a new lease"),
                }
                sleep(HEARTBEAT).await;
            }
            tracing::info!("this server has a new lease");
        }
    }

    /// It has a connection of its own and takes no turn to write, so that no other work can delay it.
    async fn beat(&self) -> Infallible {
        let mut kept = None;
        loop {
            sleep(HEARTBEAT).await;
            let beat = async {
                let mut connection = match kept.take() {
                    Some(connection) => connection,
                    None => AnyConnection::connect_with(&self.pool.connect_options()).await?,
                };
                self.beat_once(&mut connection).await.map(|()| connection)
            };
            match timeout(HEARTBEAT_PATIENCE, beat).await {
                Ok(Ok(connection)) => kept = Some(connection),
                _ if !self.term().holds() => {}
                Ok(Err(error)) => tracing::warn!(%error, "a heartbeat failed"),
                Err(_) => {
                    tracing::warn!("the database did not answer a heartbeat within {HEARTBEAT_PATIENCE:?}")
                }
            }
        }
    }

    async fn beat_once(&self, database: &mut AnyConnection) -> Result<(), Error> {
        let (term, asked) = (self.term(), Instant::now());
        let now = sqlx::query(self.backend.clock()).fetch_one(&mut *database).await?.number("n")?;
        if term.holds() {
            match sqlx::query(RENEW)
                .bind(text(term.id))
                .bind(now)
                .execute(&mut *database)
                .await?
                .rows_affected()
            {
                0 => term.end(),
                _ => term.extend(asked),
            }
        }
        let since = now - LEASE_MILLISECONDS;
        for row in sqlx::query(EXPIRE).bind(since).fetch_all(&mut *database).await? {
            let name = row.text("name")?;
            tracing::warn!("server {name} has been silent for {LEASE:?}, so its work is taken over");
            self.changes.announce(NEW_WORK);
        }
        if !sqlx::query(EVICT).bind(since).fetch_all(database).await?.is_empty() {
            tracing::warn!("undid a transaction that a silent server had left open");
        }
        Ok(())
    }
}
