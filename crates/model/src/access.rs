//! Who may use the operators' API, and the record of what they did.

use std::net::IpAddr;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};

use crate::{Invalid, check_name};

/// Each role can do all that the ones before it can.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, EnumString, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Role {
    Reader,
    Operator,
    Admin,
}

/// Whom a token stands for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Caller {
    pub name: String,
    pub role: Role,
}

/// A named token, without its secret.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Token {
    #[serde(flatten)]
    pub caller: Caller,
    pub created_at: Timestamp,
}

impl Token {
    /// The name of the token in a server's `admin-token` file.
    pub const BUILT_IN: &str = "admin";
    /// Begins every token's secret, so that one can be told from other text.
    pub const PREFIX: &str = "uct_";

    pub fn check_name(name: &str) -> Result<(), Invalid> {
        if name.eq_ignore_ascii_case(Self::BUILT_IN) {
            return Err(Invalid::new("admin is the name of the token in admin-token; choose another"));
        }
        if name.starts_with(Self::PREFIX) {
            return Err(Invalid::new(format!(
                "only a token's secret begins with {}; give a name",
                Self::PREFIX
            )));
        }
        check_name("token", name)
    }
}

/// One request in the audit trail.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AuditEntry {
    /// When it arrived.
    pub at: Timestamp,
    pub token: String,
    pub peer: IpAddr,
    pub method: String,
    pub path: String,
    /// The state that it asked for, or the name of what it creates.
    pub target: Option<String>,
    pub status: u16,
}
