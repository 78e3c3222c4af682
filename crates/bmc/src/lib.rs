//! Power and boot control over IPMI and Redfish.
//!
//! A driver only speaks its protocol, behind the traits in `capability`. Reading first, retrying and
//! confirming are the same for every driver, and live in `power` and `boot`.

mod boot;
mod capability;
mod error;
mod ipmi;
mod pace;
mod power;
mod redfish;
mod trace;

use std::time::Duration;

use serde::Serialize;
use undercroft_model::{BmcAccess, BmcProtocol, BmcUrl, BootDevice, BootMode, Identity, PowerState};

use crate::capability::{Describe, Power, PowerAction};
pub use crate::error::BmcError;
use crate::ipmi::Ipmi;
use crate::redfish::Redfish;
use crate::trace::Tracer;
pub use crate::trace::{Exchange, Trace};

#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// How long to wait for an answer, retries included.
    pub timeout: Duration,
    /// How long to wait for a power state to read back.
    pub power_timeout: Duration,
}

impl Default for Options {
    fn default() -> Self {
        Self { timeout: Duration::from_secs(10), power_timeout: Duration::from_secs(60) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BootRequest {
    pub device: BootDevice,
    /// `None` keeps the mode that the BMC reports.
    pub mode: Option<BootMode>,
    pub persistent: bool,
}

/// What a read-only look at a BMC found.
#[derive(Clone, Debug, Serialize)]
pub struct Report {
    /// Such as `IPMI 2.0, cipher suite 17` or `Redfish 1.6.0`.
    pub protocol: String,
    /// The BMC's firmware version, where IPMI gives it.
    pub firmware: Option<String>,
    pub systems: Vec<SystemReport>,
}

#[derive(Clone, Debug, Serialize)]
pub struct SystemReport {
    /// The Redfish path, which can be appended to the BMC's URL; `chassis` for IPMI.
    pub id: String,
    /// `None` for a Redfish system that does not say.
    pub power_state: Option<PowerState>,
    pub manufacturer: Option<String>,
    pub model: Option<String>,
    #[serde(flatten)]
    pub identity: Identity,
}

/// One BMC. It logs in when first used and keeps that session until [`Bmc::close`]. If it is dropped
/// instead, it still asks the BMC to end the session, without waiting for the answer.
pub struct Bmc {
    url: BmcUrl,
    options: Options,
    driver: Driver,
}

enum Driver {
    Ipmi(Box<Ipmi>),
    Redfish(Box<Redfish>),
}

/// Evaluates `$body` with whichever driver `$bmc` has.
macro_rules! with_driver {
    ($bmc:ident, |$driver:ident| $body:expr) => {
        match &mut $bmc.driver {
            Driver::Ipmi(boxed) => {
                let $driver = &mut **boxed;
                $body
            }
            Driver::Redfish(boxed) => {
                let $driver = &mut **boxed;
                $body
            }
        }
    };
}

impl Bmc {
    pub fn new(access: BmcAccess, options: Options) -> Self {
        let url = access.url.clone();
        let driver = match url.protocol {
            BmcProtocol::Ipmi => Driver::Ipmi(Box::new(Ipmi::new(access, options.timeout))),
            BmcProtocol::Redfish | BmcProtocol::RedfishHttp => {
                Driver::Redfish(Box::new(Redfish::new(access, options.timeout)))
            }
        };
        Self { url, options, driver }
    }

    /// Reports each exchange to `trace`, except one that repeats the one before, as polls do.
    pub fn with_trace(mut self, trace: Trace) -> Self {
        with_driver!(self, |driver| driver.set_tracer(Tracer::new(trace)));
        self
    }

    /// Logs in and lists the systems, or only the one that the URL names. Changes nothing.
    pub async fn check(&mut self) -> Result<Report, BmcError> {
        with_driver!(self, |driver| driver.report().await).map_err(|fault| fault.at(&self.url))
    }

    /// A machine that is powering on or off counts as on.
    pub async fn power_state(&mut self) -> Result<PowerState, BmcError> {
        let reading = with_driver!(self, |driver| driver.read_power().await);
        reading.map(|reading| reading.state()).map_err(|fault| fault.at(&self.url))
    }

    /// Succeeds once the BMC reports `target`, including when it already does. Off cuts the power.
    pub async fn ensure_power(&mut self, target: PowerState) -> Result<(), BmcError> {
        self.change_power(if target == PowerState::On { PowerAction::On } else { PowerAction::Off }).await
    }

    /// Asks the operating system to shut down, and waits for that. Never cuts the power.
    pub async fn soft_off(&mut self) -> Result<(), BmcError> {
        self.change_power(PowerAction::SoftOff).await
    }

    /// Succeeds once the device reads back. Returns a warning for each other setting that does not, and
    /// for a boot mode that had to be guessed.
    pub async fn set_boot(&mut self, request: BootRequest) -> Result<Vec<String>, BmcError> {
        with_driver!(self, |driver| boot::set(driver, request, self.options.timeout).await)
            .map_err(|fault| fault.at(&self.url))
    }

    /// The system's serial number and UUID, leaving out what is unsupported or a placeholder.
    pub async fn identity(&mut self) -> Result<Identity, BmcError> {
        with_driver!(self, |driver| driver.identity().await).map_err(|fault| fault.at(&self.url))
    }

    /// Ends the session, if there is one. BMCs have very few.
    pub async fn close(mut self) {
        with_driver!(self, |driver| driver.close().await);
    }

    async fn change_power(&mut self, action: PowerAction) -> Result<(), BmcError> {
        with_driver!(self, |driver| power::change(driver, action, self.options.power_timeout).await)
            .map_err(|fault| fault.at(&self.url))
    }
}
