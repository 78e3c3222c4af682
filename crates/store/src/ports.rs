//! Nodes' ports.

use jiff::Timestamp;
use undercroft_model::Port;

use crate::query::Query;
use crate::records::id_or_name;
use crate::row::{Columns, Row, maybe_text, text};
use crate::{Error, Reader, Writer};

/// Named so that they can stand beside a node's.
macro_rules! port_columns {
    () => {
        "port.id AS port_id, port.node_id, port.mac, port.pxe_enabled, port.physical_network, port.group_id,
         port.labels, port.created_at AS port_created_at, port.updated_at AS port_updated_at"
    };
}
pub(crate) use port_columns;

pub(crate) fn port_from(row: &Row) -> Result<Port, Error> {
    Ok(Port {
        id: row.parsed("port_id")?,
        node: row.parsed("node_id")?,
        mac: row.parsed("mac")?,
        pxe_enabled: row.number("pxe_enabled")? != 0,
        physical_network: row.maybe("physical_network")?,
        group: row.maybe("group_id")?,
        labels: serde_json::from_str(row.str("labels")?)?,
        created_at: row.time("port_created_at")?,
        updated_at: row.maybe_time("port_updated_at")?,
    })
}

impl Reader {
    /// Of every node, oldest first.
    pub async fn ports(&mut self) -> Result<Vec<Port>, Error> {
        let query = Query::new(concat!("SELECT ", port_columns!(), " FROM port ORDER BY position"));
        self.map(query.long(), |row| port_from(&row)).await
    }

    /// The port with this UUID or name.
    pub async fn find_port(&mut self, name: &str) -> Result<Option<Port>, Error> {
        let query = Query::new(concat!("SELECT ", port_columns!(), " FROM port WHERE id = $1 OR name = $1"));
        self.first(query.bind(id_or_name(name))).await?.as_ref().map(port_from).transpose()
    }
}

impl Writer {
    pub async fn add_port(&mut self, port: &Port) -> Result<(), Error> {
        if self.find_port(&text(port.id)).await?.is_some() {
            return Err(Error::Conflict(format!("port {} exists already", port.id)));
        }
        let position = self.positions("port", 1).await?;
        self.write_port(port, position).await
    }

    /// Saves a port that this transaction read. It stays with its node.
    pub async fn save_port(&mut self, port: &Port) -> Result<(), Error> {
        self.write_port(port, 0).await
    }

    /// `position` counts only for a new port.
    async fn write_port(&mut self, port: &Port, position: i64) -> Result<(), Error> {
        if let Some(owner) = self.node_with_mac(port.mac).await?
            && owner.ports.iter().any(|other| other.mac == port.mac && other.id != port.id)
        {
            return Err(Error::Conflict(format!("the MAC {} belongs to node {}", port.mac, owner.label())));
        }
        if let Some(name) = &port.labels.name
            && self.find_port(name).await?.is_some_and(|other| other.id != port.id)
        {
            return Err(Error::Conflict(format!("port {name} exists already")));
        }
        let query = Query::new(
            "INSERT INTO port (id, position, node_id, created_at, mac, pxe_enabled, physical_network, group_id,
                 name, labels, updated_at)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)
             ON CONFLICT (id) DO UPDATE SET mac = $5, pxe_enabled = $6, physical_network = $7, group_id = $8,
                 name = $9, labels = $10, updated_at = $11",
        )
        .bind(text(port.id))
        .bind(position)
        .bind(text(port.node))
        .bind(port.created_at.as_millisecond())
        .bind(text(port.mac))
        .bind(i64::from(port.pxe_enabled))
        .bind(maybe_text(port.physical_network.as_ref()))
        .bind(maybe_text(port.group))
        .bind(maybe_text(port.labels.name.as_ref()))
        .bind(serde_json::to_string(&port.labels)?)
        .bind(port.updated_at.map(Timestamp::as_millisecond));
        self.changed_nodes.insert(port.node);
        self.run(query).await.map(drop)
    }

    pub async fn delete_port(&mut self, port: &Port) -> Result<(), Error> {
        self.changed_nodes.insert(port.node);
        self.run(Query::new("DELETE FROM port WHERE id = $1").bind(text(port.id))).await.map(drop)
    }
}
