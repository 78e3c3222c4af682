//! Puts an image, its volumes and its config drive on a disk, in an order that never leaves half of them
//! bootable. After an error, or if a future is dropped, the disk is untouched, unbootable or complete.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use undercroft_model::Volume;
use undercroft_model::agent::Deploy;
use uuid::Uuid;

use crate::body::Body;
use crate::device::{BLOCK, Buffer};
use crate::manifest::Chunk;
use crate::places::{Places, place};
use crate::table::{Table, additions};
use crate::wipe::END_BYTES;
use crate::{ChunkSource, Device, Error, Esp, MIB, Manifest, TableError, config_drive, fetch, mark, room};

/// What of the images a disk may hold already.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reuse {
    Nothing,
    /// Any chunk that is read and found to be right.
    Matching,
    /// As well as those, all of the root image, which [`Cleared::write_early`] has just written.
    Root,
}

/// A write that can no longer be refused, and has not touched the disk yet.
pub struct Prepared {
    device: Device,
    /// The root image at offset 0, and then the extra images at theirs.
    images: Vec<(u64, Manifest)>,
    /// The root image's first chunk, with the table as it will be on this disk.
    head: Buffer,
    backup_gpt: Option<Buffer>,
    drive_range: Range<u64>,
    drive: Buffer,
    ephemeral: Vec<Range<u64>>,
    /// The volumes that are not preserved.
    fresh: Vec<Range<u64>>,
    esp: Option<Esp>,
    mark: Option<Uuid>,
}

/// A write whose disk has lost its old tables.
pub struct Cleared(Prepared);

impl Device {
    /// Makes every check, and all that is written apart from the images' bodies. `manifest` is the root image's.
    pub async fn prepare(
        self,
        manifest: Manifest,
        deploy: &Deploy,
        source: &impl ChunkSource,
    ) -> Result<Prepared, Error> {
        let Deploy { volumes, preserved, .. } = deploy;
        let needs = room(manifest.bytes(), volumes);
        if self.bytes < needs && preserved.is_empty() {
            return Err(Error::TooSmall { disk: self.name(), has: self.bytes, needs });
        }
        let Some(&first @ Chunk { offset: 0, .. }) = manifest.chunks().first() else {
            return Err(TableError::Missing.into());
        };
        let mut head = fetch::chunk(source, &manifest, first).await?;
        let table = Table::of_image(&head, manifest.bytes())?;
        self.check_sectors(table.sector_size())?;
        let places = place(table.summary(), manifest.bytes(), volumes, self.bytes, preserved)?;
        let esp = table.esp();
        let backup_gpt = table.install(&mut head, &additions(volumes, &places), self.bytes)?;
        let mut images = vec![(0, manifest)];
        images.extend(extra_images(volumes, &places, source).await?);
        Ok(Prepared {
            images,
            head,
            backup_gpt,
            drive: config_drive::build(&deploy.config_drive, self.sector_size)?,
            ephemeral: places.ephemeral(volumes),
            fresh: places.volumes.into_iter().filter(|range| !preserved.contains(range)).collect(),
            drive_range: places.drive,
            esp,
            mark: None,
            device: self,
        })
    }

    pub(crate) fn check_sectors(&self, image_sector: u64) -> Result<(), Error> {
        if self.sector_size != image_sector {
            return Err(Error::SectorSize { disk: self.name(), disk_sector: self.sector_size, image_sector });
        }
        Ok(())
    }

    /// The last writes. The first block holds the MBR, without which nothing boots or finds a partition.
    pub(crate) async fn write_head(&self, head: &[u8], backup_gpt: Option<Buffer>) -> Result<(), Error> {
        let (first_block, rest) = head.split_at(BLOCK.min(head.len()));
        self.write(BLOCK as u64, Buffer::copy_of(rest)).await?;
        self.flush().await?;

        if let Some(backup) = backup_gpt {
            self.write(self.bytes - backup.len() as u64, backup).await?;
        }
        self.write(0, Buffer::copy_of(first_block)).await?;
        self.flush().await
    }
}

