//! The Heat v1 API.

mod create;
mod view;

use axum::extract::{Path, Query, RawQuery, State};
use axum::http::StatusCode;
use axum::http::header::LOCATION;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use serde::Deserialize;
use serde_json::{Value, json};
use undercroft_model::Stack;
use undercroft_stack::Record;
use uuid::Uuid;

use crate::Site;
use crate::error::{ApiError, Result};
use crate::links::Origin;

pub(crate) fn router() -> Router<Site> {
    let parts = || {
        Router::new()
            .route("/events", get(events))
            .route("/outputs", get(outputs))
            .route("/resources", get(resources))
            .route("/resources/{resource}", get(resource))
            .route("/resources/{resource}/metadata", get(metadata))
    };
    Router::new()
        .route("/stacks", get(list).post(create::create))
        .route("/stacks/{stack}", get(redirect).delete(delete))
        .route("/stacks/{stack}/{id}", get(show).delete(delete))
        .nest("/stacks/{stack}", parts())
        .nest("/stacks/{stack}/{id}", parts())
}

/// A stack is reached by its name, by its UUID, or by both.
#[derive(Deserialize)]
struct Target {
    stack: String,
    id: Option<String>,
    resource: Option<String>,
}

impl Target {
    async fn stack(&self, site: &Site) -> Result<Stack> {
        let stack = find_stack(site, self.id.as_ref().unwrap_or(&self.stack)).await?;
        match &self.id {
            Some(id) if stack.name != self.stack => {
                Err(ApiError::not_found(format!("there is no stack {:?} with the id {id}", self.stack)))
            }
            _ => Ok(stack),
        }
    }

    async fn resource(&self, site: &Site) -> Result<(Stack, Record)> {
        let (stack, name) = (self.stack(site).await?, self.resource.as_deref().unwrap_or_default());
        let record = site.store.read().await?.resource(stack.id, name).await?;
        let record = record
            .ok_or_else(|| ApiError::not_found(format!("stack {} has no resource {name:?}", stack.name)))?;
        Ok((stack, record))
    }
}

pub(crate) async fn find_stack(site: &Site, name: &str) -> Result<Stack> {
    site.store
        .read()
        .await?
        .find_stack(name)
        .await?
        .ok_or_else(|| ApiError::not_found(format!("there is no stack {name:?}")))
}

async fn list(State(site): State<Site>, origin: Origin) -> Result<Json<Value>> {
    let stacks = site.store.read().await?.stacks().await?;
    Ok(Json(json!({"stacks": Vec::from_iter(stacks.iter().map(|stack| view::stack(stack, &origin)))})))
}

/// Heat's client learns a stack's full path from this answer.
async fn redirect(
    State(site): State<Site>,
    origin: Origin,
    Path(target): Path<Target>,
    RawQuery(query): RawQuery,
) -> Result<Response> {
    let query = query.map(|query| format!("?{query}")).unwrap_or_default();
    Ok((StatusCode::FOUND, [(LOCATION, view::url(&target.stack(&site).await?, &origin) + &query)])
        .into_response())
}

async fn show(State(site): State<Site>, origin: Origin, Path(target): Path<Target>) -> Result<Json<Value>> {
    let stack = target.stack(&site).await?;
    let details = site.stacks.details(&stack).await?;
    let mut shown = view::stack(&stack, &origin);
    shown["parameters"] = json!(details.parameters);
    shown["outputs"] = view::outputs(details.outputs);
    Ok(Json(json!({ "stack": shown })))
}

async fn outputs(State(site): State<Site>, Path(target): Path<Target>) -> Result<Json<Value>> {
    let details = site.stacks.details(&target.stack(&site).await?).await?;
    Ok(Json(json!({"outputs": view::outputs(details.outputs)})))
}

async fn delete(State(site): State<Site>, Path(target): Path<Target>) -> Result<StatusCode> {
    site.stacks.delete(target.stack(&site).await?.id).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn resources(
    State(site): State<Site>,
    origin: Origin,
    Path(target): Path<Target>,
) -> Result<Json<Value>> {
    let stack = target.stack(&site).await?;
    Ok(Json(json!({"resources": view::resources(&site.stacks.resources(stack.id).await?, &stack, &origin)})))
}

async fn resource(
    State(site): State<Site>,
    origin: Origin,
    Path(target): Path<Target>,
) -> Result<Json<Value>> {
    let (stack, record) = target.resource(&site).await?;
    let all = view::resources(&site.stacks.resources(stack.id).await?, &stack, &origin);
    Ok(Json(json!({"resource": all.iter().find(|shown| shown["resource_name"] == record.name)})))
}

async fn metadata(State(site): State<Site>, Path(target): Path<Target>) -> Result<Json<Value>> {
    Ok(Json(json!({"metadata": target.resource(&site).await?.1.metadata})))
}

#[derive(Deserialize)]
struct Paging {
    marker: Option<Uuid>,
    limit: Option<usize>,
    sort_dir: Option<String>,
}

async fn events(
    State(site): State<Site>,
    origin: Origin,
    Path(target): Path<Target>,
    Query(paging): Query<Paging>,
) -> Result<Json<Value>> {
    let stack = target.stack(&site).await?;
    let newest_first = paging.sort_dir.as_deref() == Some("desc");
    let mut events =
        site.store.read().await?.stack_events(stack.id, paging.marker.filter(|_| !newest_first)).await?;
    if newest_first {
        events
            .truncate(events.iter().position(|event| Some(event.id) == paging.marker).unwrap_or(usize::MAX));
        events.reverse();
    }
    events.truncate(paging.limit.unwrap_or(usize::MAX));
    Ok(Json(
        json!({"events": Vec::from_iter(events.iter().map(|event| view::event(event, &stack, &origin)))}),
    ))
}
