//! The agent's protocol. The agent only dials out: it registers, asks for orders and reports on them.
//!
//! The calls are JSON over TLS. A refusal is a 4xx status with a line of plain text, and is final
//! except for 404 from [`REGISTER_PATH`]; a 5xx status or a lost connection is worth a retry.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::ops::Range;
use std::str::FromStr;

use ipnet::Ipv4Net;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};
use uuid::Uuid;

use crate::{Cause, Digest, Fault, Hardware, Hints, Layout, MacAddr, Volume};

/// `POST` a [`Registration`], receive a [`Welcome`].
pub const REGISTER_PATH: &str = "/agent/v1/register";
/// After [`Then::StandBy`], `POST` the boot's [`Registration`] again: a [`Welcome`] once there is more to do, 204
/// after at most 20 s, or a refusal, upon which the machine powers off.
pub const STANDBY_PATH: &str = "/agent/v1/standby";
/// `GET` with the bearer token: an [`Order`], or 204 after at most 20 s. An order is repeated until its
/// outcome is reported.
pub const ORDER_PATH: &str = "/agent/v1/order";
/// `POST` a [`Report`] with the bearer token, receive 204.
pub const REPORT_PATH: &str = "/agent/v1/report";
/// Plain HTTP: `GET MANIFESTS_PATH/DIGEST` gives the bytes that hash to the digest.
pub const MANIFESTS_PATH: &str = "/images/manifests";
/// Plain HTTP: `GET CHUNKS_PATH/DIGEST` gives a zstd frame whose content hashes to the digest.
pub const CHUNKS_PATH: &str = "/images/chunks";
/// The most lines of its log that an agent sends in one boot.
pub const LOG_LINES: usize = 200;

/// What the boot script tells the agent, on the kernel command line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BootParams {
    /// The interface that booted.
    pub mac: MacAddr,
    /// The node's reserved address, with the network's prefix length.
    pub address: Ipv4Net,
    pub gateway: Option<Ipv4Addr>,
    pub mtu: u16,
    pub http: SocketAddrV4,
    pub tls: SocketAddrV4,
    /// The hash of the site's certificate, in DER form.
    pub pin: Digest,
}

/// The kernel argument for a machine that may be somebody's server, and that no BMC of ours could restart.
pub const VISIT_ARG: &str = "undercroft.visit";

