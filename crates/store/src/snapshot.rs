//! The whole database as it stood at one moment, read without holding up its writers.

use std::collections::HashSet;
use std::sync::Arc;

use futures_util::TryStreamExt;
use serde::{Deserialize, Serialize};
use sqlx::{Any, AnyPool, AssertSqlSafe, Transaction};
use undercroft_model::{Digest, Image};
use uuid::Uuid;

use crate::connect::{APPLIED_FORMAT, Backend, check_format};
use crate::row::{Cell, Columns};
use crate::schema::{Table, listed, tables};
use crate::site::{IDENTITY, place};
use crate::{Error, SiteKey, Store};

const PAGE_BYTES: usize = 1 << 20;
/// These only tell of the past, so an image that they name is not in use.
const HISTORY: [&str; 4] = ["event", "stack_event", "console", "audit"];

/// Some rows of one table, alike on either database. Backups store it as JSON. Sealed values stay sealed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Page {
    pub table: String,
    pub(crate) columns: Vec<String>,
    pub(crate) rows: Vec<Vec<Cell>>,
}

pub struct Snapshot {
    transaction: Transaction<'static, Any>,
    key: Arc<SiteKey>,
    format: u32,
}

impl Store {
    pub async fn snapshot(&self) -> Result<Snapshot, Error> {
        Snapshot::begin(self.backend, &self.pool, self.key.clone()).await
    }
}

impl Snapshot {
    /// Does not migrate, since the server that runs may be of an older release.
    pub async fn take(url: &str, key: SiteKey) -> Result<Self, Error> {
        let (backend, pool) = Backend::connect(url).await?;
        let mut snapshot = Self::begin(backend, &pool, Arc::new(key)).await?;
        snapshot.identity().await?;
        Ok(snapshot)
    }

    async fn begin(backend: Backend, pool: &AnyPool, key: Arc<SiteKey>) -> Result<Self, Error> {
        let mut transaction = backend.begin_snapshot(pool).await?;
        if sqlx::query(backend.find_site_table()).fetch_optional(&mut *transaction).await?.is_none() {
            return Err(Error::Conflict("no server has used this database".into()));
        }
        let applied = sqlx::query(APPLIED_FORMAT).fetch_one(&mut *transaction).await?;
        Ok(Self { transaction, key, format: check_format(applied.number("n")?)? })
    }

    pub fn format(&self) -> u32 {
        self.format
    }

    /// As [`Store::identity`].
    pub async fn identity(&mut self) -> Result<Uuid, Error> {
        let query = sqlx::query("SELECT sealed_value FROM site WHERE name = $1").bind(IDENTITY);
        let sealed = query.fetch_one(&mut *self.transaction).await?.text("sealed_value")?;
        self.key.open(&place(IDENTITY), &sealed).map_err(|_| Error::WrongKey)
    }

    pub async fn images(&mut self) -> Result<Vec<Image>, Error> {
        let rows = sqlx::query("SELECT body FROM image").fetch_all(&mut *self.transaction).await?;
        rows.iter().map(|row| Ok(serde_json::from_str(&row.text("body")?)?)).collect()
    }

    /// Gives `take` every row, in an order in which they can be inserted.
    pub async fn export<E: From<Error>>(
        &mut self,
        mut take: impl FnMut(&Page) -> Result<(), E>,
    ) -> Result<(), E> {
        for table in tables(self.format).await? {
            self.read(&table, &mut take).await?;
        }
        Ok(())
    }

    /// Everything that looks like a digest, in any record, sealed or not. Searching the text finds too many,
    /// which is harmless, where following the records' types would miss a field that is added later.
    pub async fn digests(&mut self) -> Result<HashSet<Digest>, Error> {
        let (key, mut found) = (self.key.clone(), HashSet::new());
        for table in tables(self.format).await? {
            if !HISTORY.contains(&table.name.as_str()) {
                self.read(&table, &mut |page: &Page| search(page, &table, &key, &mut found)).await?;
            }
        }
        Ok(found)
    }

    async fn read<E: From<Error>>(
        &mut self,
        table: &Table,
        take: &mut impl FnMut(&Page) -> Result<(), E>,
    ) -> Result<(), E> {
        let columns = table.columns.iter().map(|column| column.name.clone()).collect();
        let (mut page, mut bytes) = (Page { table: table.name.clone(), columns, rows: Vec::new() }, 0);
        let select = format!("SELECT {} FROM {}", listed(&table.columns), table.name);
        let mut rows = sqlx::query(AssertSqlSafe(select)).fetch(&mut *self.transaction);
        while let Some(row) = rows.try_next().await.map_err(Error::from)? {
            let cells: Vec<Cell> =
                table.columns.iter().map(|column| column.read(&row)).collect::<Result<_, Error>>()?;
            bytes += cells.iter().map(size).sum::<usize>();
            page.rows.push(cells);
            if bytes >= PAGE_BYTES {
                take(&page)?;
                (page.rows, bytes) = (Vec::new(), 0);
            }
        }
        if page.rows.is_empty() { Ok(()) } else { take(&page) }
    }
}

fn size(cell: &Cell) -> usize {
    size_of::<Cell>() + if let Cell::Text(text) = cell { text.len() } else { 0 }
}

fn search(page: &Page, table: &Table, key: &SiteKey, found: &mut HashSet<Digest>) -> Result<(), Error> {
    for (column, cell) in page.rows.iter().flat_map(|row| table.columns.iter().zip(row)) {
        match cell {
            Cell::Text(sealed) if column.is_sealed() => found.extend(digests_in(&key.reveal(sealed)?)),
            Cell::Text(text) => found.extend(digests_in(text.as_bytes())),
            Cell::Null | Cell::Number(_) => {}
        }
    }
    Ok(())
}

fn digests_in(text: &[u8]) -> impl Iterator<Item = Digest> {
    let runs = text.split(|byte| !byte.is_ascii_hexdigit()).filter(|run| run.len() == 64);
    runs.filter_map(|run| str::from_utf8(run).ok()?.parse().ok())
}
