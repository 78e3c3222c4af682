//! Every node in brief, for those who follow the whole fleet.

use axum::Json;
use axum::extract::{Query, State};
use serde::Deserialize;
use undercroft_conductor::FleetChanges;

use crate::Site;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Since {
    #[serde(default)]
    cursor: String,
}

pub(super) async fn changes(
    State(site): State<Site>,
    Query(Since { cursor }): Query<Since>,
) -> Json<FleetChanges> {
    Json(site.conductor.fleet(&cursor))
}
