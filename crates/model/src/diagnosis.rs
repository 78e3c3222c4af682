//! Where a node stopped, and where its time went.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};

/// Why a node stopped. The names are stored and served.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Cause {
    NoServer,
    BmcSilent,
    LoginRefused,
    BmcFailed,
    OverrideIgnored,
    NoDhcp,
    UnknownMac,
    DhcpUnanswered,
    OfferNotTaken,
    NoLoader,
    NoScript,
    NoIso,
    NoKernel,
    NoAgent,
    WrongMachine,
    NoDisk,
    WriteFailed,
    AgentSilent,
    AgentFailed,
    Aborted,
    NoMetadata,
    NoSignal,
    SignalledFailure,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Fine,
    Working,
    Stopped,
}

/// How a node stands. Its clauses are in lower case, like errors, since a failure's error is the same text.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Diagnosis {
    pub node: String,
    pub verdict: Verdict,
    /// While the node is working, what the cause will be if nothing more happens.
    pub cause: Option<Cause>,
    pub summary: String,
    pub advice: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Outcome {
    Running,
    Done,
    Failed,
}

/// One operation on a node. A deploy lasts until its system's first signal or, without one, its first poll.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Timing {
    pub name: String,
    pub started_at: Timestamp,
    pub ended_at: Option<Timestamp>,
    pub outcome: Outcome,
    pub phases: Vec<Phase>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Phase {
    pub name: String,
    pub started_at: Timestamp,
    pub seconds: f64,
}
