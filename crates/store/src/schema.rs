//! The tables of each format, learnt by running its migrations, so that there is no second list to keep true.

use sqlx::{AnyConnection, Connection, Executor};

use crate::Error;
use crate::connect::MIGRATIONS;
use crate::query::Query;
use crate::row::{Cell, Columns};

/// In the order of creation, in which a table comes after those that it refers to.
const COLUMNS: &str = "SELECT t.name AS table_name, c.name AS name, c.type AS type, c.pk AS pk
                       FROM sqlite_schema t, pragma_table_info(t.name) c
                       WHERE t.type = 'table' ORDER BY t.rowid, c.cid";

pub(crate) struct Table {
    pub(crate) name: String,
    pub(crate) columns: Vec<Column>,
}

pub(crate) struct Column {
    pub(crate) name: String,
    pub(crate) is_key: bool,
    is_number: bool,
}

pub(crate) async fn tables(format: u32) -> Result<Vec<Table>, Error> {
    let mut scratch = AnyConnection::connect("sqlite::memory:").await?;
    for (_, script) in MIGRATIONS.into_iter().take(format as usize) {
        scratch.execute(script).await?;
    }
    let mut tables = Vec::<Table>::new();
    for row in sqlx::query(COLUMNS).fetch_all(&mut scratch).await? {
        let name = row.text("table_name")?;
        let mut table =
            tables.pop_if(|table| table.name == name).unwrap_or(Table { name, columns: Vec::new() });
        table.columns.push(Column {
            name: row.text("name")?,
            is_key: row.number("pk")? != 0,
            is_number: row.text("type")? == "BIGINT",
        });
        tables.push(table);
    }
    scratch.close().await?;
    Ok(tables)
}

/// The columns' names, as SQL lists them.
pub(crate) fn listed<'c>(columns: impl IntoIterator<Item = &'c Column>) -> String {
    Vec::from_iter(columns.into_iter().map(|column| column.name.as_str())).join(", ")
}

impl Column {
    pub(crate) fn is_sealed(&self) -> bool {
        self.name.starts_with("sealed_")
    }

    pub(crate) fn read(&self, row: &impl Columns) -> Result<Cell, Error> {
        let name = self.name.as_str();
        Ok(match self.is_number {
            true => row.maybe_number(name)?.map_or(Cell::Null, Cell::Number),
            false => row.maybe(name)?.map_or(Cell::Null, Cell::Text),
        })
    }

    pub(crate) fn bind(&self, query: Query, cell: Cell) -> Query {
        match cell {
            Cell::Null if self.is_number => query.bind(None::<i64>),
            Cell::Null => query.bind(None::<String>),
            Cell::Number(number) => query.bind(number),
            Cell::Text(text) => query.bind(text),
        }
    }
}
