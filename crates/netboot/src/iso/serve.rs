//! An ISO over HTTP, whole or by ranges.

use std::io;
use std::net::SocketAddr;
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use axum::Router;
use axum::body::Body;
use axum::extract::{ConnectInfo, Path, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{AppendHeaders, IntoResponse, Response};
use axum::routing::get;
use futures_util::{StreamExt, stream};
use tokio::task::spawn_blocking;
use undercroft_model::{Event, EventKind, Mark, Severity};
use uuid::Uuid;

use super::Iso;
use crate::linux::Linux;
use crate::service::Service;
use crate::setup::is_rescue;

const READ_BYTES: u64 = 256 << 10;

pub(crate) fn media_router(service: Arc<Service>) -> Router {
    Router::new().route("/media/{name}", get(get_media)).with_state(service)
}

async fn get_media(
    State(service): State<Arc<Service>>,
    ConnectInfo(client): ConnectInfo<SocketAddr>,
    Path(name): Path<String>,
    headers: HeaderMap,
) -> Response {
    let token = name.strip_suffix(".iso").and_then(|token| token.parse().ok());
    let host = token.and_then(|token| service.hosts.by_media(token));
    match host.and_then(|host| Some((host.node, Linux::ordered(&service.config, &host, host.mac)?))) {
        Some((node, linux)) => respond(service, client, (node, token), linux, &headers).await,
        None => StatusCode::NOT_FOUND.into_response(),
    }
}

/// The `token` of virtual media is new for each boot.
pub(crate) async fn respond(
    service: Arc<Service>,
    client: SocketAddr,
    (node, token): (Uuid, Option<Uuid>),
    linux: Linux,
    headers: &HeaderMap,
) -> Response {
    let (title, rescue, shared) = (linux.title, is_rescue(linux.initrd), service.clone());
    let iso = spawn_blocking(move || shared.isos.get(&shared.config.setup, &linux)).await;
    let note = |severity, message: String| {
        if service.isos.noted.lock().admit(token.unwrap_or(node), Instant::now()) {
            let event = Event::now(Some(node), EventKind::BootFile, message).with_severity(severity);
            service.events.record(event.with_mark((severity == Severity::Info).then_some(Mark::Iso)));
        }
    };
    let iso = match iso.unwrap_or_else(|error| Err(format!("cannot make an ISO: {error}"))) {
        Ok(iso) => iso,
        Err(why) => {
            note(Severity::Error, why);
            return StatusCode::INTERNAL_SERVER_ERROR.into_response();
        }
    };
    let size = iso.image.size;
    note(Severity::Info, format!("{} is reading the ISO that boots {title} ({size} bytes)", client.ip()));
    let (status, range) = select(headers, size);
    let content_range = match status {
        StatusCode::PARTIAL_CONTENT => Some(format!("bytes {}-{}/{size}", range.start, range.end - 1)),
        StatusCode::RANGE_NOT_SATISFIABLE => Some(format!("bytes */{size}")),
        _ => None,
    };
    let headers = [
        // UEFI knows an ISO by this type or by its name, and BMCs by its name.
        (header::CONTENT_TYPE, "application/vnd.efi-iso".into()),
        (header::ACCEPT_RANGES, "bytes".into()),
        (header::CONTENT_LENGTH, (range.end - range.start).to_string()),
    ];
    let content_range = AppendHeaders(content_range.map(|value| (header::CONTENT_RANGE, value)));
    let initrd_read = move || {
        if rescue {
            service.hosts.rescue_fetched(node);
        }
    };
    (status, headers, content_range, body(iso, range, initrd_read)).into_response()
}

/// RFC 9110 §14.2 lets a server ignore a `Range`, as this does unless it is a single one.
fn select(headers: &HeaderMap, size: u64) -> (StatusCode, Range<u64>) {
    let asked = headers.get(header::RANGE).and_then(|value| value.to_str().ok());
    let ranges = asked.and_then(|asked| http_range_header::parse_range_header(asked).ok());
    match ranges.filter(|ranges| ranges.len() == 1).map(|ranges| ranges.validate(size).ok()?.pop()) {
        Some(Some(range)) => (StatusCode::PARTIAL_CONTENT, *range.start()..range.end() + 1),
        Some(None) => (StatusCode::RANGE_NOT_SATISFIABLE, 0..0),
        None => (StatusCode::OK, 0..size),
    }
}

fn body(iso: Iso, range: Range<u64>, initrd_read: impl Fn() + Send + 'static) -> Body {
    let (iso, end) = (Arc::new(iso), range.end);
    let read = move |start: u64| {
        let (iso, piece) = (iso.clone(), start..end.min(start + READ_BYTES));
        if piece.contains(&iso.image.initrd.end.saturating_sub(1)) {
            initrd_read();
        }
        async { spawn_blocking(move || iso.read(piece)).await.map_err(io::Error::other)? }
    };
    Body::from_stream(stream::iter(range.step_by(READ_BYTES as usize)).then(read))
}

#[cfg(feature = "fuzzing")]
pub fn fuzz(asked: &[u8]) {
    let Ok(asked) = header::HeaderValue::from_bytes(asked) else { return };
    let (status, range) = select(&HeaderMap::from_iter([(header::RANGE, asked)]), 1000);
    assert!(range.end <= 1000 && range.is_empty() == (status == StatusCode::RANGE_NOT_SATISFIABLE));
}
