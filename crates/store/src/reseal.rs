//! Encrypts every sealed value again, under a new key.

use sqlx::Executor;

use crate::connect::Backend;
use crate::query::Query;
use crate::row::{Columns, Row};
use crate::schema::{Column, Table, listed, tables};
use crate::site::SIGNING_KEY;
use crate::{Error, FORMAT, Store, Writer};

impl Store {
    /// Seals every value with the first of the store's keys, in one transaction, and says how many there are.
    /// The key of [`Store::sign`] is renewed too, unless an agent may hold a token that was made with it.
    pub async fn reseal(&self) -> Result<usize, Error> {
        let (tables, mut count) = (tables(FORMAT).await?, 0);
        let mut writer = self.write().await?;
        writer.require_no_server().await?;
        let renew = "DELETE FROM site WHERE name = $1 AND NOT EXISTS (SELECT 1 FROM operation)";
        writer.run(Query::new(renew).bind(SIGNING_KEY)).await?;
        for table in &tables {
            for column in table.columns.iter().filter(|column| column.is_sealed()) {
                count += writer.reseal(table, column).await?;
            }
        }
        writer.commit().await?;
        if self.backend == Backend::Sqlite {
            // The file's free pages hold deleted values, which the old key opens.
            self.pool.execute("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)").await?;
        }
        Ok(count)
    }
}

impl Writer {
    /// One value at a time, since all of them may not fit in memory.
    async fn reseal(&mut self, table: &Table, column: &Column) -> Result<usize, Error> {
        let keys = Vec::from_iter(table.columns.iter().filter(|column| column.is_key));
        let equal = keys.iter().zip(1..).map(|(key, place)| format!("{} = ${place}", key.name));
        let (this_row, table, column) = (Vec::from_iter(equal).join(" AND "), &table.name, &column.name);
        let list = format!("SELECT {} FROM {table} WHERE {column} IS NOT NULL", listed(keys.iter().copied()));
        let select = format!("SELECT {column} FROM {table} WHERE {this_row}");
        let update = format!("UPDATE {table} SET {column} = ${} WHERE {this_row}", keys.len() + 1);
        let rows = self.all(Query::new(list)).await?;
        for row in &rows {
            let old = self.first(on_row(&select, &keys, row)?).await?.ok_or(sqlx::Error::RowNotFound)?;
            let new = self.store.key.reseal(old.str(column)?)?;
            self.run(on_row(&update, &keys, row)?.bind(new)).await?;
        }
        Ok(rows.len())
    }
}

fn on_row(sql: &str, keys: &[&Column], row: &Row) -> Result<Query, Error> {
    let query = Query::new(sql.to_owned());
    keys.iter().try_fold(query, |query, key| Ok(key.bind(query, key.read(row)?)))
}
