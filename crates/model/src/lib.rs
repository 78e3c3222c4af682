//! Nodes, their states and events, and the agent's messages. No IO.

/// Lets serde store a type as the text that it parses from and displays as.
macro_rules! text_form {
    ($type:ty) => {
        impl TryFrom<String> for $type {
            type Error = <$type as std::str::FromStr>::Err;

            fn try_from(text: String) -> Result<Self, <Self as std::str::FromStr>::Err> {
                text.parse()
            }
        }

        impl From<$type> for String {
            fn from(value: $type) -> String {
                value.to_string()
            }
        }
    };
}

mod access;
pub mod agent;
mod bmc;
pub mod boot_files;
mod capability;
mod catalog;
mod depth;
mod diagnosis;
mod digest;
mod driver;
mod event;
mod hardware;
mod hint;
pub mod import;
mod lenient;
mod mac;
mod name;
mod network;
mod node;
mod plan;
mod record;
mod root_disk;
mod secret;
mod sensor;
mod server;
mod settings;
mod stack;
mod state;
mod trust;
mod volume;

pub use access::{AuditEntry, Caller, Role, Token};
pub use agent::Erase;
pub use bmc::{
    BadBmcUrl, BmcAccess, BmcProtocol, BmcUrl, BootDevice, BootMode, Identity, IpmiPrivilege, IpmiSettings,
    PowerState,
};
pub use boot_files::BootInterface;
pub use capability::check_capability;
pub use catalog::{BAREMETAL, Flavor, Image, ImageTable, Key};
pub use depth::nests_within;
pub use diagnosis::{Cause, Diagnosis, Outcome, Phase, Timing, Verdict};
pub use digest::{BadDigest, Digest};
pub use driver::{Driver, DriverInfo, VerifyCa};
pub use event::{Event, EventKind, EventSink, Mark, Severity};
pub use hardware::{Disk, Hardware, Neighbour, Nic};
pub use hint::{BadHint, BadSpare, Hint, Hints, check_spare, describe_hints, is_spared, spared_disks};
pub use lenient::parse_flag;
pub use mac::{BadMac, MacAddr};
pub use name::{Invalid, check_addressable, check_name, hostname};
pub use network::{Attachment, CTLPLANE, Network, Pool, Rack, Route, Segment, VLANS, overlap};
pub use node::{Fault, Findings, NextBoot, Node, Port, PortLabels, Standby, protection_refusal, wire_of};
pub use plan::{ALLOW_ERASE, Action, Plan, PlannedAddress, PlannedResource, PlannedServer};
pub use record::{Allocation, Chassis, PortGroup, Record};
pub use root_disk::{NoRootDisk, RootDemand, choose_root_disk};
pub use secret::{MASK, Secret, is_secret};
pub use sensor::{Health, LogEntry, Sensor, SensorKind};
pub use server::{Server, Servers, check_group, describe_group};
pub use settings::{InspectInterface, InstanceInfo, NodeSettings, Properties, check_architecture};
pub use stack::{Stack, StackEvent, StackStatus};
pub use state::{ProvisionState, Trigger};
pub use trust::{BadFingerprint, Fingerprint, Trust};
pub use volume::{Layout, Volume};
