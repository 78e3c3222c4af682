//! What the user chooses about a lab.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum, value_parser};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::faults::{self, Fault};
use crate::rack;
use crate::spec::{self, Changes, Spec};

/// The server's other settings tie it to the lab, and could lead it to a real site's data.
const OPEN_SECTIONS: [&str; 4] = ["conductor", "stacks", "inspection", "rescue"];
const OPEN_CTLPLANE: [&str; 3] = ["reply_delay_ms", "tftp_block_size", "router_advertisements"];

#[derive(Clone, Debug, Args, Serialize, Deserialize)]
pub struct Options {
    /// How many machines, named node0, node1 and so on
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = value_parser!(u16).range(1..=20_000))]
    pub nodes: u16,
    /// What the machines are
    #[arg(long, value_enum, default_value_t)]
    pub(crate) machines: Machines,
    /// Keep consoles, disks and the server's files here afterwards [default: a temporary directory]
    #[arg(long)]
    pub(crate) dir: Option<PathBuf>,
    /// The protocol of the machines' BMCs
    #[arg(long, value_enum, default_value_t)]
    pub(crate) bmc: Bmcs,
    /// The machines' firmware
    #[arg(long, value_enum, default_value_t)]
    pub(crate) firmware: Firmware,
    /// How QEMU runs its guests
    #[arg(long, value_enum, default_value_t)]
    pub(crate) accel: Accel,
    /// Each machine's memory; a qemu machine gets at least 512
    #[arg(long, value_name = "MB", default_value_t = 256, value_parser = value_parser!(u32).range(256..))]
    pub(crate) memory: u32,
    /// The size of each machine's disk, which is a sparse file
    #[arg(long, value_name = "GB", default_value_t = 10, value_parser = value_parser!(u16).range(1..))]
    pub(crate) disk: u16,
    /// The part that the lab's server plays in DHCP
    #[arg(long, value_enum, default_value_t)]
    pub(crate) dhcp: Dhcp,
    /// Build one machine, or `all`, differently, such as node0:nic=e1000e,disks=nvme+scsi:2G
    ///
    /// The keys are bmc and firmware, as for the whole lab; boot=ipxe|http-ipxe|redfish-virtual-media;
    /// secure-boot=true; nic=virtio|e1000e; disks=virtio|nvme|scsi[:SIZE], joined by +; relayed=true, for a
    /// rack behind a router; old-data=lvm|ceph|vmfs, which every disk starts with; enrol=full|no-macs|none; and
    /// power=on. Sim machines are slowed by post=SECONDS for the firmware, startup=SECONDS for a kernel, and link=KIB
    /// a second for images.
    #[arg(long = "machine", value_name = "NODE:KEY=VALUE", value_parser = spec::parse_changes)]
    pub(crate) changes: Vec<Changes>,
    /// Give a machine a fault once it is available; `lab fault --help` lists them
    #[arg(long = "fault", value_name = "NODE:FAULT", value_parser = faults::parse_assignment)]
    pub(crate) faults: Vec<(u16, Fault)>,
    /// A setting of the lab's server in TOML, such as conductor.boot_timeout=30
    #[arg(long = "set", value_name = "KEY=VALUE", value_parser = parse_setting)]
    pub(crate) settings: Vec<Map<String, Value>>,
    /// Only machines and BMCs, for somebody else's provisioner.
    #[arg(skip)]
    pub no_server: bool,
}

impl Options {
    /// Finds what no single option shows to be wrong.
    pub(crate) fn check(&self) -> Result<()> {
        let faulty = self.faults.iter().map(|(index, _)| ("--fault", *index));
        let changed = self.changes.iter().filter_map(|changes| Some(("--machine", changes.node?)));
        for (option, index) in faulty.chain(changed) {
            let (named, last) = (rack::name(index), rack::name(self.nodes - 1));
            ensure!(index < self.nodes, "{option} names {named}, but the last machine is {last}");
        }
        ensure!(
            self.dhcp != Dhcp::Proxy || self.machines == Machines::Qemu,
            "--dhcp proxy needs --machines qemu"
        );
        (0..self.nodes).try_for_each(|index| Spec::of(index, self).map(drop))?;
        self.faults.iter().try_for_each(|(index, fault)| fault.check(*index, self))
    }
}

