//! The documents from which clients learn the versions and the routes.

use axum::Json;
use serde_json::{Value, json};

use super::shape::Call;
use super::version::Version;
use crate::links::Origin;

const RESOURCES: [(u16, &str); 8] = [
    (1, "chassis"),
    (1, "nodes"),
    (1, "ports"),
    (1, "drivers"),
    (23, "portgroups"),
    (49, "conductors"),
    (52, "allocations"),
    (82, "shards"),
];

fn version(Origin(origin): &Origin) -> Value {
    json!({
        "id": "v1",
        "links": [{"href": format!("{origin}/v1/"), "rel": "self"}],
        "status": "CURRENT",
        "min_version": Version::FIRST.to_string(),
        "version": Version::LATEST.to_string(),
    })
}

pub(super) async fn root(origin: Origin) -> Json<Value> {
    let version = version(&origin);
    Json(json!({
        "name": "Undercroft",
        "description": "Provisions bare metal, and serves the OpenStack Ironic API.",
        "default_version": version,
        "versions": [version],
    }))
}

pub(super) async fn v1(call: Call) -> Json<Value> {
    let version = version(&call.origin);
    let mut document = json!({
        "id": "v1",
        "links": version["links"],
        "media_types": {"base": "application/json", "type": "application/vnd.openstack.ironic.v1+json"},
        "version": version,
    });
    for (_, name) in RESOURCES.iter().filter(|(since, _)| call.version.has(*since)) {
        document[*name] = call.origin.ironic_links(&format!("{name}/"));
    }
    Json(document)
}
