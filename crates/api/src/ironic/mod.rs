//! The Ironic v1 API: nodes, their states and their ports.

mod nodes;
mod ports;
mod states;
pub(crate) mod view;

use axum::Router;
use axum::routing::{get, put};
use undercroft_model::Node;
use undercroft_store::Reader;

use crate::Site;
use crate::error::{ApiError, Result};

pub(crate) fn router() -> Router<Site> {
    Router::new()
        .route("/nodes", get(nodes::list).post(nodes::create))
        .route("/nodes/detail", get(nodes::list_in_detail))
        .route("/nodes/{node}", get(nodes::show).patch(nodes::patch).delete(nodes::delete))
        .route("/nodes/{node}/traits", get(nodes::traits).put(nodes::set_traits))
        .route("/nodes/{node}/maintenance", put(states::start_maintenance).delete(states::end_maintenance))
        .route("/nodes/{node}/states", get(states::show))
        .route("/nodes/{node}/states/provision", put(states::provision))
        .route("/nodes/{node}/states/power", put(states::power))
        .route("/ports", get(ports::list).post(ports::create))
        .route("/ports/detail", get(ports::list))
        .route("/ports/{port}", get(ports::show).delete(ports::delete))
}

pub(crate) async fn find_node(reader: &mut Reader, name: &str) -> Result<Node> {
    reader.find_node(name).await?.ok_or_else(|| ApiError::not_found(format!("there is no node {name:?}")))
}

/// Refuses to change what an operation under way relies on.
fn require_idle(node: &Node) -> Result<()> {
    if node.busy {
        return Err(ApiError::conflict(format!(
            "node {} is busy with an operation; try again when it ends",
            node.label()
        )));
    }
    Ok(())
}
