//! `/metrics` for Prometheus, and the health checks.

use std::time::Instant;

use axum::extract::{MatchedPath, Request, State};
use axum::http::header::CONTENT_TYPE;
use axum::http::{Method, StatusCode};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Extension, Router};
use prometheus::{
    HistogramOpts, HistogramVec, IntCounterVec, IntGauge, Opts, Registry, TEXT_FORMAT, TextEncoder,
};

use crate::Site;
use crate::error::{ApiError, Result};

const SECONDS: [f64; 7] = [0.005, 0.025, 0.1, 0.5, 2.5, 10., 60.];
/// A client can make up other methods, and each would be a new series.
const METHODS: [Method; 6] =
    [Method::GET, Method::HEAD, Method::POST, Method::PUT, Method::PATCH, Method::DELETE];

#[derive(Clone)]
struct Requests {
    answered: IntCounterVec,
    durations: HistogramVec,
}

impl Requests {
    fn new() -> prometheus::Result<Self> {
        let answered = Opts::new("undercroft_api_requests_total", "Operators' requests that were answered.");
        let durations =
            HistogramOpts::new("undercroft_api_request_duration_seconds", "Time until an answer begins.");
        Ok(Self {
            answered: IntCounterVec::new(answered, &["method", "route", "status"])?,
            durations: HistogramVec::new(durations.buckets(SECONDS.into()), &["method", "route"])?,
        })
    }
}

/// Belongs behind the token, and within [`watch`].
pub(crate) fn metrics() -> Router<Site> {
    Router::new().route("/metrics", get(scrape))
}

/// Counts the requests to `routes`, and adds the health checks, which need no token.
pub(crate) fn watch(routes: Router<Site>) -> Router<Site> {
    let requests = Requests::new().expect("the metrics' names are constants");
    routes
        .layer(middleware::from_fn_with_state(requests.clone(), count))
        .layer(Extension(requests))
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(ready))
}

async fn count(State(requests): State<Requests>, request: Request, next: Next) -> Response {
    let route = request.extensions().get::<MatchedPath>().cloned();
    let method = METHODS.into_iter().find(|method| method == request.method());
    let began = Instant::now();
    let response = next.run(request).await;
    let method = method.as_ref().map_or("other", Method::as_str);
    let route = route.as_ref().map_or("other", MatchedPath::as_str);
    requests.answered.with_label_values(&[method, route, response.status().as_str()]).inc();
    requests.durations.with_label_values(&[method, route]).observe(began.elapsed().as_secs_f64());
    response
}

async fn ready(State(site): State<Site>) -> (StatusCode, &'static str) {
    match site.store.ping().await {
        Ok(()) if site.store.term().holds() => (StatusCode::OK, "ok\n"),
        Ok(()) => (StatusCode::SERVICE_UNAVAILABLE, "this server has lost its lease\n"),
        Err(error) => {
            tracing::warn!(%error, "not ready");
            (StatusCode::SERVICE_UNAVAILABLE, "the database does not answer\n")
        }
    }
}

async fn scrape(State(site): State<Site>, Extension(requests): Extension<Requests>) -> Result<Response> {
    // The counters matter most when the database is in trouble, so they are served without it.
    let census =
        site.store.census().await.inspect_err(|error| tracing::warn!(%error, "cannot count the nodes"));
    let text = encode(&site, requests, census.ok()).map_err(ApiError::internal)?;
    Ok(([(CONTENT_TYPE, TEXT_FORMAT)], text).into_response())
}

fn encode(
    site: &Site,
    requests: Requests,
    census: Option<Vec<prometheus::IntGaugeVec>>,
) -> prometheus::Result<String> {
    let registry = Registry::new();
    let build =
        Opts::new("undercroft_build_info", "Always 1.").const_label("version", env!("CARGO_PKG_VERSION"));
    let database = Opts::new("undercroft_database_up", "Whether the database answered for this scrape.");
    let netboot =
        Opts::new("undercroft_netboot_ready", "Whether there are a provisioning network and boot files.");
    let can_boot = site.conductor.check_netboot().is_ok();
    for (options, holds) in [(build, true), (database, census.is_some()), (netboot, can_boot)] {
        let gauge = IntGauge::with_opts(options)?;
        gauge.set(holds.into());
        registry.register(Box::new(gauge))?;
    }
    census.into_iter().flatten().try_for_each(|gauge| registry.register(Box::new(gauge)))?;
    site.store.meters().into_iter().try_for_each(|meter| registry.register(meter))?;
    registry.register(Box::new(requests.answered))?;
    registry.register(Box::new(requests.durations))?;
    TextEncoder::new().encode_to_string(&registry.gather())
}
