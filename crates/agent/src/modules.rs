//! Which kernel modules are carried, and which of them a machine needs.

use serde::{Deserialize, Serialize};

/// Where an initramfs keeps its modules, and the list of them.
pub(crate) const DIRECTORY: &str = "/modules";
pub(crate) const INDEX: &str = "/modules/index.json";

/// The deploy ramdisk's drivers. A specific driver comes before a generic one for the same device.
#[rustfmt::skip]
pub(crate) const DRIVERS: &[&str] = &[
    "virtio_pci", "virtio_net", "virtio_blk", "virtio_scsi",
    "e1000", "e1000e", "igb", "vmxnet3",
    "ahci", "ata_piix", "ata_generic", "nvme",
    "megaraid_sas", "mpt3sas", "mptsas", "mptspi", "vmw_pvscsi", "sd_mod",
];

/// What other small systems may ask for: file systems, and the power button.
#[rustfmt::skip]
pub(crate) const EXTRAS: &[&str] = &[
    "fat", "vfat", "nls_cp437", "nls_ascii", "nls_utf8", "nls_iso8859_1", "ext4", "efivarfs",
    "button", "evdev", "virtio_rng",
];

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Module {
    pub name: String,
    /// The files to load, dependencies first. Empty if the module is built into the kernel.
    pub files: Vec<String>,
    /// Patterns for the modaliases of its PCI and virtio devices. A module with none is always loaded.
    pub devices: Vec<String>,
}

impl Module {
    pub(crate) fn is_needed(&self, modaliases: &[String]) -> bool {
        self.devices.is_empty()
            || self.devices.iter().any(|pattern| modaliases.iter().any(|alias| matches(pattern, alias)))
    }
}

/// The patterns that `modules.alias` gives for a module, on the buses whose devices are listed at once.
/// SCSI disks appear some time after their controller, so their driver cannot wait for a match.
pub(crate) fn device_patterns(modules_alias: &str, module: &str) -> Vec<String> {
    modules_alias
        .lines()
        .filter_map(|line| line.strip_suffix(module)?.strip_suffix(' ')?.strip_prefix("alias "))
        .filter(|pattern| pattern.starts_with("pci:") || pattern.starts_with("virtio:"))
        .map(str::to_owned)
        .collect()
}

/// These buses' patterns use no wildcard but `*`.
fn matches(pattern: &str, text: &str) -> bool {
    let Some((first, pattern)) = pattern.split_once('*') else { return pattern == text };
    let (middle, last) = pattern.rsplit_once('*').unwrap_or(("", pattern));
    text.strip_prefix(first)
        .and_then(|text| text.strip_suffix(last))
        .and_then(|text| middle.split('*').try_fold(text, |rest, part| Some(rest.split_once(part)?.1)))
        .is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    const ALIASES: &str = "alias pci:v*d*sv*sd*bc01sc08i02* nvme\n\
                           alias pci:v00008086d0000100Esv*sd*bc*sc*i* e1000\n\
                           alias pci:v00008086d000010D3sv*sd*bc*sc*i* e1000e\n\
                           alias scsi:t-0x00* sd_mod\n";

    #[test]
    fn a_driver_is_needed_only_with_its_device() {
        let present = [
            "pci:v00008086d000010D3sv00008086sd00000000bc02sc00i00".to_owned(),
            "pci:v00001B36d00000010sv00001AF4sd00001100bc01sc08i02".to_owned(),
        ];
        for (name, needed) in [("nvme", true), ("e1000e", true), ("e1000", false), ("sd_mod", true)] {
            let module = Module { name: name.into(), files: vec![], devices: device_patterns(ALIASES, name) };
            assert_eq!(module.is_needed(&present), needed, "{name}");
        }
    }
}
