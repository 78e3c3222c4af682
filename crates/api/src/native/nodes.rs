//! Following what nodes do.

use std::collections::HashMap;

use axum::Json;
use axum::extract::{Path, Query, State};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use undercroft_client::wire::{ServerProgress, TimelineEvent};
use undercroft_model::{Diagnosis, Hardware, ProvisionState};
use undercroft_stack::Placed;
use uuid::Uuid;

use crate::Site;
use crate::error::{ApiError, Result};
use crate::heat::find_stack;
use crate::ironic::find_node;

const TIMELINE_PAGE: u32 = 1000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct After {
    #[serde(default)]
    after: i64,
}

pub(super) async fn timeline(
    State(site): State<Site>,
    Path(name): Path<String>,
    Query(After { after }): Query<After>,
) -> Result<Json<Value>> {
    site.conductor.flush_events().await;
    let mut reader = site.store.read().await?;
    let node = find_node(&mut reader, &name).await?;
    let events = reader.timeline(node.id, after, TIMELINE_PAGE).await?;
    Ok(Json(
        json!({"events": Vec::from_iter(events.into_iter().map(|(id, event)| TimelineEvent { id, event }))}),
    ))
}

pub(super) async fn why(State(site): State<Site>, Path(name): Path<String>) -> Result<Json<Diagnosis>> {
    let node = find_node(&mut site.store.read().await?, &name).await?;
    Ok(Json(site.stacks.why(&node).await?))
}

pub(super) async fn phases(State(site): State<Site>, Path(name): Path<String>) -> Result<Json<Value>> {
    let node = find_node(&mut site.store.read().await?, &name).await?;
    Ok(Json(json!({"operations": site.conductor.timings(node.id).await?})))
}

pub(super) async fn hardware(State(site): State<Site>, Path(name): Path<String>) -> Result<Json<Hardware>> {
    let hardware = find_node(&mut site.store.read().await?, &name).await?.hardware;
    hardware.map(Json).ok_or_else(|| {
        ApiError::not_found(format!(
            "no agent has run on node {name} yet; `undercroft node inspect {name}` boots one"
        ))
    })
}

#[derive(Serialize)]
pub(super) struct Servers {
    servers: Vec<ServerProgress>,
}

pub(super) async fn servers(State(site): State<Site>, Path(name): Path<String>) -> Result<Json<Servers>> {
    let stack = find_stack(&site, &name).await?;
    let records = site.stacks.servers(stack.id).await?;
    let standings = site.store.read().await?.standings(stack.id).await?;
    let nodes: HashMap<Uuid, _> = standings.into_iter().map(|node| (node.id, node)).collect();
    let progress = |record: Placed| {
        let place = record.placement;
        let node = nodes.get(&place.node)?;
        let provision_state = node.state;
        let at_work = node.busy || !provision_state.is_resting() || provision_state == ProvisionState::Active;
        let activity = site.conductor.activity(place.node).filter(|_| at_work);
        Some(ServerProgress {
            server: record.name,
            status: record.status,
            node: place.node_name,
            address: place.address,
            image: place.image_name,
            provision_state,
            maintenance: node.maintenance,
            retained: place.retained,
            stage: activity
                .as_ref()
                .map_or_else(|| provision_state.to_string(), |activity| activity.stage.to_string()),
            percent: activity.and_then(|activity| activity.percent),
        })
    };
    Ok(Json(Servers { servers: records.into_iter().filter_map(progress).collect() }))
}
