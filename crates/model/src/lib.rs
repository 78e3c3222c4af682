//! Nodes, their states and events, and the agent's messages. No IO.

/// Lets serde store a type as the text that it parses from and displays as.
macro_rules! text_form {
    ($type:ty) => {
        impl TryFrom<String> for $type {
            type Error = <$type as std::str::FromStr>::Err;

            fn try_from(text: String) -> Result<Self, Self::Error> {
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

pub mod agent;
mod bmc;
mod digest;
mod event;
mod hardware;
mod mac;
mod network;

pub use bmc::{BadBmcUrl, BmcAccess, BmcProtocol, BmcUrl, BootDevice, BootMode, Identity, PowerState};
pub use digest::{BadDigest, Digest};
pub use event::{Event, EventKind, EventSink, Severity};
pub use hardware::{Disk, Hardware, Nic};
pub use mac::{BadMac, MacAddr};
pub use network::{CTLPLANE, Network, Pool};
