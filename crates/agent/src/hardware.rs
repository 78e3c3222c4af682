//! Reads the hardware report from sysfs.

use std::fs;
use std::path::{Path, PathBuf};

use undercroft_model::{BootMode, Disk, Hardware, Identity, Nic};

/// Name prefixes of block devices that are never a place for an image, whatever they say of themselves.
const NOT_DISKS: [&str; 5] = ["loop", "ram", "zram", "sr", "fd"];

pub(crate) fn inspect() -> Hardware {
    let sys = Path::new("/sys");
    let memory = rustix::system::sysinfo();
    Hardware {
        identity: identity(sys),
        architecture: std::env::consts::ARCH.to_owned(),
        cpus: std::thread::available_parallelism().map_or(1, |count| count.get() as u64),
        memory_mb: memory.totalram.saturating_mul(memory.mem_unit.into()) >> 20,
        boot_mode: if sys.join("firmware/efi").exists() { BootMode::Uefi } else { BootMode::Bios },
        nics: nics(sys),
        disks: disks(sys),
    }
}

fn identity(sys: &Path) -> Identity {
    let dmi = sys.join("class/dmi/id");
    let uuid = attribute(&dmi, "product_uuid").and_then(|text| text.parse().ok());
    Identity::genuine(attribute(&dmi, "product_serial").as_deref(), uuid)
}

/// Physical interfaces with an Ethernet address; InfiniBand's longer ones do not parse.
pub(crate) fn nics(sys: &Path) -> Vec<Nic> {
    entries(&sys.join("class/net"))
        .into_iter()
        .filter(|(_, dir)| dir.join("device").exists())
        .filter_map(|(name, dir)| Some(Nic { name, mac: attribute(&dir, "address")?.parse().ok()? }))
        .collect()
}

pub(crate) fn disks(sys: &Path) -> Vec<Disk> {
    entries(&sys.join("block")).into_iter().filter_map(|(name, dir)| disk(&name, &dir)).collect()
}

fn disk(name: &str, dir: &Path) -> Option<Disk> {
    let flag = |name| attribute(dir, name).is_some_and(|value| value == "1");
    // sysfs counts in units of 512 bytes, whatever the sector size.
    let bytes = attribute(dir, "size")?.parse::<u64>().ok()?.checked_mul(512)?;
    // `hidden` marks one path to an NVMe namespace that is also listed under its own name.
    let unfit = bytes == 0 || flag("ro") || flag("removable") || flag("hidden");
    if unfit || NOT_DISKS.iter().any(|prefix| name.starts_with(prefix)) {
        return None;
    }
    let either = |name| attribute(dir, name).or_else(|| attribute(&dir.join("device"), name));
    Some(Disk {
        name: format!("/dev/{}", name.replace('!', "/")),
        bytes,
        sector_size: attribute(dir, "queue/logical_block_size")?.parse().ok()?,
        rotational: flag("queue/rotational"),
        model: either("model"),
        // SCSI and ATA give it in a VPD page, after four bytes of header.
        serial: either("serial").or_else(|| text(fs::read(dir.join("device/vpd_pg80")).ok()?.get(4..)?)),
        wwn: either("wwid").and_then(wwn),
    })
}

/// Spelled as `lsblk` does. The kernel's other identifiers are made up from the model and serial number.
fn wwn(wwid: String) -> Option<String> {
    match wwid.split_once('.')? {
        ("naa", digits) => Some(format!("0x{digits}")),
        ("eui" | "uuid", _) => Some(wwid),
        _ => None,
    }
}

/// A directory's entries, sorted by name; none if it is missing.
pub(crate) fn entries(dir: &Path) -> Vec<(String, PathBuf)> {
    let listed = fs::read_dir(dir).into_iter().flatten().flatten();
    let mut entries: Vec<_> =
        listed.map(|entry| (entry.file_name().to_string_lossy().into_owned(), entry.path())).collect();
    entries.sort();
    entries
}

/// A sysfs attribute, unless it is missing or blank.
pub(crate) fn attribute(dir: &Path, name: &str) -> Option<String> {
    text(&fs::read(dir.join(name)).ok()?)
}

fn text(bytes: &[u8]) -> Option<String> {
    let text = String::from_utf8_lossy(bytes);
    let text = text.trim_matches(|c: char| c.is_whitespace() || c == '\0');
    (!text.is_empty()).then(|| text.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_real_writable_disks_are_reported() {
        let sys = tempfile::tempdir().unwrap();
        let put = |disk: &str, name: &str, value: &str| {
            let path = sys.path().join("block").join(disk).join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, value).unwrap();
        };
        for disk in ["sda", "sdb", "sdc", "sdd", "nvme0c0n1", "loop0", "ram0", "zram0", "sr0"] {
            put(disk, "size", "2048\n");
            put(disk, "queue/logical_block_size", "4096\n");
        }
        put("sda", "device/model", "ST4000NM0035    \n");
        put("sda", "device/vpd_pg80", "\0\0\0\x0a  ZC11ABCD");
        put("sda", "device/wwid", "naa.5000c500a1b2c3d4\n");
        put("sda", "queue/rotational", "1\n");
        put("sdb", "ro", "1\n");
        put("sdc", "removable", "1\n");
        put("sdd", "size", "0\n");
        put("nvme0c0n1", "hidden", "1\n");
        let expected = Disk {
            name: "/dev/sda".into(),
            bytes: 1 << 20,
            sector_size: 4096,
            rotational: true,
            model: Some("ST4000NM0035".into()),
            serial: Some("ZC11ABCD".into()),
            wwn: Some("0x5000c500a1b2c3d4".into()),
        };
        assert_eq!(disks(sys.path()), [expected]);
    }

    #[test]
    fn factory_placeholders_are_not_reported() {
        let sys = tempfile::tempdir().unwrap();
        let dmi = sys.path().join("class/dmi/id");
        fs::create_dir_all(&dmi).unwrap();
        fs::write(dmi.join("product_serial"), "0123456789\n").unwrap();
        fs::write(dmi.join("product_uuid"), "03000200-0400-0500-0006-000700080009\n").unwrap();
        assert_eq!(identity(sys.path()), Identity::default());
    }
}
