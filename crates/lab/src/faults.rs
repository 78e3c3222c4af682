//! What can be made to go wrong with a machine. A fault is a file in the lab's directory, which the machine
//! looks for each time that it matters, so it is in force as soon as it is written.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{fmt, fs};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use clap::builder::PossibleValue;
use serde::{Deserialize, Serialize};
use strum::{EnumIter, EnumMessage, IntoEnumIterator, IntoStaticStr};
use undercroft_model::{BmcProtocol, BootMode};

use crate::directory::{Directory, absent_is_fine};
use crate::options::{Machines, Options};
use crate::rack;
use crate::spec::Spec;
use crate::vbmc::{IpmiFault, RedfishFault};

/// The faults of any machine.
#[derive(Clone, Copy, EnumIter, EnumMessage, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum MachineFault {
    /// IPMI is silent and Redfish answers 503, while the machine runs on
    DeadBmc,
    /// The BMC's password has been changed, and its sessions no longer count
    LoginRefused,
    /// The BMC accepts a boot device and forgets it at once
    DropsBootOverride,
    /// From its next boot, the machine's network cable is out
    NoLink,
    /// From its next boot, the cable is in a second NIC, whose MAC has 1c in place of 1a
    OtherNic,
    /// From its next boot, the machine tries neither the network nor virtual media
    NoNetboot,
    /// From its next boot, the machine has no disk
    NoDisk,
    /// From its next boot, every write to the machine's disks fails
    DiskWriteError,
    /// The disks are found in another order after each boot from the network or a CD
    ShuffledDisks,
    /// From its next boot, the machine's disks have sectors of 4096 bytes
    #[strum(serialize = "4k-sectors")]
    LargeSectors,
    /// The power button does nothing
    IgnoresSoftOff,
    /// From its next boot, the deployed system has no network, though the ramdisk has
    GuestNoNetwork,
}

/// The faults that QEMU's firmware and disks cannot be given.
#[derive(Clone, Copy, EnumIter, EnumMessage, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum SimFault {
    /// The last disk appears 2 seconds after the agent starts
    LateDisk,
    /// An empty virtual floppy, a read-only drive, a USB stick and zram show beside the disks
    PhantomDisks,
    /// Another cluster's VMFS volume shows by two Fibre Channel paths, the first on standby
    SanVolume,
    /// UEFI firmware has two entries for partitions that are gone, and boots no disk until they are deleted
    StaleBootEntries,
    /// The switch port drops the first download of the kernel, and the agent's first 2 seconds
    SlowSwitchPort,
    /// Each piece of an image ends early at the first try, and arrives altered at the second
    BrokenDownloads,
    /// The first piece of an image stops halfway, with its connection open
    StalledDownload,
    /// The machine and its BMC stop at each step, until faults/NODE.held or NODE.bmc-held is removed
    SingleStep,
    /// The loader is fetched, and then nothing happens
    LoaderHangs,
    /// The kernel and the initrd are fetched, and then nothing happens
    KernelHangs,
    /// The agent cannot load a system to start by kexec
    KexecRefused,
    /// A system that is started by kexec hangs
    KexecHangs,
    /// From its next boot, the deployed system fetches its metadata and never signals
    GuestNoSignal,
    /// Firmware discovers, and takes no offer
    PxeIgnoresOffers,
    /// UEFI firmware gives its architecture as 9 instead of 7
    #[strum(serialize = "pxe-architecture-9")]
    PxeArchitecture9,
    /// UEFI firmware says that it is a BIOS, and the reverse
    PxeWrongArchitecture,
    /// Firmware reads the file name's option up to a NUL, even past its end
    PxeNeedsNul,
    /// Firmware reads the file name only from the header, and drops replies under 300 bytes
    PxeHeaderOnly,
    /// Firmware sends no GUID
    PxeNoGuid,
    /// Firmware sends its GUID in the other byte order
    PxeBigEndianGuid,
    /// Firmware discovers with an old address in the header
    PxeStaleAddress,
    /// Each stage of the boot sends another client identifier
    PxeChangingId,
    /// Firmware discovers without the broadcast flag, and cannot be reached by unicast
    PxeNoBroadcastFlag,
    /// Firmware fails on a lease that has PXE's vendor options, or that points to a boot server
    PxeNoMenus,
    /// Firmware fails on a DHCP or TFTP packet that is marked don't-fragment
    PxeNoDontFragment,
    /// Firmware misses an answer that comes within 100 ms; ctlplane.reply_delay_ms makes up for it
    PxeSlowToListen,
    /// The NIC's ROM is an iPXE without HTTP
    PxeLeanIpxe,
    /// Firmware asks TFTP for the size, aborts, and asks again
    TftpSizeProbe,
    /// Firmware asks TFTP for no options, and accepts none
    TftpNoOptions,
    /// Firmware asks TFTP for blocks of 8192 bytes, and loses any that would be fragmented
    TftpNoFragments,
    /// Firmware asks TFTP for names in capitals, after a backslash
    TftpBackslashes,
    /// Firmware also fetches GRUB, in blocks so small that their numbers run out
    TftpRollover,
    /// Firmware sends each TFTP packet twice, and fails if the answers double too
    TftpDuplicates,
}

