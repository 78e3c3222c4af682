//! Links in answers, built from the name by which the client reached us.

use std::convert::Infallible;
use std::fmt::Display;

use axum::extract::FromRequestParts;
use axum::http::header::HOST;
use axum::http::request::Parts;
use serde::{Serialize, Serializer};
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
        json!(IronicLinks { origin: self, path })
    }
}

#[derive(Serialize)]
pub(crate) struct Link<H> {
    pub(crate) href: H,
    pub(crate) rel: &'static str,
}

/// [`Origin::ironic_links`], for an answer that is written straight to text.
pub(crate) struct IronicLinks<'a, P> {
    pub(crate) origin: &'a Origin,
    pub(crate) path: P,
}

impl<P: Display> Serialize for IronicLinks<'_, P> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self { origin: Origin(origin), path } = self;
        [
            Link { href: format_args!("{origin}/v1/{path}"), rel: "self" },
            Link { href: format_args!("{origin}/{path}"), rel: "bookmark" },
        ]
        .serialize(serializer)
    }
}
