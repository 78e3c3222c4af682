//! Listing and showing a stack's events.
//!
//! Heat's client takes an event for the stack's own, and ends its wait, if it has the stack's name and its
//! physical id ends its `stack` link. So every other event links to the stack that holds its resource.

use std::collections::{BTreeMap, BTreeSet};

use axum::Json;
use axum::extract::{Path, State};
use axum::response::Response;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use undercroft_model::StackEvent;
use undercroft_stack::Resource;
use undercroft_store::apart;
use uuid::Uuid;

use super::listing::{Field, Parameters, Row, unknown_marker};
use super::scope::{Homes, Scope};
use super::time;
use crate::error::{ApiError, Result};
use crate::links::Link;
use crate::{Site, answer};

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

/// A large stack has tens of thousands, which as [`Value`]s would take more memory than the stack itself.
#[derive(Serialize)]
struct Shown<'a> {
    id: String,
    event_time: String,
    resource_name: &'a str,
    logical_resource_id: &'a str,
    resource_path: &'a str,
    physical_resource_id: &'a str,
    resource_status: String,
    resource_status_reason: &'a str,
    links: [Link<&'a str>; 2],
}

impl Row for Shown<'_> {
    fn text(&self, key: &str) -> Option<&str> {
        Some(match key {
            "id" => &self.id,
            "event_time" => &self.event_time,
            "resource_name" => self.resource_name,
            "physical_resource_id" => self.physical_resource_id,
            "resource_status" => &self.resource_status,
            "resource_status_reason" => self.resource_status_reason,
            _ => return None,
        })
    }
}

/// Events, and the nested stacks around them.
struct Found {
    events: Vec<StackEvent>,
    resources: Vec<Resource>,
}

impl Found {
    fn show<T>(self, scope: &Scope, answer: impl FnOnce(Vec<Shown>) -> T) -> T {
        let homes = Homes::new(scope, &self.resources);
        let (id, url, root_url) = (scope.id(), scope.url(), scope.root_url());
        let rows = self.events.iter().map(|event| {
            let (home, name) =
                if event.physical_id == id { (&*url, scope.name()) } else { homes.of(&event.resource) };
            Shown {
                id: event.id.to_string(),
                event_time: time(event.at),
                resource_name: name,
                logical_resource_id: name,
                resource_path: &event.resource,
                physical_resource_id: &event.physical_id,
                resource_status: event.status.to_string(),
                resource_status_reason: &event.reason,
                // `root_stack` tells the client that we honour `nested_depth`.
                links: [Link { href: home, rel: "stack" }, Link { href: &root_url, rel: "root_stack" }],
            }
        });
        apart(|| answer(rows.collect()))
    }
}

/// The events after the marker, oldest first: one resource's, or else all down to the depth `deepest`.
async fn find(
    site: &Site,
    scope: &Scope,
    resource: Option<&str>,
    deepest: usize,
    after: Option<Uuid>,
) -> Result<Found> {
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
    Ok(Found { events, resources })
}

pub(super) async fn list(
    State(site): State<Site>,
    scope: Scope,
    Path(Named { resource, .. }): Path<Named>,
    mut parameters: Parameters,
) -> Result<Response> {
    let (deepest, mut paging) = (parameters.nested_depth()?, parameters.paging(SORT_KEYS, false)?);
    let filters = parameters.filters(FILTERS)?;
    // Clients poll in this order, so the store skips what they have seen.
    let as_stored = !paging.descending && paging.sort_keys.is_empty();
    let after = paging.marker.take_if(|_| as_stored);
    let after =
        after.map(|marker| Uuid::try_parse(&marker).map_err(|_| unknown_marker(&marker))).transpose()?;
    let found = find(&site, &scope, resource.as_deref(), deepest, after).await?;
    if let Some(name) = resource.filter(|_| found.events.is_empty()) {
        scope.resource(&site, &name).await?;
    }
    found.show(&scope, |rows| {
        let page = paging.apply(rows, |row| filters.pass(row))?;
        answer::json(&BTreeMap::from([("events", page)]))
    })
}

pub(super) async fn show(
    State(site): State<Site>,
    scope: Scope,
    Path(named): Path<Named>,
) -> Result<Json<Value>> {
    let (resource, id) = (named.resource.unwrap_or_default(), named.event.unwrap_or_default());
    find(&site, &scope, Some(&resource), 0, None).await?.show(&scope, |rows| {
        let missing = || ApiError::not_found(format!("resource {resource} has no event {id}"));
        Ok(Json(json!({"event": rows.iter().find(|row| row.id == id).ok_or_else(missing)?})))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn events_are_sorted_and_filtered_by_what_they_show() {
        let link = || Link { href: "url", rel: "stack" };
        let event = Shown {
            id: "id".into(),
            event_time: "time".into(),
            resource_name: "name",
            logical_resource_id: "logical",
            resource_path: "path",
            physical_resource_id: "physical",
            resource_status: "status".into(),
            resource_status_reason: "reason",
            links: [link(), link()],
        };
        let filtered =
            FILTERS.iter().map(|(_, Field::Text(key) | Field::Action(key) | Field::Status(key))| key);
        for key in SORT_KEYS.iter().chain(filtered) {
            assert_eq!(event.text(key).unwrap(), json!(event)[key], "{key}");
        }
    }
}
