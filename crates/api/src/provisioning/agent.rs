//! The agent's calls.

use std::net::SocketAddr;

use axum::Json;
use axum::extract::{ConnectInfo, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use undercroft_model::agent::{Registration, Report, Welcome};

use crate::Site;
use crate::auth::authorization;
use crate::error::Result;

fn token(headers: &HeaderMap) -> &str {
    authorization(headers, "Bearer").unwrap_or_default()
}

pub(super) async fn register(
    State(site): State<Site>,
    ConnectInfo(from): ConnectInfo<SocketAddr>,
    Json(registration): Json<Registration>,
) -> Result<Json<Welcome>> {
    Ok(Json(site.conductor.register(from.ip(), registration).await?))
}

pub(super) async fn stand_by(
    State(site): State<Site>,
    ConnectInfo(from): ConnectInfo<SocketAddr>,
    Json(registration): Json<Registration>,
) -> Result<Response> {
    Ok(held(site.conductor.stand_by(from.ip(), registration).await?))
}

pub(super) async fn order(State(site): State<Site>, headers: HeaderMap) -> Result<Response> {
    Ok(held(site.conductor.order(token(&headers)).await?))
}

/// The answer to a call that waits a while for one.
fn held(answer: Option<impl serde::Serialize>) -> Response {
    answer.map_or_else(|| StatusCode::NO_CONTENT.into_response(), |answer| Json(answer).into_response())
}

pub(super) async fn report(
    State(site): State<Site>,
    headers: HeaderMap,
    Json(report): Json<Report>,
) -> Result<StatusCode> {
    site.conductor.report(token(&headers), report).await?;
    Ok(StatusCode::NO_CONTENT)
}
