//! QEMU's command line for one boot.

use std::path::Path;

use undercroft_model::{BootDevice, BootMode};

use crate::machine::{Boot, Machine};
use crate::rack::{CPUS, Node, PRODUCT, VENDOR};
use crate::spec::{Bus, NicModel};

type Options = Vec<(&'static str, String)>;

/// OVMF's code and its first variables. Those for Secure Boot hold Microsoft's keys, as a server's do.
pub(super) fn ovmf(secure_boot: bool) -> (&'static str, &'static str) {
    if secure_boot {
        ("/usr/share/OVMF/OVMF_CODE_4M.ms.fd", "/usr/share/OVMF/OVMF_VARS_4M.ms.fd")
    } else {
        ("/usr/share/OVMF/OVMF_CODE_4M.fd", "/usr/share/OVMF/OVMF_VARS_4M.fd")
    }
}

/// The guest's serial port connects to `serial_port` on the loopback.
pub(super) fn arguments(machine: &Machine, boot: &Boot, kvm: bool, serial_port: u16) -> Vec<String> {
    let Node { name, serial, uuid, memory_mb, .. } = &machine.node;
    // Without RDRAND the guest's kernel waits for entropy before TLS can start.
    let (accel, cpu) = if kvm { ("kvm", "host") } else { ("tcg", "qemu64,+rdrand") };
    let log = quote(machine.console.file());
    let console = format!("host=127.0.0.1,port={serial_port},logappend=on,logfile={log}");
    let mut options = vec![
        ("-name", name.clone()),
        // With no graphics, SeaBIOS and iPXE write to the serial port.
        ("-machine", "q35,graphics=off,sata=off".into()),
        ("-accel", accel.into()),
        ("-cpu", cpu.into()),
        ("-smp", CPUS.to_string()),
        ("-m", memory_mb.to_string()),
        ("-uuid", uuid.to_string()),
        ("-smbios", format!("type=1,manufacturer={VENDOR},product={PRODUCT},serial={serial}")),
        ("-display", "none".into()),
        ("-qmp", "stdio".into()),
        ("-chardev", format!("socket,id=console,{console}")),
        ("-serial", "chardev:console".into()),
    ];
    options.extend(nic(&machine.node, boot));
    options.extend(drives(machine, boot));
    if boot.firmware == BootMode::Uefi {
        options.extend(uefi(machine, boot));
    }
    let flags = ["-nodefaults", "-no-user-config", "-no-reboot"].map(String::from);
    flags.into_iter().chain(options.into_iter().flat_map(|(name, value)| [name.into(), value])).collect()
}

/// The option that gives the `nth` device of a kind its place in the boot order, if it has one.
fn boot_index(boot: &Boot, kinds: &[BootDevice], nth: usize) -> String {
    let position = boot.order.iter().position(|device| kinds.contains(device));
    position.map(|position| format!(",bootindex={}", position * 100 + nth + 1)).unwrap_or_default()
}

fn nic(node: &Node, boot: &Boot) -> Options {
    let index = boot_index(boot, &[BootDevice::Pxe, BootDevice::Http], 0);
    // QEMU's network ROM is iPXE already. Without it, OVMF uses its own PXE stack, and so TFTP; but its only
    // driver is virtio's.
    let (model, needs_rom) = match node.spec.nic {
        NicModel::Virtio => ("virtio-net-pci", boot.firmware == BootMode::Bios),
        NicModel::E1000e => ("e1000e", true),
    };
    let rom = if needs_rom && !index.is_empty() { "" } else { ",romfile=" };
    let link = if boot.order.first() == Some(&BootDevice::Disk) { boot.guest_link } else { boot.link };
    let cable = match link {
        true => format!("tap,id=nic,ifname={},script=no,downscript=no", node.name),
        // A hub with no other port.
        false => "hubport,id=nic,hubid=0".into(),
    };
    let mut options =
        vec![("-netdev", cable), ("-device", format!("{model},netdev=nic,mac={}{index}{rom}", boot.mac))];
    if boot.mac != node.mac {
        options.push(("-device", format!("{model},mac={},romfile=", node.mac)));
    }
    options
}

/// The part of a `-drive` that names its file.
fn backing(file: &Path, writes_fail: bool) -> String {
    if !writes_fail {
        return format!("file={}", quote(file));
    }
    let rule = |(index, kind)| {
        format!("file.inject-error.{index}.event=none,file.inject-error.{index}.iotype={kind},")
    };
    let rules: String = ["write", "write-zeroes", "discard"].into_iter().enumerate().map(rule).collect();
    format!("file.driver=blkdebug,{rules}file.image.filename={}", quote(file))
}

fn drives(machine: &Machine, boot: &Boot) -> Options {
    let (mut options, has_cd) = (Options::new(), boot.order.contains(&BootDevice::Cdrom));
    if has_cd || boot.disks.iter().any(|disk| disk.bus == Bus::Scsi) {
        options.push(("-device", "virtio-scsi-pci".into()));
    }
    let sectors = format!("logical_block_size={0},physical_block_size={0}", boot.sector_size);
    for disk in &boot.disks {
        let (id, serial) = (format!("disk{}", disk.slot), &disk.serial);
        let model = match disk.bus {
            Bus::Virtio => "virtio-blk-pci",
            Bus::Nvme => "nvme",
            Bus::Scsi => "scsi-hd",
        };
        let index = boot_index(boot, &[BootDevice::Disk], disk.slot);
        let file = backing(&disk.file, boot.writes_fail);
        options.push(("-drive", format!("if=none,id={id},format=raw,discard=unmap,{file}")));
        options.push(("-device", format!("{model},drive={id},serial={serial},{sectors}{index}")));
    }
    if has_cd {
        options.push(("-drive", format!("if=none,id=cd,format=raw,readonly=on,file={}", quote(&machine.cd))));
        options.push(("-device", format!("scsi-cd,drive=cd{}", boot_index(boot, &[BootDevice::Cdrom], 0))));
    }
    options
}

fn uefi(machine: &Machine, boot: &Boot) -> Options {
    let secure_boot = machine.node.spec.secure_boot;
    let mut options = vec![
        ("-drive", format!("if=pflash,format=raw,readonly=on,file={}", ovmf(secure_boot).0)),
        ("-drive", format!("if=pflash,format=raw,file={}", quote(&machine.nvram))),
    ];
    if secure_boot {
        options.push(("-machine", "smm=on".into()));
        options.push(("-global", "driver=cfi.pflash01,property=secure,value=on".into()));
    }
    // OVMF tries PXE and then HTTP, over each version of IP, and waits a minute for each.
    let ipv4 = match (boot.order.contains(&BootDevice::Pxe), boot.order.contains(&BootDevice::Http)) {
        (true, _) => None,
        (false, true) => Some("IPv4PXESupport"),
        (false, false) => Some("IPv4Support"),
    };
    let off = |feature| ("-fw_cfg", format!("name=opt/org.tianocore/{feature},string=n"));
    options.extend(["IPv6PXESupport", "IPv6Support"].into_iter().chain(ipv4).map(off));
    options
}

/// A path as the value in one of QEMU's option lists.
fn quote(path: &Path) -> String {
    path.display().to_string().replace(',', ",,")
}
