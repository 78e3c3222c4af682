//! What all machines share: power, the boot order, disks and a console.

use std::collections::VecDeque;
use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use undercroft_model::{BootDevice, BootMode, Health, LogEntry, MacAddr, PowerState};

use crate::console::Console;
use crate::directory::Directory;
use crate::faults::{Faults, MachineFault};
use crate::rack::Node;
use crate::spec::Bus;
use crate::steps::Steps;
use crate::vbmc::BootOverride;
use crate::{qemu, sim};

/// The size of a BMC's event log.
const EVENTS: usize = 100;

pub(crate) struct Machine {
    pub node: Node,
    pub disks: Vec<Drive>,
    pub cd: PathBuf,
    pub nvram: PathBuf,
    pub console: Console,
    pub faults: Faults,
    pub steps: Arc<Steps>,
    pub state: Mutex<State>,
    /// A queue, so that off and on in quick succession are still a power cycle.
    requests: mpsc::UnboundedSender<Request>,
}

#[derive(Clone)]
pub(crate) struct Drive {
    pub slot: usize,
    pub bus: Bus,
    pub bytes: u64,
    pub serial: String,
    pub file: PathBuf,
}

pub(crate) struct State {
    pub power: PowerState,
    pub boot_override: BootOverride,
    pub events: VecDeque<LogEntry>,
    logged: u64,
    /// Boots from the disk are left out, or a deploy's two boots would undo the shuffle of two disks.
    netboots: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Request {
    Power(PowerState),
    Button,
}

/// One run of a machine, from reset until it ends.
pub(crate) struct Boot {
    pub firmware: BootMode,
    /// The devices that work, in the order in which they are tried.
    pub order: Vec<BootDevice>,
    /// In the order in which the system finds them.
    pub disks: Vec<Drive>,
    pub sector_size: u32,
    pub writes_fail: bool,
    /// The NIC that the cable is meant for.
    pub mac: MacAddr,
    pub link: bool,
    /// Whether a system that starts from a disk has the link.
    pub guest_link: bool,
    /// The power button, which the guest may heed.
    pub button: Notify,
    /// The power is gone: the run must end at once.
    pub cut: CancellationToken,
}

pub(crate) enum Ending {
    Cut,
    ShutDown,
    Reboot,
}

pub(crate) enum Backend {
    Qemu(qemu::Qemu),
    Sim(sim::Sim),
}

impl Backend {
    async fn run(&self, machine: &Machine, boot: &Boot) -> Result<Ending> {
        match self {
            Self::Qemu(qemu) => qemu.run(machine, boot).await,
            Self::Sim(sim) => Ok(sim.run(machine, boot).await),
        }
    }
}

impl Machine {
    /// A machine with new disks, powered off. Its task ends, with the machine off, after `unplug`.
    pub(crate) fn build(
        node: Node,
        directory: &Directory,
        backend: &Arc<Backend>,
        tasks: &TaskTracker,
        unplug: &CancellationToken,
    ) -> Result<Arc<Self>> {
        let drive = |(slot, &(bus, bytes))| {
            let file = directory.disk(&node.name, slot);
            File::create_new(&file)
                .and_then(|created| created.set_len(bytes))
                .map_err(anyhow::Error::from)
                .and_then(|()| node.spec.old_data.map_or(Ok(()), |data| data.write(&file)))
                .with_context(|| format!("cannot create {}", file.display()))?;
            let serial = if slot == 0 { node.serial.clone() } else { format!("{}-{slot}", node.serial) };
            Ok(Drive { slot, bus, bytes, serial, file })
        };
        let console = Console::new(directory.console(&node.name));
        let content = if node.spec.old_data.is_some() { "old data" } else { "nothing" };
        console.note(format_args!("{} is {}, with {content} on disk", node.name, node.mac));
        let (requests, queue) = mpsc::unbounded_channel();
        let boot_override = BootOverride { device: None, mode: node.spec.firmware, persistent: false };
        let state =
            State { power: PowerState::Off, boot_override, events: VecDeque::new(), logged: 0, netboots: 0 };
        let machine = Arc::new(Self {
            disks: node.spec.disks.iter().enumerate().map(drive).collect::<Result<_>>()?,
            cd: directory.cd(&node.name),
            nvram: directory.nvram(&node.name),
            steps: Arc::new(Steps::new(directory, &node.name, console.clone())),
            console,
            faults: Faults::of(directory, &node.name),
            state: Mutex::new(state),
            requests,
            node,
        });
        tasks.spawn(machine.clone().obey(queue, backend.clone(), unplug.clone()));
        Ok(machine)
    }

    /// A path of the machine's own, beside its disks.
    pub(crate) fn file(&self, extension: &str) -> PathBuf {
        self.nvram.with_extension(extension)
    }

