//! How a sim machine gets a kernel: by PXE, by HTTP or from a CD.

use anyhow::{Context, Result, ensure};
use undercroft_model::boot_files::{BIOS_FULL_LOADER, BIOS_LOADER, GRUB_NET, INITRAMFS, KERNEL, UEFI_LOADER};
use undercroft_model::{BootDevice, BootMode};

use super::dhcp::{Client, Lease, Network, Stage};
use super::ipxe;
use super::tftp::{self, Asking, Habits};
use super::wire::Sniffer;
use crate::faults::SimFault;
use crate::guest::http_client;
use crate::images::stand_in;
use crate::machine::{Boot, Machine};

/// A kernel that has started.
pub(super) struct Booted {
    pub cmdline: String,
    /// Whether the kernel and the initrd are the deploy ramdisk's, undamaged.
    pub is_ramdisk: bool,
}

/// `None` if the script leaves for the next device.
pub(super) async fn netboot(
    network: &Network,
    machine: &Machine,
    boot: &Boot,
    device: BootDevice,
) -> Result<Option<Booted>> {
    let &Boot { firmware, mac, link, .. } = boot;
    ensure!(link, "{mac} has no link");
    let stage = match device {
        BootDevice::Http => Stage::Http,
        _ if machine.faults.has(SimFault::PxeLeanIpxe) => Stage::LeanIpxe,
        _ => Stage::Pxe,
    };
    let client = |stage| Client { mac, uuid: machine.node.uuid, faults: &machine.faults, firmware, stage };
    let sniffer = machine.faults.has(SimFault::PxeNoDontFragment).then(Sniffer::start).transpose()?;
    machine.steps.stop_before("DHCP").await;
    let lease = network.lease(&client(stage)).await?;
    let expected = match (firmware, stage) {
        (BootMode::Bios, Stage::LeanIpxe) => BIOS_FULL_LOADER,
        (BootMode::Bios, _) => BIOS_LOADER,
        (BootMode::Uefi, _) => UEFI_LOADER,
    };
    machine.steps.stop_before("the loader").await;
    let loader = fetch_loader(machine, &lease, stage).await?;
    ensure!(loader == stand_in(expected), "{} is not a loader for {firmware}", lease.file);
    let marked = sniffer.is_some_and(|sniffer| sniffer.saw_dont_fragment(mac, lease.address));
    ensure!(!marked, "a packet was marked don't-fragment");
    if machine.shows(SimFault::LoaderHangs) {
        return std::future::pending().await;
    }

    machine.steps.stop_before("iPXE's DHCP").await;
    let lease = network.lease(&client(Stage::Ipxe)).await?;
    machine.console.line(format_args!("ipxe: leased {}; script {}", lease.address, lease.file));
    machine.steps.stop_before("the boot script").await;
    let loses_one = machine.faults.has(SimFault::SlowSwitchPort);
    Ok(ipxe::chain(&lease, firmware, &machine.console, loses_one).await?.map(|linux| Booted {
        is_ramdisk: linux.kernel == stand_in(KERNEL) && linux.initramfs == stand_in(INITRAMFS),
        cmdline: linux.cmdline,
    }))
}

async fn fetch_loader(machine: &Machine, lease: &Lease, stage: Stage) -> Result<Vec<u8>> {
    let (Machine { console, faults, .. }, Lease { address, server, file }) = (machine, lease);
    if stage == Stage::Http {
        console.line(format_args!("firmware: leased {address}; HTTP {file}"));
        let response = http_client(*address)?.get(file).send().await?;
        return Ok(response.error_for_status()?.bytes().await?.into());
    }
    let spelt = format!("\\{}", file.to_uppercase());
    let file = if faults.has(SimFault::TftpBackslashes) { &spelt } else { file };
    console.line(format_args!("firmware: leased {address}; TFTP {file} from {server}"));
    let server = (*server, tftp::PORT).into();
    let size = if faults.has(SimFault::TftpSizeProbe) {
        Some(tftp::probe_size(*address, server, file).await?)
    } else {
        None
    };
    let asking = match (faults.has(SimFault::TftpNoOptions), faults.has(SimFault::TftpNoFragments)) {
        (true, _) => Asking::Nothing,
        (false, true) => Asking::LargeBlocks,
        (false, false) => Asking::BlockSize,
    };
    let habits = Habits { asking, doubles: faults.has(SimFault::TftpDuplicates) };
    let loader = tftp::fetch(*address, server, file, habits).await?;
    if faults.has(SimFault::TftpRollover) {
        let habits = Habits { asking: Asking::TinyBlocks, doubles: false };
        let grub = tftp::fetch(*address, server, GRUB_NET, habits).await?;
        ensure!(grub == stand_in(GRUB_NET), "{GRUB_NET} arrived damaged");
        console.line(format_args!("firmware: fetched {GRUB_NET} in {} blocks", grub.len() / 8 + 1));
    }
    ensure!(size.is_none_or(|size| size == loader.len()), "{file} has another size than TFTP announced");
    Ok(loader)
}

/// Every file of an ISO lies in one piece, so it can be found without reading the directories.
pub(super) async fn cd(machine: &Machine) -> Result<Booted> {
    let iso = tokio::fs::read(&machine.cd).await?;
    ensure!(iso.get(0x8001..0x8006) == Some(b"CD001"), "it is not an ISO image");
    let text = String::from_utf8_lossy(&iso);
    let cmdline =
        text.lines().find_map(|line| line.strip_prefix("APPEND ")).context("it starts no kernel")?;
    let holds = |name| text.contains(&*String::from_utf8_lossy(&stand_in(name)));
    Ok(Booted { cmdline: cmdline.to_owned(), is_ramdisk: holds(KERNEL) && holds(INITRAMFS) })
}
