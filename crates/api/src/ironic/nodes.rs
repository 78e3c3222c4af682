//! Creating, listing, changing and deleting nodes.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::http::header::LOCATION;
use axum::response::{IntoResponse, Response};
use json_patch::Patch;
use serde::Serialize;
use serde_json::{Value, json};
use undercroft_model::{Chassis, Node, ProvisionState, Servers};
use undercroft_store::Reader;
use uuid::Uuid;

use super::body::Object;
use super::listing::{Listing, passes};
use super::node_view::NodeView;
use super::shape::{Call, Selection};
use super::view::{self, NODE};
use super::{editing, find_node, find_record, in_body, require_idle, require_stackless, require_unprotected};
use crate::error::{ApiError, Result};
use crate::{Site, answer};

#[derive(Serialize)]
struct Page<'a> {
    nodes: Vec<NodeView<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next: Option<String>,
}

/// The answer to a change.
fn whole(node: &Node, servers: &Servers, call: &Call) -> Result<Response> {
    answer::json(&NodeView { node, servers, call, selection: &NODE.selection(call.version, true) })
}

/// Takes the filters that are about a node's state.
fn by_state(call: &mut Call) -> Result<impl Fn(&Node) -> bool + use<>> {
    let state: Option<ProvisionState> = call.argument("provision_state", 9)?;
    let instance: Option<Uuid> = call.argument("instance_uuid", 1)?;
    let (maintenance, associated) = (call.flag("maintenance", 1)?, call.flag("associated", 1)?);
    // No node has a parent or one of Ironic's faults.
    let none = call.text("parent_node", 83)?.is_some() | call.text("fault", 42)?.is_some();
    call.flag("include_children", 83)?;
    Ok(move |node: &Node| {
        !none
            && passes(&state, &Some(node.state))
            && passes(&instance, &node.instance)
            && passes(&maintenance, &Some(node.maintenance))
            && passes(&associated, &Some(node.instance.is_some()))
    })
}

/// Takes the filters that are about a node's settings.
fn by_settings(call: &mut Call) -> Result<impl Fn(&Node) -> bool + use<>> {
    let chassis: Option<Uuid> = call.argument("chassis_uuid", 1)?;
    let (driver, class) = (call.text("driver", 16)?, call.text("resource_class", 21)?);
    let (owner, lessee, project) =
        (call.text("owner", 50)?, call.text("lessee", 65)?, call.text("project", 65)?);
    let (shards, sharded) = (call.text("shard", 82)?, call.flag("sharded", 82)?);
    let (words, retired) = (call.text("description_contains", 51)?, call.flag("retired", 61)?);
    let (instance_name, group) = (call.text("instance_name", 104)?, call.text("conductor_group", 46)?);
    Ok(move |Node { settings, .. }: &Node| {
        let description = settings.description.as_deref().unwrap_or_default();
        passes(&chassis, &settings.chassis_uuid)
            && driver.as_ref().is_none_or(|driver| *driver == settings.driver.to_string())
            && group.as_ref().is_none_or(|group| group.eq_ignore_ascii_case(settings.group()))
            && passes(&class, &settings.resource_class)
            && passes(&owner, &settings.owner)
            && passes(&lessee, &settings.lessee)
            && (passes(&project, &settings.owner) || project == settings.lessee)
            && shards
                .as_ref()
                .is_none_or(|list| list.split(',').any(|one| Some(one) == settings.shard.as_deref()))
            && passes(&sharded, &Some(settings.shard.is_some()))
            && words.as_deref().is_none_or(|words| description.contains(words))
            && passes(&retired, &Some(settings.is_retired()))
            && passes(&instance_name, &settings.instance_name)
    })
}

pub(super) async fn list(State(site): State<Site>, mut call: Call) -> Result<Response> {
    let (state, settings) = (by_state(&mut call)?, by_settings(&mut call)?);
    let conductor = call.text("conductor", 49)?.map(|name| name.to_lowercase());
    let listing = Listing::new(call, &NODE)?;
    let mut reader = site.store.read().await?;
    let servers = reader.site_servers().await?;
    let wanted = |node: &Node| {
        state(node)
            && settings(node)
            && (conductor.is_none() || conductor.as_ref() == view::conductor(node, &servers))
    };
    // The next few make the page, unless a filter takes some of them out.
    let next = match listing.window() {
        Some((marker, limit)) => Some(reader.some_nodes(marker, limit + 1).await?)
            .filter(|next| next.len() <= limit || next.iter().all(wanted)),
        None => None,
    };
    let nodes = match next {
        Some(next) => next,
        None => reader.nodes().await?,
    };
    drop(reader);
    let (servers, call) = (&servers, &listing.call);
    let field = |node: &Node, name| {
        json!(NodeView { node, servers, call, selection: &Selection::only(name) })[name].take()
    };
    let (nodes, next) = listing.pick(nodes, |node| node.id, wanted, field)?;
    let nodes = nodes.iter().map(|node| NodeView { node, servers, call, selection: &listing.selection });
    answer::json(&Page { nodes: nodes.collect(), next })
}

