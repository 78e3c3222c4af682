//! Allocations. A node is chosen in the transaction that stores one, as a stack's are, so no two claims meet.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::Response;
use json_patch::Patch;
use serde_json::{Value, json};
use undercroft_model::{Allocation, EventKind, Node, Record, Severity, check_addressable};
use undercroft_store::{Reader, Writer};
use uuid::Uuid;

use super::body::{Fields, Object, joined};
use super::editing::require_releasable;
use super::listing::{Listing, passes};
use super::nodes::check_references;
use super::shape::{Call, Shape};
use super::{find_node, find_record, in_body, require_idle, require_stackless, traits, view};
use crate::Site;
use crate::error::{ApiError, Result};
use crate::links::Origin;

type Claim = Record<Allocation>;

const ALLOCATION: Shape = Shape {
    plural: "allocations",
    brief: None,
    fields: &[
        (
            52,
            "uuid name resource_class traits candidate_nodes state node_uuid last_error extra created_at updated_at",
        ),
        (60, "owner"),
    ],
};

fn state(claim: &Claim) -> &'static str {
    if claim.node.is_some() { "active" } else { "error" }
}

fn shown(claim: &Claim, origin: &Origin) -> Value {
    joined([view::record(claim, &ALLOCATION, origin), json!({"state": state(claim)})])
}

pub(super) async fn list(State(site): State<Site>, mut call: Call) -> Result<Json<Value>> {
    let (node, class) = (call.text("node", 52)?, call.text("resource_class", 52)?);
    let (wanted_state, owner) = (call.text("state", 52)?, call.text("owner", 60)?);
    let listing = Listing::new(call, &ALLOCATION)?;
    let mut reader = site.store.read().await?;
    let node = match node {
        Some(name) => Some(find_node(&mut reader, &name).await.map_err(in_body)?.id),
        None => None,
    };
    let wanted = |claim: &Claim| {
        passes(&node, &claim.node)
            && passes(&class, &claim.body.resource_class)
            && passes(&wanted_state.as_deref(), &Some(state(claim)))
            && passes(&owner, &claim.body.owner)
    };
    let claims: Vec<Claim> = reader.records().await?;
    listing.page(claims, |claim| claim.id, wanted, |claim| shown(claim, &listing.call.origin))
}

pub(super) async fn show(
    State(site): State<Site>,
    call: Call,
    Path(name): Path<String>,
) -> Result<Json<Value>> {
    let view = shown(&find_record(&mut site.store.read().await?, &name).await?, &call.origin);
    call.one(&ALLOCATION, view)
}

async fn id_of_nodes(site: &Site, name: &str) -> Result<Path<String>> {
    let id = find_node(&mut site.store.read().await?, name).await?.allocation;
    id.map(|id| Path(id.to_string()))
        .ok_or_else(|| ApiError::not_found(format!("node {name} has no allocation")))
}

pub(super) async fn of_node(site: State<Site>, call: Call, Path(name): Path<String>) -> Result<Json<Value>> {
    let id = id_of_nodes(&site, &name).await?;
    show(site, call, id).await
}

pub(super) async fn delete_of_node(site: State<Site>, Path(name): Path<String>) -> Result<StatusCode> {
    let id = id_of_nodes(&site, &name).await?;
    delete(site, id).await
}

async fn wishes(reader: &mut Reader, mut fields: Fields) -> Result<Allocation> {
    fields.refuse(&[("last_error", "it is the server's to set")])?;
    let candidates: Vec<String> = fields.take("candidate_nodes")?.unwrap_or_default();
    let mut wishes: Allocation = fields.rest()?;
    wishes.name.iter().try_for_each(|name| check_addressable("allocation", name))?;
    wishes.traits.iter().try_for_each(|name| traits::check(name))?;
    for name in candidates {
        wishes.candidate_nodes.push(find_node(reader, &name).await.map_err(in_body)?.id);
    }
    Ok(wishes)
}

/// The first node that will do, or else why none does.
fn choose(wishes: &Allocation, nodes: Vec<Node>) -> Result<Node, String> {
    let mut reasons = BTreeMap::<String, (String, usize)>::new();
    for node in nodes.into_iter().filter(|node| node.settings.resource_class == wishes.resource_class) {
        let Some(reason) = wishes.objection(&node).or(node.busy.then(|| "is busy".into())) else {
            return Ok(node);
        };
        reasons.entry(reason).or_insert_with(|| (node.label(), 0)).1 += 1;
    }
    let explained = reasons.into_iter().map(|(reason, (first, count))| match count {
        1 => format!("; {first} {reason}"),
        _ => format!("; {first} {reason} (and {} more)", count - 1),
    });
    let class = wishes.resource_class.as_deref().unwrap_or_default();
    Err(format!("no node of the resource class {class} can be allocated{}", String::from_iter(explained)))
}

