//! The operators' token, in the three ways that clients send it.

use axum::Json;
use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;
use subtle::ConstantTimeEq;
use undercroft_model::Secret;

pub(crate) async fn require_token(State(token): State<Secret>, request: Request, next: Next) -> Response {
    if offered(request.headers()).any(|offered| offered.ct_eq(token.expose().as_bytes()).into()) {
        return next.run(request).await;
    }
    let message =
        "the token is missing or wrong; set UNDERCROFT_TOKEN to the content of the server's admin-token file";
    let body = Json(json!({"error": {"code": 401, "message": message}}));
    (StatusCode::UNAUTHORIZED, [(WWW_AUTHENTICATE, "Basic realm=\"Undercroft\"")], body).into_response()
}

fn offered(headers: &HeaderMap) -> impl Iterator<Item = Vec<u8>> {
    let keystone = headers.get("x-auth-token").map(|token| token.as_bytes().to_vec());
    let basic = authorization(headers, "Basic")
        .and_then(|login| Some(BASE64_STANDARD.decode(login).ok()?.strip_prefix(b"admin:")?.to_vec()));
    [authorization(headers, "Bearer").map(Vec::from), keystone, basic].into_iter().flatten()
}

pub(crate) fn authorization<'a>(headers: &'a HeaderMap, scheme: &str) -> Option<&'a str> {
    let (given, credentials) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    given.eq_ignore_ascii_case(scheme).then_some(credentials.trim())
}
