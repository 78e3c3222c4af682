//! Nodes.

use jiff::Timestamp;
use undercroft_model::{Allocation, Fault, MacAddr, Node, ProvisionState};
use uuid::Uuid;

use crate::ports::{port_columns, port_from};
use crate::query::Query;
use crate::row::{Columns, Row, maybe_text, text};
use crate::{Error, Reader, SiteKey, Writer, catalog};

/// Selects one row for each port of each node that meets the condition.
macro_rules! nodes_where {
    ($condition:literal) => {
        Query::new(concat!(
            "SELECT node.*, address.address, operation.id AS operation_id, allocation.id AS allocation_id, ",
            "server.name AS worker, ",
            port_columns!(),
            " FROM node
             LEFT JOIN allocation ON allocation.node_id = node.id
             LEFT JOIN address ON address.node_id = node.id AND address.network = 'ctlplane'
             LEFT JOIN operation ON operation.subject_id = node.id
             LEFT JOIN server ON server.term = operation.owner_id
             LEFT JOIN port ON port.node_id = node.id
             WHERE ",
            $condition,
            " ORDER BY node.position, port.position"
        ))
    };
}

/// The part of a node that its stack follows; cheap to read for thousands.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeStanding {
    pub id: Uuid,
    pub state: ProvisionState,
    pub busy: bool,
    pub maintenance: bool,
    pub last_error: Option<String>,
    pub fault: Option<Fault>,
}

impl Reader {
    /// In the order of enrolment.
    pub async fn nodes(&mut self) -> Result<Vec<Node>, Error> {
        self.nodes_in_brief(Some).await
    }

    /// What `brief` keeps of each node, in the order of enrolment. Only one is held whole at a time.
    pub async fn nodes_in_brief<B: Send>(
        &mut self,
        brief: impl Fn(Node) -> Option<B> + Sync,
    ) -> Result<Vec<B>, Error> {
        self.sift_nodes(nodes_where!("1 = 1").long(), brief).await
    }

    /// At most `count`, beginning with `first` if there is such a node.
    pub async fn some_nodes(&mut self, first: Option<Uuid>, count: usize) -> Result<Vec<Node>, Error> {
        let query = nodes_where!(
            "node.id IN (SELECT id FROM node WHERE position >= COALESCE((SELECT position FROM node WHERE id = $1), 0)
                         ORDER BY position LIMIT $2)"
        );
        let query = if count > 200 { query.long() } else { query };
        let count = i64::try_from(count).unwrap_or(i64::MAX);
        self.load_nodes(query.bind(text(first.unwrap_or_default())).bind(count)).await
    }

    pub async fn node(&mut self, id: Uuid) -> Result<Option<Node>, Error> {
        Ok(self.load_nodes(nodes_where!("node.id = $1").bind(text(id))).await?.pop())
    }

    pub(crate) async fn nodes_changed_after(&mut self, position: i64) -> Result<Vec<Node>, Error> {
        let query = nodes_where!("node.id IN (SELECT node_id FROM node_change WHERE position > $1)");
        self.load_nodes(query.bind(position)).await
    }

    /// The node with this UUID or name.
    pub async fn find_node(&mut self, name: &str) -> Result<Option<Node>, Error> {
        match Uuid::try_parse(name) {
            Ok(id) => self.node(id).await,
            Err(_) => Ok(self.load_nodes(nodes_where!("node.name = $1").bind(text(name))).await?.pop()),
        }
    }

    pub async fn node_with_mac(&mut self, mac: MacAddr) -> Result<Option<Node>, Error> {
        let query = nodes_where!("node.id = (SELECT node_id FROM port WHERE mac = $1)");
        Ok(self.load_nodes(query.bind(text(mac))).await?.pop())
    }

    pub async fn node_with_instance(&mut self, instance: Uuid) -> Result<Option<Node>, Error> {
        Ok(self.load_nodes(nodes_where!("node.instance_id = $1").bind(text(instance))).await?.pop())
    }

    pub async fn standings(&mut self, stack: Uuid) -> Result<Vec<NodeStanding>, Error> {
        let query = Query::new(
            "SELECT node.id, state, maintenance, last_error, fault,
                    operation.id AS operation_id
             FROM node LEFT JOIN operation ON operation.subject_id = node.id WHERE stack_id = $1",
        );
        let standing = |row: Row| {
            Ok(NodeStanding {
                id: row.parsed("id")?,
                state: row.parsed("state")?,
                busy: row.maybe_str("operation_id")?.is_some(),
                maintenance: row.number("maintenance")? != 0,
                last_error: row.maybe("last_error")?,
                fault: row.maybe("fault")?,
            })
        };
        self.map(query.bind(text(stack)).long(), standing).await
    }

    async fn load_nodes(&mut self, query: Query) -> Result<Vec<Node>, Error> {
        self.sift_nodes(query, Some).await
    }

    async fn sift_nodes<B: Send>(
        &mut self,
        query: Query,
        brief: impl Fn(Node) -> Option<B> + Sync,
    ) -> Result<Vec<B>, Error> {
        let (mut kept, mut last, key) = (Vec::new(), None::<Node>, self.store.key.clone());
        let mut take = |row: Row| {
            let id = row.parsed("id")?;
            if last.as_ref().is_none_or(|node| node.id != id) {
                kept.extend(last.replace(node_from(&key, id, &row)?).and_then(&brief));
            }
            if let (Some(node), Some(_)) = (&mut last, row.maybe_str("port_id")?) {
                node.ports.push(port_from(&row)?);
            }
            Ok(())
        };
        self.each(query, &mut take).await?;
        kept.extend(last.and_then(brief));
        Ok(kept)
    }
}

