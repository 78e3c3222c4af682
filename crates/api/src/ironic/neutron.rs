//! The two calls to Neutron by which metalsmith learns a node's address.

use axum::Json;
use axum::extract::{Path, State};
use serde_json::{Value, json};
use undercroft_model::{CTLPLANE, Node};

use super::shape::Call;
use crate::Site;
use crate::error::{ApiError, Result};

/// A node's reservation on ctlplane, as a port that is bound to it.
pub(super) async fn ports(State(site): State<Site>, mut call: Call) -> Result<Json<Value>> {
    let Some(host) = call.text("binding:host_id", 1)? else { return Err(refuse().await) };
    call.finish()?;
    let port = |node: Node| {
        Some(json!({
            "id": node.id,
            "network_id": CTLPLANE,
            "binding:host_id": node.id,
            "fixed_ips": [{"ip_address": node.address?}],
        }))
    };
    let node = site.store.read().await?.find_node(&host).await?;
    Ok(Json(json!({"ports": Vec::from_iter(node.and_then(port))})))
}

pub(super) async fn network(Path(name): Path<String>) -> Result<Json<Value>> {
    if name != CTLPLANE {
        return Err(refuse().await);
    }
    Ok(Json(json!({"network": {"id": CTLPLANE, "name": CTLPLANE}})))
}

pub(super) async fn refuse() -> ApiError {
    ApiError::bad(
        "Neutron's API is not supported; every node gets an address on ctlplane, so name no network",
    )
}
