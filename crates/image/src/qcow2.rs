//! Vets a qcow2 file before imago reads it. imago takes whatever lies beyond a file's end for zeros.
//!
//! Offsets and bits are those of QEMU's `docs/interop/qcow2.txt`.

use std::fs::File;
use std::os::unix::fs::FileExt;

use undercroft_disk::MAX_IMAGE_BYTES;

use crate::Error;

/// Incompatible features. Bit 0, dirty reference counts, does not concern a reader.
const CORRUPT: u64 = 1 << 1;
const EXTERNAL_DATA: u64 = 1 << 2;
const COMPRESSION_TYPE: u64 = 1 << 3;
const EXTENDED_L2: u64 = 1 << 4;

/// Parts of a table entry.
const OFFSET: u64 = 0x00ff_ffff_ffff_fe00;
const COMPRESSED: u64 = 1 << 62;
const READS_AS_ZERO: u64 = 1;

/// QEMU's own limit on an L1 table, the largest kind.
const MAX_TABLE_BYTES: u64 = 32 << 20;
const REWRITE: &str = "qemu-img convert -O qcow2 FILE image.qcow2";

struct Header {
    cluster_bits: u64,
    disk_bytes: u64,
    l1_entries: u64,
    l1_offset: u64,
    refcount_offset: u64,
    refcount_clusters: u64,
}

/// Refuses a file that depends on another, that we cannot decode, or that lacks any table or cluster.
pub(crate) fn check(file: &File, file_bytes: u64) -> Result<(), Error> {
    let file = Bounded { file, bytes: file_bytes };
    let header = Header::parse(&file.read("its header", 0, 104)?)?;
    let cluster = 1 << header.cluster_bits;

    let refcounts =
        file.table("its refcount table", header.refcount_offset, header.refcount_clusters * cluster)?;
    for block in refcounts.into_iter().map(|entry| entry & !511).filter(|&block| block != 0) {
        file.holds("a refcount block", block, cluster)?;
    }

    let l2_span = cluster / 8 * cluster;
    if header.l1_entries < header.disk_bytes.div_ceil(l2_span) {
        return Err(Error::Damaged("its L1 table does not cover the disk".into()));
    }
    let l1 = file.table("its L1 table", header.l1_offset, header.l1_entries * 8)?;
    let starts = (0..header.disk_bytes).step_by(l2_span as usize);
    for (start, l2_offset) in starts.zip(l1).filter(|(_, entry)| entry & OFFSET != 0) {
        let l2 = file.table("an L2 table", l2_offset & OFFSET, cluster)?;
        for (position, entry) in (start..header.disk_bytes).step_by(cluster as usize).zip(l2) {
            if let Some((offset, length)) = header.stored_at(entry, position) {
                file.holds("a data cluster", offset, length)?;
            }
        }
    }
    Ok(())
}

impl Header {
    fn parse(bytes: &[u8]) -> Result<Self, Error> {
        let field = |at: usize, width: usize| big_endian(&bytes[at..at + width]);
        let features = match field(4, 4) {
            2 => 0,
            3 => field(72, 8),
            version => return Err(Error::Damaged(format!("it claims version {version}"))),
        };
        let (cluster_bits, disk_bytes) = (field(20, 4), field(24, 8));
        let unsupported = |what| Error::Unsupported { what, command: REWRITE };
        let refusals = [
            (field(8, 8) != 0, Error::NamesAnotherFile("a backing file")),
            (features & EXTERNAL_DATA != 0, Error::NamesAnotherFile("an external data file")),
            (field(32, 4) != 0, Error::Encrypted),
            (features & CORRUPT != 0, Error::Damaged("it is marked corrupt".into())),
            (features & COMPRESSION_TYPE != 0, unsupported("a zstd-compressed qcow2")),
            (features & EXTENDED_L2 != 0, unsupported("a qcow2 with extended L2 entries")),
            (features >= EXTENDED_L2 << 1, unsupported("a qcow2 with unknown features")),
            (!(9..=21).contains(&cluster_bits), Error::Damaged("its cluster size is not valid".into())),
            (disk_bytes > MAX_IMAGE_BYTES, Error::TooLarge(disk_bytes)),
        ];
        if let Some((_, error)) = refusals.into_iter().find(|(applies, _)| *applies) {
            return Err(error);
        }
        Ok(Self {
            cluster_bits,
            disk_bytes,
            l1_entries: field(36, 4),
            l1_offset: field(40, 8),
            refcount_offset: field(48, 8),
            refcount_clusters: field(56, 4),
        })
    }

    /// The offset and length in the file of the cluster at `position` on the disk, given its L2 entry.
    fn stored_at(&self, entry: u64, position: u64) -> Option<(u64, u64)> {
        if entry & COMPRESSED != 0 {
            // Only the number of sectors is recorded, so the last one must be whole.
            let offset_bits = 70 - self.cluster_bits;
            let offset = entry & ((1 << offset_bits) - 1);
            let more_sectors = (entry & (COMPRESSED - 1)) >> offset_bits;
            return Some((offset & !511, (more_sectors + 1) * 512));
        }
        let stored = entry & OFFSET != 0 && entry & READS_AS_ZERO == 0;
        stored.then(|| (entry & OFFSET, (self.disk_bytes - position).min(1 << self.cluster_bits)))
    }
}

struct Bounded<'a> {
    file: &'a File,
    bytes: u64,
}

impl Bounded<'_> {
    fn holds(&self, what: &'static str, offset: u64, length: u64) -> Result<(), Error> {
        let reaches = offset.saturating_add(length);
        if reaches > self.bytes { Err(Error::Truncated { what, has: self.bytes, reaches }) } else { Ok(()) }
    }

    fn read(&self, what: &'static str, offset: u64, length: u64) -> Result<Vec<u8>, Error> {
        if length > MAX_TABLE_BYTES {
            return Err(Error::Damaged(format!("{what} claims {length} bytes")));
        }
        self.holds(what, offset, length)?;
        let mut bytes = vec![0; length as usize];
        self.file.read_exact_at(&mut bytes, offset).map_err(Error::Read)?;
        Ok(bytes)
    }

    fn table(&self, what: &'static str, offset: u64, length: u64) -> Result<Vec<u64>, Error> {
        let bytes = self.read(what, offset, length)?;
        Ok(bytes.as_chunks().0.iter().copied().map(u64::from_be_bytes).collect())
    }
}

fn big_endian(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |sum, &byte| sum << 8 | u64::from(byte))
}
