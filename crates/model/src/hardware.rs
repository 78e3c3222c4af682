//! What the agent finds in a machine.

use serde::{Deserialize, Serialize};

use crate::{BootMode, Identity, MacAddr};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hardware {
    pub identity: Identity,
    pub architecture: String,
    pub cpus: u64,
    pub memory_mb: u64,
    pub boot_mode: BootMode,
    pub nics: Vec<Nic>,
    pub disks: Vec<Disk>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Nic {
    pub name: String,
    pub mac: MacAddr,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Disk {
    /// The device's path in this boot, such as `/dev/vda`.
    pub name: String,
    pub bytes: u64,
    pub sector_size: u32,
    pub rotational: bool,
    pub model: Option<String>,
    pub serial: Option<String>,
    pub wwn: Option<String>,
}
