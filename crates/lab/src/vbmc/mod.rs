//! Virtual BMCs: IPMI and Redfish services in front of a lab machine.

mod ipmi;
mod redfish;

use std::path::PathBuf;

use ipnet::Ipv4Net;
use tokio::sync::broadcast;
use undercroft_model::{
    BootDevice, BootMode, Health, Identity, LogEntry, MacAddr, PowerState, Sensor, SensorKind,
};

pub use ipmi::{IpmiFault, serve_ipmi};
pub use redfish::{RedfishFault, serve_redfish, serve_redfish_tls};

/// The machine behind a BMC. No method may block: a change is a request, which shows in later reads.
pub trait Chassis: Send + Sync {
    /// While it does not, IPMI is silent and Redfish answers 503.
    fn bmc_works(&self) -> bool {
        true
    }
    /// While it has, the login that the BMC was started with is refused, and so are its sessions.
    fn password_changed(&self) -> bool {
        false
    }
    /// Asked at every request, so a fault can be switched while the BMC runs.
    fn ipmi_fault(&self, _fault: IpmiFault) -> bool {
        false
    }
    fn redfish_fault(&self, _fault: RedfishFault) -> bool {
        false
    }
    fn power(&self) -> PowerState;
    /// May be asked for the state that the machine is already in, as when a reply was lost.
    fn set_power(&self, state: PowerState);
    /// Asks the operating system to shut down.
    fn soft_off(&self);
    fn boot_override(&self) -> BootOverride;
    fn set_boot_override(&self, boot: BootOverride);
    fn identity(&self) -> Identity;
    fn macs(&self) -> Vec<MacAddr>;
    fn specs(&self) -> Specs {
        Specs::default()
    }
    fn secure_boot(&self) -> bool {
        false
    }
    /// The serial port's output from now on.
    fn console(&self) -> Option<broadcast::Receiver<Vec<u8>>> {
        None
    }
    fn type_on_console(&self, _bytes: &[u8]) {}
    fn cd_drive(&self) -> Option<CdDrive> {
        None
    }
    /// True once the whole ISO is in the drive's file, and false once that file is gone.
    fn set_media(&self, _inserted: bool) {}
    fn sensors(&self) -> Vec<Sensor> {
        typical_sensors(self.power())
    }
    /// Oldest first.
    fn event_log(&self) -> Vec<LogEntry> {
        Vec::new()
    }
}

#[derive(Clone, Debug, Default)]
pub struct Specs {
    pub cpus: u64,
    pub memory_mb: u64,
    pub disk_bytes: Vec<u64>,
}

/// A drive for virtual media.
#[derive(Clone, Debug)]
pub struct CdDrive {
    /// Where the BMC keeps the ISO that it has fetched.
    pub file: PathBuf,
    /// The only addresses that it fetches from.
    pub network: Ipv4Net,
}

/// Lab machines measure nothing, so these are made up, and only follow the power.
fn typical_sensors(power: PowerState) -> Vec<Sensor> {
    let sensor = |name: &str, kind, unit: &str, on: f64, off: Option<f64>| {
        let value = if power == PowerState::On { Some(on) } else { off };
        Sensor { name: name.into(), kind, value, unit: Some(unit.into()), health: value.map(|_| Health::Ok) }
    };
    vec![
        sensor("Inlet Temp", SensorKind::Temperature, "C", 22.0, Some(21.0)),
        sensor("CPU Temp", SensorKind::Temperature, "C", 48.0, None),
        sensor("Fan 1", SensorKind::Fan, "RPM", 5400.0, Some(0.0)),
        sensor("12V", SensorKind::Voltage, "V", 12.0, None),
        sensor("System Power", SensorKind::Power, "W", 180.0, Some(10.0)),
    ]
}

/// Where the machine boots from next. The machine clears a one-time override when it boots.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BootOverride {
    pub device: Option<BootDevice>,
    pub mode: BootMode,
    pub persistent: bool,
}

/// A virtual BMC's only account. IPMI allows 16 bytes of name and 20 of password.
#[derive(Clone)]
pub struct Login {
    pub user: String,
    pub password: String,
}