/// A node that was deployed without an allocation, and is to have one after all.
async fn backfilled(reader: &mut Reader, name: &str, wishes: &Allocation, id: Option<Uuid>) -> Result<Node> {
    let node = find_node(reader, name).await.map_err(in_body)?;
    require_stackless(&node)?;
    require_idle(&node)?;
    let obstacle =
        if node.allocation.is_some() || (node.instance.is_some() && id.is_some() && id != node.instance) {
            Some("has another instance or allocation".into())
        } else if !node.state.holds_system() {
            Some(format!("is in state {}, not active", node.state))
        } else {
            wishes.misfit(&node)
        };
    obstacle.map_or(Ok(node), |why| Err(ApiError::conflict(format!("node {name} {why}"))))
}

async fn take_node(writer: &mut Writer, claim: &Claim, mut node: Node) -> Result<()> {
    (node.instance, node.allocation) = (Some(claim.id), Some(claim.id));
    if !claim.body.traits.is_empty() {
        node.settings.instance_info.other.insert("traits".into(), json!(claim.body.traits));
    }
    check_references(writer, &node).await?;
    Ok(writer.save_node(&mut node).await?)
}

pub(super) async fn create(
    State(site): State<Site>,
    call: Call,
    Json(body): Json<Object>,
) -> Result<Response> {
    let mut fields = Fields::new(body);
    let (backfill, id) = (fields.take::<String>("node")?, fields.take::<Uuid>("uuid")?);
    fields.check_version(&ALLOCATION, call.version)?;
    let mut writer = site.store.write().await?;
    let mut wishes = wishes(&mut writer, fields).await?;
    let node = match &backfill {
        Some(name) => {
            call.version.require(58, "the field node")?;
            Some(backfilled(&mut writer, name, &wishes, id).await?)
        }
        None if wishes.resource_class.is_none() => {
            return Err(ApiError::bad("the field resource_class is required"));
        }
        None => choose(&wishes, writer.nodes().await?).map_err(|why| wishes.last_error = Some(why)).ok(),
    };
    let id = id.or(node.as_ref().and_then(|node| node.instance)).unwrap_or_else(Uuid::new_v4);
    let claim = Claim::new(id, node.as_ref().map(|node| node.id), wishes);
    writer.add_record(&claim).await?;
    if let Some(node) = node {
        take_node(&mut writer, &claim, node).await?;
    }
    writer.commit().await?;
    if let Some(node) = claim.node {
        site.conductor.note(
            node,
            EventKind::State,
            Severity::Info,
            format!("claimed by the allocation {id}"),
        );
    }
    // Ironic's clients expect the outcome from their next call, not from this one.
    let pending = json!({"state": "allocating", "node_uuid": null, "last_error": null});
    let view = joined([shown(&claim, &call.origin), if backfill.is_none() { pending } else { Value::Null }]);
    Ok(call.created(&ALLOCATION, view))
}

pub(super) async fn patch(
    State(site): State<Site>,
    call: Call,
    Path(name): Path<String>,
    Json(patch): Json<Patch>,
) -> Result<Json<Value>> {
    call.version.require(57, "changing an allocation")?;
    let mut writer = site.store.write().await?;
    let mut claim: Claim = find_record(&mut writer, &name).await?;
    let changeable = json!({"name": claim.body.name, "extra": claim.body.extra});
    let Allocation { name, extra, .. } =
        Fields::patched(changeable, &patch, &ALLOCATION, call.version)?.rest()?;
    name.iter().try_for_each(|name| check_addressable("allocation", name))?;
    (claim.body.name, claim.body.extra) = (name, extra);
    writer.save_record(&mut claim).await?;
    writer.commit().await?;
    Ok(call.changed(&ALLOCATION, shown(&claim, &call.origin)))
}

pub(super) async fn delete(State(site): State<Site>, Path(name): Path<String>) -> Result<StatusCode> {
    let mut writer = site.store.write().await?;
    let claim: Claim = find_record(&mut writer, &name).await?;
    if let Some(id) = claim.node {
        let mut node = find_node(&mut writer, &id.to_string()).await?;
        require_idle(&node)?;
        require_releasable(&node)?;
        node.instance = None;
        node.settings.instance_info.other.remove("traits");
        writer.save_node(&mut node).await?;
    }
    writer.delete_record::<Allocation>(claim.id).await?;
    writer.commit().await?;
    Ok(StatusCode::NO_CONTENT)
}
