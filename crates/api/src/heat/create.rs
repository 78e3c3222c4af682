//! Creating a stack, from Heat's request or from ours.

use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::http::header::LOCATION;
use axum::response::IntoResponse;
use serde_json::{Value, json};
use undercroft_client::wire::{self, StackCreated};
use undercroft_model::check_name;
use undercroft_stack::{NewStack, Sources};

use super::view;
use crate::Site;
use crate::error::{ApiError, Result};
use crate::links::Origin;

/// The name under which a template that came inline appears in messages.
const INLINE: &str = "template";

pub(super) async fn create(
    State(site): State<Site>,
    origin: Origin,
    Path(project): Path<String>,
    Json(body): Json<wire::NewStack>,
) -> Result<impl IntoResponse> {
    let (stack, warnings) = site.stacks.create(request(project, body)?).await?;
    let created = StackCreated { id: stack.id, warnings, links: view::links(&stack, &origin) };
    Ok((StatusCode::CREATED, [(LOCATION, view::url(&stack, &origin))], Json(json!({ "stack": created }))))
}

fn request(project: String, body: wire::NewStack) -> Result<NewStack> {
    let wire::NewStack {
        stack_name,
        template,
        sources,
        mut files,
        parameters,
        timeout_mins,
        environment,
        disable_rollback,
    } = body;
    check_name("project", &project)?;
    if environment.values().any(|section| !section.is_null() && *section != json!({})) {
        return Err(ApiError::bad("environments are not supported; give their parameters directly"));
    }
    if disable_rollback == Some(false) {
        return Err(ApiError::bad("rollback is not supported; a failed stack is kept until it is deleted"));
    }
    let wire::Sources { templates, scale } = match (template, sources) {
        (None, Some(sources)) if !sources.templates.is_empty() => sources,
        (Some(template), None) => {
            files.insert(
                INLINE.into(),
                if let Value::String(text) = template { text } else { format!("{template:#}") },
            );
            wire::Sources { templates: vec![INLINE.into()], scale: Vec::new() }
        }
        _ => return Err(ApiError::bad("give either `template` or `sources`")),
    };
    let timeout_mins = timeout_mins.filter(|minutes| *minutes > 0);
    Ok(NewStack {
        name: stack_name,
        project,
        sources: Sources { files, templates, scale },
        parameters,
        timeout_mins,
    })
}
