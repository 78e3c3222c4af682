//! A node's history: the changes of state, the warnings and the errors of its timeline.

use axum::Json;
use axum::extract::{Path, State};
use serde_json::{Value, json};
use undercroft_model::{Event, EventKind, Severity};
use uuid::Uuid;

use super::find_node;
use super::listing::Listing;
use super::shape::{Call, Shape};
use super::view::time;
use crate::Site;
use crate::error::{ApiError, Result};
use crate::links::Origin;

const HISTORY: Shape = Shape {
    plural: "history",
    brief: Some("uuid created_at severity event"),
    fields: &[(78, "uuid created_at severity event event_type conductor user")],
};

struct Entry {
    id: Uuid,
    node: Uuid,
    event: Event,
}

impl Entry {
    fn view(&self, origin: &Origin) -> Value {
        let Self { id, node, event } = self;
        json!({
            "uuid": id,
            "created_at": time(Some(event.at)),
            "severity": event.severity.to_string().to_uppercase(),
            "event": event.message,
            "event_type": event.kind,
            "conductor": null,
            "user": null,
            "links": origin.ironic_links(&format!("nodes/{node}/history/{id}")),
        })
    }
}

async fn entries(site: &Site, name: &str) -> Result<Vec<Entry>> {
    site.conductor.flush_events().await;
    let mut reader = site.store.read().await?;
    let node = find_node(&mut reader, name).await?.id;
    let events = reader.timeline(node, 0, u32::MAX).await?.into_iter();
    let notable =
        events.filter(|(_, event)| event.kind == EventKind::State || event.severity != Severity::Info);
    // An event has only its position, which is unique and never changes.
    let id = |position: i64| Uuid::from_u128(node.as_u128() ^ u128::from(position.unsigned_abs()));
    Ok(notable.map(|(position, event)| Entry { id: id(position), node, event }).collect())
}

pub(super) async fn list(
    State(site): State<Site>,
    call: Call,
    Path(name): Path<String>,
) -> Result<Json<Value>> {
    let listing = Listing::new(call, &HISTORY)?;
    let entries = entries(&site, &name).await?;
    listing.page(entries, |entry| entry.id, |_| true, |entry| entry.view(&listing.call.origin))
}

pub(super) async fn show(
    State(site): State<Site>,
    call: Call,
    Path((name, id)): Path<(String, Uuid)>,
) -> Result<Json<Value>> {
    let entry = entries(&site, &name).await?.into_iter().find(|entry| entry.id == id);
    let entry = entry.ok_or_else(|| ApiError::not_found(format!("node {name} has no event {id}")))?;
    let view = entry.view(&call.origin);
    call.one(&HISTORY, view)
}
