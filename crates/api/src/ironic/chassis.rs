//! Chassis, by which nodes can be listed.

use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::Response;
use json_patch::Patch;
use serde_json::{Value, json};
use undercroft_model::{Chassis, Record};

use super::body::{Fields, Object, joined};
use super::listing::Listing;
use super::shape::{Call, Shape};
use super::{find_record, view};
use crate::Site;
use crate::error::{ApiError, Result};
use crate::links::Origin;

const CHASSIS: Shape = Shape {
    plural: "chassis",
    brief: Some("uuid description"),
    fields: &[(1, "uuid description extra nodes created_at updated_at")],
};

fn shown(chassis: &Record<Chassis>, origin: &Origin) -> Value {
    let nodes = origin.ironic_links(&format!("chassis/{}/nodes", chassis.id));
    joined([view::record(chassis, &CHASSIS, origin), json!({ "nodes": nodes })])
}

pub(super) async fn list(State(site): State<Site>, call: Call) -> Result<Json<Value>> {
    let listing = Listing::new(call, &CHASSIS)?;
    let all = site.store.read().await?.records::<Chassis>().await?;
    listing.page(all, |chassis| chassis.id, |_| true, |chassis| shown(chassis, &listing.call.origin))
}

pub(super) async fn show(
    State(site): State<Site>,
    call: Call,
    Path(id): Path<String>,
) -> Result<Json<Value>> {
    let view = shown(&find_record(&mut site.store.read().await?, &id).await?, &call.origin);
    call.one(&CHASSIS, view)
}

pub(super) async fn create(
    State(site): State<Site>,
    call: Call,
    Json(body): Json<Object>,
) -> Result<Response> {
    let mut fields = Fields::new(body);
    let chassis = Record::new(fields.new_id()?, None, fields.rest::<Chassis>()?);
    let mut writer = site.store.write().await?;
    writer.add_record(&chassis).await?;
    writer.commit().await?;
    Ok(call.created(&CHASSIS, shown(&chassis, &call.origin)))
}

pub(super) async fn patch(
    State(site): State<Site>,
    call: Call,
    Path(id): Path<String>,
    Json(patch): Json<Patch>,
) -> Result<Json<Value>> {
    let mut writer = site.store.write().await?;
    let mut chassis = find_record::<Chassis>(&mut writer, &id).await?;
    chassis.body = Fields::patched(json!(chassis.body), &patch, &CHASSIS, call.version)?.rest()?;
    writer.save_record(&mut chassis).await?;
    writer.commit().await?;
    Ok(call.changed(&CHASSIS, shown(&chassis, &call.origin)))
}

pub(super) async fn delete(State(site): State<Site>, Path(id): Path<String>) -> Result<StatusCode> {
    let mut writer = site.store.write().await?;
    let id = find_record::<Chassis>(&mut writer, &id).await?.id;
    if let Some(node) = writer.nodes().await?.iter().find(|node| node.settings.chassis_uuid == Some(id)) {
        return Err(ApiError::bad(format!(
            "chassis {id} has the node {}; take its nodes out first",
            node.label()
        )));
    }
    writer.delete_record::<Chassis>(id).await?;
    writer.commit().await?;
    Ok(StatusCode::NO_CONTENT)
}
