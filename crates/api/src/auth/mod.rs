//! The guard before the operators' routes: who is calling, whether they may, and the record of it.

mod audit;
mod credentials;
mod cross_site;
mod roles;
#[cfg(test)]
mod tests;

use std::net::SocketAddr;

use axum::Json;
use axum::extract::{ConnectInfo, MatchedPath, Request, State};
use axum::http::StatusCode;
use axum::http::header::WWW_AUTHENTICATE;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use serde_json::json;
use undercroft_model::{Caller, Role, Secret};
use undercroft_store::Store;

pub(crate) use self::credentials::authorization;
use self::roles::Route;
use crate::error::{ApiError, Result, in_heats_form, in_ironics_form};
use crate::limits;

#[derive(Clone)]
pub(crate) struct Guard {
    pub(crate) store: Store,
    /// The content of `admin-token`.
    pub(crate) built_in: Secret,
}

/// Whether a caller may see what templates and deploys put into stacks and nodes.
pub(crate) fn sees_contents(caller: &Caller) -> bool {
    caller.role >= Role::Operator
}

/// Gives the handlers the request's [`Caller`].
pub(crate) async fn admit(
    State(guard): State<Guard>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    request: Request,
    next: Next,
) -> Response {
    let like_heat = ["/orchestration/", "/api/"].iter().any(|start| request.uri().path().starts_with(start));
    match answer(guard, peer, request, next).await {
        Ok(response) => response,
        Err(error) if like_heat => in_heats_form(error.into_response()).await,
        Err(error) => in_ironics_form(error.into_response()).await,
    }
}

async fn answer(guard: Guard, peer: SocketAddr, mut request: Request, next: Next) -> Result<Response> {
    // Strangers leave nothing in the database, so that they cannot fill it.
    let Some(caller) = credentials::identify(&guard, request.headers()).await? else {
        return Ok(challenge());
    };
    let matched = request.extensions().get::<MatchedPath>().map_or("", MatchedPath::as_str);
    let route = Route::new(request.method(), matched);
    let verdict = judge(&caller, &route, &request);
    if verdict.is_ok() && !route.is_audited() {
        request.extensions_mut().insert(caller);
        return Ok(next.run(request).await);
    }
    let mut entry = audit::begin(&caller, peer, &request);
    request.extensions_mut().insert(caller);
    // Outside the task, so that a request whose caller gives up waiting for its turn is not carried out later.
    let received =
        if verdict.is_ok() { limits::receive(request).await } else { limits::receive_small(request).await };
    let act = async move {
        let read = async {
            let (request, turn) = received?;
            Ok((audit::with_target(&route, request, &mut entry).await?, turn))
        };
        let read = read.await;
        let outcome = async {
            let (request, _turn) = verdict.and(read)?;
            Ok(next.run(request).await)
        };
        let status = |outcome: &Result<Response>| {
            outcome.as_ref().map_or_else(|error| error.status, Response::status).as_u16()
        };
        guard.store.audited(entry, outcome, status).await
    };
    // In a task of its own, so that a caller who hangs up cannot part a change from its record.
    tokio::spawn(act).await.map_err(ApiError::internal)?
}

fn judge(Caller { name, role }: &Caller, route: &Route, request: &Request) -> Result<()> {
    let least = route.least_role();
    let refusal = if *role < least {
        format!("this needs the role {least}, and the token {name} has the role {role}")
    } else if route.changes() && cross_site::is_marked(request.headers()) {
        "the browser says that a page of another site sent this request, so it may change nothing".into()
    } else {
        return Ok(());
    };
    Err(ApiError::new(StatusCode::FORBIDDEN, refusal))
}

fn challenge() -> Response {
    let message = "the token is missing or wrong, or was revoked; set UNDERCROFT_TOKEN to one from `undercroft \
                   token create`, or to the content of the server's admin-token file";
    let body = Json(json!({"error": {"code": 401, "message": message}}));
    (StatusCode::UNAUTHORIZED, [(WWW_AUTHENTICATE, "Basic realm=\"Undercroft\"")], body).into_response()
}
