//! What the audit trail keeps of a request.

use std::net::SocketAddr;

use axum::body::{Body, to_bytes};
use axum::extract::Request;
use jiff::Timestamp;
use serde::Deserialize;
use undercroft_model::{AuditEntry, Caller, MASK, Token};

use super::roles::Route;
use crate::error::Result;
use crate::limits;

const LONGEST_TEXT: usize = 400;

/// All that is read of a body.
#[derive(Deserialize)]
struct Target {
    target: Option<String>,
    stack_name: Option<String>,
    name: Option<String>,
    role: Option<String>,
}

/// Bounded, and without a token that was given in place of its name.
fn kept(text: &str) -> String {
    let parts = text.split('/').map(|part| if part.starts_with(Token::PREFIX) { MASK } else { part });
    Vec::from_iter(parts).join("/").chars().take(LONGEST_TEXT).collect()
}

/// An entry that has neither its target nor its status yet.
pub(super) fn begin(caller: &Caller, peer: SocketAddr, request: &Request) -> AuditEntry {
    AuditEntry {
        at: Timestamp::now(),
        token: caller.name.clone(),
        peer: peer.ip().to_canonical(),
        method: kept(request.method().as_str()),
        path: kept(request.uri().path()),
        target: None,
        status: 0,
    }
}

/// Notes the target that the body names, and gives the request back whole.
pub(super) async fn with_target(route: &Route, request: Request, entry: &mut AuditEntry) -> Result<Request> {
    if !route.names_target() {
        return Ok(request);
    }
    let (parts, body) = request.into_parts();
    let bytes = to_bytes(body, limits::OPERATOR.bytes).await.map_err(limits::broken)?;
    entry.target = target_in(&bytes);
    Ok(Request::from_parts(parts, Body::from(bytes)))
}

fn target_in(body: &[u8]) -> Option<String> {
    let Target { target, stack_name, name, role } = serde_json::from_slice(body).ok()?;
    let role = role.map(|role| format!(" as {role}")).unwrap_or_default();
    Some(kept(&(target.or(stack_name).or(name)? + &role)))
}
