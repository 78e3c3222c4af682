//! Tokens, and the audit trail.

use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::{Extension, Json};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};
use undercroft_client::wire::{AuditLine, AuditPage, NewToken};
use undercroft_model::{Caller, Role, Token};

use crate::Site;
use crate::error::{ApiError, Result};

pub(super) async fn whoami(Extension(caller): Extension<Caller>) -> Json<Caller> {
    Json(caller)
}

pub(super) async fn tokens(State(site): State<Site>) -> Result<Json<Value>> {
    let tokens = site.store.read().await?.tokens().await?;
    Ok(Json(json!({ "tokens": tokens })))
}

/// A field that we ignored, such as an expiry, would leave the token wider than was meant.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Wanted {
    name: String,
    role: Role,
}

pub(super) async fn create_token(
    State(site): State<Site>,
    Json(Wanted { name, role }): Json<Wanted>,
) -> Result<(StatusCode, Json<NewToken>)> {
    Token::check_name(&name)?;
    let caller = Caller { name, role };
    let mut writer = site.store.write().await?;
    let token = writer.add_token(&caller, Timestamp::now()).await?;
    writer.commit().await?;
    Ok((StatusCode::CREATED, Json(NewToken { caller, token })))
}

pub(super) async fn revoke_token(State(site): State<Site>, Path(name): Path<String>) -> Result<StatusCode> {
    if name == Token::BUILT_IN {
        return Err(ApiError::bad("to replace the token admin, remove admin-token and restart the server"));
    }
    Token::check_name(&name)?;
    let mut writer = site.store.write().await?;
    if !writer.delete_token(&name).await? {
        return Err(ApiError::not_found(format!("there is no token named {name:?}")));
    }
    writer.commit().await?;
    Ok(StatusCode::NO_CONTENT)
}

pub(super) async fn audit(State(site): State<Site>, Query(page): Query<AuditPage>) -> Result<Json<Value>> {
    let limit = page.limit.unwrap_or(AuditPage::LARGEST).min(AuditPage::LARGEST);
    let mut reader = site.store.read().await?;
    let entries = reader.audit_trail(page.token.as_deref(), page.before.unwrap_or(i64::MAX), limit).await?;
    Ok(Json(
        json!({"entries": Vec::from_iter(entries.into_iter().map(|(id, entry)| AuditLine { id, entry }))}),
    ))
}
