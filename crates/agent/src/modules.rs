//! Which kernel modules are carried, and which of them a device needs. No IO.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

/// Where an initramfs keeps its modules, and under each one's name a list of the files to load.
pub(crate) const DIRECTORY: &str = "/modules";
/// Sorted lines of a pattern and a module, which can be searched without being parsed.
pub(crate) const ALIASES: &str = "/modules/modules.alias";
/// The modalias that every machine is taken to have.
pub(crate) const ALWAYS: &str = "always";

/// Those whose devices lead to a network, a disk or a keyboard. Their modaliases start with their names.
pub(crate) const BUSES: [&str; 7] = ["pci", "virtio", "vmbus", "xen", "usb", "hid", "scsi"];

/// The deploy ramdisk's drivers: single modules, and all in a directory that name a device on those buses.
#[rustfmt::skip]
pub(crate) const DRIVERS: &[&str] = &[
    "drivers/net/ethernet/", "virtio_net", "vmxnet3", "hv_netvsc", "xen_netfront",
    "drivers/scsi/", "drivers/message/fusion/", "drivers/ata/", "nvme", "virtio_blk", "xen_blkfront", "mtip32xx",
    "xhci_pci", "ehci_pci", "ohci_pci", "uhci_hcd", "usb_storage", "uas", "usbhid", "hid_generic",
    "virtio_pci", "vmd", "hv_vmbus", "scsi_dh_alua", "efivarfs",
];
/// In those directories, but for tapes, changers, enclosures and CDs, or for protocols that need a daemon.
#[rustfmt::skip]
const UNWANTED: &[&str] = &["st", "ch", "ses", "sr_mod", "mptlan", "qedf", "qedi"];

/// The deploy ramdisk carries these too, and loads them only to find an image's kernel.
pub(crate) const FILE_SYSTEMS: &[&str] =
    &["vfat", "nls_cp437", "nls_ascii", "nls_utf8", "nls_iso8859_1", "ext4", "xfs"];
/// What other small systems may ask for.
pub(crate) const EXTRAS: &[&str] = &["fat", "button", "evdev", "virtio_rng"];

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Module {
    pub name: String,
    /// Whether the deploy ramdisk carries it.
    pub is_driver: bool,
    /// The files to load, dependencies first. Empty if the module is built into the kernel.
    pub files: Vec<String>,
    /// Patterns for the modaliases of its devices.
    pub devices: Vec<String>,
}

impl Module {
    /// A module that this one asks modprobe for, which the ramdisk lacks.
    pub(crate) fn companion(&self) -> Option<&'static str> {
        (self.name == "mlx4_core").then_some("mlx4_en")
    }
}

/// As the kernel spells it, given a name or a file.
pub(crate) fn name_of(module: &str) -> String {
    let file = module.rsplit('/').next().unwrap_or(module);
    file.split(".ko").next().unwrap_or(file).replace('-', "_")
}

/// The modules to keep, still without their files, from `modules.dep` and `modules.alias`.
pub(crate) fn select(dependencies: &str, aliases: &str, requested: &[String]) -> Vec<Module> {
    let mut patterns = HashMap::<&str, Vec<String>>::new();
    for (pattern, name) in aliases.lines().filter_map(|line| line.strip_prefix("alias ")?.rsplit_once(' ')) {
        let on_bus = pattern.split_once(':').is_some_and(|(bus, _)| BUSES.contains(&bus));
        // Other wildcards only single out odd USB sticks, which their class matches too.
        if on_bus && !pattern.contains(['?', '[', ' ']) {
            patterns.entry(name).or_default().push(pattern.to_owned());
        }
    }
    let mut modules = Vec::new();
    for (path, _) in dependencies.lines().filter_map(|line| line.split_once(':')) {
        let name = name_of(path);
        let mut devices = patterns.remove(name.as_str()).unwrap_or_default();
        let in_directory = DRIVERS.iter().any(|dir| dir.ends_with('/') && path.contains(dir));
        let is_driver = requested.contains(&name)
            || DRIVERS.contains(&name.as_str())
            || in_directory && !devices.is_empty() && !UNWANTED.contains(&name.as_str());
        if devices.is_empty() || requested.contains(&name) {
            devices = vec![ALWAYS.to_owned()];
        }
        if is_driver || [FILE_SYSTEMS, EXTRAS].iter().any(|names| names.contains(&name.as_str())) {
            modules.push(Module { name, is_driver, files: Vec::new(), devices });
        }
    }
    modules
}

