//! A machine as its BMC sees it.

use tokio::sync::broadcast;
use undercroft_model::{Identity, LogEntry, MacAddr, PowerState};

use crate::addresses::SERVER;
use crate::faults::MachineFault;
use crate::machine::{Machine, Request};
use crate::rack::CPUS;
use crate::vbmc::{BootOverride, CdDrive, Chassis, IpmiFault, RedfishFault, Specs};

impl Chassis for Machine {
    fn bmc_works(&self) -> bool {
        !self.faults.has(MachineFault::DeadBmc) && !self.steps.holds_bmc()
    }

    fn password_changed(&self) -> bool {
        self.faults.has(MachineFault::LoginRefused)
    }

    fn ipmi_fault(&self, fault: IpmiFault) -> bool {
        self.faults.has(fault)
    }

    fn redfish_fault(&self, fault: RedfishFault) -> bool {
        self.faults.has(fault)
    }

    fn power(&self) -> PowerState {
        self.state.lock().power
    }

    fn set_power(&self, state: PowerState) {
        self.steps.command(format_args!("power {state}"));
        self.request(Request::Power(state));
    }

    fn soft_off(&self) {
        self.steps.command("soft off");
        if !self.faults.has(MachineFault::IgnoresSoftOff) {
            self.request(Request::Button);
        }
    }

    fn boot_override(&self) -> BootOverride {
        self.state.lock().boot_override
    }

    fn set_boot_override(&self, setting: BootOverride) {
        let device = setting.device.filter(|_| !self.faults.has(MachineFault::DropsBootOverride));
        self.state.lock().boot_override = BootOverride { device, ..setting };
        if let Some(device) = setting.device {
            self.steps.command(format_args!("boot from {device}"));
        }
    }

    fn identity(&self) -> Identity {
        self.node.identity()
    }

    fn macs(&self) -> Vec<MacAddr> {
        vec![self.node.mac]
    }

    fn specs(&self) -> Specs {
        let disk_bytes = self.disks.iter().map(|disk| disk.bytes).collect();
        Specs { cpus: CPUS, memory_mb: self.node.memory_mb, disk_bytes }
    }

    fn secure_boot(&self) -> bool {
        self.node.spec.secure_boot
    }

    fn console(&self) -> Option<broadcast::Receiver<Vec<u8>>> {
        Some(self.console.watch())
    }

    fn type_on_console(&self, bytes: &[u8]) {
        if self.power() == PowerState::On {
            self.console.type_in(bytes);
        }
    }

    fn cd_drive(&self) -> Option<CdDrive> {
        Some(CdDrive { file: self.cd.clone(), network: SERVER.into() })
    }

    fn set_media(&self, inserted: bool) {
        self.console.note(if inserted { "media inserted" } else { "media ejected" });
    }

    fn event_log(&self) -> Vec<LogEntry> {
        self.state.lock().events.iter().cloned().collect()
    }
}
