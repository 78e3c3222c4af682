//! How one machine is built and cabled: the lab's defaults, changed by `--machine`.

use std::num::NonZeroU32;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::ValueEnum;
use serde::{Deserialize, Serialize};
use undercroft_model::{BmcProtocol, BootInterface, BootMode};

use crate::old_data::OldData;
use crate::options::{Bmcs, Dhcp, Firmware, Machines, Options};
use crate::rack;

const MOST_DISKS: usize = 8;

#[derive(Clone, Debug)]
pub(crate) struct Spec {
    pub bmc: BmcProtocol,
    pub firmware: BootMode,
    pub boot: BootInterface,
    pub secure_boot: bool,
    pub nic: NicModel,
    /// Never empty.
    pub disks: Vec<(Bus, u64)>,
    /// What each disk starts with.
    pub old_data: Option<OldData>,
    /// In the rack behind the router.
    pub relayed: bool,
    pub enrol: Enrol,
    pub starts_on: bool,
    pub pace: Pace,
}

/// What slows a sim machine to a real one's speed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Pace {
    /// The firmware's self-test, at each power-on.
    pub post: Duration,
    /// A kernel's start, the ramdisk's or an installed system's.
    pub startup: Duration,
    /// KiB of an image for each second.
    pub link: Option<NonZeroU32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
pub(crate) enum NicModel {
    Virtio,
    E1000e,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
pub(crate) enum Bus {
    Virtio,
    Nvme,
    Scsi,
}

/// What the server is told of a machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
pub(crate) enum Enrol {
    Full,
    NoMacs,
    None,
}

/// One `--machine`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Changes {
    /// `None` is every machine.
    pub node: Option<u16>,
    changes: Vec<Change>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Change {
    Bmc(Bmcs),
    Firmware(Firmware),
    Boot(BootInterface),
    SecureBoot(bool),
    Nic(NicModel),
    Disks(Vec<(Bus, Option<u64>)>),
    OldData(OldData),
    Relayed(bool),
    Enrol(Enrol),
    StartsOn(bool),
    Post(Duration),
    Startup(Duration),
    Link(NonZeroU32),
}

impl Spec {
    pub(crate) fn of(index: u16, options: &Options) -> Result<Self> {
        let (mut bmc, mut firmware) = (options.bmc, options.firmware);
        let usual_bytes = u64::from(options.disk) << 30;
        let mut spec = Self {
            bmc: BmcProtocol::Ipmi,
            firmware: BootMode::Bios,
            boot: if options.dhcp == Dhcp::Off {
                BootInterface::RedfishVirtualMedia
            } else {
                BootInterface::Ipxe
            },
            secure_boot: false,
            nic: NicModel::Virtio,
            disks: vec![(Bus::Virtio, usual_bytes)],
            old_data: None,
            relayed: false,
            enrol: Enrol::Full,
            starts_on: false,
            pace: Pace::default(),
        };
        let own = options.changes.iter().filter(|given| given.node.is_none_or(|node| node == index));
        for change in own.flat_map(|given| given.changes.clone()) {
            match change {
                Change::Bmc(value) => bmc = value,
                Change::Firmware(value) => firmware = value,
                Change::Boot(value) => spec.boot = value,
                Change::SecureBoot(value) => spec.secure_boot = value,
                Change::Nic(value) => spec.nic = value,
                Change::Disks(disks) => {
                    spec.disks =
                        disks.iter().map(|(bus, bytes)| (*bus, bytes.unwrap_or(usual_bytes))).collect();
                }
                Change::OldData(value) => spec.old_data = Some(value),
                Change::Relayed(value) => spec.relayed = value,
                Change::Enrol(value) => spec.enrol = value,
                Change::StartsOn(value) => spec.starts_on = value,
                Change::Post(value) => spec.pace.post = value,
                Change::Startup(value) => spec.pace.startup = value,
                Change::Link(value) => spec.pace.link = Some(value),
            }
        }
        // The two mixtures have different periods, so that any four nodes in a row have all four pairs.
        spec.bmc = match (bmc, index % 4) {
            (Bmcs::Ipmi, _) => BmcProtocol::Ipmi,
            (Bmcs::Mixed, 0 | 3) if spec.boot == BootInterface::Ipxe => BmcProtocol::Ipmi,
            (Bmcs::RedfishTls, _) => BmcProtocol::Redfish,
            _ => BmcProtocol::RedfishHttp,
        };
        spec.firmware = match (firmware, index % 2) {
            (Firmware::Bios, _) => BootMode::Bios,
            (Firmware::Mixed, 0) if !spec.needs_uefi() => BootMode::Bios,
            _ => BootMode::Uefi,
        };
        spec.check(options).with_context(|| format!("cannot build {}", rack::name(index)))?;
        Ok(spec)
    }

    fn needs_uefi(&self) -> bool {
        self.secure_boot || self.boot == BootInterface::HttpIpxe
    }

