//! Writes an image's chunks and zero ranges, several at a time, in memory that does not grow with the image.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

use futures_util::future::try_join_all;

use crate::device::{BLOCK, Slot};
use crate::manifest::Chunk;
use crate::{ChunkSource, Device, Error, MIB, Manifest, fetch};

/// Each holds at most a chunk and its compressed form. It is also an agent's share of the server's link, which TCP
/// divides by connections.
const LANES: usize = 8;
/// Zero ranges are cut up so that progress shows, and a cancellation is prompt, on a disk that zeroes slowly.
const ZERO_PIECE_BYTES: u64 = 64 * MIB;

enum Piece {
    Chunk(Chunk),
    Zeros(Range<u64>),
}

/// An image at its place on a disk, but for the disk's first chunk, which goes last.
pub(crate) struct Body<'a> {
    pub device: &'a Device,
    pub base: u64,
    pub manifest: &'a Manifest,
    /// Whether to read each chunk's place first, and leave it if it is right.
    pub compares: bool,
}

impl Body<'_> {
    /// Tells `advance` the length of each piece that is done. Returns how many bytes were in place already.
    pub(crate) async fn write(&self, source: &impl ChunkSource, advance: impl Fn(u64)) -> Result<u64, Error> {
        let (pieces, next, kept) = (self.pieces(), AtomicUsize::new(0), AtomicU64::new(0));
        let lane = |_| async {
            // Fresh memory for each chunk would cost a page fault for every block.
            let slot = Slot::default();
            while let Some(piece) = pieces.get(next.fetch_add(1, Ordering::Relaxed)) {
                match piece {
                    Piece::Chunk(chunk) => {
                        kept.fetch_add(self.put(*chunk, &slot, source).await?, Ordering::Relaxed);
                        advance(self.manifest.length_of(*chunk) as u64);
                    }
                    Piece::Zeros(range) => {
                        self.device.zero(self.place(range.clone())).await?;
                        advance(range.end - range.start);
                    }
                }
            }
            Ok::<_, Error>(())
        };
        try_join_all((0..LANES.min(pieces.len())).map(lane)).await?;
        Ok(kept.into_inner())
    }

    /// Returns the chunk's length if it was in place, and else zero.
    async fn put(&self, chunk: Chunk, slot: &Slot, source: &impl ChunkSource) -> Result<u64, Error> {
        let length = self.manifest.length_of(chunk);
        let place = self.place(chunk.offset..chunk.offset + length as u64);
        if self.compares && self.device.holds(place.clone(), length, chunk.digest, slot).await {
            return Ok(length as u64);
        }
        fetch::chunk_into(slot, source, chunk.digest, length).await?;
        self.device.write_from(place, slot).await.map(|()| 0)
    }

    /// In whole blocks, as far as the disk goes.
    fn place(&self, range: Range<u64>) -> Range<u64> {
        self.base + range.start..self.device.bytes.min(self.base + range.end.next_multiple_of(BLOCK as u64))
    }

    /// In the disk's order, which spares a spinning disk the seeks.
    fn pieces(&self) -> Vec<Piece> {
        let chunks = self.manifest.chunks().iter().filter(|chunk| self.base + chunk.offset > 0);
        let mut pieces = Vec::from_iter(chunks.copied().map(Piece::Chunk));
        for Range { start, end } in self.manifest.zeros() {
            let starts = (start..end).step_by(ZERO_PIECE_BYTES as usize);
            pieces.extend(starts.map(|at| Piece::Zeros(at..end.min(at + ZERO_PIECE_BYTES))));
        }
        pieces.sort_by_key(|piece| match piece {
            Piece::Chunk(chunk) => chunk.offset,
            Piece::Zeros(range) => range.start,
        });
        pieces
    }
}
