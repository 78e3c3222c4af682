//! Basic authentication and sessions.

use std::collections::VecDeque;
use std::sync::Arc;

use axum::Json;
use axum::extract::rejection::JsonRejection;
use axum::extract::{Path, Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::{Value, json};
use uuid::Uuid;

use super::documents::{Answer, Refusal, SESSION_SERVICE, SESSIONS, collection, link, resource};
use super::{Login, RedfishFault, Routes, Service, Shared};

/// A further login ends the oldest session, so that a client that never logs out locks nobody out.
const MAX_SESSIONS: usize = 16;
const FEW_SESSIONS: usize = 2;
const TOKEN_HEADER: &str = "x-auth-token";

pub(super) type Sessions = VecDeque<Session>;

pub(super) struct Session {
    id: String,
    token: String,
}

/// Puts `private` behind the login, and adds the session service.
pub(super) fn with_accounts(private: Routes, service: &Arc<Service>) -> Routes {
    let properties = json!({ "ServiceEnabled": true, "Sessions": link(SESSIONS) });
    private
        .route(SESSION_SERVICE, get(resource(SESSION_SERVICE, "SessionService.v1_1_0", properties)))
        .route(SESSIONS, get(list))
        .route(&format!("{SESSIONS}/{{id}}"), get(show).delete(log_out))
        .route_layer(middleware::from_fn_with_state(service.clone(), guard))
        .route(SESSIONS, post(log_in))
}

fn admits(service: &Service, headers: &HeaderMap) -> bool {
    if let Some(token) = headers.get(TOKEN_HEADER) {
        return service.memory.lock().sessions.iter().any(|session| *token == session.token);
    }
    let Login { user, password } = &service.login;
    let basic = format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}")));
    !service.has(RedfishFault::FewSessions)
        && headers.get(header::AUTHORIZATION).is_some_and(|given| *given == basic)
}

async fn guard(State(service): Shared, request: Request, next: Next) -> Result<Response, Refusal> {
    if service.chassis.password_changed() || !admits(&service, request.headers()) {
        return Err(Refusal::unauthorized());
    }
    Ok(next.run(request).await)
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Claim {
    user_name: String,
    password: String,
}

fn document(service: &Service, id: &str) -> Json<Value> {
    resource(&format!("{SESSIONS}/{id}"), "Session.v1_1_0", json!({ "UserName": service.login.user }))
}

async fn log_in(
    State(service): Shared,
    body: Result<Json<Claim>, JsonRejection>,
) -> Result<Response, Refusal> {
    if service.has(RedfishFault::NoSessions) {
        return Err(Refusal::not_found());
    }
    let Json(claim) = body?;
    let Login { user, password } = &service.login;
    if claim.user_name != *user || claim.password != *password || service.chassis.password_changed() {
        return Err(Refusal::unauthorized());
    }
    let few = service.has(RedfishFault::FewSessions);
    let sessions = &mut service.memory.lock().sessions;
    if few && sessions.len() >= FEW_SESSIONS {
        let message = "There are too many sessions.";
        return Err(Refusal::new(StatusCode::SERVICE_UNAVAILABLE, "SessionLimitExceeded", message));
    }
    if sessions.len() == MAX_SESSIONS {
        sessions.pop_front();
    }
    let [id, token] = [(); 2].map(|()| Uuid::new_v4().simple().to_string());
    let headers = [(TOKEN_HEADER, token.clone()), ("location", format!("{SESSIONS}/{id}"))];
    let document = document(&service, &id);
    sessions.push_back(Session { id, token });
    Ok((StatusCode::CREATED, headers, document).into_response())
}

async fn list(State(service): Shared) -> Json<Value> {
    collection(SESSIONS, "Session", service.memory.lock().sessions.iter().map(|session| &session.id))
}

async fn show(State(service): Shared, Path(id): Path<String>) -> Answer {
    let known = service.memory.lock().sessions.iter().any(|session| session.id == id);
    known.then(|| document(&service, &id)).ok_or_else(Refusal::not_found)
}

async fn log_out(State(service): Shared, Path(id): Path<String>) -> Result<StatusCode, Refusal> {
    let sessions = &mut service.memory.lock().sessions;
    let index = sessions.iter().position(|session| session.id == id).ok_or_else(Refusal::not_found)?;
    sessions.remove(index);
    Ok(StatusCode::NO_CONTENT)
}
