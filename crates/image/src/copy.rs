//! Copies images out of one chunk store and into another, file by file, for backups.

use std::collections::{BTreeMap, HashSet};

use undercroft_disk::{MAX_CHUNK_BYTES, Manifest};
use undercroft_model::Digest;

use crate::collect::read;
use crate::store::{publish, sync};
use crate::{ChunkStore, Error};

/// The intact files of some images: each image's chunks, and then its manifest.
pub struct Export<'s> {
    store: &'s ChunkStore,
    candidates: Vec<Digest>,
    /// What is left of the image in hand.
    chunks: Vec<Digest>,
    manifest: Option<(Digest, Manifest, Vec<u8>)>,
    given: HashSet<Digest>,
    images: BTreeMap<Digest, bool>,
}

impl ChunkStore {
    /// Exports those of `mentioned` that are images. Take a hold before reading what is mentioned.
    pub fn export(&self, mentioned: HashSet<Digest>) -> Export<'_> {
        let (chunks, manifest, given, images) = Default::default();
        Export { store: self, candidates: Vec::from_iter(mentioned), chunks, manifest, given, images }
    }

    /// Stores the next file of an [`Export`]. A manifest makes the chunks before it durable.
    pub fn receive(&self, name: &str, content: &[u8]) -> Result<(), Error> {
        match name.split_once('/').map(|(dir, digest)| (dir, digest.parse::<Digest>())) {
            Some(("chunks", Ok(digest))) => publish(&self.chunks, digest, content),
            Some(("manifests", Ok(digest))) => {
                sync(&self.chunks)?;
                publish(&self.manifests, digest, content)?;
                sync(&self.manifests)
            }
            _ => Err(Error::StrayFile(name.to_owned())),
        }
    }
}

impl Export<'_> {
    /// Its name and its content.
    pub fn next_file(&mut self) -> Result<Option<(String, Vec<u8>)>, Error> {
        loop {
            if let Some(chunk) = self.chunks.pop() {
                if !self.given.contains(&chunk)
                    && let Some(frame) = read(&self.store.chunk_path(chunk))?
                    && is_intact(chunk, &frame)
                {
                    self.given.insert(chunk);
                    return Ok(Some((format!("chunks/{chunk}"), frame)));
                }
            } else if let Some((digest, manifest, json)) = self.manifest.take() {
                self.images.insert(digest, manifest.digests().all(|chunk| self.given.contains(&chunk)));
                return Ok(Some((format!("manifests/{digest}"), json)));
            } else if let Some(digest) = self.candidates.pop() {
                self.take_up(digest)?;
            } else {
                return Ok(None);
            }
        }
    }

    fn take_up(&mut self, digest: Digest) -> Result<(), Error> {
        let Some(json) = read(&self.store.manifest_path(digest))? else { return Ok(()) };
        self.images.insert(digest, false);
        if let Some(manifest) = intact_manifest(digest, &json) {
            self.chunks = manifest.digests().collect();
            self.manifest = Some((digest, manifest, json));
        }
        Ok(())
    }

    /// The images that were found, each with whether all of it was given.
    pub fn images(self) -> BTreeMap<Digest, bool> {
        self.images
    }
}

pub(crate) fn intact_manifest(digest: Digest, json: &[u8]) -> Option<Manifest> {
    Manifest::parse(json).ok().filter(|_| Digest::of(json) == digest)
}

fn is_intact(digest: Digest, frame: &[u8]) -> bool {
    zstd::bulk::decompress(frame, MAX_CHUNK_BYTES as usize)
        .is_ok_and(|content| Digest::of(&content) == digest)
}