#[derive(Debug, thiserror::Error)]
#[error("the kernel command line has no valid undercroft.{0}; boot this ramdisk from an Undercroft server")]
pub struct BadBootParams(&'static str);

impl BootParams {
    pub fn to_cmdline(&self) -> String {
        let Self { mac, address, gateway, mtu, http, tls, pin } = self;
        let gateway = gateway.map(|gateway| format!(" undercroft.gateway={gateway}")).unwrap_or_default();
        format!(
            "undercroft.mac={mac} undercroft.address={address}{gateway} undercroft.mtu={mtu} \
             undercroft.http={http} undercroft.tls={tls} undercroft.pin={pin}"
        )
    }

    pub fn from_cmdline(cmdline: &str) -> Result<Self, BadBootParams> {
        fn optional<T: FromStr>(cmdline: &str, key: &'static str) -> Result<Option<T>, BadBootParams> {
            cmdline
                .split_whitespace()
                .find_map(|word| word.strip_prefix("undercroft.")?.strip_prefix(key)?.strip_prefix('='))
                .map(|value| value.parse().map_err(|_| BadBootParams(key)))
                .transpose()
        }
        fn required<T: FromStr>(cmdline: &str, key: &'static str) -> Result<T, BadBootParams> {
            optional(cmdline, key)?.ok_or(BadBootParams(key))
        }
        Ok(Self {
            mac: required(cmdline, "mac")?,
            address: required(cmdline, "address")?,
            gateway: optional(cmdline, "gateway")?,
            mtu: required(cmdline, "mtu")?,
            http: required(cmdline, "http")?,
            tls: required(cmdline, "tls")?,
            pin: required(cmdline, "pin")?,
        })
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Registration {
    /// Random, and made once in each boot. It tells a retry after a lost answer from a second claimant.
    pub boot_id: Uuid,
    pub boot_mac: MacAddr,
    pub hardware: Hardware,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Welcome {
    pub token: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Order {
    pub id: Uuid,
    /// Rises each time the operation is claimed. An agent ignores an order older than one it has seen.
    pub epoch: i64,
    pub task: Task,
    pub then: Then,
}

/// What the machine does once the server has accepted [`Status::Done`]. One with a BMC can just wait.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Then {
    #[default]
    Wait,
    PowerOff,
    Reboot,
    StandBy,
    /// Only after [`Status::Starting`]. An agent that cannot load the system waits.
    Kexec,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "task", rename_all = "snake_case")]
pub enum Task {
    /// Report [`Status::Inspected`]. No disk is opened.
    Inspect,
    Deploy(Deploy),
    Wipe(Wipe),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Deploy {
    /// The digest of the image's manifest.
    pub image: Digest,
    pub volumes: Vec<Volume>,
    /// Empty when the node has none.
    pub root_device: Hints,
    /// Disks that are not chosen without hints, nor wiped when the root moves off them.
    pub spare: Vec<Hints>,
    /// The size that the flavor promises.
    pub least_bytes: u64,
    /// What the last deploy wrote. If another disk is chosen now, that one loses its partition tables.
    pub previous: Option<Layout>,
    /// Write the previous disk again, unless there are hints that it did not match.
    pub keep_disk: bool,
    /// The ephemeral partitions of the previous disk in which no byte may change.
    pub preserved: Vec<Range<u64>>,
    /// The config drive's files, by path.
    pub config_drive: BTreeMap<String, String>,
    pub part: Part,
}

/// How much of a deploy an order is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    #[default]
    Whole,
    /// The images, with no config drive and no table.
    Early,
    /// All that an early write has not left on the disk.
    Rest,
}

impl Deploy {
    /// The image alone, on whichever disk suits it.
    pub fn of(image: Digest) -> Self {
        let (volumes, root_device, spare, least_bytes, previous, keep_disk, preserved, config_drive, part) =
            Default::default();
        Self {
            image,
            volumes,
            root_device,
            spare,
            least_bytes,
            previous,
            keep_disk,
            preserved,
            config_drive,
            part,
        }
    }
}

/// Erases every local disk that is not spared.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Wipe {
    pub erase: Erase,
    /// Each must match a disk, or nothing is erased.
    pub spare: Vec<Hints>,
    /// Go on although a disk holds a cluster's file system.
    pub erase_shared: bool,
    /// What the last deploy wrote: no table may list its partitions any more, and it may be on a SAN.
    pub layout: Option<Layout>,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Display, EnumString, Serialize, Deserialize,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Erase {
    /// Partition tables and signatures.
    #[default]
    Metadata,
    /// Every byte.
    Full,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LogLine {
    pub warning: bool,
    pub text: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Report {
    pub order: Uuid,
    pub status: Status,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "status", rename_all = "snake_case")]
#[expect(clippy::large_enum_variant, reason = "each is sent at once, and never kept in numbers")]
pub enum Status {
    /// A line for the node's timeline.
    Step {
        message: String,
    },
    /// What the ramdisk and its kernel have logged since the last such report.
    Log {
        lines: Vec<LogLine>,
    },
    /// As at registration, with late disks, links and neighbours too.
    Inspected {
        hardware: Box<Hardware>,
    },
    /// The agent goes on only once the server has stored this.
    Layout {
        layout: Layout,
    },
    /// Bytes written or erased. Sent every second, also while the count stands still.
    Progress {
        done: u64,
        total: u64,
    },
    /// All is flushed to the disk; power may be cut.
    Done {
        message: String,
    },
    /// As `Done`, and the system is loaded. It starts once the server has stored this.
    Starting {
        message: String,
    },
    Failed {
        message: String,
        fault: Option<Fault>,
        cause: Option<Cause>,
    },
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn boot_parameters_survive_the_command_line() {
        let params = BootParams {
            mac: MacAddr([2, 0, 0, 0, 0, 1]),
            address: "198.18.0.9/15".parse().unwrap(),
            gateway: None,
            mtu: 1500,
            http: "198.18.0.1:8080".parse().unwrap(),
            tls: "198.18.0.1:8443".parse().unwrap(),
            pin: Digest::of(b"certificate"),
        };
        let line = format!("console=ttyS0 {} quiet", params.to_cmdline());
        assert_eq!(BootParams::from_cmdline(&line).unwrap(), params);
        let error = BootParams::from_cmdline(&line.replace("mtu=1500", "mtu=big")).unwrap_err();
        assert!(error.to_string().contains("undercroft.mtu"));
    }
}
