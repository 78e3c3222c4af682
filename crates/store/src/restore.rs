//! Fills an empty database from a snapshot's pages. It is one transaction, the tables' creation included.

use crate::connect::{Backend, check_format, migrator};
use crate::query::Query;
use crate::schema::{Table, listed, tables};
use crate::{Error, Page, SiteKey, Store, Writer};

/// Dropping it leaves the database empty.
pub struct Restore {
    writer: Writer,
    tables: Vec<Table>,
}

impl Restore {
    /// `format` is that of the snapshot.
    pub async fn begin(url: &str, key: SiteKey, format: u32) -> Result<Self, Error> {
        check_format(format.into())?;
        let (backend, pool) = Backend::connect(url).await?;
        let mut writer = Store::over(backend, pool, key).write().await?;
        if writer.first(Query::new(backend.find_site_table())).await?.is_some() {
            return Err(Error::Conflict(
                "the database is not empty, since a server has used it; make a new one".into(),
            ));
        }
        migrator().run_to(format.into(), writer.connection()?).await?;
        let tables = tables(format).await?;
        // The migrations put rows in, such as the first flavor, which the site may have deleted.
        for table in tables.iter().rev() {
            writer.run(Query::new(format!("DELETE FROM {}", table.name))).await?;
        }
        Ok(Self { writer, tables })
    }

    pub async fn add(&mut self, page: Page) -> Result<(), Error> {
        let fits = |table: &&Table| {
            table.name == page.table
                && table.columns.iter().map(|column| &column.name).eq(&page.columns)
                && page.rows.iter().all(|row| row.len() == page.columns.len())
        };
        let table = self.tables.iter().find(fits).ok_or_else(|| {
            Error::Conflict(format!("the rows of {:?} fit no table that this release knows", page.table))
        })?;
        let places = Vec::from_iter((1..=table.columns.len()).map(|place| format!("${place}"))).join(", ");
        let insert = format!("INSERT INTO {} ({}) VALUES ({places})", table.name, listed(&table.columns));
        for row in page.rows {
            let query = Query::new(insert.clone());
            let cells = table.columns.iter().zip(row);
            self.writer.run(cells.fold(query, |query, (column, cell)| column.bind(query, cell))).await?;
        }
        Ok(())
    }

    /// Brings the rows up to this release's format. Commit the writer to keep them, and then close the store.
    pub async fn finish(mut self) -> Result<(Writer, Store), Error> {
        migrator().run(self.writer.connection()?).await?;
        // The servers that held the work are not this site's.
        for statement in ["DELETE FROM server", "UPDATE operation SET owner_id = NULL"] {
            self.writer.run(Query::new(statement)).await?;
        }
        let store = self.writer.store.clone();
        Ok((self.writer, store))
    }
}
