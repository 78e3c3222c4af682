//! HTTP for operators and for nodes.

mod answer;
mod auth;
mod chunks;
mod error;
mod heat;
mod ironic;
mod limits;
mod links;
mod monitoring;
mod native;
mod provisioning;

use std::path::PathBuf;
use std::sync::Arc;

use axum::extract::DefaultBodyLimit;
use axum::http::Uri;
use axum::{Router, middleware};
use undercroft_conductor::Conductor;
use undercroft_image::ChunkStore;
use undercroft_model::Secret;
use undercroft_stack::Stacks;
use undercroft_store::Store;

/// What the routes act on.
#[derive(Clone)]
pub struct Site {
    pub store: Store,
    pub conductor: Arc<Conductor>,
    pub stacks: Arc<Stacks>,
    pub chunks: ChunkStore,
    /// Where an image waits between its upload and its import.
    pub upload_dir: Arc<PathBuf>,
}

impl Site {
    /// Every route but the health checks and Ironic's discovery documents needs a token: `built_in`, or one in the
    /// store. Serve it with `ConnectInfo<SocketAddr>`.
    pub fn operator_router(&self, built_in: Secret) -> Router {
        let guard = auth::Guard { store: self.store.clone(), built_in };
        let others = Router::new()
            .nest("/orchestration/v1/{project}", heat::router())
            .nest("/api/v1", native::router())
            .fallback(async |uri: Uri| {
                error::ApiError::not_found(format!("there is no route {}", uri.path()))
            });
        let guarded = Router::new()
            .merge(monitoring::metrics())
            .merge(ironic::router())
            .merge(others.layer(middleware::map_response(error::in_heats_form)))
            .layer(DefaultBodyLimit::max(limits::OPERATOR.bytes))
            .layer(middleware::from_fn_with_state(guard, auth::admit));
        monitoring::watch(guarded.merge(ironic::discovery_router())).with_state(self.clone())
    }

    /// Image chunks, metadata and signals, for the plain port. Serve it with `ConnectInfo<SocketAddr>`.
    pub fn node_router(&self) -> Router {
        provisioning::plain_router().with_state(self.clone())
    }

    /// The agent's calls, for the TLS port. Serve it with `ConnectInfo<SocketAddr>`.
    pub fn agent_router(&self) -> Router {
        provisioning::agent_router().with_state(self.clone())
    }
}
