//! Runs the real agent on a sim machine's files.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, memfd_create};
use undercroft_model::agent::{BootParams, Then};
use undercroft_model::{Disk, Hardware, Neighbour, Nic};

use super::{has_boot_entries, sysfs, uefi, wire};
use crate::addresses::{BRIDGE_MAC, SWITCH};
use crate::directory::absent_is_fine;
use crate::faults::SimFault;
use crate::images::disk::image_name;
use crate::machine::{Boot, Drive, Machine};
use crate::rack::{ARCHITECTURE, CPUS, PRODUCT, VENDOR};
use crate::spec::Bus;

const LATENESS: Duration = Duration::from_secs(2);

pub(super) async fn run(cmdline: &str, machine: &Machine, boot: &Boot) -> Result<Then> {
    let mut params = BootParams::from_cmdline(cmdline)?;
    let _relays = wire::tamper(&mut params, machine).await?;
    ensure!(boot.link, "{} has no link", boot.mac);
    let disks = (0..).zip(&boot.disks).map(|(place, drive)| disk(machine, boot, place, drive));
    let disks = disks.collect::<Result<Vec<_>>>()?;
    let _spoilt =
        disks.iter().filter(|_| boot.writes_fail).map(Spoilt::in_place_of).collect::<Result<Vec<_>>>()?;
    let disks = [sysfs::other_disks(machine)?, disks].concat();
    let late = machine.faults.has(SimFault::LateDisk);
    let early = disks[..disks.len().saturating_sub(late.into())].to_vec();

    let (console, steps) = (machine.console.clone(), machine.steps.clone());
    let console = Arc::new(move |line: &str| {
        let line = format!("undercroft: {line}");
        console.line(&line);
        steps.reach(line);
    });
    let mut agent = undercroft_agent::Machine::new(hardware(machine, boot, early.clone()), console);
    if late {
        let due = Instant::now() + LATENESS;
        let scan = move || if Instant::now() < due { early.clone() } else { disks.clone() };
        agent = agent.with_scan(scan, LATENESS * 2);
    }
    if !machine.faults.has(SimFault::KexecRefused) {
        agent = agent
            .with_kexec(|disk, _| image_name(Path::new(&disk.name)).map_err(|error| format!("{error:#}")));
    }
    if has_boot_entries(machine, boot) {
        agent = agent.with_efi_variables(uefi::variables(machine)?);
    }
    Ok(undercroft_agent::run(params, agent).await?)
}

/// A blank file that opens for writing, and to which the kernel refuses every write.
struct Spoilt {
    link: PathBuf,
    file: File,
}

impl Spoilt {
    /// The disk's name must be a link.
    fn in_place_of(disk: &Disk) -> Result<Self> {
        let file = File::from(memfd_create("disk", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?);
        file.set_len(disk.bytes)?;
        fcntl_add_seals(&file, SealFlags::WRITE)?;
        let spoilt = Self { link: disk.name.clone().into(), file };
        relink(&spoilt.link, format!("/proc/self/fd/{}", spoilt.file.as_raw_fd()))?;
        Ok(spoilt)
    }
}

impl Drop for Spoilt {
    /// The descriptor's number will be another file's.
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.link);
    }
}

fn relink(link: &Path, target: impl AsRef<Path>) -> io::Result<()> {
    absent_is_fine(fs::remove_file(link))?;
    std::os::unix::fs::symlink(target, link)
}

/// Several disks get links for names, which like a kernel's depend on the order in which they are found.
fn disk(machine: &Machine, boot: &Boot, place: u8, drive: &Drive) -> Result<Disk> {
    let mut name = drive.file.clone();
    if boot.disks.len() > 1 || boot.writes_fail {
        name = machine.file(&format!("sd{}", char::from(b'a' + place)));
        relink(&name, &drive.file)?;
    }
    let transport = match drive.bus {
        Bus::Virtio => "virtio",
        Bus::Nvme => "nvme",
        Bus::Scsi => "sas",
    };
    Ok(Disk {
        name: name.display().to_string(),
        bytes: drive.bytes,
        sector_size: boot.sector_size,
        rotational: drive.bus == Bus::Scsi,
        model: Some("Undercroft sim disk".into()),
        serial: Some(drive.serial.clone()),
        transport: Some(transport.into()),
        ..Disk::default()
    })
}

fn hardware(machine: &Machine, boot: &Boot, disks: Vec<Disk>) -> Hardware {
    let node = &machine.node;
    let neighbour = Neighbour {
        chassis: BRIDGE_MAC.to_string(),
        port: node.name.clone(),
        system_name: Some(SWITCH.into()),
        ..Neighbour::default()
    };
    let mut nics = vec![Nic { link: Some(false), ..Nic::new("eth0", node.mac) }];
    nics.retain(|unplugged| unplugged.mac != boot.mac);
    let name = format!("eth{}", nics.len());
    nics.push(Nic { link: Some(true), neighbour: Some(neighbour), ..Nic::new(name, boot.mac) });
    Hardware {
        identity: node.identity(),
        architecture: ARCHITECTURE.into(),
        cpus: CPUS,
        memory_mb: node.memory_mb,
        boot_mode: boot.firmware,
        nics,
        disks,
        vendor: Some(VENDOR.into()),
        product: Some(PRODUCT.into()),
        cpu_model: None,
    }
}
