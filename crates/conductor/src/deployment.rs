//! What is to be written to a node, and what can be known about that before the node is touched. No IO.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use undercroft_disk::{check_preserved, check_root, room};
use undercroft_inventory::reported_choice;
use undercroft_model::{Digest, Image, ImageTable, Layout, NextBoot, Node, ProvisionState, Volume, wire_of};

use crate::{Instance, RemoteImage};

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ImageSource {
    /// The digest of its manifest.
    Imported(Digest),
    Remote(RemoteImage),
    /// Fake hardware has no disk.
    Unneeded,
}

impl ImageSource {
    pub(crate) fn digest(&self) -> Option<Digest> {
        if let Self::Imported(digest) = self { Some(*digest) } else { None }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Deployment {
    pub image: ImageSource,
    pub image_name: String,
    pub volumes: Vec<Volume>,
    /// The least size of the root disk.
    pub least_bytes: u64,
    /// Whether the ephemeral partitions that the node has are spared.
    pub preserve_ephemeral: bool,
    pub instance: Instance,
    /// Whether the system may be started without a reboot, on a node that does not say.
    pub kexec: bool,
    /// Whether the image may be on the node already, from [`crate::Request::WriteEarly`].
    pub written_early: bool,
}

impl Deployment {
    /// The image alone.
    pub fn of(image: ImageSource, image_name: String) -> Self {
        let (volumes, least_bytes, preserve_ephemeral, instance, kexec, written_early) = Default::default();
        Self { image, image_name, volumes, least_bytes, preserve_ephemeral, instance, kexec, written_early }
    }

    /// The partitions of `node` in which no byte may change.
    pub(crate) fn preserved<'n>(&self, node: &'n Node) -> &'n [Range<u64>] {
        node.layout.as_ref().filter(|_| self.preserve_ephemeral).map_or(&[], Layout::preserved)
    }

    /// Why the agent would refuse. Without `image`, which may have lost its name, the agent checks the rest.
    pub(crate) fn check(&self, node: &Node, image: Option<&Image>, rebuild: bool) -> Result<(), String> {
        for attachment in &self.instance.attachments {
            node.require_mac_on(wire_of(&attachment.physical_network)).map_err(|why| format!("it {why}"))?;
        }
        let preserved = self.preserved(node);
        if let Some(image) = image {
            check_root(image, &self.volumes)
                .and_then(|()| check_preserved(image.table, image.bytes, &self.volumes, preserved))
                .map_err(|error| format!("{}: {error}", self.image_name))?;
        }
        if !preserved.is_empty() {
            check_same_disk(node)?;
        }
        let bytes = image.map_or(0, |image| room(image.bytes, &self.volumes)).max(self.least_bytes);
        let sector_size = image.and_then(|image| image.table.sector_size());
        match reported_choice(node, bytes, sector_size, self.keeps_disk(node, rebuild)) {
            Some(Err(refusal)) => Err(format!("by its last report, {refusal}")),
            _ => Ok(()),
        }
    }

    pub(crate) fn keeps_disk(&self, node: &Node, rebuild: bool) -> bool {
        rebuild || !self.preserved(node).is_empty()
    }
}

/// Refuses hints that lead away from the disk whose partitions are to be preserved.
fn check_same_disk(node: &Node) -> Result<(), String> {
    match (reported_choice(node, 0, None, true), &node.layout) {
        (Some(Ok(chosen)), Some(Layout { disk, .. })) if !chosen.is_same(disk) => {
            Err(format!("its root device hints choose {chosen}, but the partition to preserve is on {disk}"))
        }
        _ => Ok(()),
    }
}

/// Why a rebuild that preserves the node's ephemeral partitions would be refused, whatever the image's table.
pub fn check_preserving(node: &Node, image_bytes: u64, volumes: &[Volume]) -> Result<(), String> {
    let Some(preserved @ [_, ..]) = node.layout.as_ref().map(Layout::preserved) else { return Ok(()) };
    check_same_disk(node)?;
    let any_table = ImageTable::Gpt { free_entries: usize::MAX, sector_size: 512 };
    check_preserved(any_table, image_bytes, volumes, preserved).map_err(|error| error.to_string())
}

/// Whether the deploy or rebuild last asked for has written the disk, and is powering on or has done so.
pub fn runs_new_system(node: &Node) -> bool {
    node.next_boot == NextBoot::Disk
        && matches!(node.state, ProvisionState::Deploying | ProvisionState::Active)
}
