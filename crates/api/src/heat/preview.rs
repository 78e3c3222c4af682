//! Heat's previews. Each answer has our whole plan beside Heat's view of it.

use axum::extract::{OriginalUri, Path, State};
use axum::http::Method;
use axum::response::Response;
use serde::Serialize;
use undercroft_model::{Action, Plan, PlannedAddress, PlannedResource, PlannedServer};

use super::change::READ_ONLY;
use super::listing::Parameters;
use super::request::Body;
use super::scope::Scope;
use super::unsupported;
use crate::Site;
use crate::answer::json;
use crate::error::Result;

#[derive(Serialize)]
#[serde(untagged)]
enum Preview<'a> {
    Creation { stack: NewStack<'a>, plan: &'a Plan },
    Update { resource_changes: Changes<'a>, plan: &'a Plan },
}

#[derive(Serialize)]
struct NewStack<'a> {
    id: (),
    stack_name: &'a str,
    resources: Vec<Row<'a>>,
    warnings: &'a [String],
}

#[derive(Serialize)]
struct Changes<'a> {
    added: Vec<Row<'a>>,
    deleted: Vec<Row<'a>>,
    replaced: Vec<Row<'a>>,
    unchanged: Vec<Row<'a>>,
    updated: Vec<Row<'a>>,
}

/// Heat's client prints this as it is, so what is empty is left out.
#[derive(Serialize)]
struct Row<'a> {
    resource_name: &'a str,
    resource_type: &'a str,
    action: Action,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    causes: &'a [String],
    #[serde(skip_serializing_if = "Option::is_none")]
    server: Option<&'a PlannedServer>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    addresses: &'a [PlannedAddress],
    #[serde(skip_serializing_if = "Option::is_none")]
    erases: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    may_erase: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<&'a str>,
}

/// `POST /stacks/preview`. It shares a stack's route, so that a stack can be named `preview`.
pub(super) async fn create(
    State(site): State<Site>,
    Path((project, word)): Path<(String, String)>,
    uri: OriginalUri,
    body: Result<Body>,
) -> Result<Response> {
    if word != "preview" {
        return Err(unsupported(Method::POST, uri).await);
    }
    let plan = site.stacks.plan_create(body?.into_creation(project)?).await?;
    let resources = Vec::from_iter(plan.resources.iter().map(row));
    let stack = NewStack { id: (), stack_name: &plan.stack_name, resources, warnings: &plan.warnings };
    json(&Preview::Creation { stack, plan: &plan })
}

pub(super) async fn update(
    State(site): State<Site>,
    scope: Scope,
    method: Method,
    mut parameters: Parameters,
    body: Body,
) -> Result<Response> {
    let stack = scope.require_root(READ_ONLY)?;
    let show_nested = parameters.flag("show_nested")? == Some(true);
    let plan = site.stacks.plan_update(stack.id, body.into_update(stack, &method)?).await?;
    json(&Preview::Update { resource_changes: changes(&plan, show_nested), plan: &plan })
}

/// An erasure is shown at any depth, asked for or not.
fn changes(plan: &Plan, show_nested: bool) -> Changes<'_> {
    let shown = |resource: &&PlannedResource| {
        show_nested || !resource.name.contains('/') || resource.erases.is_some()
    };
    let with = |actions: &[Action]| {
        Vec::from_iter(
            plan.resources
                .iter()
                .filter(shown)
                .filter(|resource| actions.contains(&resource.action))
                .map(row),
        )
    };
    Changes {
        added: with(&[Action::Create]),
        deleted: with(&[Action::Delete]),
        replaced: with(&[Action::Replace]),
        unchanged: with(&[Action::Keep]),
        updated: with(&[Action::Change, Action::Resume, Action::Rebuild]),
    }
}

fn row(resource: &PlannedResource) -> Row<'_> {
    let erases = resource.erases.as_deref();
    Row {
        resource_name: &resource.name,
        resource_type: &resource.type_name,
        action: resource.action,
        causes: &resource.causes,
        server: resource.server.as_ref(),
        addresses: &resource.addresses,
        erases: erases.filter(|_| !resource.uncertain),
        may_erase: erases.filter(|_| resource.uncertain),
        note: resource.note.as_deref(),
    }
}
