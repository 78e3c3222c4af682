//! Links in answers, built from the name by which the client reached us.

use std::convert::Infallible;

use axum::extract::FromRequestParts;
use axum::http::header::HOST;
use axum::http::request::Parts;
use serde_json::{Value, json};

/// Such as `http://127.0.0.1:6385`.
pub(crate) struct Origin(pub(crate) String);

impl<S: Sync> FromRequestParts<S> for Origin {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Infallible> {
        let header = |name: &str| parts.headers.get(name).and_then(|value| value.to_str().ok());
        let scheme = if header("x-forwarded-proto") == Some("https") { "https" } else { "http" };
        Ok(Self(format!("{scheme}://{}", header(HOST.as_str()).unwrap_or("localhost"))))
    }
}

impl Origin {
    pub(crate) fn ironic_links(&self, path: &str) -> Value {
        let Self(origin) = self;
        json!([{"href": format!("{origin}/v1/{path}"), "rel": "self"}, {"href": format!("{origin}/{path}"), "rel": "bookmark"}])
    }
}
