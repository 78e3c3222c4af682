//! Chassis, port groups and allocations: each has a UUID, and may have a name and a node.

use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;
use undercroft_model::{Allocation, Chassis, PortGroup, Record};
use uuid::Uuid;

use crate::query::Query;
use crate::row::{Columns, Row, maybe_text, text};
use crate::{Error, Reader, Writer};

pub trait RecordBody: Serialize + DeserializeOwned + Send + Sync {
    /// What people call one.
    const NOUN: &str;
    const TABLE: &str = Self::NOUN;

    fn name(&self) -> Option<&str>;
}

impl RecordBody for Chassis {
    const NOUN: &str = "chassis";

    fn name(&self) -> Option<&str> {
        None
    }
}

impl RecordBody for PortGroup {
    const NOUN: &str = "port group";
    const TABLE: &str = "portgroup";

    fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }
}

impl RecordBody for Allocation {
    const NOUN: &str = "allocation";

    fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }
}

fn on_table<T: RecordBody>(sql: &'static str) -> Query {
    Query::new(sql.replace("{table}", T::TABLE))
}

fn record<T: RecordBody>(row: &Row) -> Result<Record<T>, Error> {
    Ok(Record {
        id: row.parsed("id")?,
        node: row.maybe("node_id")?,
        created_at: row.time("created_at")?,
        updated_at: row.maybe_time("updated_at")?,
        body: serde_json::from_str(row.str("body")?)?,
    })
}

/// A UUID in the spelling in which it is stored; a name as it is.
pub(crate) fn id_or_name(given: &str) -> String {
    Uuid::try_parse(given).map_or_else(|_| text(given), text)
}

impl Reader {
    /// Oldest first.
    pub async fn records<T: RecordBody>(&mut self) -> Result<Vec<Record<T>>, Error> {
        self.all(on_table::<T>("SELECT * FROM {table} ORDER BY position")).await?.iter().map(record).collect()
    }

    pub async fn records_of<T: RecordBody>(&mut self, node: Uuid) -> Result<Vec<Record<T>>, Error> {
        let query = on_table::<T>("SELECT * FROM {table} WHERE node_id = $1 ORDER BY position");
        self.all(query.bind(text(node))).await?.iter().map(record).collect()
    }

    /// The one with this UUID or name.
    pub async fn find_record<T: RecordBody>(&mut self, name: &str) -> Result<Option<Record<T>>, Error> {
        let query = on_table::<T>("SELECT * FROM {table} WHERE id = $1 OR name = $1");
        self.first(query.bind(id_or_name(name))).await?.as_ref().map(record).transpose()
    }
}

impl Writer {
    pub async fn add_record<T: RecordBody>(&mut self, new: &Record<T>) -> Result<(), Error> {
        if self.find_record::<T>(&text(new.id)).await?.is_some() {
            return Err(Error::Conflict(format!("{} {} exists already", T::NOUN, new.id)));
        }
        let position = self.positions(T::TABLE, 1).await?;
        self.write_record(new, position).await
    }

    /// Saves the body of a record that this transaction read.
    pub async fn save_record<T: RecordBody>(&mut self, changed: &mut Record<T>) -> Result<(), Error> {
        changed.updated_at = Some(Timestamp::now());
        self.write_record(changed, 0).await
    }

    /// `position` counts only for a new record.
    async fn write_record<T: RecordBody>(&mut self, record: &Record<T>, position: i64) -> Result<(), Error> {
        if let Some(name) = record.body.name()
            && self.find_record::<T>(name).await?.is_some_and(|other| other.id != record.id)
        {
            return Err(Error::Conflict(format!("{} {name} exists already", T::NOUN)));
        }
        let query = on_table::<T>(
            "INSERT INTO {table} (id, position, name, node_id, created_at, updated_at, body)
             VALUES ($1, $2, $3, $4, $5, $6, $7)
             ON CONFLICT (id) DO UPDATE SET name = $3, updated_at = $6, body = $7",
        )
        .bind(text(record.id))
        .bind(position)
        .bind(maybe_text(record.body.name()))
        .bind(maybe_text(record.node))
        .bind(record.created_at.as_millisecond())
        .bind(record.updated_at.map(Timestamp::as_millisecond))
        .bind(serde_json::to_string(&record.body)?);
        self.run(query).await.map(drop)
    }

    pub async fn delete_record<T: RecordBody>(&mut self, id: Uuid) -> Result<(), Error> {
        self.run(on_table::<T>("DELETE FROM {table} WHERE id = $1").bind(text(id))).await.map(drop)
    }
}
