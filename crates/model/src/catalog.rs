//! What templates refer to by name: images, flavors and keys.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{Digest, Invalid, check_capability, check_name};

/// The name of the flavor that exists from the start, and the resource class that it matches.
pub const BAREMETAL: &str = "baremetal";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Image {
    pub name: String,
    /// The digest of its manifest.
    pub digest: Digest,
    /// The format that it was imported from.
    pub format: String,
    /// Its size as a disk.
    pub bytes: u64,
    pub stored_bytes: u64,
    pub table: ImageTable,
    pub created_at: Timestamp,
}

/// An image's partition table. Without one, it can only fill a volume.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum ImageTable {
    Gpt { free_entries: usize, sector_size: u32 },
    Mbr { free_entries: usize },
    None,
}

impl ImageTable {
    /// Of the disks that it can boot from. An MBR does not say, and images are made for 512 bytes.
    pub fn sector_size(self) -> Option<u32> {
        match self {
            Self::Gpt { sector_size, .. } => Some(sector_size),
            Self::Mbr { .. } => Some(512),
            Self::None => None,
        }
    }
}

/// The least that a node must have. Zero and `None` ask for nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Flavor {
    pub name: String,
    pub cpus: u32,
    pub memory_mb: u32,
    pub disk_gb: u32,
    /// The size of the ephemeral partition that a server gets.
    pub ephemeral_gb: u32,
    pub architecture: Option<String>,
    pub resource_class: Option<String>,
    pub traits: BTreeSet<String>,
    pub forbidden_traits: BTreeSet<String>,
    /// Such as `profile` = `compute`.
    pub capabilities: BTreeMap<String, String>,
    /// Whether its servers may be started without a reboot, on nodes that do not say.
    pub kexec: bool,
}

impl Flavor {
    pub fn validate(&self) -> Result<(), Invalid> {
        check_name("flavor", &self.name)?;
        if let Some(name) = self.traits.intersection(&self.forbidden_traits).next() {
            return Err(Invalid::new(format!("the trait {name} is both required and forbidden")));
        }
        self.capabilities.iter().try_for_each(|(key, value)| check_capability(key, value))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Key {
    pub name: String,
    /// One line of an `authorized_keys` file.
    pub public_key: String,
}

impl Key {
    pub fn validate(&self) -> Result<(), Invalid> {
        check_name("key", &self.name)?;
        if self.public_key.contains("PRIVATE KEY") {
            return Err(Invalid::new("that is a private key; give the public one, usually the .pub file"));
        }
        let mut words = self.public_key.split_whitespace();
        let known =
            words.next().is_some_and(|kind| ["ssh-", "ecdsa-", "sk-"].iter().any(|p| kind.starts_with(p)));
        // Every OpenSSH key blob begins with three zero bytes of a length.
        let blob = words.next().is_some_and(|blob| blob.starts_with("AAAA"));
        if known && blob && self.public_key.lines().count() == 1 {
            return Ok(());
        }
        Err(Invalid::new(
            "a key is one line in OpenSSH's public format, such as `ssh-ed25519 AAAA... comment`",
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_one_public_key_is_a_key() {
        let check = |text: &str| Key { name: "k".into(), public_key: text.into() }.validate();
        assert_eq!(check("ssh-ed25519 AAAAC3Nz admin"), Ok(()));
        assert!(check("-----BEGIN OPENSSH PRIVATE KEY-----").unwrap_err().to_string().contains("private"));
        assert!(check("ssh-rsa AAAAB3\nssh-rsa AAAAB4").is_err());
        assert!(check("hello").is_err());
    }
}
