//! Power, boot devices, virtual media, sensors and consoles, over IPMI and Redfish.
//!
//! A driver only speaks its protocol, behind the traits in `capability`. Reading first, retrying and
//! confirming are the same for every driver, and live in `power` and `boot`.

mod boot;
mod capability;
mod console;
mod error;
mod fence;
#[cfg(feature = "fuzzing")]
pub mod fuzzing;
mod ipmi;
mod pace;
mod power;
mod redfish;
mod report;
mod trace;

use std::time::Duration;

use undercroft_model::{
    BmcAccess, BmcProtocol, BmcUrl, BootDevice, BootMode, Identity, LogEntry, PowerState, Sensor,
};

use crate::capability::{Boot, Describe, Monitor, Power, PowerAction};
pub use crate::console::Console;
pub use crate::error::BmcError;
use crate::error::Fault;
pub use crate::fence::{Fence, Fenced};
use crate::ipmi::Ipmi;
use crate::redfish::Redfish;
pub use crate::redfish::{Certificate, certificate};
pub use crate::report::{Drive, Facts, Feature, Report, SystemReport};
use crate::trace::Tracer;
pub use crate::trace::{Exchange, Trace};

#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// How long to wait for an answer, retries included.
    pub timeout: Duration,
    /// How long to wait for what a BMC does slowly: a change of power or media, a task, the host's self-test.
    pub power_timeout: Duration,
    /// The least time between two IPMI commands, except those that read sensors and log entries.
    pub command_gap: Duration,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            timeout: Duration::from_secs(10),
            power_timeout: Duration::from_secs(60),
            command_gap: Duration::ZERO,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BootRequest {
    pub device: BootDevice,
    /// `None` keeps the mode that the BMC reports.
    pub mode: Option<BootMode>,
    pub persistent: bool,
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
        Self::fenced(access, options, Fence::default())
    }

    /// Sends nothing while `fence` is shut: no request, no retransmission, and no logout.
    pub fn fenced(access: BmcAccess, options: Options, fence: Fence) -> Self {
        let url = access.url.clone();
        let driver = match url.protocol {
            BmcProtocol::Ipmi => Driver::Ipmi(Box::new(Ipmi::new(access, options, fence))),
            BmcProtocol::Redfish | BmcProtocol::RedfishHttp => {
                Driver::Redfish(Box::new(Redfish::new(access, options, fence)))
            }
        };
        Self { url, options, driver }
    }

    /// Reports each exchange to `trace`, except one that repeats the one before, as polls do.
    pub fn with_trace(mut self, trace: Trace) -> Self {
        self.set_trace(trace);
        self
    }

    pub fn set_trace(&mut self, trace: Trace) {
        with_driver!(self, |driver| driver.set_tracer(Tracer::new(trace)));
    }

    /// Turns to another Redfish system of the same BMC, as if the URL named it, and keeps the session.
    pub fn set_system(&mut self, system: Option<String>) {
        if let Driver::Redfish(redfish) = &mut self.driver
            && self.url.system != system
        {
            self.url.system.clone_from(&system);
            redfish.set_system(system);
        }
    }

    /// Logs in and describes the systems, or only the one that the URL names. Changes nothing.
    pub async fn check(&mut self) -> Result<Report, BmcError> {
        with_driver!(self, |driver| driver.report().await).map_err(|fault| fault.at(&self.url))
    }

    /// A machine that is powering on or off counts as on.
    pub async fn power_state(&mut self) -> Result<PowerState, BmcError> {
        let reading = with_driver!(self, |driver| driver.read_power().await);
        reading.map(|reading| reading.state()).map_err(|fault| fault.at(&self.url))
    }

    /// Whether [`Self::ensure_power`] would have to start the machine, at once or when it has finished powering off.
    pub async fn needs_starting(&mut self) -> Result<bool, BmcError> {
        let reading = with_driver!(self, |driver| driver.read_power().await);
        reading.map(|reading| reading.is_down()).map_err(|fault| fault.at(&self.url))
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

    /// The boot override's device and whether it is persistent, each `None` where the BMC does not say.
    pub async fn boot_device(&mut self) -> Result<(Option<BootDevice>, Option<bool>), BmcError> {
        let reading = with_driver!(self, |driver| driver.read_boot().await);
        reading.map(|reading| (reading.device, reading.persistent)).map_err(|fault| fault.at(&self.url))
    }

    /// The system's serial number and UUID, leaving out what is unsupported or a placeholder.
    pub async fn identity(&mut self) -> Result<Identity, BmcError> {
        with_driver!(self, |driver| driver.identity().await).map_err(|fault| fault.at(&self.url))
    }

    /// What the BMC knows of the machine without booting it. IPMI gives only the identity.
    pub async fn facts(&mut self) -> Result<Facts, BmcError> {
        let facts = match &mut self.driver {
            Driver::Ipmi(ipmi) => {
                ipmi.identity().await.map(|identity| Facts { identity, ..Facts::default() })
            }
            Driver::Redfish(redfish) => redfish.facts().await,
        };
        facts.map_err(|fault| fault.at(&self.url))
    }

    /// Whether the next boot enforces Secure Boot; `None` if the BMC does not say.
    pub async fn secure_boot(&mut self) -> Result<Option<bool>, BmcError> {
        let Driver::Redfish(redfish) = &mut self.driver else { return Ok(None) };
        redfish.secure_boot().await.map_err(|fault| fault.at(&self.url))
    }

    /// Succeeds once a virtual CD drive reports the ISO at `url`, and the others are empty. Some BMCs take
    /// only a URL that ends in `.iso` and has no query.
    pub async fn insert_media(&mut self, url: &str) -> Result<(), BmcError> {
        let inserted = match &mut self.driver {
            Driver::Ipmi(_) => Err(Fault::Unsupported("virtual media over IPMI; use Redfish".into())),
            Driver::Redfish(redfish) => redfish.insert_media(url).await,
        };
        inserted.map_err(|fault| fault.at(&self.url))
    }

    /// Empties the virtual CD drives, if there are any.
    pub async fn eject_media(&mut self) -> Result<(), BmcError> {
        let Driver::Redfish(redfish) = &mut self.driver else { return Ok(()) };
        redfish.eject_media().await.map_err(|fault| fault.at(&self.url))
    }

    pub async fn sensors(&mut self) -> Result<Vec<Sensor>, BmcError> {
        with_driver!(self, |driver| driver.sensors().await).map_err(|fault| fault.at(&self.url))
    }

    /// The newest `limit` entries of the event log, oldest first.
    pub async fn events(&mut self, limit: usize) -> Result<Vec<LogEntry>, BmcError> {
        with_driver!(self, |driver| driver.events(limit).await).map_err(|fault| fault.at(&self.url))
    }

    /// Attaches to the machine's serial port.
    pub async fn console(&mut self) -> Result<Console, BmcError> {
        self.attach(false).await
    }

    /// Like [`Self::console`], but first detaches whoever holds it.
    pub async fn take_console(&mut self) -> Result<Console, BmcError> {
        self.attach(true).await
    }

    async fn attach(&mut self, take: bool) -> Result<Console, BmcError> {
        let console = match &mut self.driver {
            Driver::Ipmi(ipmi) => Console::attach(&mut **ipmi, &self.url, take).await,
            Driver::Redfish(_) => Err(Fault::Unsupported("a serial console over Redfish; use IPMI".into())),
        };
        console.map_err(|fault| fault.at(&self.url))
    }

    /// Ends the session, if there is one. BMCs have very few. The next call logs in again.
    pub async fn close(&mut self) {
        with_driver!(self, |driver| driver.close().await);
    }

    async fn change_power(&mut self, action: PowerAction) -> Result<(), BmcError> {
        with_driver!(self, |driver| power::change(driver, action, self.options.power_timeout).await)
            .map_err(|fault| fault.at(&self.url))
    }
}
