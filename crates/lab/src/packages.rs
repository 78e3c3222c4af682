//! The distribution's packages that a lab needs, so that one message can name all that are missing.

use std::path::Path;

use anyhow::{Result, ensure};

use crate::options::{Dhcp, Machines, Options};
use crate::programs;
use crate::spec::Spec;

/// A package, and a program or an absolute path that it installs.
type Need = (&'static str, &'static str);

const NETWORK: [Need; 1] = [("iproute2", "ip")];
const SITE: [Need; 1] = [("dnsmasq-base", "dnsmasq")];
const QEMU: [Need; 3] = [
    ("qemu-system-x86", "qemu-system-x86_64"),
    ("ovmf", "/usr/share/OVMF/OVMF_CODE_4M.fd"),
    ("ipxe-qemu", "/usr/lib/ipxe/qemu/efi-virtio.rom"),
];
/// For the ramdisk and the demo images.
pub(crate) const BOOT_FILES: [Need; 7] = [
    ("ipxe", "/usr/lib/ipxe/undionly.kpxe"),
    ("kmod", "depmod"),
    ("xz-utils", "xz"),
    ("mtools", "mcopy"),
    ("syslinux", "syslinux"),
    ("syslinux-common", "/usr/lib/syslinux/mbr/gptmbr.bin"),
    ("systemd-boot-efi", "/usr/lib/systemd/boot/efi/systemd-bootx64.efi"),
];

pub(crate) fn needed(options: &Options) -> Vec<Need> {
    let is_qemu = options.machines == Machines::Qemu;
    let has_rack = (0..options.nodes).any(|index| Spec::of(index, options).is_ok_and(|spec| spec.relayed));
    let groups: [(&[Need], bool); 4] = [
        (&NETWORK, true),
        (&SITE, has_rack || options.dhcp == Dhcp::Proxy),
        (&QEMU, is_qemu),
        (&BOOT_FILES, is_qemu && !options.no_server),
    ];
    groups.into_iter().filter(|(_, wanted)| *wanted).flat_map(|(needs, _)| needs).copied().collect()
}

pub(crate) fn check(needs: &[Need]) -> Result<()> {
    let is_there = |file: &str| {
        if file.starts_with('/') { Path::new(file).is_file() } else { programs::find(file).is_ok() }
    };
    let missing =
        Vec::from_iter(needs.iter().filter(|(_, file)| !is_there(file)).map(|(package, _)| *package));
    ensure!(
        missing.is_empty(),
        "the lab needs packages that are not installed; on Debian or Ubuntu, run `sudo apt-get install {}`",
        missing.join(" ")
    );
    Ok(())
}
