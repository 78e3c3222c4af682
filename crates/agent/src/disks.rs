//! Lists the machine's disks from sysfs, without opening any.

use std::fs;
use std::path::{Path, PathBuf};

use undercroft_model::Disk;

use crate::sysfs::{attribute, entries, text};

/// Name prefixes of block devices that are never a place for an image, whatever they say of themselves.
const NOT_DISKS: [&str; 8] = ["loop", "ram", "zram", "sr", "fd", "md", "dm-", "nbd"];

/// How the directories between a controller and its disk begin, for each transport.
const TRANSPORTS: [(&str, &str); 6] = [
    ("rport-", "fc"),
    ("session", "iscsi"),
    ("usb", "usb"),
    ("end_device-", "sas"),
    ("ata", "sata"),
    ("virtio", "virtio"),
];

/// The disks that the sysfs at `sys` describes, named by their paths in `dev`. A volume with several paths is
/// listed once, by a path that takes IO if there is one.
pub fn scan(sys: &Path, dev: &Path) -> Vec<Disk> {
    let mut found = entries(&sys.join("block"));
    found.sort_by_cached_key(|(_, dir)| {
        attribute(dir, "device/access_state").is_some_and(|state| !state.starts_with("active"))
    });
    let mut disks = Vec::new();
    for disk in found.iter().filter_map(|(name, dir)| disk(name, dir, dev)) {
        // Elsewhere an equal WWN only shows cheap firmware.
        let has_paths = disk.wwn.is_some() && (disk.is_fabric() || disk.transport.as_deref() == Some("sas"));
        if !(has_paths && disks.iter().any(|other| disk.resembles(other))) {
            disks.push(disk);
        }
    }
    disks
}

