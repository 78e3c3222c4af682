//! Tokens, and the audit trail.

use serde::{Deserialize, Serialize};
use undercroft_model::{AuditEntry, Caller, Secret};

/// The one answer that has a token's secret.
#[derive(Debug, Serialize, Deserialize)]
pub struct NewToken {
    #[serde(flatten)]
    pub caller: Caller,
    pub token: Secret,
}

/// Which entries of the audit trail are wanted.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AuditPage {
    /// A token's name.
    pub token: Option<String>,
    /// An entry's id.
    pub before: Option<i64>,
    pub limit: Option<u32>,
}

impl AuditPage {
    pub const LARGEST: u32 = 1000;
}

#[derive(Debug, Serialize, Deserialize)]
pub struct AuditLine {
    pub id: i64,
    #[serde(flatten)]
    pub entry: AuditEntry,
}
