//! Which of an object's fields a request may name and gets to see.

use std::collections::{BTreeMap, HashSet};
use std::fmt::Display;
use std::str::FromStr;

use axum::Json;
use axum::extract::{FromRequestParts, Query};
use axum::http::header::LOCATION;
use axum::http::request::Parts;
use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use serde_json::Value;
use undercroft_model::parse_flag;

use super::version::Version;
use crate::auth::sees_contents;
use crate::error::{ApiError, Result};
use crate::links::Origin;

/// One kind of object. Names of fields have spaces between them.
pub(super) struct Shape {
    /// The key of a list.
    pub(super) plural: &'static str,
    /// The fields of a list without detail; `None` if it has them all.
    pub(super) brief: Option<&'static str>,
    /// Every field but `links`, by the version that brought it.
    pub(super) fields: &'static [(u16, &'static str)],
}

impl Shape {
    fn all(&self) -> impl Iterator<Item = (u16, &'static str)> {
        self.fields
            .iter()
            .flat_map(|&(since, names)| names.split_ascii_whitespace().map(move |name| (since, name)))
    }

    /// The field's name, if `version` has it.
    pub(super) fn field(&self, name: &str, version: Version) -> Result<&'static str> {
        let unknown = || ApiError::bad(format!("{} have no field {name:?}", self.plural));
        let (since, name) = self.all().find(|(_, known)| *known == name).ok_or_else(unknown)?;
        version.require(since, format_args!("the field {name}")).map(|()| name)
    }

    pub(super) fn selection(&self, version: Version, detail: bool) -> Selection {
        let brief = self.brief.filter(|_| !detail);
        let wanted = |name: &str| brief.is_none_or(|brief| brief.split(' ').any(|listed| listed == name));
        Selection(
            self.all()
                .filter(|(since, name)| version.has(*since) && wanted(name))
                .map(|(_, name)| name)
                .collect(),
        )
    }
}

pub(super) struct Selection(HashSet<&'static str>);

impl Selection {
    pub(super) fn only(name: &'static str) -> Self {
        Self(HashSet::from([name]))
    }

    pub(super) fn has(&self, name: &str) -> bool {
        name == "links" || self.0.contains(name)
    }

    pub(super) fn of(&self, mut view: Value) -> Value {
        if let Some(fields) = view.as_object_mut() {
            fields.retain(|name, _| self.has(name));
        }
        view
    }
}

/// What a request says besides its path and body.
pub(super) struct Call {
    pub(super) origin: Origin,
    pub(super) version: Version,
    pub(super) uri: Uri,
    pub(super) sees_contents: bool,
    /// The query's arguments that have not been taken yet.
    arguments: BTreeMap<String, String>,
}

impl<S: Send + Sync> FromRequestParts<S> for Call {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let Ok(origin) = Origin::from_request_parts(parts, state).await;
        let Query(arguments) = Query::try_from_uri(&parts.uri).map_err(ApiError::bad)?;
        let version = parts.extensions.get().copied().unwrap_or(Version::FIRST);
        let sees_contents = parts.extensions.get().is_some_and(sees_contents);
        Ok(Self { origin, version, uri: parts.uri.clone(), sees_contents, arguments })
    }
}

impl Call {
    /// As if the query had said so. For a list under another object's path.
    pub(super) fn with(mut self, name: &str, value: String) -> Self {
        self.arguments.insert(name.into(), value);
        self
    }

    pub(super) fn argument<T: FromStr<Err: Display>>(&mut self, name: &str, since: u16) -> Result<Option<T>> {
        let Some(text) = self.arguments.remove(name) else { return Ok(None) };
        self.version.require(since, format_args!("the argument {name}"))?;
        text.parse().map(Some).map_err(|error| ApiError::bad(format!("bad {name} {text:?}: {error}")))
    }

    pub(super) fn text(&mut self, name: &str, since: u16) -> Result<Option<String>> {
        self.argument(name, since)
    }

    pub(super) fn flag(&mut self, name: &str, since: u16) -> Result<Option<bool>> {
        let bad = || ApiError::bad(format!("{name} must be true or false"));
        self.text(name, since)?.map(|text| parse_flag(&text).ok_or_else(bad)).transpose()
    }

    /// An unknown filter is refused: ignoring it would hand a script more than it asked for.
    pub(super) fn finish(&self) -> Result<()> {
        let unknown = |name| Err(ApiError::bad(format!("this route takes no argument {name:?}")));
        self.arguments.keys().next().map_or(Ok(()), unknown)
    }

    /// What the argument `fields` asks for.
    pub(super) fn fields(&mut self, shape: &Shape) -> Result<Option<Selection>> {
        let Some(list) = self.text("fields", 8)? else { return Ok(None) };
        let names = list.split(',').map(str::trim).filter(|name| *name != "links");
        Ok(Some(Selection(names.map(|name| shape.field(name, self.version)).collect::<Result<_>>()?)))
    }

    /// The fields of an answer with one object. No other argument may be left.
    pub(super) fn finish_one(&mut self, shape: &Shape) -> Result<Selection> {
        let selection = self.fields(shape)?.unwrap_or_else(|| shape.selection(self.version, true));
        self.finish().map(|()| selection)
    }

    /// The answer with one object.
    pub(super) fn one(mut self, shape: &Shape, view: Value) -> Result<Json<Value>> {
        Ok(Json(self.finish_one(shape)?.of(view)))
    }

    /// The answer to a change, which nothing may refuse any more.
    pub(super) fn changed(&self, shape: &Shape, view: Value) -> Json<Value> {
        Json(shape.selection(self.version, true).of(view))
    }

    pub(super) fn created(&self, shape: &Shape, view: Value) -> Response {
        let place = view["links"][0]["href"].as_str().unwrap_or_default().to_owned();
        (StatusCode::CREATED, [(LOCATION, place)], self.changed(shape, view)).into_response()
    }
}
