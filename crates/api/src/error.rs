//! Refusals. Handlers and extractors answer in plain text, and a layer gives that each API's own form.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};
use undercroft_model::Plan;
use undercroft_template::Diagnostic;

pub(crate) type Result<T, E = ApiError> = std::result::Result<T, E>;

pub(crate) struct ApiError {
    pub(crate) status: StatusCode,
    pub(crate) message: String,
    details: Details,
}

/// What an error carries for programs.
#[derive(Clone, Default)]
struct Details {
    diagnostics: Vec<Diagnostic>,
    /// The plan whose erasures lack consent.
    plan: Option<Box<Plan>>,
}

impl ApiError {
    pub(crate) fn new(status: StatusCode, message: impl ToString) -> Self {
        Self { status, message: message.to_string(), details: Details::default() }
    }

    pub(crate) fn bad(message: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub(crate) fn not_found(message: impl ToString) -> Self {
        Self::new(StatusCode::NOT_FOUND, message)
    }

    pub(crate) fn conflict(message: impl ToString) -> Self {
        Self::new(StatusCode::CONFLICT, message)
    }

    /// The cause goes to the log only, since nodes get these answers too.
    pub(crate) fn internal(error: impl std::fmt::Display) -> Self {
        tracing::error!(%error, "a request failed");
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "the server failed; its log says why")
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        (self.status, axum::Extension(self.details), self.message).into_response()
    }
}

impl From<undercroft_model::Invalid> for ApiError {
    fn from(error: undercroft_model::Invalid) -> Self {
        Self::bad(error)
    }
}

impl From<undercroft_store::Error> for ApiError {
    fn from(error: undercroft_store::Error) -> Self {
        match error {
            undercroft_store::Error::Conflict(message) => Self::conflict(message),
            error => match error.outage() {
                Some(advice) => Self::new(StatusCode::SERVICE_UNAVAILABLE, advice),
                None => Self::internal(error),
            },
        }
    }
}

impl From<undercroft_conductor::Error> for ApiError {
    fn from(error: undercroft_conductor::Error) -> Self {
        use undercroft_conductor::Error::{Bmc, Busy, NotFound, Refused, Store, Unauthorized};
        match error {
            NotFound(message) => Self::not_found(message),
            Refused(message) => Self::bad(message),
            Busy(message) => Self::conflict(message),
            Bmc(message) => Self::new(StatusCode::BAD_GATEWAY, message),
            Unauthorized => Self::new(StatusCode::UNAUTHORIZED, error),
            Store(error) => error.into(),
        }
    }
}

impl From<undercroft_stack::Error> for ApiError {
    fn from(error: undercroft_stack::Error) -> Self {
        use undercroft_stack::Error::{
            Conductor, Conflict, Denied, NeedsConsent, NotFound, Refused, Store, Template,
        };
        let message = error.to_string();
        match error {
            Template(diagnostics) => {
                Self { details: Details { diagnostics: diagnostics.0, plan: None }, ..Self::bad(message) }
            }
            NeedsConsent(plan) => Self {
                details: Details { diagnostics: Vec::new(), plan: Some(plan) },
                ..Self::conflict(message)
            },
            Conflict(_) => Self::conflict(message),
            Refused(_) => Self::bad(message),
            NotFound(_) => Self::not_found(message),
            Denied { .. } => Self::new(StatusCode::FORBIDDEN, message),
            Conductor(error) => error.into(),
            Store(error) => error.into(),
        }
    }
}

pub(crate) async fn in_ironics_form(response: Response) -> Response {
    reshape(response, |error| {
        let code = if error.status.is_server_error() { "Server" } else { "Client" };
        let fault = json!({"faultcode": code, "faultstring": error.message, "debuginfo": null});
        json!({"error_message": fault.to_string()})
    })
    .await
}

pub(crate) async fn in_heats_form(response: Response) -> Response {
    reshape(response, |ApiError { status, message, details: Details { diagnostics, plan } }| {
        json!({
            "code": status.as_u16(),
            "title": status.canonical_reason(),
            "error": {"message": message, "diagnostics": diagnostics, "plan": plan},
        })
    })
    .await
}

async fn reshape(response: Response, form: impl FnOnce(ApiError) -> Value) -> Response {
    let status = match response.status() {
        StatusCode::UNPROCESSABLE_ENTITY => StatusCode::BAD_REQUEST,
        status if status.is_client_error() || status.is_server_error() => status,
        _ => return response,
    };
    let (mut parts, body) = response.into_parts();
    let text = axum::body::to_bytes(body, usize::MAX).await.unwrap_or_default();
    let message =
        if text.is_empty() { status.to_string() } else { String::from_utf8_lossy(&text).into_owned() };
    let details = parts.extensions.remove().unwrap_or_default();
    (status, Json(form(ApiError { status, message, details }))).into_response()
}
