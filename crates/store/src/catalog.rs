//! Things kept by name (images, flavors, keys and networks), and the addresses reserved in networks.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;

use serde::Serialize;
use serde::de::DeserializeOwned;
use undercroft_model::{Flavor, Image, Key, Network};
use uuid::Uuid;

use crate::query::Query;
use crate::row::{Columns, Row, damaged, text};
use crate::{Error, Reader, Writer};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Reservation {
    pub network: String,
    pub address: Ipv4Addr,
    /// `None` when a node holds it.
    pub stack: Option<Uuid>,
}

pub trait Entry: Serialize + DeserializeOwned + Send + Sync {
    /// What people call one.
    const NOUN: &str;
    const TABLE: &str = Self::NOUN;

    fn name(&self) -> &str;
}

impl Entry for Image {
    const NOUN: &str = "image";

    fn name(&self) -> &str {
        &self.name
    }
}

impl Entry for Flavor {
    const NOUN: &str = "flavor";

    fn name(&self) -> &str {
        &self.name
    }
}

impl Entry for Key {
    const NOUN: &str = "key";
    const TABLE: &str = "keypair";

    fn name(&self) -> &str {
        &self.name
    }
}

impl Entry for Network {
    const NOUN: &str = "network";

    fn name(&self) -> &str {
        &self.name
    }
}

fn on_table<T: Entry>(sql: &'static str) -> Query {
    Query::new(sql.replace("{table}", T::TABLE))
}

impl Reader {
    /// In the order of their names.
    pub async fn entries<T: Entry>(&mut self) -> Result<Vec<T>, Error> {
        let mut entries = Vec::<T>::new();
        for row in self.all(on_table::<T>("SELECT body FROM {table}")).await? {
            entries.push(serde_json::from_str(row.str("body")?)?);
        }
        // Not in SQL, where the order depends on the database's collation.
        entries.sort_by(|a, b| a.name().cmp(b.name()));
        Ok(entries)
    }

    pub async fn entry<T: Entry>(&mut self, name: &str) -> Result<Option<T>, Error> {
        let row =
            self.first(on_table::<T>("SELECT body FROM {table} WHERE name = $1").bind(text(name))).await?;
        row.map(|row| Ok(serde_json::from_str(row.str("body")?)?)).transpose()
    }

    pub async fn reserved_addresses(&mut self, network: &str) -> Result<BTreeSet<Ipv4Addr>, Error> {
        let query = Query::new("SELECT address FROM address WHERE network = $1").bind(text(network));
        Ok(self.map(query, |row| address(row.number("address")?)).await?.into_iter().collect())
    }

    /// Those of every network and subnet.
    pub async fn reservations(&mut self) -> Result<Vec<Reservation>, Error> {
        let reservation = |row: &Row| {
            Ok(Reservation {
                network: row.text("network")?,
                address: address(row.number("address")?)?,
                stack: row.maybe("stack_id")?,
            })
        };
        self.all(Query::new("SELECT * FROM address").long()).await?.iter().map(reservation).collect()
    }
}

pub(crate) fn address(number: i64) -> Result<Ipv4Addr, Error> {
    u32::try_from(number).map(Ipv4Addr::from).map_err(|_| damaged("address"))
}

impl Writer {
    /// Adds the entry, or replaces the one of the same name.
    pub async fn put_entry<T: Entry>(&mut self, entry: &T) -> Result<(), Error> {
        let query = on_table::<T>(
            "INSERT INTO {table} (name, body) VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET body = $2",
        );
        self.run(query.bind(entry.name()).bind(serde_json::to_string(entry)?)).await.map(drop)
    }

    pub async fn add_entry<T: Entry>(&mut self, entry: &T) -> Result<(), Error> {
        let name = entry.name();
        if self.entry::<T>(name).await?.is_some() {
            return Err(Error::Conflict(format!("{} {name} exists already; delete it first", T::NOUN)));
        }
        self.put_entry(entry).await
    }

    /// Whether there was such an entry.
    pub async fn delete_entry<T: Entry>(&mut self, name: &str) -> Result<bool, Error> {
        self.run(on_table::<T>("DELETE FROM {table} WHERE name = $1").bind(text(name))).await
    }

    pub async fn reserve_address(
        &mut self,
        network: &str,
        address: Ipv4Addr,
        node: Uuid,
    ) -> Result<(), Error> {
        let query = Query::new(
            "INSERT INTO address (network, address, node_id) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING",
        );
        if !self.run(query.bind(network).bind(i64::from(address.to_bits())).bind(text(node))).await? {
            return Err(Error::Conflict(format!("{address} is reserved already on {network}")));
        }
        self.changed_nodes.insert(node);
        Ok(())
    }

    /// Reserves an address for a stack's port. It is an error if anything holds it.
    pub async fn hold_address(&mut self, network: &str, address: Ipv4Addr, stack: Uuid) -> Result<(), Error> {
        let query = Query::new("INSERT INTO address (network, address, stack_id) VALUES ($1, $2, $3)");
        self.run(query.bind(network).bind(i64::from(address.to_bits())).bind(text(stack))).await.map(drop)
    }

    /// Whether the stack held it.
    pub async fn drop_address(
        &mut self,
        network: &str,
        address: Ipv4Addr,
        stack: Uuid,
    ) -> Result<bool, Error> {
        let query = Query::new("DELETE FROM address WHERE network = $1 AND address = $2 AND stack_id = $3");
        self.run(query.bind(network).bind(i64::from(address.to_bits())).bind(text(stack))).await
    }

    pub async fn release_addresses(&mut self, node: Uuid) -> Result<(), Error> {
        self.changed_nodes.insert(node);
        self.run(Query::new("DELETE FROM address WHERE node_id = $1").bind(text(node))).await.map(drop)
    }
}
