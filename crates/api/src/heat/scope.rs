//! The stack that a URL names. We keep one graph of resources with paths, and show parts of it as Heat's
//! nested stacks.

use std::collections::HashMap;

use axum::extract::{FromRequestParts, Path};
use axum::http::request::Parts;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, PercentEncode, utf8_percent_encode};
use serde::Deserialize;
use serde_json::{Value, json};
use undercroft_model::Stack;
use undercroft_stack::Resource;
use uuid::Uuid;

use crate::Site;
use crate::auth::sees_contents;
use crate::error::{ApiError, Result};
use crate::links::{Link, Origin};

pub(crate) async fn find_stack(site: &Site, name: &str) -> Result<Stack> {
    site.store.read().await?.find_stack(name).await?.ok_or_else(|| no_stack(name))
}

fn no_stack(name: &str) -> ApiError {
    ApiError::not_found(format!("there is no stack {name:?}"))
}

pub(super) fn segment(text: &str) -> PercentEncode<'_> {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    utf8_percent_encode(text, RESERVED)
}

pub(super) fn link(rel: &'static str, href: &str) -> Value {
    json!(Link { href, rel })
}

/// A root stack, or a nested stack or a group in it.
pub(super) struct Scope {
    pub(super) root: Stack,
    /// The resource that is the nested stack.
    pub(super) owner: Option<Resource>,
    /// Whether the caller may see parameters, outputs and attributes.
    pub(super) sees_contents: bool,
    /// The URL that ends in `/stacks`.
    collection: String,
}

/// A stack is reached by its name, by its UUID, or by both.
#[derive(Deserialize)]
struct Target {
    stack: String,
    id: Option<String>,
}

impl FromRequestParts<Site> for Scope {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, site: &Site) -> Result<Self> {
        let Ok(origin) = Origin::from_request_parts(parts, site).await;
        let Path(Target { stack, id }) =
            Path::from_request_parts(parts, site).await.map_err(ApiError::bad)?;
        let key = id.as_ref().unwrap_or(&stack);
        let root = site.store.read().await?.find_stack(key).await?;
        let sees_contents = parts.extensions.get().is_some_and(sees_contents);
        let of = |root| Self { sees_contents, ..Self::new(root, &origin) };
        match (root, Uuid::try_parse(key)) {
            (Some(root), _) if id.is_none() || root.name == stack => Ok(of(root)),
            (Some(_), _) => {
                Err(ApiError::not_found(format!("there is no stack {stack:?} with the id {key}")))
            }
            (None, Ok(id)) => {
                let (root, owner) = site.stacks.nested(id).await?.ok_or_else(|| no_stack(key))?;
                Ok(Self { owner: Some(owner), ..of(root) })
            }
            (None, Err(_)) => Err(no_stack(key)),
        }
    }
}

impl Scope {
    pub(super) fn new(root: Stack, Origin(origin): &Origin) -> Self {
        Self {
            collection: format!("{origin}/orchestration/v1/{}/stacks", root.project),
            root,
            owner: None,
            sees_contents: false,
        }
    }

    pub(super) fn name(&self) -> &str {
        self.owner.as_ref().and_then(|owner| owner.nested_stack_name.as_deref()).unwrap_or(&self.root.name)
    }

    pub(super) fn id(&self) -> String {
        self.owner.as_ref().map_or_else(|| self.root.id.to_string(), |owner| owner.physical_id.clone())
    }

    pub(super) fn url(&self) -> String {
        self.owner.as_ref().and_then(|owner| self.nested_url(owner)).unwrap_or_else(|| self.root_url())
    }

    pub(super) fn root_url(&self) -> String {
        format!("{}/{}/{}", self.collection, self.root.name, self.root.id)
    }

    /// If the resource is a nested stack, and has started.
    pub(super) fn nested_url(&self, resource: &Resource) -> Option<String> {
        let name = resource.nested_stack_name.as_ref().filter(|_| !resource.physical_id.is_empty())?;
        Some(format!("{}/{}/{}", self.collection, segment(name), resource.physical_id))
    }

    /// For what only a root stack has or does. `refusal` continues "a nested stack ...".
    pub(super) fn require_root(&self, refusal: &str) -> Result<&Stack> {
        match &self.owner {
            None => Ok(&self.root),
            Some(Resource { name, .. }) => Err(ApiError::bad(format!(
                "a nested stack {refusal}; this one is the resource {name} of the stack {}, so name that stack",
                self.root.name
            ))),
        }
    }

    /// The path from the root of one of this stack's resources.
    pub(super) fn path_of(&self, name: &str) -> String {
        self.owner.as_ref().map_or_else(|| name.to_owned(), |owner| format!("{}/{name}", owner.name))
    }

    /// How many nested stacks lie between this one and the resource, if it is inside at all.
    pub(super) fn depth_of(&self, path: &str) -> Option<usize> {
        let inner = match &self.owner {
            None => path,
            Some(owner) => path.strip_prefix(&owner.name)?.strip_prefix('/')?,
        };
        Some(inner.matches('/').count())
    }

    pub(super) async fn resource(&self, site: &Site, name: &str) -> Result<Resource> {
        let found = site.stacks.resource(self.root.id, &self.path_of(name)).await?;
        found.ok_or_else(|| ApiError::not_found(format!("stack {} has no resource {name:?}", self.name())))
    }
}

/// Tells in which stack a resource is shown.
pub(super) struct Homes<'a> {
    root: String,
    nested: HashMap<&'a str, String>,
}

impl<'a> Homes<'a> {
    pub(super) fn new(scope: &'a Scope, resources: &'a [Resource]) -> Self {
        let nested = |resource: &'a Resource| Some((resource.name.as_str(), scope.nested_url(resource)?));
        Self {
            root: scope.root_url(),
            nested: resources.iter().chain(&scope.owner).filter_map(nested).collect(),
        }
    }

    /// The URL of the nearest stack that exists around `path`, and the rest of the path.
    pub(super) fn of<'p>(&self, path: &'p str) -> (&str, &'p str) {
        let inside = |(at, _)| Some((self.nested.get(path.get(..at)?)?.as_str(), path.get(at + 1..)?));
        path.rmatch_indices('/').find_map(inside).unwrap_or((&self.root, path))
    }
}
