//! Simulated machines: tasks that boot as firmware and iPXE would, over the same protocols, and then run the
//! real agent or the demo image's real first boot. They know only what the wire and their disk tell them.

mod dhcp;
mod firmware;
mod ipxe;
mod ramdisk;
mod sysfs;
mod tftp;
mod uefi;
mod wire;

use std::future::pending;
use std::time::Duration;

use anyhow::{Result, ensure};
use undercroft_model::agent::Then;
use undercroft_model::{BootDevice, BootMode};

use self::dhcp::Network;
use self::firmware::Booted;
use crate::faults::SimFault;
use crate::guest::{self, Host, Interface};
use crate::images::disk;
use crate::machine::{Boot, Ending, Machine};

/// No real machine is back on the network at the moment that it resets.
const SELF_TEST: Duration = Duration::from_secs(2);
const RETRY_BOOT_ORDER: Duration = Duration::from_secs(30);

pub(crate) struct Sim {
    network: Network,
    poll_interval: Duration,
}

impl Sim {
    pub(crate) fn new(bridge: &str, machines: u16) -> Result<Self> {
        // Quick for a small lab; a large one shares its processors with the server that it polls. The longest is
        // os-collect-config's own.
        let poll_interval = Duration::from_millis((u64::from(machines) * 20).clamp(1000, 30_000));
        Ok(Self { network: Network::open(bridge)?, poll_interval })
    }

    pub(crate) async fn run(&self, machine: &Machine, boot: &Boot) -> Ending {
        tokio::select! {
            biased;
            () = boot.cut.cancelled() => Ending::Cut,
            () = boot.button.notified() => Ending::ShutDown,
            ending = machine.steps.run(Box::pin(self.firmware(machine, boot))) => ending,
            never = machine.console.echo() => never,
        }
    }

    async fn firmware(&self, machine: &Machine, boot: &Boot) -> Ending {
        let console = &machine.console;
        tokio::time::sleep(machine.node.spec.pace.post).await;
        loop {
            for &device in &boot.order {
                let (what, booted) = match device {
                    BootDevice::Disk => {
                        self.boot_disks(machine, boot).await;
                        continue;
                    }
                    BootDevice::Cdrom => ("CD", firmware::cd(machine).await.map(Some)),
                    BootDevice::Pxe | BootDevice::Http => {
                        ("network", firmware::netboot(&self.network, machine, boot, device).await)
                    }
                };
                match booted {
                    Ok(Some(booted)) => return self.linux(&booted, machine, boot).await,
                    Ok(None) => console.line("firmware: iPXE has handed back"),
                    Err(error) => console.line(format_args!("firmware: {what} boot failed: {error:#}")),
                }
            }
            let seconds = RETRY_BOOT_ORDER.as_secs();
            console.line(format_args!("firmware: nothing booted; next try in {seconds} s"));
            tokio::time::sleep(RETRY_BOOT_ORDER).await;
        }
    }

    /// A sim machine cannot run another system than the ramdisk, so it only says how that was started.
    async fn linux(&self, booted: &Booted, machine: &Machine, boot: &Boot) -> Ending {
        tokio::time::sleep(machine.node.spec.pace.startup).await;
        if machine.shows(SimFault::KernelHangs) {
            machine.console.line("linux: starting");
        } else if booted.is_ramdisk {
            match ramdisk::run(&booted.cmdline, machine, boot).await {
                Ok(Then::Reboot) => {
                    tokio::time::sleep(SELF_TEST).await;
                    return Ending::Reboot;
                }
                Ok(Then::PowerOff) => return Ending::ShutDown,
                Ok(Then::Kexec) if !machine.shows(SimFault::KexecHangs) => {
                    self.boot_disks(machine, boot).await
                }
                Ok(Then::Wait | Then::StandBy | Then::Kexec) => {}
                Err(error) => machine.console.line(format_args!("undercroft: {error}")),
            }
        } else {
            machine.console.line(format_args!("linux: booted with {}", booted.cmdline));
        }
        pending().await
    }

    /// Returns only if no disk boots.
    async fn boot_disks(&self, machine: &Machine, boot: &Boot) {
        for drive in &machine.disks {
            let mut found = disk::image_name(&drive.file);
            if has_boot_entries(machine, boot) {
                found = found.and_then(|name| uefi::check_entries(machine, &drive.file).map(|()| name));
            }
            match found {
                Ok(_) if boot.sector_size != 512 => {
                    machine.console.line("firmware: no bootable disk: its GPT is for sectors of 512 bytes");
                }
                Ok(name) => {
                    tokio::time::sleep(machine.node.spec.pace.startup).await;
                    let host = Guest { machine, boot, is_mute: machine.shows(SimFault::GuestNoSignal) };
                    guest::boot(&name, &drive.file, &host, self.poll_interval).await;
                    pending().await
                }
                Err(error) => machine.console.line(format_args!("firmware: no bootable disk: {error:#}")),
            }
        }
    }
}

fn has_boot_entries(machine: &Machine, boot: &Boot) -> bool {
    boot.firmware == BootMode::Uefi && machine.faults.has(SimFault::StaleBootEntries)
}

/// A machine as the system on its disk finds it.
struct Guest<'a> {
    machine: &'a Machine,
    boot: &'a Boot,
    is_mute: bool,
}

impl Host for Guest<'_> {
    fn print(&self, line: &str) {
        self.machine.console.line(line);
        self.machine.steps.reach(line);
    }

    /// Every lab address is local already, so there is only something to check.
    async fn configure(&self, _hostname: &str, interface: &Interface) -> Result<()> {
        let mac = interface.mac;
        ensure!(
            [self.machine.node.mac, self.boot.mac].contains(&mac),
            "no network interface has the address {mac}"
        );
        ensure!(self.boot.guest_link && mac == self.boot.mac, "{mac} has no link");
        Ok(())
    }

    fn sends_signals(&self) -> bool {
        !self.is_mute
    }
}
