//! What Ironic and Heat lack, under `/api/v1`.

use std::net::Ipv4Addr;

use serde::{Deserialize, Serialize};
use undercroft_model::{Event, MacAddr, Network, NodeSettings, ProvisionState, StackStatus};

/// The query of an image's upload.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ImageUpload {
    /// `raw` or `qcow2`. An image that is in another format, once unpacked, is refused.
    pub format: Option<String>,
    /// The most that a compressed image may unpack to.
    pub max_gib: Option<u32>,
}

/// The query of a node list's import.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ImportOptions {
    pub dry_run: bool,
    /// Refuses a node that is enrolled already, instead of changing it.
    pub only_new: bool,
}

/// A node with its ports.
#[derive(Clone, Debug)]
pub struct Enrolment {
    pub node: NodeSettings,
    pub macs: Vec<MacAddr>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NetworkView {
    #[serde(flatten)]
    pub network: Network,
    /// The addresses that are reserved now.
    pub reserved: Vec<Ipv4Addr>,
    /// The name of the stack that made it, if one did.
    pub stack: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TimelineEvent {
    /// Rises with each event; pass the last one seen as `after`.
    pub id: i64,
    #[serde(flatten)]
    pub event: Event,
}

/// Where one of a stack's servers has got to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ServerProgress {
    /// Its path. While a server is being replaced, it is listed with each of its nodes.
    pub server: String,
    pub status: StackStatus,
    pub node: String,
    pub address: Ipv4Addr,
    pub image: String,
    pub provision_state: ProvisionState,
    pub maintenance: bool,
    /// Its deletion policy is `Retain`, so deleting it leaves its node as it is.
    pub retained: bool,
    /// A few words for people, such as `loading the ramdisk`.
    pub stage: String,
    /// How much of the image is written, while it is being written.
    pub percent: Option<u8>,
}
