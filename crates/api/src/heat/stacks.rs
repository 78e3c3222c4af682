//! Listing and showing stacks.

use std::collections::HashMap;

use axum::Json;
use axum::extract::{Path, RawQuery, State};
use axum::http::StatusCode;
use axum::http::header::LOCATION;
use axum::response::IntoResponse;
use serde::Deserialize;
use serde_json::{Value, json};
use undercroft_client::wire;
use undercroft_stack::{Output, Resource};

use super::listing::{Field, Parameters};
use super::request::split_tags;
use super::scope::{Scope, link};
use super::time;
use crate::Site;
use crate::error::{ApiError, Result};
use crate::links::Origin;

const SORT_KEYS: &[&str] = &["stack_name", "stack_status", "creation_time", "updated_time"];
const FILTERS: &[(&str, Field)] = &[
    ("id", Field::Text("id")),
    ("name", Field::Text("stack_name")),
    ("stack_name", Field::Text("stack_name")),
    ("status", Field::Status("stack_status")),
    ("stack_status", Field::Status("stack_status")),
    ("action", Field::Action("stack_status")),
    ("tenant", Field::Text("project")),
    ("owner_id", Field::Text("parent")),
];

fn row(scope: &Scope, parent: Option<&str>) -> Value {
    let Scope { root, owner, .. } = scope;
    let (description, status, reason, updated_at) = match owner {
        None => (&root.description, root.status, &root.reason, root.updated_at),
        Some(owner) => (&owner.type_name, owner.status, &owner.reason, Some(owner.updated_at)),
    };
    json!({
        "id": scope.id(),
        "stack_name": scope.name(),
        "description": description,
        "stack_status": status,
        "stack_status_reason": reason,
        "creation_time": time(root.created_at),
        "updated_time": updated_at.map(time),
        "project": root.project,
        "parent": parent,
        "tags": root.tags,
        "timeout_mins": root.timeout_mins,
        "disable_rollback": true,
        "links": [link("self", &scope.url())],
    })
}

async fn nested_rows(site: &Site, mut scope: Scope) -> Result<Vec<Value>> {
    let mut owners = site.stacks.resources(scope.root.id).await?;
    owners.retain(|resource| scope.nested_url(resource).is_some());
    let ids: HashMap<_, _> =
        owners.iter().map(|owner| (owner.name.clone(), owner.physical_id.clone())).collect();
    let root_id = scope.id();
    let nested = |owner: Resource| {
        let parent = owner.name.rsplit_once('/').and_then(|(parent, _)| ids.get(parent)).unwrap_or(&root_id);
        scope.owner = Some(owner);
        row(&scope, Some(parent))
    };
    Ok(owners.into_iter().map(nested).collect())
}

/// Heat's four filters by tag.
fn tag_filter(parameters: &mut Parameters) -> impl Fn(&Value) -> bool + use<> {
    let [all, any, not_all, not_any] =
        ["tags", "tags_any", "not_tags", "not_tags_any"].map(|key| split_tags(&parameters.all(key)));
    move |row| {
        let has =
            |tag: &String| row["tags"].as_array().is_some_and(|tags| tags.iter().any(|held| held == tag));
        all.iter().all(has)
            && (any.is_empty() || any.iter().any(has))
            && (not_all.is_empty() || !not_all.iter().all(has))
            && !not_any.iter().any(has)
    }
}

pub(super) async fn list(
    State(site): State<Site>,
    origin: Origin,
    mut parameters: Parameters,
) -> Result<Json<Value>> {
    if parameters.flag("show_deleted")? == Some(true) {
        return Err(ApiError::bad(
            "listing deleted stacks is not supported; one can still be shown by its id",
        ));
    }
    // No stack is hidden, and every project sees them all.
    parameters.flag("show_hidden")?;
    parameters.flag("global_tenant")?;
    let show_nested = parameters.flag("show_nested")? == Some(true);
    let with_count = parameters.flag("with_count")? == Some(true);
    let (tagged, paging) = (tag_filter(&mut parameters), parameters.paging(SORT_KEYS, true)?);
    let filters = parameters.filters(FILTERS)?;

    let stacks = site.store.read().await?.stacks().await?;
    let mut rows = Vec::new();
    for stack in stacks {
        let scope = Scope::new(stack, &origin);
        rows.push(row(&scope, None));
        if show_nested {
            rows.extend(nested_rows(&site, scope).await?);
        }
    }
    let wanted = |row: &Value| filters.pass(row) && tagged(row);
    let count = rows.iter().filter(|row| wanted(row)).count();
    let mut answer = json!({"stacks": paging.apply(rows, wanted)?});
    if with_count {
        answer["count"] = count.into();
    }
    Ok(Json(answer))
}