/// A misbehaviour of a machine or of its BMC, by name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(into = "String")]
pub struct Fault {
    name: &'static str,
    meaning: &'static str,
    needs: Needs,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Needs {
    Nothing,
    Sim,
    Ipmi,
    Redfish,
}

static ALL: LazyLock<Vec<Fault>> = LazyLock::new(|| {
    fn list<T: IntoEnumIterator + EnumMessage + Into<&'static str>>(needs: Needs) -> Vec<Fault> {
        let meaning = |fault: &T| fault.get_documentation().unwrap_or_default().trim_end_matches('.');
        T::iter().map(|fault| Fault { meaning: meaning(&fault), name: fault.into(), needs }).collect()
    }
    [
        list::<MachineFault>(Needs::Nothing),
        list::<SimFault>(Needs::Sim),
        list::<IpmiFault>(Needs::Ipmi),
        list::<RedfishFault>(Needs::Redfish),
    ]
    .concat()
});

impl ValueEnum for Fault {
    fn value_variants<'a>() -> &'a [Self] {
        &ALL
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        let limit = if self.needs == Needs::Sim { " (sim only)" } else { "" };
        Some(PossibleValue::new(self.name).help(format!("{}{limit}", self.meaning)))
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.name)
    }
}

impl From<Fault> for String {
    fn from(fault: Fault) -> Self {
        fault.name.into()
    }
}

impl<'de> Deserialize<'de> for Fault {
    fn deserialize<D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        Self::from_str(&String::deserialize(input)?, false).map_err(serde::de::Error::custom)
    }
}

impl Fault {
    /// Fails if the machine would not show it, since a rehearsal would then pass for no reason.
    pub(crate) fn check(self, index: u16, options: &Options) -> Result<()> {
        let (node, Spec { bmc, firmware, .. }) = (rack::name(index), Spec::of(index, options)?);
        let (fits, lack) = match self.needs {
            Needs::Nothing => return Ok(()),
            Needs::Sim if self.name == <&str>::from(SimFault::StaleBootEntries) => (
                options.machines == Machines::Sim && firmware == BootMode::Uefi,
                "--machines sim --firmware uefi",
            ),
            Needs::Sim => (options.machines == Machines::Sim, "--machines sim"),
            Needs::Ipmi => (bmc == BmcProtocol::Ipmi, "--bmc ipmi"),
            Needs::Redfish if self.name == <&str>::from(RedfishFault::NewCertificate) => {
                (bmc == BmcProtocol::Redfish, "--bmc redfish-tls")
            }
            Needs::Redfish => (bmc != BmcProtocol::Ipmi, "--bmc redfish"),
        };
        ensure!(fits, "{node} cannot have the fault {self}; start the lab with {lack}");
        Ok(())
    }
}

/// One machine's faults.
pub(crate) struct Faults(PathBuf);

impl Faults {
    pub(crate) fn of(directory: &Directory, node: &str) -> Self {
        Self(directory.faults(node))
    }

    pub(crate) fn has(&self, fault: impl Into<&'static str>) -> bool {
        self.0.with_extension(fault.into()).exists()
    }

    pub(crate) fn set(&self, fault: Fault, present: bool) -> Result<()> {
        let file = self.0.with_extension(fault.name);
        let changed = if present { fs::write(&file, "") } else { absent_is_fine(fs::remove_file(&file)) };
        changed.with_context(|| format!("cannot change {}", file.display()))
    }
}

/// Gives `node` a fault, or takes it away, in the lab that runs in `dir`.
pub fn set_fault(dir: &Path, node: &str, fault: Fault, present: bool) -> Result<()> {
    let (directory, lab) = Directory::running(dir)?;
    let index = rack::index(node).filter(|index| *index < lab.options.nodes);
    let unknown = || format!("the lab has no machine {node:?}; they are named node0, node1 and so on");
    fault.check(index.with_context(unknown)?, &lab.options)?;
    Faults::of(&directory, node).set(fault, present)
}

/// Parses `NODE:FAULT`, giving the node's index.
pub(crate) fn parse_assignment(text: &str) -> Result<(u16, Fault), &'static str> {
    let parse = |(node, fault)| Some((rack::index(node)?, Fault::from_str(fault, false).ok()?));
    let advice = "write NODE:FAULT, such as node0:dead-bmc; `undercroft lab fault --help` lists the faults";
    text.split_once(':').and_then(parse).ok_or(advice)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::options::tests::options;

    #[test]
    fn an_assignment_names_a_machine_and_a_known_fault() {
        let (index, fault) = parse_assignment("node12:no-netboot").unwrap();
        assert_eq!((index, fault.name), (12, "no-netboot"));
        for wrong in ["node1", "node1:fire", "node01:no-disk", "../x:no-disk"] {
            assert!(parse_assignment(wrong).unwrap_err().contains("lab fault --help"), "{wrong}");
        }
    }

    #[test]
    fn every_fault_has_a_name_of_its_own_and_an_explanation() {
        assert_eq!(BTreeSet::from_iter(ALL.iter().map(|fault| fault.name)).len(), ALL.len());
        assert!(ALL.iter().all(|fault| !fault.meaning.is_empty() && !fault.name.contains('.')));
    }

    #[test]
    fn a_fault_that_a_machine_would_not_show_is_refused() {
        for (fault, fitting) in [
            ("node1:ipmi-busy", "--bmc ipmi"),
            ("node0:redfish-flaky", "--bmc redfish"),
            ("node1:redfish-new-certificate", "--bmc redfish-tls"),
            ("node0:late-disk", "--machines sim"),
            ("node0:stale-boot-entries", "--machines sim --firmware uefi"),
        ] {
            let (index, fault) = parse_assignment(fault).unwrap();
            assert!(fault.check(index, &options("")).unwrap_err().to_string().ends_with(fitting));
            fault.check(index, &options(fitting)).unwrap();
        }
    }
}
