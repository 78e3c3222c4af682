//! Port groups, which a deploy turns into bonds.

use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::Response;
use json_patch::Patch;
use serde_json::{Value, json};
use undercroft_model::{MacAddr, Node, Port, PortGroup, Record};
use undercroft_store::Reader;
use uuid::Uuid;

use super::body::{Fields, Object, joined};
use super::listing::{Listing, passes};
use super::ports::{check_member, idle_node};
use super::shape::{Call, Shape};
use super::{find_node, find_record, view};
use crate::Site;
use crate::error::{ApiError, Result};
use crate::links::Origin;

type Group = Record<PortGroup>;

const GROUP: Shape = Shape {
    plural: "portgroups",
    brief: Some("uuid address name"),
    fields: &[
        (
            23,
            "uuid name address node_uuid standalone_ports_supported extra internal_info created_at updated_at",
        ),
        (24, "ports"),
        (26, "mode properties"),
        (102, "physical_network"),
        (103, "category"),
    ],
};

fn members<'p>(group: &Group, ports: &'p [Port]) -> impl Iterator<Item = &'p Port> + use<'p> {
    let id = Some(group.id);
    ports.iter().filter(move |port| port.group == id)
}

/// `ports` includes the group's members.
fn shown(group: &Group, ports: &[Port], origin: &Origin) -> Value {
    let own = json!({
        "mode": group.body.mode(),
        "standalone_ports_supported": group.body.lets_members_boot(),
        "physical_network": members(group, ports).find_map(|port| port.physical_network.as_ref()),
        "internal_info": {},
        "ports": origin.ironic_links(&format!("portgroups/{}/ports", group.id)),
    });
    joined([view::record(group, &GROUP, origin), own])
}

pub(super) async fn list(State(site): State<Site>, mut call: Call) -> Result<Json<Value>> {
    let (node, address) = (call.text("node", 23)?, call.argument::<MacAddr>("address", 23)?);
    let listing = Listing::new(call, &GROUP)?;
    let mut reader = site.store.read().await?;
    let (groups, ports): (Vec<Group>, _) = match node {
        Some(name) => {
            let node = find_node(&mut reader, &name).await?;
            (reader.records_of(node.id).await?, node.ports)
        }
        None => (reader.records().await?, reader.ports().await?),
    };
    let wanted = |group: &Group| passes(&address, &group.body.address);
    listing.page(groups, |group| group.id, wanted, |group| shown(group, &ports, &listing.call.origin))
}

pub(super) async fn of_node(site: State<Site>, call: Call, Path(name): Path<String>) -> Result<Json<Value>> {
    list(site, call.with("node", name)).await
}

pub(super) async fn show(
    State(site): State<Site>,
    call: Call,
    Path(name): Path<String>,
) -> Result<Json<Value>> {
    let mut reader = site.store.read().await?;
    let group: Group = find_record(&mut reader, &name).await?;
    let node = find_node(&mut reader, &group.node.unwrap_or_default().to_string()).await?;
    let view = shown(&group, &node.ports, &call.origin);
    call.one(&GROUP, view)
}

async fn check(reader: &mut Reader, group: &Group, node: &Node) -> Result<()> {
    group.body.validate()?;
    members(group, &node.ports).try_for_each(|port| check_member(port, &group.body, node))?;
    let Some(mac) = group.body.address else { return Ok(()) };
    // A bond may have the MAC of one of its own node's ports.
    if let Some(other) = reader.node_with_mac(mac).await?.filter(|other| other.id != node.id) {
        return Err(ApiError::conflict(format!("the MAC {mac} belongs to node {}", other.label())));
    }
    let groups: Vec<Group> = reader.records().await?;
    match groups.iter().find(|other| other.id != group.id && other.body.address == Some(mac)) {
        Some(other) => Err(ApiError::conflict(format!("the MAC {mac} belongs to port group {}", other.id))),
        None => Ok(()),
    }
}

pub(super) async fn create(
    State(site): State<Site>,
    call: Call,
    Json(body): Json<Object>,
) -> Result<Response> {
    let mut fields = Fields::new(body);
    fields.check_version(&GROUP, call.version)?;
    fields.refuse(&[("physical_network", "a port group is on that of its ports, so set theirs")])?;
    let (id, node): (_, Uuid) = (fields.new_id()?, fields.require("node_uuid")?);
    let group = Group::new(id, Some(node), fields.rest()?);
    let mut writer = site.store.write().await?;
    let node = idle_node(&mut writer, node).await?;
    check(&mut writer, &group, &node).await?;
    writer.add_record(&group).await?;
    writer.commit().await?;
    Ok(call.created(&GROUP, shown(&group, &[], &call.origin)))
}

pub(super) async fn patch(
    State(site): State<Site>,
    call: Call,
    Path(name): Path<String>,
    Json(patch): Json<Patch>,
) -> Result<Json<Value>> {
    let mut writer = site.store.write().await?;
    let mut group: Group = find_record(&mut writer, &name).await?;
    let node = idle_node(&mut writer, group.node.unwrap_or_default()).await?;
    group.body = Fields::patched(json!(group.body), &patch, &GROUP, call.version)?.rest()?;
    check(&mut writer, &group, &node).await?;
    writer.save_record(&mut group).await?;
    writer.commit().await?;
    Ok(call.changed(&GROUP, shown(&group, &node.ports, &call.origin)))
}

pub(super) async fn delete(State(site): State<Site>, Path(name): Path<String>) -> Result<StatusCode> {
    let mut writer = site.store.write().await?;
    let group: Group = find_record(&mut writer, &name).await?;
    let node = idle_node(&mut writer, group.node.unwrap_or_default()).await?;
    if let Some(port) = members(&group, &node.ports).next() {
        return Err(ApiError::bad(format!(
            "port group {name} has the port {}; take its ports out first",
            port.mac
        )));
    }
    writer.delete_record::<PortGroup>(group.id).await?;
    writer.commit().await?;
    Ok(StatusCode::NO_CONTENT)
}