fn node_from(key: &SiteKey, id: Uuid, row: &Row) -> Result<Node, Error> {
    Ok(Node {
        id,
        settings: key.open(&format!("node {id}"), row.str("sealed_settings")?)?,
        state: row.parsed("state")?,
        target_state: row.maybe("target_state")?,
        power: row.maybe("power")?,
        target_power: row.maybe("target_power")?,
        last_error: row.maybe("last_error")?,
        maintenance: row.number("maintenance")? != 0,
        fault: row.maybe("fault")?,
        protected: row.number("protected")? != 0,
        protected_reason: row.maybe("protected_reason")?,
        maintenance_reason: row.maybe("maintenance_reason")?,
        instance: row.maybe("instance_id")?,
        allocation: row.maybe("allocation_id")?,
        stack: row.maybe("stack_id")?,
        next_boot: row.parsed("next_boot")?,
        media: row.maybe("media")?,
        findings: serde_json::from_str(row.str("findings")?)?,
        hardware: row.maybe_str("hardware")?.map(serde_json::from_str).transpose()?,
        layout: row.maybe_str("layout")?.map(serde_json::from_str).transpose()?,
        created_at: row.time("created_at")?,
        updated_at: row.maybe_time("updated_at")?,
        provision_updated_at: row.maybe_time("provision_updated_at")?,
        ports: Vec::new(),
        address: row.maybe_number("address")?.map(catalog::address).transpose()?,
        busy: row.maybe_str("operation_id")?.is_some(),
        worker: row.maybe("worker")?,
    })
}

fn bmc_of(node: &Node) -> Option<String> {
    maybe_text(node.settings.bmc().ok().flatten().map(|access| access.url))
}

impl Writer {
    /// Adds the node with its ports.
    pub async fn add_node(&mut self, node: &Node) -> Result<(), Error> {
        if self.node(node.id).await?.is_some() {
            return Err(Error::Conflict(format!("a node with the UUID {} exists already", node.id)));
        }
        self.check_unique(node).await?;
        let position = self.positions("node", 1).await?;
        self.write_node(node, position).await?;
        for port in &node.ports {
            self.add_port(port).await?;
        }
        Ok(())
    }

