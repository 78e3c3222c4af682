//! A node's timeline.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};
use uuid::Uuid;

use crate::{Cause, MacAddr};

/// The step or exchange that an event records. The names are stored and served.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum EventKind {
    Operation,
    State,
    Step,
    Power,
    Bmc,
    DhcpOffer,
    DhcpAck,
    DhcpNak,
    DhcpIgnored,
    RouterAdvertisement,
    Tftp,
    BootScript,
    BootFile,
    Agent,
    AgentLog,
    Console,
    Metadata,
    Signal,
}

/// The point in an operation that an event stands for. The names are stored and served.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, EnumString, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Mark {
    /// The message's first word names the operation.
    Began,
    Done,
    /// The message is the node's error.
    Failed,
    /// Held back by a setting that paces the work.
    Queued,
    FetchingImage,
    AskingBmc,
    PoweringOff,
    Netbooting,
    BootingDisk,
    /// By kexec, instead.
    StartingSystem,
    /// An installed system, and not firmware, was answered by DHCP.
    SystemDhcp,
    // The milestones of a boot, in order.
    PoweredOn,
    /// Told by proxyDHCP what to boot.
    Directed,
    Offered,
    Leased,
    Loader,
    Script,
    Iso,
    Kernel,
    Ramdisk,
    Registered,
}

impl Mark {
    pub fn is_milestone(self) -> bool {
        self >= Self::PoweredOn
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Severity {
    Info,
    Warning,
    Error,
}

/// One step, exchange or transfer. It may name a MAC that belongs to no node.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Event {
    pub at: Timestamp,
    pub node: Option<Uuid>,
    pub mac: Option<MacAddr>,
    pub kind: EventKind,
    pub severity: Severity,
    pub message: String,
    pub mark: Option<Mark>,
    pub cause: Option<Cause>,
}

impl Event {
    /// An event of severity `Info` that happens now.
    pub fn now(node: Option<Uuid>, kind: EventKind, message: impl Into<String>) -> Self {
        let (at, message) = (Timestamp::now(), message.into());
        Self { at, node, mac: None, kind, severity: Severity::Info, message, mark: None, cause: None }
    }

    pub fn with_mark(self, mark: impl Into<Option<Mark>>) -> Self {
        Self { mark: mark.into(), ..self }
    }

    pub fn with_cause(self, cause: Option<Cause>) -> Self {
        Self { cause, ..self }
    }

    pub fn with_mac(self, mac: MacAddr) -> Self {
        Self { mac: Some(mac), ..self }
    }

    pub fn with_severity(self, severity: Severity) -> Self {
        Self { severity, ..self }
    }
}

pub trait EventSink: Send + Sync {
    /// Never blocks and never fails: a sink that is full drops the event.
    fn record(&self, event: Event);
}
