//! What a driver can do, one trait for each capability. A write that succeeds was accepted, not yet done.

use tokio::task::JoinHandle;
use undercroft_model::{BootDevice, BootMode, Identity, LogEntry, PowerState, Sensor};

use crate::console::Line;
use crate::error::Fault;
use crate::{BootRequest, Report};

pub(crate) trait Power {
    async fn read_power(&mut self) -> Result<PowerReading, Fault>;
    async fn request_power(&mut self, action: PowerAction) -> Result<(), Fault>;
}

pub(crate) trait Boot {
    async fn read_boot(&mut self) -> Result<BootReading, Fault>;
    /// Returns a warning if it had to guess at a setting.
    async fn request_boot(&mut self, request: BootRequest) -> Result<Option<String>, Fault>;
}

pub(crate) trait Describe {
    async fn report(&mut self) -> Result<Report, Fault>;
    async fn identity(&mut self) -> Result<Identity, Fault>;
}

pub(crate) trait Monitor {
    async fn sensors(&mut self) -> Result<Vec<Sensor>, Fault>;
    /// The newest `limit` entries, oldest first.
    async fn events(&mut self, limit: usize) -> Result<Vec<LogEntry>, Fault>;
}

pub(crate) trait Serial {
    /// Starts a task that carries bytes until either side of `line` closes, and then detaches. With
    /// `take`, another client is detached first.
    async fn attach(&mut self, line: Line, take: bool) -> Result<JoinHandle<Result<(), Fault>>, Fault>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum PowerAction {
    On,
    Off,
    SoftOff,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum PowerReading {
    On,
    Off,
    PoweringOn,
    PoweringOff,
}

impl PowerReading {
    /// Only a machine that has finished powering off is safe to treat as off.
    pub(crate) fn state(self) -> PowerState {
        if self == Self::Off { PowerState::Off } else { PowerState::On }
    }

    pub(crate) fn is_down(self) -> bool {
        matches!(self, Self::Off | Self::PoweringOff)
    }
}

/// The boot override as the BMC reports it; `None` where it does not say, or names something else.
#[derive(Clone, Copy, Debug)]
pub(crate) struct BootReading {
    pub device: Option<BootDevice>,
    pub mode: Option<BootMode>,
    pub persistent: Option<bool>,
}
