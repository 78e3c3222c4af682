//! Listing and showing a stack's events.
//!
//! Heat's client takes an event for the stack's own, and ends its wait, if it has the stack's name and its
//! physical id ends its `stack` link. So every other event links to the stack that holds its resource.

use std::collections::BTreeSet;

use axum::Json;
use axum::extract::{Path, State};
use serde::Deserialize;
use serde_json::{Value, json};
use undercroft_model::StackEvent;
use uuid::Uuid;

use super::listing::{Field, Parameters, unknown_marker};
use super::scope::{Homes, Scope, link};
use super::time;
use crate::Site;
use crate::error::{ApiError, Result};

/// Beyond so many nested stacks, reading all the resources at once is quicker.
const MOST_LOOKUPS: usize = 256;
const SORT_KEYS: &[&str] = &[
    "event_time",
    "id",
    "resource_name",
    "resource_status",
    "resource_status_reason",
    "physical_resource_id",
];
const FILTERS: &[(&str, Field)] = &[
    ("resource_name", Field::Text("resource_name")),
    ("resource_status", Field::Status("resource_status")),
    ("resource_action", Field::Action("resource_status")),
];

#[derive(Deserialize)]
pub(super) struct Named {
    resource: Option<String>,
    event: Option<String>,
}

/// The events after the marker, oldest first: one resource's, or else all down to the depth `deepest`.
async fn rows(
    site: &Site,
    scope: &Scope,
    resource: Option<&str>,
    deepest: usize,
    after: Option<Uuid>,
) -> Result<Vec<Value>> {
    let mut reader = site.store.read().await?;
    if let Some(marker) = after
        && !reader.has_stack_event(scope.root.id, marker).await?
    {
        return Err(unknown_marker(&marker.to_string()));
    }
    let mut events = reader.stack_events(scope.root.id, after).await?;
    let (id, root_id) = (scope.id(), scope.root.id.to_string());
    let path = resource.map(|name| scope.path_of(name));
    events.retain(|event| match &path {
        Some(path) => event.resource == *path && event.physical_id != root_id,
        None => {
            event.physical_id == id || scope.depth_of(&event.resource).is_some_and(|depth| depth <= deepest)
        }
    });
    drop(reader);
    let around = events
        .iter()
        .flat_map(|event| event.resource.match_indices('/').map(|(at, _)| &event.resource[..at]));
    let (around, mut resources) = (BTreeSet::from_iter(around), Vec::new());
    if around.len() > MOST_LOOKUPS {
        resources = site.stacks.resources(scope.root.id).await?;
    } else {
        for path in around {
            resources.extend(site.stacks.resource(scope.root.id, path).await?);
        }
    }
    let (homes, url, root_url) = (Homes::new(scope, &resources), scope.url(), scope.root_url());
    let row = |event: &StackEvent| {
        let (home, name) =
            if event.physical_id == id { (&*url, scope.name()) } else { homes.of(&event.resource) };
        json!({
            "id": event.id,
            "event_time": time(event.at),
            "resource_name": name,
            "logical_resource_id": name,
            "resource_path": event.resource,
            "physical_resource_id": event.physical_id,
            "resource_status": event.status,
            "resource_status_reason": event.reason,
            // `root_stack` tells the client that we honour `nested_depth`.
            "links": [link("stack", home), link("root_stack", &root_url)],
        })
    };
    Ok(events.iter().map(row).collect())
}

pub(super) async fn list(
    State(site): State<Site>,
    scope: Scope,
    Path(Named { resource, .. }): Path<Named>,
    mut parameters: Parameters,
) -> Result<Json<Value>> {
    let (deepest, mut paging) = (parameters.nested_depth()?, parameters.paging(SORT_KEYS, false)?);
    let filters = parameters.filters(FILTERS)?;
    // Clients poll in this order, so the store skips what they have seen.
    let as_stored = !paging.descending && paging.sort_keys.is_empty();
    let after = paging.marker.take_if(|_| as_stored);
    let after =
        after.map(|marker| Uuid::try_parse(&marker).map_err(|_| unknown_marker(&marker))).transpose()?;
    let rows = rows(&site, &scope, resource.as_deref(), deepest, after).await?;
    if let Some(name) = resource.filter(|_| rows.is_empty()) {
        scope.resource(&site, &name).await?;
    }
    Ok(Json(json!({"events": paging.apply(rows, |row| filters.pass(row))?})))
}

pub(super) async fn show(
    State(site): State<Site>,
    scope: Scope,
    Path(named): Path<Named>,
) -> Result<Json<Value>> {
    let (resource, id) = (named.resource.unwrap_or_default(), named.event.unwrap_or_default());
    let found = rows(&site, &scope, Some(&resource), 0, None).await?.into_iter().find(|row| row["id"] == id);
    let found = found.ok_or_else(|| ApiError::not_found(format!("resource {resource} has no event {id}")))?;
    Ok(Json(json!({ "event": found })))
}
