//! Puts an image on a disk as it is, with no config drive and no change to its table.

use std::sync::atomic::{AtomicU64, Ordering};

use crate::body::Body;
use crate::manifest::Chunk;
use crate::{ChunkSource, Device, Error, MIB, Manifest, fetch};

impl Device {
    pub fn check_holds(&self, manifest: &Manifest) -> Result<(), Error> {
        if self.bytes < manifest.bytes() {
            return Err(Error::Shorter { disk: self.name(), has: self.bytes, needs: manifest.bytes() });
        }
        Ok(())
    }

    /// In the order of a deploy, so that half an image never boots. With `compares`, chunks that the disk holds
    /// already are neither fetched nor written, and their bytes are returned.
    pub async fn copy(
        &self,
        manifest: &Manifest,
        compares: bool,
        source: &impl ChunkSource,
        progress: impl Fn(u64),
    ) -> Result<u64, Error> {
        self.check_holds(manifest)?;
        if let Some(image_sector) = manifest.table(source).await?.sector_size() {
            self.check_sectors(image_sector.into())?;
        }
        let head = match manifest.chunks().first() {
            Some(&first @ Chunk { offset: 0, .. }) => Some(fetch::chunk(source, manifest, first).await?),
            _ => None,
        };
        self.zero_ends(0..self.bytes, MIB).await?;
        self.flush().await?;

        let done = AtomicU64::new(0);
        let advance = |bytes| progress(done.fetch_add(bytes, Ordering::Relaxed) + bytes);
        let kept = Body { device: self, base: 0, manifest, compares }.write(source, advance).await?;
        match head {
            Some(head) => self.write_head(&head[..head.len().min(self.bytes as usize)], None).await?,
            None => self.flush().await?,
        }
        progress(manifest.bytes());
        Ok(kept)
    }
}