fn parse_setting(text: &str) -> Result<Map<String, Value>, String> {
    let setting: Map<String, Value> = toml::from_str(text).map_err(|error| error.to_string())?;
    let allowed = setting.iter().all(|(section, value)| match (section.as_str(), value) {
        ("ctlplane", Value::Object(keys)) => keys.keys().all(|key| OPEN_CTLPLANE.contains(&key.as_str())),
        (section, _) => OPEN_SECTIONS.contains(&section),
    });
    allowed.then_some(setting).ok_or_else(|| {
        let (sections, keys) = (OPEN_SECTIONS.join("., "), OPEN_CTLPLANE.join(", ctlplane."));
        format!("the key must begin with one of {sections}., or be one of ctlplane.{keys}")
    })
}

#[derive(Debug, Args)]
pub struct ImageOptions {
    /// What the image says that it is when it boots, under whatever name it is imported
    #[arg(value_parser = parse_image_name)]
    pub(crate) name: String,
    /// The raw disk file to create
    pub(crate) file: PathBuf,
    /// An image for qemu machines boots on sim machines too, but needs a kernel
    #[arg(long, value_enum, default_value_t)]
    pub(crate) machines: Machines,
    /// Pad the image to at least this size, with zeros
    #[arg(long, value_name = "MIB")]
    pub(crate) size: Option<u32>,
    /// Write a partition table and no system, so that it deploys and then stays silent
    #[arg(long)]
    pub(crate) unbootable: bool,
    /// Give an image for sim machines an EFI system partition, as the fault stale-boot-entries needs
    #[arg(long, conflicts_with = "unbootable")]
    pub(crate) esp: bool,
}

fn parse_image_name(name: &str) -> Result<String, undercroft_model::Invalid> {
    undercroft_model::check_name("image", name).map(|()| name.to_owned())
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
pub(crate) enum Machines {
    /// Virtual machines with real firmware and kernels
    #[default]
    Qemu,
    /// Tasks that speak the same protocols, for speed and for large racks
    Sim,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
pub(crate) enum Bmcs {
    #[default]
    Mixed,
    Ipmi,
    Redfish,
    /// Redfish over HTTPS, with a self-signed certificate
    RedfishTls,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Dhcp {
    /// It gives out the addresses
    #[default]
    Full,
    /// dnsmasq gives out the addresses, and it adds what to boot
    Proxy,
    /// There is no DHCP, and machines boot from virtual media
    Off,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
pub(crate) enum Firmware {
    #[default]
    Mixed,
    Bios,
    Uefi,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
pub(crate) enum Accel {
    /// KVM where the processor offers it and /dev/kvm opens, else emulation
    #[default]
    Auto,
    Kvm,
    /// Emulation
    Tcg,
}

#[cfg(test)]
pub(crate) mod tests {
    use clap::{Command, FromArgMatches};
    use serde_json::json;

    use super::*;

    pub(crate) fn options(flags: &str) -> Options {
        let words = ["lab"].into_iter().chain(flags.split_whitespace());
        Options::from_arg_matches(&Options::augment_args(Command::new("lab")).get_matches_from(words))
            .unwrap()
    }

    #[test]
    fn a_setting_is_toml_and_cannot_lead_the_server_out_of_the_lab() {
        let setting = parse_setting("conductor.boot_timeout=5").unwrap();
        assert_eq!(Value::Object(setting), json!({"conductor": {"boot_timeout": 5}}));
        assert!(parse_setting("data_dir='/var/lib/undercroft'").unwrap_err().contains("must begin"));
        assert!(parse_setting("ctlplane.reply_delay_ms=5").is_ok());
        assert!(parse_setting("ctlplane={reply_delay_ms=5,interface='eth0'}").is_err());
        assert!(parse_setting("conductor.boot_timeout").is_err());
    }
}