    fn check(&self, options: &Options) -> Result<()> {
        ensure!(
            self.firmware == BootMode::Uefi || !self.needs_uefi(),
            "Secure Boot and HTTP boot need firmware=uefi"
        );
        ensure!(
            self.bmc != BmcProtocol::Ipmi || self.boot == BootInterface::Ipxe,
            "IPMI cannot ask for boot={}; give it bmc=redfish",
            self.boot
        );
        ensure!(
            options.dhcp != Dhcp::Off || self.boot == BootInterface::RedfishVirtualMedia,
            "boot={} needs DHCP, which is off",
            self.boot
        );
        ensure!(
            !(self.secure_boot && options.dhcp == Dhcp::Proxy && self.boot == BootInterface::Ipxe),
            "the signed GRUB ignores a DHCP proxy; give it boot=http-ipxe or boot=redfish-virtual-media"
        );
        ensure!(
            !(self.secure_boot && self.nic == NicModel::E1000e),
            "the ROM of nic=e1000e is not signed for Secure Boot; use nic=virtio"
        );
        ensure!(
            options.machines == Machines::Qemu
                || !(self.secure_boot || self.relayed || self.nic != NicModel::Virtio),
            "secure-boot, relayed and nic need --machines qemu"
        );
        ensure!(
            options.machines == Machines::Sim || self.pace == Pace::default(),
            "post, startup and link need --machines sim"
        );
        Ok(())
    }
}

/// Parses `NODE:KEY=VALUE,KEY=VALUE`.
pub(crate) fn parse_changes(text: &str) -> Result<Changes, String> {
    let parse = || {
        let (node, changes) =
            text.split_once(':').context("write NODE:KEY=VALUE, such as node0:nic=e1000e")?;
        let named = || rack::index(node).context("NODE must be all, or node0, node1 and so on");
        let change = |text| parse_change(text).with_context(|| format!("in {text:?}"));
        anyhow::Ok(Changes {
            node: (node != "all").then(named).transpose()?,
            changes: changes.split(',').map(change).collect::<Result<_>>()?,
        })
    };
    parse().map_err(|error| format!("{error:#}"))
}

fn parse_change(text: &str) -> Result<Change> {
    let (key, value) = text.split_once('=').context("write KEY=VALUE")?;
    Ok(match key {
        "bmc" => Change::Bmc(choice(value)?),
        "firmware" => Change::Firmware(choice(value)?),
        "boot" => {
            Change::Boot(value.parse().ok().context("choose ipxe, http-ipxe or redfish-virtual-media")?)
        }
        "secure-boot" => Change::SecureBoot(value.parse()?),
        "nic" => Change::Nic(choice(value)?),
        "disks" => {
            ensure!(value.split('+').count() <= MOST_DISKS, "a machine holds {MOST_DISKS} disks at most");
            Change::Disks(value.split('+').map(parse_disk).collect::<Result<_>>()?)
        }
        "old-data" => Change::OldData(choice(value)?),
        "relayed" => Change::Relayed(value.parse()?),
        "enrol" => Change::Enrol(choice(value)?),
        "power" => {
            ensure!(matches!(value, "on" | "off"), "choose from on, off");
            Change::StartsOn(value == "on")
        }
        "post" => Change::Post(Duration::try_from_secs_f64(value.parse()?)?),
        "startup" => Change::Startup(Duration::try_from_secs_f64(value.parse()?)?),
        "link" => Change::Link(value.parse()?),
        _ => bail!(
            "the keys are bmc, firmware, boot, secure-boot, nic, disks, old-data, relayed, enrol, power, post, \
             startup and link"
        ),
    })
}

fn parse_disk(text: &str) -> Result<(Bus, Option<u64>)> {
    let Some((bus, size)) = text.split_once(':') else { return Ok((choice(text)?, None)) };
    let bytes = [('M', 20), ('G', 30)].into_iter().find_map(|(unit, shift)| {
        Some(u64::from(size.strip_suffix(unit)?.parse::<std::num::NonZeroU16>().ok()?.get()) << shift)
    });
    Ok((choice(bus)?, Some(bytes.context("write a size such as 64M or 10G")?)))
}

fn choice<T: ValueEnum>(value: &str) -> Result<T> {
    T::from_str(value, false).ok().with_context(|| {
        let values = T::value_variants().iter().filter_map(T::to_possible_value);
        format!("choose from {}", Vec::from_iter(values.map(|value| value.get_name().to_owned())).join(", "))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::options::tests::options;

    #[test]
    fn a_mixture_gives_way_to_what_a_machine_needs() {
        let options =
            options("--machine all:disks=nvme:64M+scsi --machine node0:boot=http-ipxe,relayed=true");
        let [changed, plain] = [0, 4].map(|index| Spec::of(index, &options).unwrap());
        assert_eq!((changed.bmc, changed.firmware), (BmcProtocol::RedfishHttp, BootMode::Uefi));
        assert_eq!((plain.bmc, plain.firmware, plain.relayed), (BmcProtocol::Ipmi, BootMode::Bios, false));
        assert_eq!(plain.disks, [(Bus::Nvme, 64 << 20), (Bus::Scsi, 10 << 30)]);
    }

    #[test]
    fn a_machine_that_could_not_boot_is_refused() {
        for (flags, reason) in [
            ("--firmware bios --machine node0:secure-boot=true", "firmware=uefi"),
            ("--bmc ipmi --dhcp off", "bmc=redfish"),
            ("--dhcp off --machine all:boot=ipxe", "needs DHCP"),
            ("--machines sim --machine all:relayed=true", "--machines qemu"),
        ] {
            let error = format!("{:#}", Spec::of(0, &options(flags)).unwrap_err());
            assert!(error.contains("node0") && error.contains(reason), "{error}");
        }
    }

    #[test]
    fn a_mistyped_change_is_told_its_choices() {
        for (text, advice) in [
            ("nic=e1000e", "NODE:KEY=VALUE"),
            ("web:nic=e1000e", "all, or node0"),
            ("node0:colour=red", "the keys are"),
            ("node0:disks=nvme+", "virtio, nvme, scsi"),
            ("node0:disks=nvme:0G", "64M or 10G"),
            ("node0:enrol=half", "full, no-macs, none"),
        ] {
            assert!(parse_changes(text).unwrap_err().contains(advice), "{text}");
        }
    }
}
