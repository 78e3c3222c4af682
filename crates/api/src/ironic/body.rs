//! The fields of a request's body, or of an object after a JSON Patch.

use json_patch::{Patch, PatchOperation};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use undercroft_model::parse_flag;
use uuid::Uuid;

use super::shape::Shape;
use super::version::Version;
use crate::error::{ApiError, Result};

pub(super) type Object = Map<String, Value>;

/// A null is the same as leaving the field out.
pub(super) struct Fields(Object);

impl Fields {
    pub(super) fn new(mut object: Object) -> Self {
        object.retain(|_, value| !value.is_null());
        Self(object)
    }

    /// Refuses a field of `shape` that `version` does not have yet.
    pub(super) fn check_version(&self, shape: &Shape, version: Version) -> Result<()> {
        self.0.keys().try_for_each(|name| shape.field(name, version).map(drop))
    }

    /// `document` has every field that may change, also those that are null.
    pub(super) fn patched(
        mut document: Value,
        patch: &Patch,
        shape: &Shape,
        version: Version,
    ) -> Result<Self> {
        use PatchOperation::{Add, Remove, Replace};
        for operation in patch.iter() {
            // The others could copy a password to where it reads back, or test guesses at it.
            if !matches!(operation, Add(_) | Replace(_) | Remove(_)) {
                return Err(ApiError::bad("a patch may only add, replace and remove"));
            }
            let name =
                shape.field(operation.path().as_str().split('/').nth(1).unwrap_or_default(), version)?;
            if document.get(name).is_none() {
                return Err(ApiError::bad(format!("the field {name} cannot be changed by a patch")));
            }
        }
        json_patch::patch(&mut document, patch).map_err(ApiError::bad)?;
        serde_json::from_value(document).map(Self::new).map_err(ApiError::bad)
    }

    pub(super) fn get(&self, name: &str) -> Option<&Value> {
        self.0.get(name)
    }

    pub(super) fn take<T: DeserializeOwned>(&mut self, name: &str) -> Result<Option<T>> {
        let value = self.0.remove(name).map(serde_json::from_value).transpose();
        value.map_err(|error| ApiError::bad(format!("{name}: {error}")))
    }

    pub(super) fn require<T: DeserializeOwned>(&mut self, name: &str) -> Result<T> {
        self.take(name)?.ok_or_else(|| ApiError::bad(format!("the field {name} is required")))
    }

    /// Ironic's clients send booleans as text too.
    pub(super) fn flag(&mut self, name: &str) -> Result<Option<bool>> {
        let read = |value: Value| value.as_bool().or_else(|| parse_flag(value.as_str()?));
        let bad = || ApiError::bad(format!("{name} must be true or false"));
        self.0.remove(name).map(|value| read(value).ok_or_else(bad)).transpose()
    }

    /// The UUID that the client chose for a new object, or a random one.
    pub(super) fn new_id(&mut self) -> Result<Uuid> {
        // The nil UUID is no node's: the store announces new work under it.
        Ok(self.take("uuid")?.filter(|id: &Uuid| !id.is_nil()).unwrap_or_else(Uuid::new_v4))
    }

    /// Takes fields whose behaviour we lack, each with why. They may only be empty or false.
    pub(super) fn refuse(&mut self, lacking: &[(&str, &str)]) -> Result<()> {
        let asks = |value: &Value| match value {
            Value::Bool(flag) => *flag,
            Value::String(text) => !text.is_empty() && parse_flag(text) != Some(false),
            Value::Array(items) => !items.is_empty(),
            Value::Object(entries) => !entries.is_empty(),
            Value::Null | Value::Number(_) => true,
        };
        match lacking.iter().find(|(name, _)| self.0.remove(*name).as_ref().is_some_and(asks)) {
            Some((name, why)) => Err(ApiError::bad(format!("{name} is not supported: {why}"))),
            None => Ok(()),
        }
    }

    /// Refuses what has not been taken.
    pub(super) fn finish(self) -> Result<()> {
        self.0.keys().next().map_or(Ok(()), |name| Err(ApiError::bad(format!("unknown field {name:?}"))))
    }

    /// All that has not been taken.
    pub(super) fn rest<T: DeserializeOwned>(self) -> Result<T> {
        serde_path_to_error::deserialize(Value::Object(self.0)).map_err(ApiError::bad)
    }
}

/// The fields of all these objects in one; a later one's replace an earlier one's.
pub(super) fn joined<const N: usize>(mut parts: [Value; N]) -> Value {
    Value::Object(parts.iter_mut().filter_map(Value::as_object_mut).flat_map(std::mem::take).collect())
}
