//! The Ironic v1 API.

mod allocations;
mod body;
mod chassis;
mod config_drive;
mod deployment;
mod discovery;
mod drivers;
mod editing;
mod history;
mod interfaces;
mod inventory;
mod iso;
mod lacking;
mod listing;
mod management;
mod neutron;
mod node_view;
mod nodes;
mod port_groups;
mod ports;
mod routes;
mod shape;
mod states;
mod traits;
mod version;
mod view;

use axum::http::StatusCode;
use undercroft_model::{Node, Record};
use undercroft_store::{Reader, RecordBody};

pub(crate) use self::routes::{discovery_router, router};
use crate::error::{ApiError, Result};

pub(crate) async fn find_node(reader: &mut Reader, name: &str) -> Result<Node> {
    reader.find_node(name).await?.ok_or_else(|| ApiError::not_found(format!("there is no node {name:?}")))
}

async fn find_record<T: RecordBody>(reader: &mut Reader, name: &str) -> Result<Record<T>> {
    let missing = || ApiError::not_found(format!("there is no {} {name:?}", T::NOUN));
    reader.find_record(name).await?.ok_or_else(missing)
}

/// For an object that a body names: the route was found, so it is the request that is wrong.
fn in_body(error: ApiError) -> ApiError {
    if error.status == StatusCode::NOT_FOUND { ApiError::bad(error.message) } else { error }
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

/// With the status that Ironic gives.
fn require_unprotected(node: &Node) -> Result<()> {
    node.check_unprotected().map_err(|error| ApiError::new(StatusCode::FORBIDDEN, error))
}

/// A stack's server is the stack's to change.
fn require_stackless(node: &Node) -> Result<()> {
    if node.stack.is_some() {
        let name = node.label();
        return Err(ApiError::conflict(format!("node {name} belongs to a stack; delete the stack first")));
    }
    Ok(())
}