fn disk(name: &str, dir: &Path, dev: &Path) -> Option<Disk> {
    let flag = |name| attribute(dir, name).is_some_and(|value| value == "1");
    // sysfs counts in units of 512 bytes, whatever the sector size.
    let bytes = attribute(dir, "size")?.parse::<u64>().ok()?.checked_mul(512)?;
    // `hidden` marks one path to an NVMe namespace that is also listed under its own name.
    let unfit = bytes == 0 || flag("ro") || flag("removable") || flag("hidden");
    if unfit || NOT_DISKS.iter().any(|prefix| name.starts_with(prefix)) {
        return None;
    }
    let either = |name| attribute(dir, name).or_else(|| attribute(&dir.join("device"), name));
    let Place { transport, hctl, path } = nvme_place(dir).or_else(|| place(dir)).unwrap_or_default();
    Some(Disk {
        name: format!("{}/{}", dev.display(), name.replace('!', "/")),
        bytes,
        sector_size: attribute(dir, "queue/logical_block_size")?.parse().ok()?,
        rotational: flag("queue/rotational"),
        model: either("model"),
        // SCSI and ATA give it in a VPD page, after four bytes of header.
        serial: either("serial").or_else(|| text(fs::read(dir.join("device/vpd_pg80")).ok()?.get(4..)?)),
        wwn: either("wwid").and_then(wwn),
        vendor: either("vendor"),
        hctl,
        by_path: path.map(|path| format!("/dev/disk/by-path/pci-{path}")),
        transport: transport.map(str::to_owned),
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

#[derive(Default)]
struct Place {
    transport: Option<&'static str>,
    hctl: Option<String>,
    path: Option<String>,
}

fn nvme_place(dir: &Path) -> Option<Place> {
    let (namespace, device) = (attribute(dir, "nsid")?, dir.join("device"));
    // Where there can be several controllers, the device is their subsystem.
    let mut controllers =
        [device.clone()].into_iter().chain(entries(&device).into_iter().map(|(_, dir)| dir));
    let controller = controllers.find(|dir| dir.join("transport").exists())?;
    let local = attribute(&controller, "transport")? == "pcie";
    let path =
        attribute(&controller, "address").filter(|_| local).map(|pci| format!("{pci}-nvme-{namespace}"));
    Some(Place { transport: Some(if local { "nvme" } else { "nvme-of" }), hctl: None, path })
}

fn place(dir: &Path) -> Option<Place> {
    let device = fs::canonicalize(dir.join("device")).ok()?;
    let name = |dir: &Path| dir.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let above =
        |prefix: &str| device.ancestors().find(|dir| name(dir).starts_with(prefix)).map(PathBuf::from);
    let transport =
        TRANSPORTS.iter().find(|(prefix, _)| above(prefix).is_some()).map(|(_, transport)| *transport);
    let hctl = Some(name(&device)).filter(|name| name.split(':').count() == 4);
    let path = || {
        let pci =
            device.ancestors().map(name).find(|name| name.split(':').count() == 3 && name.contains('.'))?;
        match (transport, &hctl) {
            (Some("virtio"), None) => Some(pci),
            (Some("sata"), _) => {
                let port = above("ata")?;
                Some(format!("{pci}-ata-{}", attribute(&port.join("ata_port").join(name(&port)), "port_no")?))
            }
            // udev counts hosts from the controller's first.
            (Some("virtio") | None, Some(hctl)) => {
                let (host, rest) = hctl.split_once(':')?;
                let hosts = entries(above("host")?.parent()?);
                let first =
                    hosts.iter().filter_map(|(name, _)| name.strip_prefix("host")?.parse().ok()).min()?;
                Some(format!("{pci}-scsi-{}:{rest}", host.parse::<u32>().ok()?.checked_sub(first)?))
            }
            _ => None,
        }
    };
    Some(Place { transport, path: path(), hctl })
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Sys(tempfile::TempDir);

    impl Sys {
        fn new() -> Self {
            Self(tempfile::tempdir().unwrap())
        }

        /// A disk whose device lies at `place` below a PCI function.
        fn add(&self, name: &str, place: &str, attributes: &[(&str, &str)]) {
            let dir = self.0.path().join("block").join(name);
            let device = self.0.path().join("devices/pci0000:00/0000:03:00.0").join(place);
            fs::create_dir_all(&device).unwrap();
            fs::create_dir_all(dir.join("queue")).unwrap();
            std::os::unix::fs::symlink(device, dir.join("device")).unwrap();
            for (name, value) in
                [("size", "2048\n"), ("queue/logical_block_size", "4096\n")].iter().chain(attributes)
            {
                fs::write(dir.join(name), value).unwrap();
            }
        }

        fn scan(&self) -> Vec<Disk> {
            scan(self.0.path(), Path::new("/dev"))
        }

        fn names(&self) -> Vec<String> {
            self.scan().into_iter().map(|disk| disk.name).collect()
        }
    }

    #[test]
    fn a_raid_volume_has_every_attribute_that_a_hint_can_ask_for() {
        let sys = Sys::new();
        let attributes = [
            ("device/model", "PERC H730P    \n"),
            ("device/vendor", "DELL  \n"),
            ("device/vpd_pg80", "\0\0\0\x0a  ZC11ABCD"),
            ("device/wwid", "naa.5000c500a1b2c3d4\n"),
            ("queue/rotational", "1\n"),
        ];
        sys.add("sda", "host6/target6:2:1/6:2:1:0", &attributes);
        let expected = Disk {
            name: "/dev/sda".into(),
            bytes: 1 << 20,
            sector_size: 4096,
            rotational: true,
            model: Some("PERC H730P".into()),
            serial: Some("ZC11ABCD".into()),
            wwn: Some("0x5000c500a1b2c3d4".into()),
            vendor: Some("DELL".into()),
            hctl: Some("6:2:1:0".into()),
            by_path: Some("/dev/disk/by-path/pci-0000:03:00.0-scsi-0:2:1:0".into()),
            transport: None,
        };
        assert_eq!(sys.scan(), [expected]);
    }

    #[test]
    fn only_real_writable_disks_are_reported() {
        let sys = Sys::new();
        for name in ["sda", "loop0", "ram0", "zram0", "sr0", "md127", "dm-0"] {
            sys.add(name, name, &[]);
        }
        for (name, attribute) in [("sdb", "ro"), ("sdc", "removable"), ("nvme0c0n1", "hidden")] {
            sys.add(name, name, &[(attribute, "1\n")]);
        }
        sys.add("sdd", "sdd", &[("size", "0\n")]);
        assert_eq!(sys.names(), ["/dev/sda"]);
    }

    #[test]
    fn a_volume_with_several_paths_is_listed_by_an_active_one() {
        let (sys, wwid) = (Sys::new(), ("device/wwid", "naa.600a0980"));
        sys.add("sda", "host1/rport-1:0-0/target1:0:0/1:0:0:1", &[wwid, ("device/access_state", "standby")]);
        sys.add(
            "sdb",
            "host2/rport-2:0-0/target2:0:0/2:0:0:1",
            &[wwid, ("device/access_state", "active/optimized")],
        );
        assert_eq!(sys.names(), ["/dev/sdb"]);
        assert!(sys.scan()[0].is_fabric());

        sys.add("sdc", "ata1/host3/target3:0:0/3:0:0:0", &[("device/wwid", "naa.5000000")]);
        sys.add("sdd", "ata2/host4/target4:0:0/4:0:0:0", &[("device/wwid", "naa.5000000")]);
        assert_eq!(sys.names(), ["/dev/sdb", "/dev/sdc", "/dev/sdd"]);
    }
}
