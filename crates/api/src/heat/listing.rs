//! Query strings, and the filtering, sorting and paging of lists. An unknown filter is refused: ignoring it
//! would hand a script more than it asked for.

use axum::extract::{FromRequestParts, Query};
use axum::http::request::Parts;
use serde_json::Value;
use undercroft_model::parse_flag;

use crate::error::{ApiError, Result};

/// The parameters that have not been taken yet.
pub(super) struct Parameters(Vec<(String, String)>);

impl<S: Sync> FromRequestParts<S> for Parameters {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        Query::try_from_uri(&parts.uri).map(|Query(pairs)| Self(pairs)).map_err(ApiError::bad)
    }
}

/// What lists are filtered and sorted by.
pub(super) trait Row {
    fn text(&self, key: &str) -> Option<&str>;
}

impl Row for Value {
    fn text(&self, key: &str) -> Option<&str> {
        self[key].as_str()
    }
}

/// What a filter compares in a row.
#[derive(Clone, Copy)]
pub(super) enum Field {
    Text(&'static str),
    /// The `CREATE` of `CREATE_COMPLETE`.
    Action(&'static str),
    /// The `COMPLETE`, or the whole.
    Status(&'static str),
}

/// A row passes if every field has one of the values given for it.
pub(super) struct Filters(Vec<(Field, Vec<String>)>);

pub(super) struct Paging {
    pub(super) sort_keys: Vec<String>,
    pub(super) descending: bool,
    pub(super) marker: Option<String>,
    limit: usize,
}

impl Parameters {
    pub(super) fn all(&mut self, key: &str) -> Vec<String> {
        self.0.extract_if(.., |(given, _)| given == key).map(|(_, value)| value).collect()
    }

    fn one<T>(&mut self, key: &str, wanted: &str, parse: impl Fn(&str) -> Option<T>) -> Result<Option<T>> {
        match self.all(key).as_slice() {
            [] => Ok(None),
            [text] => parse(text)
                .map(Some)
                .ok_or_else(|| ApiError::bad(format!("{key} must be {wanted}, not {text:?}"))),
            _ => Err(ApiError::bad(format!("{key} is given more than once"))),
        }
    }

    pub(super) fn flag(&mut self, key: &str) -> Result<Option<bool>> {
        self.one(key, "true or false", parse_flag)
    }

    pub(super) fn nested_depth(&mut self) -> Result<usize> {
        let parse = |text: &str| if text == "MAX" { Some(usize::MAX) } else { text.parse().ok() };
        Ok(self.one("nested_depth", "a whole number or MAX", parse)?.unwrap_or(0))
    }

    pub(super) fn paging(&mut self, sortable: &[&str], usually_descending: bool) -> Result<Paging> {
        let sort_keys = self.all("sort_keys");
        if let Some(key) = sort_keys.iter().find(|key| !sortable.contains(&key.as_str())) {
            return Err(ApiError::bad(format!(
                "cannot sort by {key:?}; choose from {}",
                sortable.join(", ")
            )));
        }
        let direction = |text: &str| ["asc", "desc"].contains(&text).then_some(text == "desc");
        Ok(Paging {
            sort_keys,
            descending: self.one("sort_dir", "asc or desc", direction)?.unwrap_or(usually_descending),
            marker: self.one("marker", "an id", |text| Some(text.to_lowercase()))?,
            limit: self.one("limit", "a whole number", |text| text.parse().ok())?.unwrap_or(usize::MAX),
        })
    }

    /// Takes all that is left as filters.
    pub(super) fn filters(mut self, known: &[(&str, Field)]) -> Result<Filters> {
        let given = known.iter().map(|(key, field)| (*field, self.all(key)));
        let filters = Filters(given.filter(|(_, values)| !values.is_empty()).collect());
        let Some((key, _)) = self.0.first() else { return Ok(filters) };
        let names = Vec::from_iter(known.iter().map(|(key, _)| *key));
        Err(ApiError::bad(format!("the filter {key:?} is not supported; choose from {}", names.join(", "))))
    }
}

impl Field {
    fn matches(self, row: &impl Row, wanted: &str) -> bool {
        let (Self::Text(key) | Self::Action(key) | Self::Status(key)) = self;
        let Some(text) = row.text(key) else { return false };
        let (action, status) = text.split_once('_').unwrap_or_default();
        match self {
            Self::Text(_) => text == wanted,
            Self::Action(_) => action.eq_ignore_ascii_case(wanted),
            Self::Status(_) => status.eq_ignore_ascii_case(wanted) || text.eq_ignore_ascii_case(wanted),
        }
    }
}

impl Filters {
    pub(super) fn pass(&self, row: &impl Row) -> bool {
        self.0.iter().all(|(field, values)| values.iter().any(|wanted| field.matches(row, wanted)))
    }
}

impl Paging {
    /// `rows` are oldest first, which also settles ties. The marker's own row need not be `wanted`.
    pub(super) fn apply<R: Row>(&self, mut rows: Vec<R>, wanted: impl Fn(&R) -> bool) -> Result<Vec<R>> {
        rows.sort_by(|one, other| self.sort_key(one).cmp(self.sort_key(other)));
        if self.descending {
            rows.reverse();
        }
        let seen = match &self.marker {
            None => 0,
            Some(marker) => {
                let at = rows.iter().position(|row| row.text("id") == Some(marker));
                1 + at.ok_or_else(|| unknown_marker(marker))?
            }
        };
        Ok(rows.into_iter().skip(seen).filter(wanted).take(self.limit).collect())
    }

    fn sort_key<'a>(&'a self, row: &'a impl Row) -> impl Iterator<Item = Option<&'a str>> {
        self.sort_keys.iter().map(|key| row.text(key))
    }
}

pub(super) fn unknown_marker(marker: &str) -> ApiError {
    ApiError::bad(format!("the marker {marker} is not the id of anything in this list"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// The ids that a query selects, or its refusal.
    fn select(query: &str) -> String {
        let rows =
            [("a", "z", "CREATE_COMPLETE"), ("b", "y", "UPDATE_IN_PROGRESS"), ("c", "y", "UPDATE_COMPLETE")]
                .map(|(id, name, status)| json!({"id": id, "name": name, "status": status}));
        let known = [
            ("name", Field::Text("name")),
            ("action", Field::Action("status")),
            ("status", Field::Status("status")),
        ];
        let mut parameters =
            Parameters(Query::try_from_uri(&format!("/?{query}").parse().unwrap()).unwrap().0);
        let selected = parameters.paging(&["name"], false).and_then(|paging| {
            let filters = parameters.filters(&known)?;
            paging.apply(rows.into(), |row| filters.pass(row))
        });
        selected.map_or_else(
            |error| error.message,
            |rows| rows.iter().flat_map(|row| row["id"].as_str()).collect(),
        )
    }

    #[test]
    fn every_parameter_is_honoured_or_refused() {
        for (query, ids) in [
            ("", "abc"),
            ("status=complete", "ac"),
            ("status=IN_PROGRESS&status=CREATE_COMPLETE", "ab"),
            ("action=UPDATE&status=COMPLETE", "c"),
            ("sort_keys=name", "bca"),
            ("sort_dir=desc&marker=c&limit=1", "b"),
            ("marker=a&name=y&limit=1", "b"),
        ] {
            assert_eq!(select(query), ids, "{query}");
        }
        for (query, why) in [
            ("colour=red", "\"colour\" is not supported"),
            ("marker=d", "marker d"),
            ("limit=-1", "whole number"),
            ("sort_keys=id", "cannot sort"),
        ] {
            assert!(select(query).contains(why), "{query}");
        }
    }
}