    /// Refuses a name or a BMC that another node has. Call it before saving changed settings.
    pub async fn check_unique(&mut self, node: &Node) -> Result<(), Error> {
        let query = Query::new("SELECT id, name FROM node WHERE id <> $1 AND (name = $2 OR bmc = $3)");
        let bmc = bmc_of(node);
        let query = query.bind(text(node.id)).bind(node.settings.name.clone()).bind(bmc.clone());
        let Some(other) = self.first(query).await? else { return Ok(()) };
        let (label, other) = (node.label(), other.maybe("name")?.unwrap_or(other.text("id")?));
        Err(Error::Conflict(match bmc {
            Some(bmc) if label != other => format!("node {label}: the BMC {bmc} belongs to node {other}"),
            _ => format!("a node named {label} exists already"),
        }))
    }

    /// Saves a node that this transaction read. Its ports and address are saved by their own methods.
    pub async fn save_node(&mut self, node: &mut Node) -> Result<(), Error> {
        node.updated_at = Some(Timestamp::now());
        if let Some(ended) = node.allocation.take_if(|allocation| node.instance != Some(*allocation)) {
            self.delete_record::<Allocation>(ended).await?;
        }
        self.topics.insert(node.id);
        self.topics.extend(
            node.stack.filter(|_| node.state.is_resting() || node.state == ProvisionState::DeployWait),
        );
        self.write_node(node, 0).await
    }

    /// `position` counts only for a new node.
    async fn write_node(&mut self, node: &Node, position: i64) -> Result<(), Error> {
        let query = Query::new(
            "INSERT INTO node (id, position, created_at, name, bmc, sealed_settings, state, target_state, power,
                 target_power, last_error, maintenance, maintenance_reason, instance_id, stack_id, next_boot,
                 hardware, updated_at, provision_updated_at, fault, protected, protected_reason, layout,
                 media, findings, conductor_group)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18, $19,
                 $20, $21, $22, $23, $24, $25, $26)
             ON CONFLICT (id) DO UPDATE SET name = $4, bmc = $5, sealed_settings = $6, state = $7,
                 target_state = $8, power = $9, target_power = $10, last_error = $11, maintenance = $12,
                 maintenance_reason = $13, instance_id = $14, stack_id = $15, next_boot = $16, hardware = $17,
                 updated_at = $18, provision_updated_at = $19, fault = $20, protected = $21,
                 protected_reason = $22, layout = $23, media = $24, findings = $25, conductor_group = $26",
        )
        .bind(text(node.id))
        .bind(position)
        .bind(node.created_at.as_millisecond())
        .bind(node.settings.name.clone())
        .bind(bmc_of(node))
        .bind(self.store.key.seal(&format!("node {}", node.id), &node.settings)?)
        .bind(text(node.state))
        .bind(maybe_text(node.target_state))
        .bind(maybe_text(node.power))
        .bind(maybe_text(node.target_power))
        .bind(maybe_text(node.last_error.as_ref()))
        .bind(i64::from(node.maintenance))
        .bind(maybe_text(node.maintenance_reason.as_ref()))
        .bind(maybe_text(node.instance))
        .bind(maybe_text(node.stack))
        .bind(text(node.next_boot))
        .bind(node.hardware.as_ref().map(serde_json::to_string).transpose()?)
        .bind(node.updated_at.map(Timestamp::as_millisecond))
        .bind(node.provision_updated_at.map(Timestamp::as_millisecond))
        .bind(maybe_text(node.fault))
        .bind(i64::from(node.protected))
        .bind(maybe_text(node.protected_reason.as_ref()))
        .bind(node.layout.as_ref().map(serde_json::to_string).transpose()?)
        .bind(maybe_text(node.media))
        .bind(serde_json::to_string(&node.findings)?)
        .bind(text(node.settings.group()));
        self.changed_nodes.insert(node.id);
        self.run(query).await.map(drop)
    }

    /// Deletes the node with its ports, port groups, allocation, addresses and timeline.
    pub async fn delete_node(&mut self, id: Uuid) -> Result<(), Error> {
        self.changed_nodes.insert(id);
        self.topics.insert(id);
        self.run(Query::new("DELETE FROM event WHERE node_id = $1").bind(text(id))).await?;
        self.run(Query::new("DELETE FROM node WHERE id = $1").bind(text(id))).await.map(drop)
    }
}
