//! SQLite, run on the caller's thread. Most statements take microseconds, which is less than sqlx's trip to a thread
//! of its own and back.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rusqlite::config::DbConfig;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, ErrorCode, OpenFlags, Statement};
use sqlx::sqlite::SqliteConnectOptions;
use tokio::sync::Semaphore;

use crate::query::{Parameter, Query};
use crate::row::{Cell, Row, Take};
use crate::session::Durability;
use crate::{Error, apart};

/// For a lock that another process holds.
const PATIENCE: Duration = Duration::from_secs(5);
const PREPARED_STATEMENTS: usize = 256;
const IDLE_CONNECTIONS: usize = 8;
/// Each takes a thread, and may hold a whole table.
const LONG_READS: usize = 4;

/// A database that has been migrated.
pub(crate) struct File {
    path: PathBuf,
    /// The last to be used is taken first, since its pages are the likeliest to be fresh. `None` once closed.
    idle: Mutex<Option<Vec<Connection>>>,
    long_reads: Semaphore,
}

/// A connection on loan. Dropping it undoes its transaction.
pub(crate) struct Link {
    connection: Option<Connection>,
    file: Arc<File>,
    in_transaction: bool,
}

impl File {
    pub(crate) fn at(url: &str) -> Result<Arc<Self>, Error> {
        let path = url.parse::<SqliteConnectOptions>()?.get_filename().into();
        Ok(Arc::new(Self {
            path,
            idle: Mutex::new(Some(Vec::new())),
            long_reads: Semaphore::new(LONG_READS),
        }))
    }

    /// Outside any transaction.
    pub(crate) async fn each(self: &Arc<Self>, query: &Query, take: Take<'_>) -> Result<(), Error> {
        let _permit = if query.is_long { self.long_reads.acquire().await.ok() } else { None };
        self.link()?.each(query, take)
    }

    fn link(self: &Arc<Self>) -> Result<Link, Error> {
        let idle = self.idle.lock().as_mut().ok_or(sqlx::Error::PoolClosed)?.pop();
        let connection = idle.map_or_else(|| self.connect(), Ok)?;
        Ok(Link { connection: Some(connection), file: self.clone(), in_transaction: false })
    }

    fn connect(&self) -> rusqlite::Result<Connection> {
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection = Connection::open_with_flags(&self.path, flags)?;
        connection.set_prepared_statement_cache_capacity(PREPARED_STATEMENTS);
        // Or else a statement is planned again whenever a parameter might suit another index.
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
        connection.busy_timeout(Duration::ZERO)?;
        connection.execute_batch("PRAGMA foreign_keys = ON")?;
        Ok(connection)
    }

    /// Begins a transaction that excludes every other writer, in other processes too.
    pub(crate) fn begin(self: &Arc<Self>, durability: Durability) -> Result<Link, Error> {
        let mut link = self.link()?;
        let level = match durability {
            Durability::AtOnce => "PRAGMA synchronous = FULL",
            Durability::Soon => "PRAGMA synchronous = NORMAL",
        };
        link.patiently(|connection| Ok(connection.execute_batch(level)?))?;
        link.run(&Query::new("BEGIN IMMEDIATE"))?;
        link.in_transaction = true;
        Ok(link)
    }

    pub(crate) fn close(&self) {
        self.idle.lock().take();
    }
}

impl Link {
    pub(crate) fn each(&mut self, query: &Query, take: Take<'_>) -> Result<(), Error> {
        self.with_statement(query, |statement| {
            let (mut rows, mut names) = (statement.raw_query(), None);
            while let Some(row) = rows.next()? {
                let names: &Arc<[Box<str>]> =
                    names.get_or_insert_with(|| row.as_ref().column_names().map(Box::from).collect());
                let mut cells = Vec::with_capacity(names.len());
                for column in 0..names.len() {
                    cells.push(cell(row.get_ref(column)?)?);
                }
                take(Row::Sqlite { names: names.clone(), cells })?;
            }
            Ok(())
        })
    }

    /// Returns how many rows changed.
    pub(crate) fn run(&mut self, query: &Query) -> Result<usize, Error> {
        self.with_statement(query, |statement| Ok(statement.raw_execute()?))
    }

    /// It waits for the disk, if only for a checkpoint now and then.
    pub(crate) fn commit(mut self) -> Result<(), Error> {
        self.run(&Query::new("COMMIT").long()).map(drop)
    }

    fn with_statement<T>(
        &mut self,
        query: &Query,
        mut work: impl FnMut(&mut Statement<'_>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        // SQLite would number `$2` by where it first appears.
        let text = query.text.replace('$', "?");
        let mut run = || {
            self.patiently(|connection| {
                let mut statement = connection.prepare_cached(&text)?;
                for (place, parameter) in (1_usize..).zip(&query.parameters) {
                    match parameter {
                        Parameter::Number(number) => statement.raw_bind_parameter(place, number)?,
                        Parameter::Text(text) => statement.raw_bind_parameter(place, text)?,
                    }
                }
                let done = work(&mut statement);
                if !query.is_kept {
                    statement.discard();
                }
                done
            })
        };
        if query.is_long { apart(run) } else { run() }
    }

    /// A lock is met before a statement has done anything, so it can be tried again.
    fn patiently<T>(&self, mut attempt: impl FnMut(&Connection) -> Result<T, Error>) -> Result<T, Error> {
        let connection = self.connection.as_ref().ok_or(sqlx::Error::PoolClosed)?;
        // A full disk ends the transaction, after which each statement would commit by itself.
        if self.in_transaction && connection.is_autocommit() {
            return Err(sqlx::Error::Protocol("an earlier failure has undone the transaction".into()).into());
        }
        match attempt(connection) {
            Err(Error::Sqlite(error)) if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) => {
                apart(|| {
                    connection.busy_timeout(PATIENCE)?;
                    let done = attempt(connection);
                    connection.busy_timeout(Duration::ZERO)?;
                    done
                })
            }
            done => done,
        }
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        // One that cannot be rolled back is closed, which does it.
        let is_clean = |connection: &Connection| {
            connection.is_autocommit() || connection.execute_batch("ROLLBACK").is_ok()
        };
        if let Some(connection) = self.connection.take().filter(is_clean)
            && let Some(idle) = self.file.idle.lock().as_mut().filter(|idle| idle.len() < IDLE_CONNECTIONS)
        {
            idle.push(connection);
        }
    }
}

fn cell(value: ValueRef<'_>) -> rusqlite::Result<Cell> {
    Ok(match value {
        ValueRef::Null => Cell::Null,
        ValueRef::Integer(number) => Cell::Number(number),
        other => Cell::Text(other.as_str()?.into()),
    })
}
