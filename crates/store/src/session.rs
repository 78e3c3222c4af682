//! The store, and reading and writing sessions on it.

use std::collections::HashSet;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::time::Instant;

use futures_util::TryStreamExt;
use sqlx::pool::PoolConnection;
use sqlx::{Any, AnyConnection, AnyPool, Transaction};
use tokio::sync::{Mutex, OwnedMutexGuard};
use tokio::task::coop::consume_budget;
use uuid::Uuid;

use crate::changes::Changes;
use crate::connect::{Backend, migrate};
use crate::meters::Meters;
use crate::peers::Peers;
use crate::query::Query;
use crate::row::{Columns, Row, Take};
use crate::servers::Presence;
use crate::{Error, NodeObserver, SiteKey, Watch, audit, sqlite};

/// One is in use. The others may be on their way back, or stuck in a partition.
const WRITERS: u32 = 3;

#[derive(Clone)]
pub struct Store {
    pub(crate) pool: AnyPool,
    /// For whoever has the turn, since a wait behind readers would be paid by each queued writer in turn.
    writers: AnyPool,
    /// Where sessions go on SQLite. The pools then serve only what is rare: migrations, backups and health checks.
    file: Option<Arc<sqlite::File>>,
    pub(crate) backend: Backend,
    pub(crate) key: Arc<SiteKey>,
    signing: [u8; 32],
    pub(crate) changes: Arc<Changes>,
    pub(crate) presence: Arc<Presence>,
    pub(crate) peers: Arc<Peers>,
    pub(crate) meters: Arc<Meters>,
    /// Queues this process's writers fairly, instead of letting them poll the database's lock. It holds the
    /// last time that one of them gave up waiting for the database.
    pub(crate) turn: Arc<Mutex<Option<Instant>>>,
}

enum Connection {
    Plain(PoolConnection<Any>),
    Transaction(Transaction<'static, Any>),
    /// Borrows a connection for each statement.
    File(Arc<sqlite::File>),
    FileTransaction(sqlite::Link),
}

/// When a commit is safe from a power cut. Either kind survives the end of the process.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Durability {
    AtOnce,
    /// With the next commit of the other kind, if not sooner. For what nothing acts on.
    Soon,
}

pub struct Reader {
    connection: Connection,
    pub(crate) store: Store,
}

/// A transaction, which also reads. Dropping it without [`Writer::commit`] undoes it.
pub struct Writer {
    reader: Reader,
    pub(crate) changed_nodes: HashSet<Uuid>,
    pub(crate) topics: HashSet<Uuid>,
    _turn: OwnedMutexGuard<Option<Instant>>,
}

impl Store {
    /// Opens and migrates the database at a `sqlite:` or `postgres:` URL.
    pub async fn open(url: &str, key: SiteKey) -> Result<Self, Error> {
        let (backend, pool) = Backend::connect(url).await?;
        migrate(&pool).await?;
        let mut store = Self::over(backend, pool, key);
        store.file = (backend == Backend::Sqlite).then(|| sqlite::File::at(url)).transpose()?;
        store.check_key().await?;
        store.identity().await?;
        store.signing = store.signing_key().await?;
        Ok(store)
    }

    /// Reads nothing, and so cannot sign.
    pub(crate) fn over(backend: Backend, pool: AnyPool, key: SiteKey) -> Self {
        let (file, changes, presence, peers, meters, turn, signing) = Default::default();
        let writers = pool.options().clone().max_connections(WRITERS);
        let writers = writers.connect_lazy_with((*pool.connect_options()).clone());
        Self {
            pool,
            writers,
            file,
            backend,
            key: Arc::new(key),
            signing,
            changes,
            presence,
            peers,
            meters,
            turn,
        }
    }

    /// Whether the site can have several servers.
    pub(crate) fn is_shared(&self) -> bool {
        self.backend == Backend::Postgres
    }

    pub async fn read(&self) -> Result<Reader, Error> {
        match &self.file {
            Some(file) => Ok(Reader { connection: Connection::File(file.clone()), store: self.clone() }),
            None => self.read_pooled().await,
        }
    }

