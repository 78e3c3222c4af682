//! The few things that SQLite and PostgreSQL do differently, and the migrations.

use sqlx::any::AnyPoolOptions;
use sqlx::migrate::{MigrateError, Migration, MigrationType, Migrator};
use sqlx::{Any, AnyConnection, AnyPool, AssertSqlSafe, Connection, Executor, SqlSafeStr, Transaction};
use uuid::Uuid;

use crate::Error;
use crate::row::Columns;
use crate::session::Durability;

/// Append only: a released script is never edited.
pub(crate) const MIGRATIONS: [(&str, &str); 1] =
    [("inventory", include_str!("../../../migrations/0001_inventory.sql"))];

/// The version of all that a site stores: its database, its data directory and its backups.
pub const FORMAT: u32 = MIGRATIONS.len() as u32;

pub(crate) const APPLIED_FORMAT: &str = "SELECT COALESCE(MAX(version), 0) AS n FROM _sqlx_migrations";

/// An acknowledged write survives a power cut, and readers never wait for the writer.
const SQLITE_SETTINGS: &str = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL";

pub(crate) fn migrations() -> Vec<Migration> {
    let migrations = (1..).zip(MIGRATIONS).map(|(version, (name, sql))| {
        Migration::new(version, name.into(), MigrationType::Simple, sql.into_sql_str(), false)
    });
    migrations.collect()
}

pub(crate) fn migrator() -> Migrator {
    Migrator::with_migrations(migrations())
}

pub(crate) fn check_format(format: i64) -> Result<u32, Error> {
    u32::try_from(format).ok().filter(|format| *format <= FORMAT).ok_or(Error::Newer(format))
}

/// Looks read-only, since merely closing a writable connection rewrites the file from its log.
async fn refuse_newer_file(url: &str) -> Result<(), Error> {
    let file = url.split_once('?').map_or(url, |(file, _)| file);
    let Ok(mut database) = AnyConnection::connect(&format!("{file}?mode=ro")).await else { return Ok(()) };
    let applied = sqlx::query(APPLIED_FORMAT).fetch_one(&mut database).await;
    database.close().await?;
    // Any other failure is left to the migrator, which checks again.
    applied.map_or(Ok(()), |row| check_format(row.number("n")?).map(drop))
}

pub(crate) async fn migrate(pool: &AnyPool) -> Result<(), Error> {
    match migrator().run(pool).await {
        Err(MigrateError::VersionMissing(format)) => Err(Error::Newer(format)),
        migrated => Ok(migrated?),
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Backend {
    Sqlite,
    Postgres,
}

impl Backend {
    pub(crate) fn of(url: &str) -> Self {
        if url.starts_with("sqlite:") { Self::Sqlite } else { Self::Postgres }
    }

    pub(crate) async fn connect(url: &str) -> Result<(Self, AnyPool), Error> {
        sqlx::any::install_default_drivers();
        let backend = Self::of(url);
        let mut options = AnyPoolOptions::new().max_connections(8);
        if backend == Self::Sqlite {
            refuse_newer_file(url).await?;
            options = options.test_before_acquire(false).after_connect(|connection, _| {
                Box::pin(async move { connection.execute(SQLITE_SETTINGS).await.map(drop) })
            });
        }
        Ok((backend, options.connect(url).await?))
    }

    /// Begins a transaction that excludes every other writer, in other processes too.
    pub(crate) async fn begin(
        self,
        pool: &AnyPool,
        term: Uuid,
        durability: Durability,
    ) -> sqlx::Result<Transaction<'static, Any>> {
        let lazily = if durability == Durability::Soon { "SET LOCAL synchronous_commit = off; " } else { "" };
        let statement = match self {
            Self::Sqlite => "BEGIN IMMEDIATE".into(),
            // By that name, other servers know whose it is if it stalls.
            Self::Postgres => format!(
                "BEGIN; SET LOCAL application_name = 'undercroft writer {term}'; {lazily}SELECT pg_advisory_xact_lock(6385)"
            ),
        };
        pool.begin_with(AssertSqlSafe(statement)).await
    }

    /// Begins a transaction that sees no commit after its first query, and holds up no writer.
    pub(crate) async fn begin_snapshot(self, pool: &AnyPool) -> Result<Transaction<'static, Any>, Error> {
        let statement = match self {
            Self::Sqlite => "BEGIN",
            Self::Postgres => "BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY",
        };
        Ok(pool.begin_with(statement).await?)
    }

    /// Selects a row if the table `site` exists.
    pub(crate) fn find_site_table(self) -> &'static str {
        match self {
            Self::Sqlite => "SELECT 1 FROM sqlite_schema WHERE name = 'site'",
            Self::Postgres => "SELECT 1 WHERE to_regclass('site') IS NOT NULL",
        }
    }

    /// Selects the database's own time, in milliseconds, as `n`.
    pub(crate) fn clock(self) -> &'static str {
        match self {
            Self::Sqlite => "SELECT CAST(unixepoch('subsec') * 1000 AS BIGINT) AS n",
            Self::Postgres => "SELECT CAST(extract(epoch FROM clock_timestamp()) * 1000 AS BIGINT) AS n",
        }
    }
}