async fn extra_images(
    volumes: &[Volume],
    places: &Places,
    source: &impl ChunkSource,
) -> Result<Vec<(u64, Manifest)>, Error> {
    let mut images = Vec::new();
    for (volume, range) in volumes.iter().zip(&places.volumes) {
        let &Volume::Image { digest, bytes } = volume else { continue };
        let manifest = Manifest::fetch(source, digest).await?;
        if manifest.bytes() > bytes {
            return Err(Error::VolumeTooSmall { digest, has: bytes, needs: manifest.bytes() });
        }
        images.push((range.start, manifest));
    }
    Ok(images)
}

impl Prepared {
    /// The bytes of each ephemeral partition.
    pub fn ephemeral(&self) -> &[Range<u64>] {
        &self.ephemeral
    }

    /// The image's EFI system partition.
    pub fn esp(&self) -> Option<&Esp> {
        self.esp.as_ref()
    }

    /// Has the disk carry a mark for [`crate::read_mark`].
    pub fn marked(self, mark: Option<Uuid>) -> Self {
        Self { mark, ..self }
    }

    /// The size of all the images together.
    pub fn bytes(&self) -> u64 {
        self.images.iter().map(|(_, manifest)| manifest.bytes()).sum()
    }

    /// Erases the old tables, and any signatures where the fresh volumes will be.
    pub async fn clear(self) -> Result<Cleared, Error> {
        let device = &self.device;
        // The mark is written over itself, so that no interruption leaves a marked disk without it.
        let mark_at = mark::offset(device.bytes);
        device.write(mark_at, mark::block(self.mark)).await?;
        device.zero(0..MIB).await?;
        device.zero(mark_at + BLOCK as u64..device.bytes).await?;
        device.flush().await?;
        for volume in &self.fresh {
            device.zero_ends(volume.clone(), END_BYTES).await?;
        }
        device.flush().await?;
        Ok(Cleared(self))
    }
}

impl Cleared {
    /// `progress` is told how many of the images' bytes are done. Returns how many were in place already.
    pub async fn write(
        self,
        source: &impl ChunkSource,
        reuse: Reuse,
        progress: impl Fn(u64),
    ) -> Result<u64, Error> {
        let (total, kept) = (self.0.bytes(), self.write_images(source, reuse, &progress).await?);
        let Prepared { device, head, backup_gpt, drive_range, drive, .. } = self.0;
        device.zero(drive_range.clone()).await?;
        device.write(drive_range.start, drive).await?;
        device.write_head(&head, backup_gpt).await?;
        progress(total);
        Ok(kept)
    }

    /// As [`Self::write`], but leaves the disk without a config drive or a table, so that it does not boot.
    pub async fn write_early(
        self,
        source: &impl ChunkSource,
        reuse: Reuse,
        progress: impl Fn(u64),
    ) -> Result<u64, Error> {
        let kept = self.write_images(source, reuse, &progress).await?;
        self.0.device.flush().await.map(|()| kept)
    }

    async fn write_images(
        &self,
        source: &impl ChunkSource,
        reuse: Reuse,
        progress: &impl Fn(u64),
    ) -> Result<u64, Error> {
        let (done, mut kept) = (AtomicU64::new(0), 0);
        let advance = |bytes| progress(done.fetch_add(bytes, Ordering::Relaxed) + bytes);
        for &(base, ref manifest) in &self.0.images {
            // Clearing has zeroed the ends of the other images.
            kept += if base == 0 && reuse == Reuse::Root {
                advance(manifest.bytes());
                manifest.bytes()
            } else {
                let body = Body { device: &self.0.device, base, manifest, compares: reuse != Reuse::Nothing };
                body.write(source, advance).await?
            };
        }
        Ok(kept)
    }
}