    /// Its statements run elsewhere even on SQLite, so a timeout can give up on one.
    pub(crate) async fn read_pooled(&self) -> Result<Reader, Error> {
        Ok(Reader { connection: Connection::Plain(self.pool.acquire().await?), store: self.clone() })
    }

    /// Hold the turn to write.
    pub(crate) async fn read_in_turn(&self) -> Result<Reader, Error> {
        Ok(Reader { connection: Connection::Plain(self.writers.acquire().await?), store: self.clone() })
    }

    /// Waits for the turn to write. Hold no other session meanwhile, and do no slow IO before committing.
    pub async fn write(&self) -> Result<Writer, Error> {
        self.write_with(Durability::AtOnce).await
    }

    pub(crate) async fn write_with(&self, durability: Durability) -> Result<Writer, Error> {
        let asked = Instant::now();
        let mut turn = self.turn.clone().lock_owned().await;
        // The whole queue gives up with its head, or each would wait out an outage in turn.
        if turn.is_some_and(|gave_up| gave_up > asked) {
            return Err(Error::CutOff);
        }
        let begun = match &self.file {
            Some(file) => file.begin(durability).map(Connection::FileTransaction),
            None => Box::pin(self.begin(durability)).await,
        };
        if matches!(begun, Err(Error::CutOff | Error::Database(sqlx::Error::PoolTimedOut))) {
            *turn = Some(Instant::now());
        }
        let mut reader = Reader { connection: begun?, store: self.clone() };
        if self.is_shared() {
            // The key may have been rotated while this server was taken for dead.
            if self.member().is_some() && !self.term().holds() {
                reader.check_key().await?;
            }
            reader.catch_up().await?;
        }
        Ok(Writer { reader, changed_nodes: HashSet::new(), topics: HashSet::new(), _turn: turn })
    }

    async fn begin(&self, durability: Durability) -> Result<Connection, Error> {
        let begin = self.backend.begin(&self.writers, self.term().id, durability);
        tokio::select! {
            biased;
            begun = self.presence.unless_cut_off(begin) => begun.map(Connection::Transaction),
            never = self.evict_before_joining() => match never {},
        }
    }

    /// Watches a node or a stack, with its operation.
    pub fn watch(&self, subject: Uuid) -> Watch {
        self.changes.watch(subject)
    }

    /// Shows `observer` every node now, and each change from now on. A store has one observer.
    pub async fn observe(&self, observer: Arc<dyn NodeObserver>) -> Result<(), Error> {
        let mut writer = self.write().await?;
        self.changes
            .observer
            .set(observer)
            .map_err(|_| Error::Conflict("the store has an observer".into()))?;
        writer.reload().await
    }

    /// A secret that only this site can derive from `message`.
    pub fn sign(&self, message: &str) -> String {
        blake3::keyed_hash(&self.signing, message.as_bytes()).to_string()
    }

    pub async fn close(&self) {
        self.file.iter().for_each(|file| file.close());
        self.writers.close().await;
        self.pool.close().await;
    }
}

impl Reader {
    pub(crate) fn connection(&mut self) -> Result<&mut AnyConnection, Error> {
        match &mut self.connection {
            Connection::Plain(connection) => Ok(connection),
            Connection::Transaction(transaction) => Ok(transaction),
            _ => Err(sqlx::Error::Protocol("this session is not sqlx's".into()).into()),
        }
    }

    /// Holds one row at a time.
    pub(crate) async fn each(&mut self, query: Query, take: Take<'_>) -> Result<(), Error> {
        // SQLite never makes a task wait, so a long run of statements would let no other have its thread.
        consume_budget().await;
        match &mut self.connection {
            Connection::File(file) => file.each(&query, take).await,
            Connection::FileTransaction(link) => link.each(&query, take),
            _ => {
                let presence = self.store.presence.clone();
                let mut rows = query.for_sqlx().fetch(self.connection()?);
                let read = async {
                    while let Some(row) = rows.try_next().await? {
                        if let Err(error) = take(Row::Sqlx(row)) {
                            return Ok(Err(error));
                        }
                    }
                    Ok(Ok(()))
                };
                Box::pin(presence.unless_cut_off(read)).await?
            }
        }
    }

