//! The routes that nodes reach. Nothing here gives out a node's record or a BMC's credentials.

mod agent;
mod cfn;

use axum::Router;
use axum::middleware::from_fn_with_state;
use axum::routing::{get, post, put};
use undercroft_model::agent::{
    CHUNKS_PATH, MANIFESTS_PATH, ORDER_PATH, REGISTER_PATH, REPORT_PATH, STANDBY_PATH,
};

use crate::{Site, chunks, limits};

pub(crate) fn plain_router() -> Router<Site> {
    Router::new()
        .route(&format!("{MANIFESTS_PATH}/{{digest}}"), get(chunks::manifest))
        .route(&format!("{CHUNKS_PATH}/{{digest}}"), get(chunks::mapped_chunk))
        .route("/v1", get(cfn::poll))
        .route("/v1/", get(cfn::poll))
        .route("/v1/waitcondition/{handle}/{token}", put(cfn::signal).post(cfn::signal))
        .layer(from_fn_with_state(limits::SIGNAL, limits::bound))
}

pub(crate) fn agent_router() -> Router<Site> {
    Router::new()
        .route(REGISTER_PATH, post(agent::register))
        .route(STANDBY_PATH, post(agent::stand_by))
        .route(ORDER_PATH, get(agent::order))
        .route(REPORT_PATH, post(agent::report))
        .layer(from_fn_with_state(limits::REPORT, limits::bound))
}