pub(super) async fn of_chassis(site: State<Site>, call: Call, Path(id): Path<String>) -> Result<Response> {
    let chassis = find_record::<Chassis>(&mut site.store.read().await?, &id).await?;
    list(site, call.with("chassis_uuid", chassis.id.to_string())).await
}

pub(super) async fn shards(State(site): State<Site>) -> Result<Json<Value>> {
    let mut counts = BTreeMap::<String, usize>::new();
    for node in site.store.read().await?.nodes().await? {
        // Ironic's name for the nodes that have none.
        *counts.entry(node.settings.shard.unwrap_or_else(|| "None".into())).or_default() += 1;
    }
    let shards = counts.into_iter().map(|(name, count)| json!({"name": name, "count": count}));
    Ok(Json(json!({"shards": Vec::from_iter(shards)})))
}

pub(super) async fn show(
    State(site): State<Site>,
    mut call: Call,
    Path(name): Path<String>,
) -> Result<Response> {
    let mut reader = site.store.read().await?;
    let (node, servers) = (&find_node(&mut reader, &name).await?, &reader.site_servers().await?);
    let selection = &call.finish_one(&NODE)?;
    answer::json(&NodeView { node, servers, call: &call, selection })
}

/// Refuses a chassis that does not exist, and another node's instance.
pub(super) async fn check_references(reader: &mut Reader, node: &Node) -> Result<()> {
    if let Some(id) = node.settings.chassis_uuid {
        find_record::<Chassis>(reader, &id.to_string()).await.map_err(in_body)?;
    }
    if let Some(instance) = node.instance
        && let Some(other) = reader.node_with_instance(instance).await?.filter(|other| other.id != node.id)
    {
        return Err(ApiError::conflict(format!("the instance {instance} is on node {}", other.label())));
    }
    Ok(())
}

pub(super) async fn create(
    State(site): State<Site>,
    call: Call,
    Json(body): Json<Object>,
) -> Result<Response> {
    let node = editing::new_node(body, call.version)?;
    let mut writer = site.store.write().await?;
    check_references(&mut writer, &node).await?;
    writer.add_node(&node).await?;
    let view = whole(&node, &writer.site_servers().await?, &call)?;
    writer.commit().await?;
    let place = format!("{}/v1/nodes/{}", call.origin.0, node.id);
    Ok((StatusCode::CREATED, [(LOCATION, place)], view).into_response())
}

pub(super) async fn patch(
    State(site): State<Site>,
    mut call: Call,
    Path(name): Path<String>,
    Json(patch): Json<Patch>,
) -> Result<Response> {
    let reset_interfaces = call.flag("reset_interfaces", 45)?.unwrap_or_default();
    call.finish()?;
    let mut writer = site.store.write().await?;
    let mut node = find_node(&mut writer, &name).await?;
    require_idle(&node)?;
    if reset_interfaces {
        (node.settings.boot_interface, node.settings.inspect_interface) = (None, None);
    }
    editing::apply(&mut node, &patch, call.version)?;
    check_references(&mut writer, &node).await?;
    writer.check_unique(&node).await?;
    writer.save_node(&mut node).await?;
    let view = whole(&node, &writer.site_servers().await?, &call)?;
    writer.commit().await?;
    Ok(view)
}

pub(super) async fn delete(State(site): State<Site>, Path(name): Path<String>) -> Result<StatusCode> {
    use ProvisionState::{AdoptFailed, Available, Enroll, Manageable};
    let mut writer = site.store.write().await?;
    let node = find_node(&mut writer, &name).await?;
    require_unprotected(&node)?;
    require_idle(&node)?;
    require_stackless(&node)?;
    let obstacle = match (node.state, node.instance) {
        (Enroll | Manageable | Available | AdoptFailed, None) => None,
        (Enroll | Manageable | Available | AdoptFailed, Some(instance)) => {
            Some(format!("is reserved for the instance {instance}; remove its instance_uuid"))
        }
        (state, _) => Some(format!("is in state {state}; undeploy it")),
    };
    if let Some(why) = obstacle.filter(|_| !node.maintenance) {
        let message = format!("node {name} {why}, or put it in maintenance to forget it as it is");
        return Err(ApiError::conflict(message));
    }
    writer.delete_node(node.id).await?;
    writer.commit().await?;
    Ok(StatusCode::NO_CONTENT)
}
