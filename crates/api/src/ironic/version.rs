//! Microversions, and the headers that every answer carries.

use std::fmt;

use axum::body::Bytes;
use axum::extract::{FromRequest, Request};
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use uuid::Uuid;

use crate::error::{ApiError, Result, in_ironics_form};

const IRONIC_HEADER: &str = "x-openstack-ironic-api-version";

/// The N of 1.N.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Version(u16);

impl Version {
    pub(super) const FIRST: Self = Self(1);
    pub(super) const LATEST: Self = Self(104);

    pub(super) fn has(self, since: u16) -> bool {
        self.0 >= since
    }

    pub(super) fn require(self, since: u16, what: impl fmt::Display) -> Result<()> {
        if self.has(since) {
            return Ok(());
        }
        Err(unacceptable(format!(
            "{what} needs API version 1.{since}, and the request has {self}; send the header \
             `X-OpenStack-Ironic-API-Version: latest`"
        )))
    }

    fn requested(headers: &HeaderMap) -> Result<Self> {
        let text = |name| headers.get_all(name).iter().map(|value| value.to_str().unwrap_or("?"));
        let mut services = text("openstack-api-version").flat_map(|list| list.split(','));
        let shared = services.find_map(|entry| entry.trim().strip_prefix("baremetal "));
        let Some(given) = shared.or(text(IRONIC_HEADER).next()).map(str::trim) else {
            return Ok(Self::FIRST);
        };
        let (first, latest) = (Self::FIRST, Self::LATEST);
        let numbered = given.strip_prefix("1.").and_then(|minor| minor.parse().ok()).map(Self);
        let version = if given.eq_ignore_ascii_case("latest") { Some(latest) } else { numbered };
        version.filter(|version| (first..=latest).contains(version)).ok_or_else(|| {
            unacceptable(format!("API version {given:?} is not served; ask for one from {first} to {latest}"))
        })
    }
}

impl fmt::Display for Version {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "1.{}", self.0)
    }
}

fn unacceptable(message: String) -> ApiError {
    ApiError::new(StatusCode::NOT_ACCEPTABLE, message)
}

/// Reads the body first: after an answer that leaves one unread, the client's connection is closed under it.
async fn accept(request: Request) -> Result<(Version, Request)> {
    let (mut parts, body) = request.into_parts();
    let body = Bytes::from_request(Request::from_parts(parts.clone(), body), &()).await;
    let body = body.map_err(|rejection| ApiError::new(rejection.status(), rejection.body_text()))?;
    let version = Version::requested(&parts.headers)?;
    parts.extensions.insert(version);
    Ok((version, Request::from_parts(parts, body.into())))
}

/// Gives the handlers the request's [`Version`].
pub(super) async fn negotiate(request: Request, next: Next) -> Response {
    let (id, method, uri) =
        (format!("req-{}", Uuid::new_v4()), request.method().clone(), request.uri().clone());
    let (version, mut response) = match accept(request).await {
        Ok((version, request)) => (Some(version), next.run(request).await),
        Err(refusal) => (None, in_ironics_form(refusal.into_response()).await),
    };
    match response.status() {
        status if status.is_server_error() => tracing::error!(id, "{method} {}: {status}", uri.path()),
        status => tracing::debug!(id, "{method} {}: {status}", uri.path()),
    }
    for (name, value) in [
        (IRONIC_HEADER, version.map(|version| version.to_string())),
        ("openstack-api-version", version.map(|version| format!("baremetal {version}"))),
        ("x-openstack-ironic-api-minimum-version", Some(Version::FIRST.to_string())),
        ("x-openstack-ironic-api-maximum-version", Some(Version::LATEST.to_string())),
        ("x-openstack-request-id", Some(id)),
    ] {
        if let Some(value) = value.and_then(|value| HeaderValue::try_from(value).ok()) {
            response.headers_mut().insert(name, value);
        }
    }
    response
}
