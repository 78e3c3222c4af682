//! Puts an image and its config drive on a disk, in an order that never leaves half of them bootable.

use std::collections::BTreeMap;
use std::ops::Range;

use futures_util::{StreamExt, stream};

use crate::device::{BLOCK, Buffer};
use crate::manifest::Chunk;
use crate::table::Table;
use crate::{CONFIG_DRIVE_ROOM, ChunkSource, Device, Error, MIB, Manifest, TableError, config_drive, fetch};

/// Each piece under way holds at most a chunk and its compressed form.
const PARALLEL_PIECES: usize = 8;
/// Zero ranges are cut up so that progress shows, and a cancellation is prompt, on a disk that zeroes slowly.
const ZERO_PIECE_BYTES: u64 = 64 * MIB;

enum Piece {
    Chunk(Chunk),
    Zeros(Range<u64>),
}

/// All that is written apart from the image's body. Making it is the last chance to refuse.
struct Layout {
    /// The image's first chunk, with the table as it will be on this disk.
    head: Buffer,
    backup_gpt: Option<Buffer>,
    drive_range: Range<u64>,
    drive: Buffer,
}

impl Device {
    /// Erases the disk and writes the image, with `config_drive`'s files in a partition at the end.
    /// `progress` is told how many of the image's bytes are written.
    ///
    /// A refusal comes before any write. After any other error, or if the future is dropped, the disk is
    /// untouched, unbootable or complete.
    pub async fn write_image(
        self,
        manifest: &Manifest,
        source: &impl ChunkSource,
        config_drive: &BTreeMap<String, String>,
        progress: impl Fn(u64),
    ) -> Result<(), Error> {
        let needs = manifest.bytes() + CONFIG_DRIVE_ROOM;
        if self.bytes < needs {
            return Err(Error::TooSmall { disk: self.name(), has: self.bytes, needs });
        }
        let Some((&first @ Chunk { offset: 0, .. }, rest)) = manifest.chunks().split_first() else {
            return Err(TableError::Missing.into());
        };
        let head = fetch::chunk(source, manifest, first).await?;
        let layout = self.lay_out(head, manifest.bytes(), config_drive)?;

        self.zero_ends(0..self.bytes, MIB).await?;
        self.flush().await?;

        let pieces = stream::iter(pieces(rest, manifest.zeros()));
        let mut writes =
            pieces.map(|piece| self.write_piece(piece, manifest, source)).buffer_unordered(PARALLEL_PIECES);
        let mut done = 0;
        while let Some(written) = writes.next().await {
            done += written?;
            progress(done);
        }
        self.finish(layout).await?;
        progress(manifest.bytes());
        Ok(())
    }

    fn lay_out(
        &self,
        mut head: Buffer,
        image_bytes: u64,
        files: &BTreeMap<String, String>,
    ) -> Result<Layout, Error> {
        let table = Table::of_image(&head, image_bytes)?;
        let (disk_sector, image_sector) = (self.sector_size, table.sector_size());
        if disk_sector != image_sector {
            return Err(Error::SectorSize { disk: self.name(), disk_sector, image_sector });
        }
        let drive_range = table.place_config_drive(image_bytes, self.bytes)?;
        let backup_gpt = table.install(&mut head, drive_range.clone(), self.bytes)?;
        Ok(Layout { head, backup_gpt, drive_range, drive: config_drive::build(files, self.sector_size)? })
    }

    /// Returns how many of the image's bytes that was.
    async fn write_piece(
        &self,
        piece: Piece,
        manifest: &Manifest,
        source: &impl ChunkSource,
    ) -> Result<u64, Error> {
        match piece {
            Piece::Chunk(chunk) => {
                self.write(chunk.offset, fetch::chunk(source, manifest, chunk).await?).await?;
                Ok(manifest.length_of(chunk) as u64)
            }
            Piece::Zeros(range) => {
                self.zero(range.start..range.end.next_multiple_of(BLOCK as u64)).await?;
                Ok(range.end - range.start)
            }
        }
    }

    async fn finish(&self, layout: Layout) -> Result<(), Error> {
        let Layout { head, backup_gpt, drive_range, drive } = layout;
        self.zero(drive_range.clone()).await?;
        self.write(drive_range.start, drive).await?;
        // The first block holds the MBR, without which nothing boots or finds a partition.
        let (first_block, rest) = head.split_at(BLOCK);
        self.write(BLOCK as u64, Buffer::copy_of(rest)).await?;
        self.flush().await?;

        if let Some(backup) = backup_gpt {
            self.write(self.bytes - backup.len() as u64, backup).await?;
        }
        self.write(0, Buffer::copy_of(first_block)).await?;
        self.flush().await
    }
}

/// In the disk's order, which spares a spinning disk the seeks.
fn pieces(chunks: &[Chunk], zeros: Vec<Range<u64>>) -> Vec<Piece> {
    let mut pieces: Vec<_> = chunks.iter().copied().map(Piece::Chunk).collect();
    for Range { start, end } in zeros {
        let starts = (start..end).step_by(ZERO_PIECE_BYTES as usize);
        pieces.extend(starts.map(|at| Piece::Zeros(at..end.min(at + ZERO_PIECE_BYTES))));
    }
    pieces.sort_by_key(|piece| match piece {
        Piece::Chunk(chunk) => chunk.offset,
        Piece::Zeros(range) => range.start,
    });
    pieces
}
