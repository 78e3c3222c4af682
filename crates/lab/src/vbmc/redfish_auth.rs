//! Basic authentication and sessions for the virtual Redfish BMC.

use std::collections::VecDeque;
use std::sync::Arc;

use axum::extract::rejection::JsonRejection;
use axum::extract::{Path, Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;
use uuid::Uuid;

use super::Login;
use super::redfish_documents::{self as documents, Fault, SESSION_SERVICE, SESSIONS};

/// A further login ends the oldest session, so that a client that never logs out locks nobody out.
const MAX_SESSIONS: usize = 16;
const TOKEN_HEADER: &str = "x-auth-token";

struct Accounts {
    login: Login,
    sessions: Mutex<VecDeque<Session>>,
}

struct Session {
    id: String,
    token: String,
}

type Shared = State<Arc<Accounts>>;

/// Puts `private` behind the login, and adds the session service.
pub(super) fn with_accounts(private: Router, login: Login) -> Router {
    let accounts = Arc::new(Accounts { login, sessions: Mutex::default() });
    let sessions = Router::new()
        .route(SESSION_SERVICE, get(async || documents::session_service()))
        .route(SESSIONS, get(list))
        .route(&format!("{SESSIONS}/{{id}}"), get(show).delete(log_out))
        .with_state(accounts.clone());
    private
        .merge(sessions)
        .route_layer(middleware::from_fn_with_state(accounts.clone(), guard))
        .route(SESSIONS, post(log_in).with_state(accounts))
}

impl Accounts {
    fn admit(&self, headers: &HeaderMap) -> bool {
        if let Some(token) = headers.get(TOKEN_HEADER) {
            return self.sessions.lock().iter().any(|session| *token == session.token);
        }
        let Login { user, password } = &self.login;
        let basic = format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}")));
        headers.get(header::AUTHORIZATION).is_some_and(|given| *given == basic)
    }
}

async fn guard(State(accounts): Shared, request: Request, next: Next) -> Result<Response, Fault> {
    if !accounts.admit(request.headers()) {
        return Err(Fault::unauthorized());
    }
    Ok(next.run(request).await)
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Claim {
    user_name: String,
    password: String,
}

async fn log_in(
    State(accounts): Shared,
    body: Result<Json<Claim>, JsonRejection>,
) -> Result<Response, Fault> {
    let Json(claim) = body?;
    if claim.user_name != accounts.login.user || claim.password != accounts.login.password {
        return Err(Fault::unauthorized());
    }
    let [id, token] = [(); 2].map(|()| Uuid::new_v4().simple().to_string());
    let headers = [(TOKEN_HEADER, token.clone()), ("location", format!("{SESSIONS}/{id}"))];
    let document = documents::session(&id, &claim.user_name);
    let mut sessions = accounts.sessions.lock();
    if sessions.len() == MAX_SESSIONS {
        sessions.pop_front();
    }
    sessions.push_back(Session { id, token });
    Ok((StatusCode::CREATED, headers, document).into_response())
}

async fn list(State(accounts): Shared) -> Json<Value> {
    documents::collection(SESSIONS, "Session", accounts.sessions.lock().iter().map(|session| &session.id))
}

async fn show(State(accounts): Shared, Path(id): Path<String>) -> Result<Json<Value>, Fault> {
    let known = accounts.sessions.lock().iter().any(|session| session.id == id);
    known.then(|| documents::session(&id, &accounts.login.user)).ok_or_else(Fault::not_found)
}

async fn log_out(State(accounts): Shared, Path(id): Path<String>) -> Result<StatusCode, Fault> {
    let mut sessions = accounts.sessions.lock();
    let index = sessions.iter().position(|session| session.id == id).ok_or_else(Fault::not_found)?;
    sessions.remove(index);
    Ok(StatusCode::NO_CONTENT)
}