/// The content of [`ALIASES`].
pub(crate) fn alias_table(modules: &[&Module]) -> String {
    let lines = modules
        .iter()
        .flat_map(|module| module.devices.iter().map(|pattern| format!("{pattern} {}\n", module.name)));
    let mut lines: Vec<_> = lines.collect();
    lines.sort();
    lines.concat()
}

/// The modules for a device, from the lines of [`ALIASES`]. A specific driver comes before a generic one.
pub(crate) fn drivers_for<'a>(mut lines: &[&'a str], modalias: &str) -> Vec<&'a str> {
    // Trying thousands of patterns on each device takes seconds under emulation. So the lines are narrowed
    // byte by byte, and a pattern is tried only where its first wildcard, or its end, is reached.
    let mut candidates = Vec::new();
    for (at, byte) in modalias.bytes().chain(*b" ").enumerate() {
        let having = |byte| {
            let start = lines.partition_point(|line| line.as_bytes().get(at) < Some(&byte));
            start..lines.partition_point(|line| line.as_bytes().get(at) <= Some(&byte))
        };
        candidates.extend(&lines[having(b'*')]);
        lines = &lines[having(byte)];
        if lines.is_empty() {
            break;
        }
    }
    candidates.extend(lines);
    let pairs = candidates.into_iter().rev().filter_map(|line: &'a str| line.split_once(' '));
    pairs.filter(|(pattern, _)| matches(pattern, modalias)).map(|(_, module)| module).collect()
}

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

    const DEPENDENCIES: &str = "kernel/drivers/net/ethernet/intel/e1000/e1000.ko:\n\
                                kernel/drivers/net/ethernet/intel/e1000e/e1000e.ko.xz:\n\
                                kernel/drivers/ata/ata_generic.ko: kernel/drivers/ata/libata.ko\n\
                                kernel/drivers/ata/ata_piix.ko: kernel/drivers/ata/libata.ko\n\
                                kernel/drivers/scsi/sd_mod.ko:\n\
                                kernel/drivers/scsi/scsi_debug.ko:\n\
                                kernel/drivers/md/md-mod.ko:\n\
                                kernel/drivers/md/dm-mod.ko:\n\
                                kernel/fs/efivarfs/efivarfs.ko:\n\
                                kernel/net/8021q/8021q.ko:\n";
    const PATTERNS: &str = "alias pci:v*d*sv*sd*bc01sc01i* ata_generic\n\
                            alias pci:v00008086d00007010sv*sd*bc*sc*i* ata_piix\n\
                            alias pci:v00008086d0000100Esv*sd*bc*sc*i* e1000\n\
                            alias pci:v00008086d000010D3sv*sd*bc*sc*i* e1000e\n\
                            alias block-major-9-* md_mod\n\
                            alias scsi:t-0x00* sd_mod\n";

    fn loaded(modalias: &str) -> String {
        let modules = select(DEPENDENCIES, PATTERNS, &["8021q".into()]);
        let table = alias_table(&Vec::from_iter(&modules));
        drivers_for(&Vec::from_iter(table.lines()), modalias).join(" ")
    }

    #[test]
    fn a_driver_is_loaded_only_for_its_device_and_a_generic_one_last() {
        assert_eq!(loaded("pci:v00008086d000010D3sv00008086sd00000000bc02sc00i00"), "e1000e");
        assert_eq!(loaded("pci:v00008086d00007010sv00001AF4sd00001100bc01sc01i80"), "ata_piix ata_generic");
        assert_eq!(loaded("scsi:t-0x00"), "sd_mod");
        assert_eq!(loaded("scsi:t-0x05"), "");
    }

    #[test]
    fn nothing_is_loaded_that_could_assemble_an_old_array_or_invent_a_disk() {
        assert_eq!(loaded(ALWAYS), "efivarfs 8021q");
    }
}