    pub(crate) async fn map<T: Send>(
        &mut self,
        query: Query,
        shape: impl Fn(Row) -> Result<T, Error> + Sync,
    ) -> Result<Vec<T>, Error> {
        let mut all = Vec::new();
        self.each(query, &mut |row| shape(row).map(|item| all.push(item))).await?;
        Ok(all)
    }

    pub(crate) async fn all(&mut self, query: Query) -> Result<Vec<Row>, Error> {
        self.map(query, Ok).await
    }

    pub(crate) async fn first(&mut self, query: Query) -> Result<Option<Row>, Error> {
        Ok(self.all(query).await?.into_iter().next())
    }

    /// Column `n` of a query that always gives one row.
    pub(crate) async fn number(&mut self, query: Query) -> Result<i64, Error> {
        self.first(query).await?.ok_or(sqlx::Error::RowNotFound)?.number("n")
    }
}

impl Writer {
    /// Whether the statement changed any row.
    pub(crate) async fn run(&mut self, query: Query) -> Result<bool, Error> {
        consume_budget().await;
        if let Connection::FileTransaction(link) = &mut self.reader.connection {
            return Ok(link.run(&query)? > 0);
        }
        let presence = self.store.presence.clone();
        let done = Box::pin(presence.unless_cut_off(query.for_sqlx().execute(self.reader.connection()?)));
        Ok(done.await?.rows_affected() > 0)
    }

    /// Takes `count` positions from a counter, and returns the first.
    pub(crate) async fn positions(&mut self, counter: &str, count: usize) -> Result<i64, Error> {
        let count = i64::try_from(count).unwrap_or(i64::MAX);
        let query = Query::new(
            "INSERT INTO counter (name, value) VALUES ($1, $2)
             ON CONFLICT (name) DO UPDATE SET value = counter.value + $2 RETURNING value AS n",
        );
        Ok(self.number(query.bind(counter).bind(count)).await? - count + 1)
    }

    /// Wakes the subject's watchers at the commit, although nothing that they watch has changed.
    pub fn wake(&mut self, subject: Uuid) {
        self.topics.insert(subject);
    }

    pub async fn commit(mut self) -> Result<(), Error> {
        let audited = self.audit_request().await?;
        let change = if self.store.is_shared() { self.publish().await? } else { None };
        let mut nodes = Vec::new();
        if self.store.changes.observer.get().is_some() {
            for id in std::mem::take(&mut self.changed_nodes) {
                nodes.push((id, self.node(id).await?));
            }
        }
        if self.store.file.is_some() {
            self.finish(nodes, change).await?;
        } else {
            // In a task of its own, so that a caller who hangs up cannot part a commit from its announcement.
            tokio::spawn(self.finish(nodes, change)).await.map_err(|_| sqlx::Error::WorkerCrashed)??;
        }
        audited.into_iter().for_each(audit::stored);
        Ok(())
    }

    async fn finish(
        self,
        nodes: Vec<(Uuid, Option<undercroft_model::Node>)>,
        change: Option<i64>,
    ) -> Result<(), Error> {
        let Reader { connection, store } = self.reader;
        match connection {
            Connection::Transaction(transaction) => {
                store.presence.unless_cut_off(transaction.commit()).await?
            }
            Connection::FileTransaction(link) => link.commit()?,
            Connection::Plain(_) | Connection::File(_) => {}
        }
        nodes.iter().for_each(|(id, node)| store.changes.show(*id, node.as_ref()));
        if let Some(change) = change {
            store.peers.seen.send_replace(change);
        }
        self.topics.iter().for_each(|topic| store.changes.announce(*topic));
        Ok(())
    }
}

impl Deref for Writer {
    type Target = Reader;

    fn deref(&self) -> &Reader {
        &self.reader
    }
}

impl DerefMut for Writer {
    fn deref_mut(&mut self) -> &mut Reader {
        &mut self.reader
    }
}
