//! Reads a resource's properties with Heat's coercions. Errors point into the template, and quote no value
//! that could be a hidden parameter's.

use std::ops::RangeInclusive;

use serde_json::{Map, Value};
use undercroft_model::nests_within;
use undercroft_template::{Diagnostic, Resource, Resources};

use crate::definition::Blueprint;

/// As deep as a template may nest; JSON parameters and signals could take it further.
const METADATA_DEPTH: usize = 64;

pub(crate) enum Unready {
    /// A property depends on a value that is not known yet; this says which.
    Unknown(Diagnostic),
    Wrong(Diagnostic),
}

impl Unready {
    pub(crate) fn into_diagnostic(self) -> Diagnostic {
        let (Self::Unknown(diagnostic) | Self::Wrong(diagnostic)) = self;
        diagnostic
    }
}

pub(crate) struct Properties<'a> {
    pub(crate) blueprint: &'a Blueprint,
    pub(crate) name: &'a str,
    pub(crate) resource: &'a Resource,
    pub(crate) resources: &'a dyn Resources,
}

impl Properties<'_> {
    /// A mistake in the property `key`, in words that follow its name.
    pub(crate) fn mistake(&self, key: &str, problem: &str) -> Diagnostic {
        let span =
            self.resource.properties.get(key).map_or(self.resource.span, |property| property.value.span());
        self.blueprint.template.diagnostic(span, format!("{}: {key} {problem}", self.name))
    }

    pub(crate) fn wrong(&self, key: &str, problem: &str) -> Unready {
        Unready::Wrong(self.mistake(key, problem))
    }

    /// `None` when the property is absent or null.
    fn value(&self, key: &str) -> Result<Option<Value>, Unready> {
        let Some(property) = self.resource.properties.get(key) else { return Ok(None) };
        let value = self.blueprint.evaluate(&property.value, self.resources).map_err(Unready::Wrong)?;
        let unknown = || Unready::Unknown(self.mistake(key, "must be known before the stack is created"));
        Ok(Some(value.ok_or_else(unknown)?).filter(|value| !value.is_null()))
    }

    pub(crate) fn text(&self, key: &str) -> Result<Option<String>, Unready> {
        match self.value(key)? {
            None => Ok(None),
            Some(Value::String(text)) => Ok(Some(text).filter(|text| !text.is_empty())),
            Some(Value::Number(number)) => Ok(Some(number.to_string())),
            Some(_) => Err(self.wrong(key, "must be text")),
        }
    }

    pub(crate) fn required(&self, key: &str) -> Result<String, Unready> {
        self.text(key)?.ok_or_else(|| self.wrong(key, "must not be empty"))
    }

    pub(crate) fn choice(&self, key: &str, choices: &[&str]) -> Result<Option<String>, Unready> {
        match self.text(key)? {
            Some(text) if !choices.contains(&text.as_str()) => {
                Err(self.wrong(key, &format!("must be one of {}", choices.join(", "))))
            }
            choice => Ok(choice),
        }
    }

    pub(crate) fn number(&self, key: &str, range: RangeInclusive<u32>) -> Result<Option<u32>, Unready> {
        let wrong =
            || self.wrong(key, &format!("must be a whole number from {} to {}", range.start(), range.end()));
        let parse =
            |text: String| text.trim().parse().ok().filter(|number| range.contains(number)).ok_or_else(wrong);
        self.text(key)
            .map_err(|error| if let Unready::Wrong(_) = error { wrong() } else { error })?
            .map(parse)
            .transpose()
    }

    pub(crate) fn list(&self, key: &str) -> Result<Vec<Value>, Unready> {
        match self.value(key)? {
            None => Ok(Vec::new()),
            Some(Value::Array(items)) => Ok(items),
            Some(_) => Err(self.wrong(key, "must be a list")),
        }
    }

    pub(crate) fn names(&self, key: &str) -> Result<Vec<String>, Unready> {
        let name = |item: Value| {
            item.as_str().map(str::to_owned).ok_or_else(|| self.wrong(key, "must be a list of names"))
        };
        self.list(key)?.into_iter().map(name).collect()
    }

    pub(crate) fn mapping(&self, key: &str) -> Result<Map<String, Value>, Unready> {
        match self.value(key)? {
            None => Ok(Map::new()),
            Some(Value::Object(entries)) => Ok(entries),
            Some(_) => Err(self.wrong(key, "must be a mapping")),
        }
    }

    /// The resource's own Metadata, which is not a property.
    pub(crate) fn metadata(&self) -> Result<Value, Unready> {
        let Some(expr) = &self.resource.metadata else { return Ok(Map::new().into()) };
        let about = |problem| {
            self.blueprint.template.diagnostic(expr.span(), format!("{}: Metadata {problem}", self.name))
        };
        match self.blueprint.evaluate(expr, self.resources).map_err(Unready::Wrong)? {
            None => Err(Unready::Unknown(about("depends on a value that is not known"))),
            Some(Value::Null) => Ok(Map::new().into()),
            Some(metadata) if !nests_within(&metadata, METADATA_DEPTH) => {
                Err(Unready::Wrong(about("nests too deeply")))
            }
            Some(metadata @ Value::Object(_)) => Ok(metadata),
            Some(_) => Err(Unready::Wrong(about("must be a mapping"))),
        }
    }
}
