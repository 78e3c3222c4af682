//! Long answers.

use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use serde::Serialize;

use crate::error::{ApiError, Result};

/// Unlike `axum::Json`, this writes to a plain vector, which is quicker.
pub(crate) fn json(body: &impl Serialize) -> Result<Response> {
    let text = serde_json::to_vec(body).map_err(ApiError::internal)?;
    Ok(([(CONTENT_TYPE, "application/json")], text).into_response())
}