/// Heat's client learns a stack's full path from this answer.
pub(super) async fn redirect(scope: Scope, RawQuery(query): RawQuery) -> impl IntoResponse {
    let query = query.map(|query| format!("?{query}")).unwrap_or_default();
    (StatusCode::FOUND, [(LOCATION, scope.url() + &query)])
}

pub(super) async fn show(
    State(site): State<Site>,
    scope: Scope,
    mut parameters: Parameters,
) -> Result<Json<Value>> {
    let (mut shown, outputs) = match &scope.owner {
        None => {
            let details = site.stacks.details(&scope.root).await?;
            let mut shown = row(&scope, None);
            if scope.sees_contents {
                shown["parameters"] = json!(details.parameters);
            }
            (shown, details.outputs)
        }
        Some(owner) => {
            let parent = match owner.name.rsplit_once('/') {
                Some((path, _)) => {
                    site.stacks.resource(scope.root.id, path).await?.map(|parent| parent.physical_id)
                }
                None => Some(scope.root.id.to_string()),
            };
            (row(&scope, parent.as_deref()), outputs_of(&site, &scope).await?)
        }
    };
    if parameters.flag("resolve_outputs")? != Some(false) && scope.sees_contents {
        shown["outputs"] = json!(Vec::from_iter(outputs.into_iter().map(output_row)));
    }
    Ok(Json(json!({ "stack": shown })))
}

async fn outputs_of(site: &Site, scope: &Scope) -> Result<Vec<Output>> {
    let attribute = |(key, value): (&String, &Value)| Output {
        key: key.clone(),
        description: None,
        value: Ok(value.clone()),
    };
    Ok(match &scope.owner {
        None => site.stacks.details(&scope.root).await?.outputs,
        Some(owner) => owner.attributes.iter().map(attribute).collect(),
    })
}

fn output_row(Output { key, description, value }: Output) -> wire::Output {
    wire::Output {
        output_key: key,
        description: description.unwrap_or_else(|| "No description given".into()),
        output_error: value.as_ref().err().cloned(),
        output_value: value.unwrap_or_default(),
    }
}

pub(super) async fn outputs(State(site): State<Site>, scope: Scope) -> Result<Json<Value>> {
    Ok(Json(json!({"outputs": Vec::from_iter(outputs_of(&site, &scope).await?.into_iter().map(output_row))})))
}

#[derive(Deserialize)]
pub(super) struct Named {
    output: String,
}

pub(super) async fn output(
    State(site): State<Site>,
    scope: Scope,
    Path(Named { output }): Path<Named>,
) -> Result<Json<Value>> {
    let found = outputs_of(&site, &scope).await?.into_iter().find(|found| found.key == output);
    let found = found
        .ok_or_else(|| ApiError::not_found(format!("stack {} has no output {output:?}", scope.name())))?;
    Ok(Json(json!({"output": output_row(found)})))
}

pub(super) async fn template(
    State(site): State<Site>,
    scope: Scope,
) -> Result<Json<undercroft_stack::Packed>> {
    Ok(Json(site.stacks.details(scope.require_root("has no template of its own to show")?).await?.template))
}

/// One environment serves every depth.
pub(super) async fn environment(State(site): State<Site>, scope: Scope) -> Result<Json<Value>> {
    let mut environment = site.stacks.details(&scope.root).await?.environment;
    if let (Some(_), Some(sections)) = (&scope.owner, environment.as_object_mut()) {
        sections.remove("parameters");
    }
    Ok(Json(environment))
}
