//! The Heat v1 API.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use undercroft_model::StackStatus;
use uuid::Uuid;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct NewStack {
    pub stack_name: String,
    /// A whole template, parsed or as text. Give this or `sources`.
    pub template: Option<Value>,
    /// Our extension: templates that the server merges and scales.
    pub sources: Option<Sources>,
    /// File texts by name. The server looks names up here, and never opens them.
    pub files: BTreeMap<String, String>,
    pub parameters: BTreeMap<String, Value>,
    pub timeout_mins: Option<u32>,
    /// Accepted while empty, as Heat's client sends it.
    pub environment: Map<String, Value>,
    /// Accepted while true: a failed stack is kept.
    pub disable_rollback: Option<bool>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Sources {
    /// Names in `files`, in the order of merging.
    pub templates: Vec<String>,
    /// Each as `NAME=N`.
    pub scale: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StackCreated {
    pub id: Uuid,
    #[serde(default)]
    pub warnings: Vec<String>,
    pub links: Value,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stack {
    pub id: Uuid,
    pub stack_name: String,
    pub stack_status: StackStatus,
    pub stack_status_reason: String,
    pub creation_time: Timestamp,
    /// Absent from lists.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parameters: Option<BTreeMap<String, String>>,
    /// Absent from lists.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outputs: Option<Vec<Output>>,
    #[serde(flatten)]
    pub other: Map<String, Value>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Output {
    pub output_key: String,
    pub output_value: Value,
    pub description: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output_error: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Resource {
    pub resource_name: String,
    pub resource_type: String,
    pub resource_status: StackStatus,
    pub resource_status_reason: String,
    #[serde(flatten)]
    pub other: Map<String, Value>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StackEvent {
    pub id: Uuid,
    pub event_time: Timestamp,
    pub resource_name: String,
    pub resource_status: StackStatus,
    pub resource_status_reason: String,
    #[serde(flatten)]
    pub other: Map<String, Value>,
}
