//! Reading stacks.

use std::net::Ipv4Addr;

use jiff::Timestamp;
use serde_json::{Map, Value};
use undercroft_model::{Network, Stack, StackStatus};
use uuid::Uuid;

use crate::definition::Definition;
use crate::fabric::{Net, Subnet};
use crate::record::{Fate, Record, Records};
use crate::{Details, Error, Stacks};

pub struct Resource {
    /// Inside a nested stack or a group, `PARENT/NAME`.
    pub name: String,
    /// As written.
    pub type_name: String,
    /// Empty until it has started. A nested stack has its id from the first, since its members start before it.
    pub physical_id: String,
    pub status: StackStatus,
    pub reason: String,
    pub updated_at: Timestamp,
    pub depends_on: Vec<String>,
    /// Those that hold no secret. A nested stack's are its outputs.
    pub attributes: Map<String, Value>,
    pub metadata: Value,
    pub nested_stack_name: Option<String>,
    pub placement: Option<Placement>,
}

/// Where a server is, or is to be.
pub struct Placement {
    pub node: Uuid,
    pub node_name: String,
    pub address: Ipv4Addr,
    pub image_name: String,
    /// Whether deleting the server leaves its node as it is.
    pub retained: bool,
}

/// A resource that has a node, in brief.
pub struct Placed {
    pub name: String,
    pub status: StackStatus,
    pub placement: Placement,
}

impl Placement {
    fn of(record: &Record) -> Option<Self> {
        let version = record.shown()?;
        let (home, server) = version.grant.home.as_ref().zip(version.server())?;
        Some(Self {
            node: home.node,
            node_name: home.node_name.clone(),
            address: home.address,
            image_name: server.image.name.clone(),
            retained: record.current.as_deref().is_some_and(|current| current.retain),
        })
    }
}

impl Resource {
    pub(crate) fn of(record: &Record) -> Option<Self> {
        let version = record.shown()?;
        let (started, nests) = (record.current.is_some(), version.kind.is_container());
        Some(Self {
            name: record.name.clone(),
            type_name: version.type_name.clone(),
            physical_id: if started || nests { version.id.clone() } else { String::new() },
            status: record.status,
            reason: record.reason.clone(),
            updated_at: record.updated_at,
            depends_on: record.depends_on.clone(),
            attributes: version.public_attributes(),
            metadata: version.metadata.unpack(),
            nested_stack_name: nests.then(|| version.label.clone()),
            placement: Placement::of(record),
        })
    }
}

impl Stacks {
    /// At every depth, each after those that it depends on.
    pub async fn resources(&self, stack: Uuid) -> Result<Vec<Resource>, Error> {
        let records = Records::stored(self.store.read().await?.resources(stack).await?);
        Ok(records
            .all()
            .iter()
            .filter(|record| record.fate != Fate::Retired)
            .filter_map(Resource::of)
            .collect())
    }

    pub async fn resource(&self, stack: Uuid, path: &str) -> Result<Option<Resource>, Error> {
        Ok(self.store.read().await?.resource(stack, path).await?.as_ref().and_then(Resource::of))
    }

    /// The resources that have a node, with the replaced ones that still hold theirs.
    pub async fn servers(&self, stack: Uuid) -> Result<Vec<Placed>, Error> {
        let brief = |record: Record| {
            let (order, placement) = (record.order(), Placement::of(&record)?);
            Some((order, Placed { name: record.name, status: record.status, placement }))
        };
        let mut servers =
            Vec::from_iter(self.store.read().await?.servers(stack, brief).await?.into_iter().flatten());
        servers.sort_by_key(|(order, _)| *order);
        Ok(servers.into_iter().map(|(_, server)| server).collect())
    }

    /// The nested stack or group that has this id, and the stack that it is in.
    pub async fn nested(&self, id: Uuid) -> Result<Option<(Stack, Resource)>, Error> {
        let mut reader = self.store.read().await?;
        let Some((stack, record)) = reader.physical_resource(&id.to_string()).await? else { return Ok(None) };
        let resource = Resource::of(&record).filter(|resource| resource.nested_stack_name.is_some());
        Ok(reader.stack(stack).await?.zip(resource))
    }

    pub async fn details(&self, stack: &Stack) -> Result<Details, Error> {
        let definition = self.store.read().await?.definition::<Definition>(stack.id).await?;
        Ok(definition.map(|definition| definition.details).unwrap_or_default())
    }

    /// Each subnet that a stack has made, under its net's name: the stack, the key of its reserved addresses,
    /// and the network.
    pub async fn networks(&self) -> Result<Vec<(Uuid, String, Network)>, Error> {
        let mut reader = self.store.read().await?;
        let nets = reader.entries::<Net>().await?;
        let listed = |subnet: Subnet| {
            let name = nets.iter().find(|net| net.id == subnet.net)?.name.clone();
            Some((subnet.stack?, subnet.id, Network { name, ..subnet.network }))
        };
        Ok(reader.entries::<Subnet>().await?.into_iter().filter_map(listed).collect())
    }
}
