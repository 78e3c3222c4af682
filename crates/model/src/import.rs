//! What importing a node list does, or would do. None of it holds a password.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};
use uuid::Uuid;

use crate::{Driver, MacAddr, ProvisionState};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Report {
    /// False for a dry run.
    pub applied: bool,
    /// In the file's order.
    pub nodes: Vec<ImportedNode>,
    /// Nodes of a kind that cannot be driven.
    pub skipped: Vec<Skipped>,
    pub warnings: Vec<Note>,
    /// With any of these, nothing is imported.
    pub problems: Vec<Note>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Note {
    pub line: usize,
    pub message: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Skipped {
    pub name: Option<String>,
    #[serde(flatten)]
    pub note: Note,
}

/// A node as it is after the import.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ImportedNode {
    pub line: usize,
    pub action: Action,
    /// `None` until the node is enrolled.
    pub uuid: Option<Uuid>,
    pub name: Option<String>,
    pub provision_state: ProvisionState,
    pub macs: Vec<MacAddr>,
    pub bmc: Option<Bmc>,
    pub changes: Vec<Change>,
}

impl ImportedNode {
    /// The name, or else the UUID, or else where the node is listed.
    pub fn label(&self) -> String {
        let known = self.name.clone().or(self.uuid.map(|uuid| uuid.to_string()));
        known.unwrap_or_else(|| format!("the node on line {}", self.line))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Action {
    Add,
    Change,
    Keep,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bmc {
    pub protocol: Driver,
    pub address: String,
    pub port: u16,
    pub user: Option<String>,
    pub url: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Change {
    /// Such as `properties.cpus`.
    pub field: String,
    pub from: Option<String>,
    pub to: Option<String>,
}

/// What an export is written in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Display, EnumString, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Format {
    #[default]
    Json,
    Yaml,
    Csv,
}
