//! A node's network ports.

use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::Response;
use jiff::Timestamp;
use json_patch::Patch;
use serde_json::{Value, json};
use undercroft_model::{MacAddr, Node, Port, PortGroup, check_addressable, check_name, wire_of};
use undercroft_store::Reader;
use uuid::Uuid;

use super::body::{Fields, Object, joined};
use super::listing::{Listing, passes};
use super::shape::{Call, Shape};
use super::view::time;
use super::{find_node, find_record, in_body, require_idle};
use crate::Site;
use crate::error::{ApiError, Result};
use crate::links::Origin;

const PORT: Shape = Shape {
    plural: "ports",
    brief: Some("uuid address"),
    fields: &[
        (1, "uuid address node_uuid extra created_at updated_at"),
        (18, "internal_info"),
        (19, "pxe_enabled local_link_connection"),
        (24, "portgroup_uuid"),
        (34, "physical_network"),
        (53, "is_smartnic"),
        (88, "name"),
        (97, "description"),
        (100, "vendor"),
        (101, "category"),
    ],
};

fn changeable(port: &Port) -> Value {
    let own = json!({
        "address": port.mac,
        "pxe_enabled": port.pxe_enabled,
        "physical_network": port.physical_network,
        "portgroup_uuid": port.group,
        "is_smartnic": false,
    });
    joined([own, json!(port.labels)])
}

fn view(port: &Port, origin: &Origin) -> Value {
    let fixed = json!({
        "uuid": port.id,
        "node_uuid": port.node,
        "internal_info": {},
        "created_at": time(Some(port.created_at)),
        "updated_at": time(port.updated_at),
        "links": origin.ironic_links(&format!("ports/{}", port.id)),
    });
    joined([fixed, changeable(port)])
}

pub(super) async fn list(State(site): State<Site>, mut call: Call) -> Result<Json<Value>> {
    let node = call.text("node", 1)?.or(call.text("node_uuid", 1)?);
    let (group, address) = (call.text("portgroup", 24)?, call.argument::<MacAddr>("address", 1)?);
    let listing = Listing::new(call, &PORT)?;
    let mut reader = site.store.read().await?;
    let group = match group {
        Some(name) => Some(find_record::<PortGroup>(&mut reader, &name).await?.id),
        None => None,
    };
    let ports = match (node, address) {
        (Some(name), _) => find_node(&mut reader, &name).await?.ports,
        (None, Some(mac)) => reader.node_with_mac(mac).await?.map(|node| node.ports).unwrap_or_default(),
        (None, None) => reader.ports().await?,
    };
    let wanted = |port: &Port| passes(&address, &Some(port.mac)) && passes(&group, &port.group);
    listing.page(ports, |port| port.id, wanted, |port| view(port, &listing.call.origin))
}

pub(super) async fn of_node(site: State<Site>, call: Call, Path(name): Path<String>) -> Result<Json<Value>> {
    list(site, call.with("node", name)).await
}

pub(super) async fn of_group(site: State<Site>, call: Call, Path(name): Path<String>) -> Result<Json<Value>> {
    list(site, call.with("portgroup", name)).await
}

async fn find(reader: &mut Reader, name: &str) -> Result<Port> {
    reader.find_port(name).await?.ok_or_else(|| ApiError::not_found(format!("there is no port {name:?}")))
}

/// The node whose ports or port groups are to change.
pub(super) async fn idle_node(reader: &mut Reader, name: impl ToString) -> Result<Node> {
    let name = name.to_string();
    let node = find_node(reader, &name).await.map_err(in_body)?;
    require_idle(&node).map(|()| node)
}

pub(super) async fn show(
    State(site): State<Site>,
    call: Call,
    Path(name): Path<String>,
) -> Result<Json<Value>> {
    let view = view(&find(&mut site.store.read().await?, &name).await?, &call.origin);
    call.one(&PORT, view)
}

/// A new port of `node`, with what [`changeable`] lists.
async fn port_from(reader: &mut Reader, mut fields: Fields, id: Uuid, node: &Node) -> Result<Port> {
    fields.refuse(&[("is_smartnic", "smart NICs are not configured")])?;
    let (mac, boots) = (fields.require("address")?, fields.flag("pxe_enabled")?.unwrap_or(true));
    let (physical_network, group) = (fields.take("physical_network")?, fields.take("portgroup_uuid")?);
    let labels = fields.rest()?;
    let port =
        Port { id, physical_network, group, labels, ..Port::new(node.id, mac, boots, Timestamp::now()) };
    port.physical_network.iter().try_for_each(|name| check_name("physical network", name))?;
    port.labels.name.iter().try_for_each(|name| check_addressable("port", name))?;
    if let Some(group) = port.group {
        let group = find_record::<PortGroup>(reader, &group.to_string()).await.map_err(in_body)?;
        if group.node != Some(node.id) {
            return Err(ApiError::bad(format!("port group {} is another node's", group.id)));
        }
        check_member(&port, &group.body, node)?;
    }
    Ok(port)
}

pub(super) fn check_member(port: &Port, group: &PortGroup, node: &Node) -> Result<()> {
    let (mac, wire) = (port.mac, wire_of(&port.physical_network));
    if port.pxe_enabled && !group.lets_members_boot() {
        return Err(ApiError::conflict(format!(
            "the port {mac} has pxe_enabled, so its port group must have standalone_ports_supported"
        )));
    }
    let siblings = node.ports.iter().filter(|other| other.group == port.group && other.id != port.id);
    match siblings.map(|other| wire_of(&other.physical_network)).find(|other| *other != wire) {
        Some(other) => Err(ApiError::conflict(format!(
            "the port {mac} is on the physical network {wire}, but the rest of its port group is on {other}"
        ))),
        None => Ok(()),
    }
}

pub(super) async fn create(
    State(site): State<Site>,
    call: Call,
    Json(body): Json<Object>,
) -> Result<Response> {
    let mut fields = Fields::new(body);
    let node: String = match fields.take("node_ident")? {
        Some(name) => call.version.require(94, "the field node_ident").map(|()| name)?,
        None => fields.require("node_uuid")?,
    };
    fields.check_version(&PORT, call.version)?;
    let id = fields.new_id()?;
    let mut writer = site.store.write().await?;
    let node = idle_node(&mut writer, node).await?;
    let port = port_from(&mut writer, fields, id, &node).await?;
    writer.add_port(&port).await?;
    writer.commit().await?;
    Ok(call.created(&PORT, view(&port, &call.origin)))
}

pub(super) async fn patch(
    State(site): State<Site>,
    call: Call,
    Path(name): Path<String>,
    Json(patch): Json<Patch>,
) -> Result<Json<Value>> {
    let mut writer = site.store.write().await?;
    let old = find(&mut writer, &name).await?;
    let node = idle_node(&mut writer, old.node).await?;
    let fields = Fields::patched(changeable(&old), &patch, &PORT, call.version)?;
    let new = port_from(&mut writer, fields, old.id, &node).await?;
    let port = Port { created_at: old.created_at, updated_at: Some(new.created_at), ..new };
    writer.save_port(&port).await?;
    writer.commit().await?;
    Ok(call.changed(&PORT, view(&port, &call.origin)))
}

pub(super) async fn delete(State(site): State<Site>, Path(name): Path<String>) -> Result<StatusCode> {
    let mut writer = site.store.write().await?;
    let port = find(&mut writer, &name).await?;
    idle_node(&mut writer, port.node).await?;
    writer.delete_port(&port).await?;
    writer.commit().await?;
    Ok(StatusCode::NO_CONTENT)
}
