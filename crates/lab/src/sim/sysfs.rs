//! Block devices that are not a machine's own disks, described as the kernel would for the agent to sort out.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use anyhow::Result;
use undercroft_model::Disk;

use crate::faults::SimFault;
use crate::machine::Machine;
use crate::old_data::OldData;

/// Large enough to be taken for the root disk, and smaller than the usual disk.
const BYTES: u64 = 5 << 30;
const WWID: (&str, &str) = ("device/wwid", "naa.600a098038303053");

/// A name, the place below a PCI function, and attributes.
type Device = (&'static str, &'static str, &'static [(&'static str, &'static str)]);

const PHANTOMS: [Device; 4] = [
    ("sdu", "usb1/host7/target7:0:0/7:0:0:0", &[("size", "0")]),
    ("sdv", "usb1/host7/target7:0:0/7:0:0:1", &[("ro", "1")]),
    ("sdw", "usb2/host8/target8:0:0/8:0:0:0", &[("removable", "1")]),
    ("zram0", "zram0", &[]),
];
const STANDBY_PATH: Device =
    ("sdx", "host1/rport-1:0-0/target1:0:0/1:0:0:1", &[WWID, ("device/access_state", "standby")]);
const ACTIVE_PATH: Device =
    ("sdy", "host2/rport-2:0-0/target2:0:0/2:0:0:1", &[WWID, ("device/access_state", "active/optimized")]);

/// Those of the devices from the machine's faults that the agent takes for disks. Only the SAN volume's active
/// path can be opened.
pub(super) fn other_disks(machine: &Machine) -> Result<Vec<Disk>> {
    let (has_phantoms, has_san) = (machine.shows(SimFault::PhantomDisks), machine.shows(SimFault::SanVolume));
    if !has_phantoms && !has_san {
        return Ok(Vec::new());
    }
    let (sys, dev) = (tempfile::tempdir()?, machine.file("dev"));
    if has_phantoms {
        PHANTOMS.iter().try_for_each(|device| describe(sys.path(), device))?;
    }
    if has_san {
        [STANDBY_PATH, ACTIVE_PATH].iter().try_for_each(|device| describe(sys.path(), device))?;
        let volume = dev.join(ACTIVE_PATH.0);
        if !volume.exists() {
            fs::create_dir_all(&dev)?;
            File::create_new(&volume)?.set_len(BYTES)?;
            OldData::Vmfs.write(&volume)?;
        }
    }
    Ok(undercroft_agent::scan_disks(sys.path(), &dev))
}

fn describe(sys: &Path, (name, place, attributes): &Device) -> io::Result<()> {
    let (dir, device) =
        (sys.join("block").join(name), sys.join("devices/pci0000:00/0000:03:00.0").join(place));
    fs::create_dir_all(&device)?;
    fs::create_dir_all(dir.join("queue"))?;
    std::os::unix::fs::symlink(device, dir.join("device"))?;
    fs::write(dir.join("size"), (BYTES / 512).to_string())?;
    fs::write(dir.join("queue/logical_block_size"), "512")?;
    attributes.iter().try_for_each(|(name, value)| fs::write(dir.join(name), value))
}
