//! The few things that SQLite and PostgreSQL do differently, and the migrations.

use sqlx::any::AnyPoolOptions;
use sqlx::migrate::{Migration, MigrationType, Migrator};
use sqlx::{Any, AnyPool, Executor, SqlSafeStr, Transaction};

use crate::Error;

/// Append only: a released script is never edited.
const MIGRATIONS: [(&str, &str); 1] = [("inventory", include_str!("../../../migrations/0001_inventory.sql"))];

/// An acknowledged write survives a power cut, and readers never wait for the writer.
const SQLITE_SETTINGS: &str = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL";

pub(crate) fn migrations() -> Vec<Migration> {
    let migrations = (1..).zip(MIGRATIONS).map(|(version, (name, sql))| {
        Migration::new(version, name.into(), MigrationType::Simple, sql.into_sql_str(), false)
    });
    migrations.collect()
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
            options = options.test_before_acquire(false).after_connect(|connection, _| {
                Box::pin(async move { connection.execute(SQLITE_SETTINGS).await.map(drop) })
            });
        }
        let pool = options.connect(url).await?;
        Migrator::with_migrations(migrations()).run(&pool).await?;
        Ok((backend, pool))
    }

    /// Begins a transaction that excludes every other writer, in other processes too.
    pub(crate) async fn begin(self, pool: &AnyPool) -> Result<Transaction<'static, Any>, Error> {
        let statement = match self {
            Self::Sqlite => "BEGIN IMMEDIATE",
            Self::Postgres => "BEGIN; SELECT pg_advisory_xact_lock(6385)",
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