    async fn obey(
        self: Arc<Self>,
        mut queue: mpsc::UnboundedReceiver<Request>,
        backend: Arc<Backend>,
        unplug: CancellationToken,
    ) {
        while let Some(Some(request)) = unplug.run_until_cancelled(queue.recv()).await {
            if request != Request::Power(PowerState::On) {
                continue;
            }
            let mut event = "power on";
            let reason = loop {
                match self.run_once(event, &mut queue, &backend, &unplug).await {
                    Ok(Ending::Reboot) => event = "the guest rebooted",
                    Ok(Ending::Cut) => break String::new(),
                    Ok(Ending::ShutDown) => break ": the guest shut down".to_owned(),
                    Err(error) => {
                        crate::say(format_args!("{}: {error:#}", self.node.name));
                        break format!(": {error:#}");
                    }
                }
            };
            self.console.note(format_args!("power off{reason}"));
            self.state.lock().switch(PowerState::Off);
        }
    }

    async fn run_once(
        &self,
        event: &str,
        queue: &mut mpsc::UnboundedReceiver<Request>,
        backend: &Backend,
        unplug: &CancellationToken,
    ) -> Result<Ending> {
        let boot = self.reset(event, unplug.child_token());
        let mut running = Box::pin(backend.run(self, &boot));
        loop {
            tokio::select! {
                ending = &mut running => return if boot.cut.is_cancelled() { Ok(Ending::Cut) } else { ending },
                Some(request) = queue.recv(), if !boot.cut.is_cancelled() => match request {
                    Request::Power(PowerState::On) => {}
                    Request::Power(PowerState::Off) => boot.cut.cancel(),
                    Request::Button => boot.button.notify_one(),
                },
            }
        }
    }

    fn reset(&self, event: &str, cut: CancellationToken) -> Boot {
        let mut state = self.state.lock();
        let (firmware, order) = spend(&mut state.boot_override);
        self.console.note(format_args!("{event}: {firmware}, {} then {}", order[0], order[1]));
        let order: Vec<_> = order.into_iter().filter(|device| self.works(*device, firmware)).collect();
        let mut disks = self.disks.clone();
        if self.shows(MachineFault::ShuffledDisks) {
            disks.rotate_left(state.netboots % self.disks.len());
        }
        disks.retain(|_| order.contains(&BootDevice::Disk));
        let sector_size = if self.shows(MachineFault::LargeSectors) { 4096 } else { 512 };
        state.netboots += usize::from(order.first() != Some(&BootDevice::Disk));
        state.switch(PowerState::On);
        let link = !self.shows(MachineFault::NoLink);
        Boot {
            firmware,
            order,
            disks,
            sector_size,
            writes_fail: self.shows(MachineFault::DiskWriteError),
            mac: if self.shows(MachineFault::OtherNic) { self.node.other_mac() } else { self.node.mac },
            link,
            guest_link: link && !self.shows(MachineFault::GuestNoNetwork),
            button: Notify::new(),
            cut,
        }
    }

    fn works(&self, device: BootDevice, firmware: BootMode) -> bool {
        match device {
            BootDevice::Disk => !self.shows(MachineFault::NoDisk),
            BootDevice::Cdrom if !self.cd.exists() => false,
            BootDevice::Http if firmware == BootMode::Bios => false,
            BootDevice::Pxe | BootDevice::Http | BootDevice::Cdrom => !self.shows(MachineFault::NoNetboot),
        }
    }

    /// Whether it has the fault, which the console then says.
    pub(crate) fn shows(&self, fault: impl Into<&'static str>) -> bool {
        let name = fault.into();
        let present = self.faults.has(name);
        if present {
            self.console.note(format_args!("this boot has the fault {name}"));
        }
        present
    }

    pub(crate) fn request(&self, request: Request) {
        // The queue closes only when the lab stops.
        let _ = self.requests.send(request);
    }
}

impl State {
    fn switch(&mut self, power: PowerState) {
        if std::mem::replace(&mut self.power, power) == power {
            return;
        }
        if self.events.len() == EVENTS {
            self.events.pop_front();
        }
        self.logged += 1;
        self.events.push_back(LogEntry {
            id: self.logged.to_string(),
            time: Some(jiff::Timestamp::now()),
            health: Some(Health::Ok),
            message: if power == PowerState::On { "Power on" } else { "Power off" }.into(),
        });
    }
}

/// The firmware and the boot order for one boot, which uses up a one-time override.
fn spend(setting: &mut BootOverride) -> (BootMode, [BootDevice; 2]) {
    let first = if setting.persistent { setting.device } else { setting.device.take() };
    let order = match first {
        Some(BootDevice::Disk) | None => [BootDevice::Disk, BootDevice::Pxe],
        Some(device) => [device, BootDevice::Disk],
    };
    (setting.mode, order)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_persistent_override_outlives_a_boot() {
        for (persistent, second) in [(false, BootDevice::Disk), (true, BootDevice::Pxe)] {
            let mut setting =
                BootOverride { device: Some(BootDevice::Pxe), mode: BootMode::Uefi, persistent };
            assert_eq!(spend(&mut setting), (BootMode::Uefi, [BootDevice::Pxe, BootDevice::Disk]));
            assert_eq!(spend(&mut setting).1[0], second);
        }
    }
}
