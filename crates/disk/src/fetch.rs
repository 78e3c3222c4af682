//! Gets manifests and chunks from a source that is trusted neither to answer nor to be right.

use std::io::{self, ErrorKind};
use std::time::Duration;

use undercroft_model::{Digest, ImageTable};

use crate::device::{BLOCK, Buffer, Slot, blocking};
use crate::manifest::{Chunk, MAX_MANIFEST_BYTES};
use crate::{Error, Manifest, check_image_table};

/// The pauses double, and add up to about 100 s.
const ATTEMPTS: u32 = 11;
const FIRST_PAUSE: Duration = Duration::from_millis(100);
/// Bytes that keep arriving wrong are wrong at the source.
const CORRUPT_ATTEMPTS: u32 = 3;

/// Where an image comes from. Each call is one attempt, and fails rather than return more than `limit`
/// bytes. The caller checks the bytes, and retries on any error but [`ErrorKind::NotFound`].
pub trait ChunkSource: Sync {
    fn manifest(&self, digest: Digest, limit: usize) -> impl Future<Output = io::Result<Vec<u8>>> + Send;

    /// The chunk as stored: one zstd frame.
    fn chunk(&self, digest: Digest, limit: usize) -> impl Future<Output = io::Result<Vec<u8>>> + Send;
}

impl Manifest {
    /// Fetches a manifest and checks it against its digest.
    pub async fn fetch(source: &impl ChunkSource, digest: Digest) -> Result<Self, Error> {
        let json = retry("manifest", digest, || async move {
            let json = source.manifest(digest, MAX_MANIFEST_BYTES).await?;
            verify(&json, digest).map(|()| json)
        });
        Self::parse(&json.await?)
    }

    /// The image's partition table, from its first chunk.
    pub async fn table(&self, source: &impl ChunkSource) -> Result<ImageTable, Error> {
        match self.chunks().first() {
            Some(&first @ Chunk { offset: 0, .. }) => {
                Ok(check_image_table(&chunk(source, self, first).await?, self.bytes())?)
            }
            _ => Ok(ImageTable::None),
        }
    }
}

/// A chunk's checked content.
pub(crate) async fn chunk(
    source: &impl ChunkSource,
    manifest: &Manifest,
    chunk: Chunk,
) -> Result<Buffer, Error> {
    let slot = Slot::default();
    chunk_into(&slot, source, chunk.digest, manifest.length_of(chunk)).await.map(|()| slot.take())
}

/// Leaves a chunk's checked content in `slot`, with zeros to the end of its last block.
pub(crate) async fn chunk_into(
    slot: &Slot,
    source: &impl ChunkSource,
    digest: Digest,
    length: usize,
) -> Result<(), Error> {
    retry("chunk", digest, || async move {
        let (frame, slot) =
            (source.chunk(digest, zstd::zstd_safe::compress_bound(length)).await?, slot.clone());
        blocking(move || {
            slot.with(length.next_multiple_of(BLOCK), |room| unpack(&frame, room, length, digest))
        })
        .await
    })
    .await
}

fn unpack(frame: &[u8], room: &mut [u8], length: usize, digest: Digest) -> io::Result<()> {
    let (content, padding) = room.split_at_mut(length);
    padding.fill(0);
    // Decompressing straight into the chunk's own length bounds the memory that a frame can claim.
    if zstd::bulk::decompress_to_buffer(frame, content).ok() != Some(length) {
        return Err(io::Error::new(ErrorKind::InvalidData, "it does not decompress to its length"));
    }
    verify(content, digest)
}

fn verify(bytes: &[u8], digest: Digest) -> io::Result<()> {
    if Digest::of(bytes) != digest {
        return Err(io::Error::new(ErrorKind::InvalidData, "its content does not match its hash"));
    }
    Ok(())
}

async fn retry<T, F>(what: &'static str, digest: Digest, attempt: impl Fn() -> F) -> Result<T, Error>
where
    F: Future<Output = io::Result<T>>,
{
    let (mut failures, mut corrupt) = (0, 0);
    loop {
        let cause = match attempt().await {
            Ok(value) => return Ok(value),
            Err(cause) => cause,
        };
        failures += 1;
        corrupt += u32::from(cause.kind() == ErrorKind::InvalidData);
        if failures == ATTEMPTS || corrupt == CORRUPT_ATTEMPTS || cause.kind() == ErrorKind::NotFound {
            return Err(Error::Fetch { what, digest, cause });
        }
        tokio::time::sleep(FIRST_PAUSE * (1 << (failures - 1))).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn unpacked(frame: &[u8], length: usize, digest: Digest) -> io::Result<Vec<u8>> {
        let mut room = vec![0xa5; length.next_multiple_of(BLOCK)];
        unpack(frame, &mut room, length, digest).map(|()| room)
    }

    #[test]
    fn a_frame_cannot_unpack_to_more_than_its_chunk() {
        let content = vec![7; 1 << 20];
        let frame = zstd::bulk::compress(&content, 1).unwrap();
        assert_eq!(*unpacked(&frame, content.len(), Digest::of(&content)).unwrap(), *content);
        assert!(unpacked(&frame, 4096, Digest::of(&content[..4096])).is_err());
    }
}
