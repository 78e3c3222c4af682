//! Reads the hardware report from sysfs.

use std::fs;
use std::path::Path;

use undercroft_model::{BootMode, Hardware, Identity, MacAddr, Nic};

use crate::disks;
use crate::sysfs::{attribute, entries};

/// `ARPHRD_ETHER`.
const ETHERNET: &str = "1";

pub(crate) fn inspect() -> Hardware {
    let sys = Path::new("/sys");
    let (memory, dmi) = (rustix::system::sysinfo(), sys.join("class/dmi/id"));
    Hardware {
        identity: identity(sys),
        architecture: std::env::consts::ARCH.to_owned(),
        cpus: std::thread::available_parallelism().map_or(1, |count| count.get() as u64),
        memory_mb: memory.totalram.saturating_mul(memory.mem_unit.into()) >> 20,
        boot_mode: if sys.join("firmware/efi").exists() { BootMode::Uefi } else { BootMode::Bios },
        nics: nics(sys),
        disks: disks::scan(sys, Path::new("/dev")),
        vendor: attribute(&dmi, "sys_vendor"),
        product: attribute(&dmi, "product_name"),
        cpu_model: cpu_model(),
    }
}

fn cpu_model() -> Option<String> {
    let info = fs::read_to_string("/proc/cpuinfo").ok()?;
    info.lines().find_map(|line| Some(line.strip_prefix("model name")?.split_once(':')?.1.trim().to_owned()))
}

fn identity(sys: &Path) -> Identity {
    let dmi = sys.join("class/dmi/id");
    let uuid = attribute(&dmi, "product_uuid").and_then(|text| text.parse().ok());
    Identity::genuine(attribute(&dmi, "product_serial").as_deref(), uuid)
}

/// Physical interfaces with an Ethernet address, which leaves out InfiniBand.
pub(crate) fn nics(sys: &Path) -> Vec<Nic> {
    entries(&sys.join("class/net")).into_iter().filter_map(|(name, dir)| nic(name, &dir)).collect()
}

fn nic(name: String, dir: &Path) -> Option<Nic> {
    let mac: MacAddr = attribute(dir, "address")?.parse().ok()?;
    let driver = fs::read_link(dir.join("device/driver")).ok();
    (dir.join("device").exists() && attribute(dir, "type")? == ETHERNET && mac.0 != [0; 6]).then(|| Nic {
        driver: driver.and_then(|path| Some(path.file_name()?.to_str()?.to_owned())),
        link: attribute(dir, "carrier").map(|carrier| carrier == "1"),
        ..Nic::new(name, mac)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_ethernet_interfaces_are_reported() {
        let sys = tempfile::tempdir().unwrap();
        let (mac, long) = ("52:54:00:00:00:01", ["80"; 20].join(":"));
        for (name, kind, address) in
            [("eth0", "1", mac), ("ib0", "32", &long), ("eth1", "1", "00:00:00:00:00:00")]
        {
            let dir = sys.path().join("class/net").join(name);
            fs::create_dir_all(dir.join("device")).unwrap();
            fs::write(dir.join("type"), kind).unwrap();
            fs::write(dir.join("address"), address).unwrap();
        }
        assert_eq!(nics(sys.path()), [Nic::new("eth0", mac.parse().unwrap())]);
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
