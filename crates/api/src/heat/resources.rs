//! Listing and showing a stack's resources.

use std::collections::HashMap;

use axum::Json;
use axum::extract::{Path, State};
use serde::Deserialize;
use serde_json::{Value, json};
use undercroft_stack::Resource;

use super::listing::{Field, Parameters};
use super::scope::{Homes, Scope, link, segment};
use super::time;
use crate::Site;
use crate::error::Result;

const FILTERS: &[(&str, Field)] = &[
    ("name", Field::Text("resource_name")),
    ("type", Field::Text("resource_type")),
    ("status", Field::Status("resource_status")),
    ("action", Field::Action("resource_status")),
    ("physical_resource_id", Field::Text("physical_resource_id")),
];

struct View<'a> {
    scope: &'a Scope,
    homes: Homes<'a>,
    /// By path. As in Heat, only resources of the same stack count.
    required_by: HashMap<&'a str, Vec<&'a str>>,
}

/// A path's parent, which is empty at the root, and its last name.
fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}

impl<'a> View<'a> {
    fn new(scope: &'a Scope, all: &'a [Resource]) -> Self {
        let mut required_by = HashMap::<_, Vec<_>>::new();
        for resource in all {
            let (parent, name) = split(&resource.name);
            for needed in resource.depends_on.iter().filter(|needed| split(needed).0 == parent) {
                required_by.entry(needed.as_str()).or_default().push(name);
            }
        }
        Self { scope, homes: Homes::new(scope, all), required_by }
    }

    fn row(&self, resource: &Resource) -> Value {
        let (home, name) = self.homes.of(&resource.name);
        let mut links =
            vec![link("self", &format!("{home}/resources/{}", segment(name))), link("stack", home)];
        links.extend(self.scope.nested_url(resource).map(|url| link("nested", &url)));
        let mut row = json!({
            "resource_name": name,
            "logical_resource_id": name,
            "resource_path": resource.name,
            "physical_resource_id": resource.physical_id,
            "resource_type": resource.type_name,
            "resource_status": resource.status,
            "resource_status_reason": resource.reason,
            "updated_time": time(resource.updated_at),
            "required_by": self.required_by.get(resource.name.as_str()).unwrap_or(&Vec::new()),
            "depends_on": resource.depends_on,
            "node": resource.placement.as_ref().map(|place| json!({"uuid": place.node, "name": place.node_name})),
            "links": links,
        });
        if self.scope.sees_contents {
            row["attributes"] = json!(resource.attributes);
        }
        if let Some((parent, _)) = resource.name.rsplit_once('/') {
            row["parent_resource"] = split(parent).1.into();
        }
        row
    }
}

pub(super) async fn list(
    State(site): State<Site>,
    scope: Scope,
    mut parameters: Parameters,
) -> Result<Json<Value>> {
    // Every row has the details.
    parameters.flag("with_detail")?;
    let deepest = parameters.nested_depth()?;
    let filters = parameters.filters(FILTERS)?;
    let all = site.stacks.resources(scope.root.id).await?;
    let view = View::new(&scope, &all);
    let inside =
        all.iter().filter(|resource| scope.depth_of(&resource.name).is_some_and(|depth| depth <= deepest));
    let rows = inside.map(|resource| view.row(resource)).filter(|row| filters.pass(row));
    Ok(Json(json!({"resources": Vec::from_iter(rows)})))
}

#[derive(Deserialize)]
pub(super) struct Named {
    resource: String,
}

pub(super) async fn show(
    State(site): State<Site>,
    scope: Scope,
    Path(named): Path<Named>,
) -> Result<Json<Value>> {
    let resource = scope.resource(&site, &named.resource).await?;
    let all = site.stacks.resources(scope.root.id).await?;
    Ok(Json(json!({"resource": View::new(&scope, &all).row(&resource)})))
}

pub(super) async fn metadata(
    State(site): State<Site>,
    scope: Scope,
    Path(named): Path<Named>,
) -> Result<Json<Value>> {
    Ok(Json(json!({"metadata": scope.resource(&site, &named.resource).await?.metadata})))
}
