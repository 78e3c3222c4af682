//! Whether a database is fit for use, found without changing it.

use std::time::Duration;

use sqlx::any::AnyRow;
use sqlx::migrate::MigrateError;

use sqlx::{AnyConnection, Connection, Row};

use crate::connect::{Backend, migrations};
use crate::query::Query;
use crate::row::Columns;
use crate::{Error, SiteKey, Store};

const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition {
    /// No server has used it yet.
    Empty,
    Sound,
}

impl Store {
    /// Succeeds if the database answers a query soon.
    pub async fn ping(&self) -> Result<(), Error> {
        soon(async { self.read_pooled().await?.number(Query::new("SELECT COUNT(*) AS n FROM site")).await })
            .await?;
        Ok(())
    }

    /// Fails where [`Store::open`] would, but neither migrates nor writes. `key` is `None` if there is none yet.
    pub async fn examine(url: &str, key: Option<SiteKey>) -> Result<Condition, Error> {
        let backend = Backend::of(url);

        sqlx::any::install_default_drivers();
        soon(async {
            let mut connection = AnyConnection::connect(url).await?;
            let condition = condition(&mut connection, backend, key).await;
            connection.close().await?;
            condition
        })
        .await
    }
}

/// Gives up on a database that hangs.
pub(crate) async fn soon<T>(work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    let silence = || sqlx::Error::Io(std::io::ErrorKind::TimedOut.into());
    tokio::time::timeout(PATIENCE, work).await.map_err(|_| silence())?
}

async fn condition(
    database: &mut AnyConnection,
    backend: Backend,
    key: Option<SiteKey>,
) -> Result<Condition, Error> {
    let mut rows = async |sql: &'static str| -> sqlx::Result<Vec<AnyRow>> {
        sqlx::query(sql).fetch_all(&mut *database).await
    };
    if rows(backend.find_site_table()).await?.is_empty() {
        return Ok(Condition::Empty);
    }
    let known = migrations();
    for row in rows("SELECT version, checksum FROM _sqlx_migrations").await? {
        let (version, checksum): (i64, Vec<u8>) = (row.number("version")?, row.try_get("checksum")?);
        let ours = known.iter().find(|migration| migration.version == version);
        if *ours.ok_or(MigrateError::VersionMissing(version))?.checksum != *checksum {
            return Err(MigrateError::VersionMismatch(version).into());
        }
    }
    let Some(row) = rows("SELECT sealed_value FROM site WHERE name = 'key check'").await?.pop() else {
        return Ok(Condition::Empty);
    };
    let sealed = row.text("sealed_value")?;
    let opens = key.is_some_and(|key| key.open::<()>("site key check", &sealed).is_ok());
    if opens { Ok(Condition::Sound) } else { Err(Error::WrongKey) }
}
