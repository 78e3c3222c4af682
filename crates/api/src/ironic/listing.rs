//! Lists: their fields, order and pages.

use std::num::NonZeroUsize;

use axum::Json;
use serde_json::{Value, json};
use uuid::Uuid;

use super::shape::{Call, Selection, Shape};
use crate::error::{ApiError, Result};

const LARGEST_PAGE: usize = 1000;

pub(super) struct Listing {
    pub(super) call: Call,
    plural: &'static str,
    pub(super) selection: Selection,
    limit: usize,
    marker: Option<Uuid>,
    /// Without one, the order of creation.
    sort_key: Option<&'static str>,
    descending: bool,
}

impl Listing {
    /// The call's filters must have been taken.
    pub(super) fn new(mut call: Call, shape: &Shape) -> Result<Self> {
        let by_path = call.uri.path().trim_end_matches('/').ends_with("/detail");
        let detail = call.flag("detail", 43)?.unwrap_or_default() || by_path;
        let selection = match call.fields(shape)? {
            Some(_) if detail => return Err(ApiError::bad("ask for detail or for fields, not for both")),
            fields => fields.unwrap_or_else(|| shape.selection(call.version, detail)),
        };
        let limit =
            call.argument("limit", 1).map_err(|_| ApiError::bad("limit must be a number from 1 up"))?;
        let limit = limit.map_or(LARGEST_PAGE, NonZeroUsize::get).min(LARGEST_PAGE);
        let marker = call.argument("marker", 1);
        let marker =
            marker.map_err(|_| ApiError::bad("marker must be the UUID that ends the page before"))?;
        let sort_key = call.text("sort_key", 1)?.filter(|key| key != "id");
        let sort_key = sort_key.map(|key| shape.field(&key, call.version)).transpose()?;
        let descending = match call.text("sort_dir", 1)?.as_deref() {
            None | Some("asc") => false,
            Some("desc") => true,
            Some(_) => return Err(ApiError::bad("sort_dir must be asc or desc")),
        };
        call.finish()?;
        Ok(Self { call, plural: shape.plural, selection, limit, marker, sort_key, descending })
    }

    /// The marker and the limit, if the page is in the order of creation.
    pub(super) fn window(&self) -> Option<(Option<Uuid>, usize)> {
        (self.sort_key.is_none() && !self.descending).then_some((self.marker, self.limit))
    }

    /// `all` is oldest first, and unfiltered, since the marker may have ceased to be `wanted`.
    pub(super) fn page<T>(
        &self,
        all: Vec<T>,
        id: impl Fn(&T) -> Uuid,
        wanted: impl Fn(&T) -> bool,
        view: impl Fn(&T) -> Value,
    ) -> Result<Json<Value>> {
        let (page, next) = self.pick(all, id, wanted, |item, key| view(item)[key].take())?;
        let mut body = json!({});
        body[self.plural] = page.iter().map(|item| self.selection.of(view(item))).collect();
        if let Some(next) = next {
            body["next"] = next.into();
        }
        Ok(Json(body))
    }

    /// The items of [`Self::page`], and the URL of the next one.
    pub(super) fn pick<T>(
        &self,
        mut all: Vec<T>,
        id: impl Fn(&T) -> Uuid,
        wanted: impl Fn(&T) -> bool,
        field: impl Fn(&T, &'static str) -> Value,
    ) -> Result<(Vec<T>, Option<String>)> {
        if let Some(key) = self.sort_key {
            all.sort_by_cached_key(|item| match field(item, key) {
                Value::Null => None,
                Value::String(text) => Some(text),
                other => Some(other.to_string()),
            });
        }
        if self.descending {
            all.reverse();
        }
        let mut rest = all.into_iter();
        if let Some(marker) = self.marker
            && !rest.any(|item| id(&item) == marker)
        {
            return Err(ApiError::not_found(format!("the marker {marker} is none of the {}", self.plural)));
        }
        let page = Vec::from_iter(rest.filter(wanted).take(self.limit));
        let next = page.last().filter(|_| page.len() == self.limit).map(|last| self.next(id(last)));
        Ok((page, next))
    }

    fn next(&self, marker: Uuid) -> String {
        let Call { origin, uri, .. } = &self.call;
        let pairs = uri.query().into_iter().flat_map(|query| query.split('&'));
        let kept: String =
            pairs.filter(|pair| !pair.starts_with("marker=")).flat_map(|pair| [pair, "&"]).collect();
        format!("{}{}?{kept}marker={marker}", origin.0, uri.path())
    }
}

/// Whether `value` passes a filter that may not have been given.
pub(super) fn passes<T: PartialEq>(filter: &Option<T>, value: &Option<T>) -> bool {
    filter.is_none() || filter == value
}
