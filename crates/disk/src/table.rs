//! An image's partition table, GPT or MBR, and what it becomes on a disk. No IO.

use std::io::Cursor;
use std::ops::Range;

use mbrman::{CHS, MBRHeader, MBRPartitionEntry};

use crate::device::Buffer;
use crate::gpt::Gpt;
use crate::{MIB, TableError, config_drive};

/// An MBR does not say what sector size it counts in, and images are made for this one.
const MBR_SECTOR: u64 = 512;
/// The protective MBR, a header and the usual 128 entries.
const SMALLEST_GPT: u64 = 34 * 512;
pub(crate) const PROTECTIVE: u8 = 0xee;
const FAT12: u8 = 0x01;

/// Checks that an image of `bytes` can be deployed, given its first MiB.
pub fn check_image_table(head: &[u8], bytes: u64) -> Result<(), TableError> {
    Table::of_image(head, bytes).map(drop)
}

pub(crate) struct Table {
    mbr: MBRHeader,
    gpt: Option<Gpt>,
}

impl Table {
    /// As in Linux, a GPT counts only behind a protective MBR.
    pub(crate) fn read(head: &[u8]) -> Result<Self, TableError> {
        let mbr = read_mbr(head).ok_or(TableError::Missing)?;
        let protective = mbr.iter().any(|(_, entry)| entry.sys == PROTECTIVE);
        Ok(Self { gpt: protective.then(|| Gpt::primary(head)).transpose()?, mbr })
    }

    pub(crate) fn of_image(head: &[u8], bytes: u64) -> Result<Self, TableError> {
        let table = Self::read(head).map_err(|error| match error {
            TableError::Damaged(_) if bytes < SMALLEST_GPT => {
                TableError::Truncated { has: bytes, reaches: SMALLEST_GPT }
            }
            error => error,
        })?;
        let partitions = table.partitions();
        // Some FAT formatters describe the file system itself in its boot sector, as a partition at 0.
        if partitions.iter().all(|partition| partition.start == 0) {
            return Err(TableError::Missing);
        }
        let backup_end = table.gpt.as_ref().map_or(0, Gpt::disk_bytes);
        let reaches = partitions.iter().map(|partition| partition.end).fold(backup_end, u64::max);
        if reaches > bytes {
            return Err(TableError::Truncated { has: bytes, reaches });
        }
        match &table.gpt {
            Some(gpt) => gpt.free_slot()?,
            None => table.free_mbr_slot()?,
        };
        Ok(table)
    }

    pub(crate) fn sector_size(&self) -> u64 {
        self.gpt.as_ref().map_or(MBR_SECTOR, |gpt| gpt.sector_size)
    }

    /// In bytes. An MBR's logical partitions are left out.
    pub(crate) fn partitions(&self) -> Vec<Range<u64>> {
        match &self.gpt {
            Some(gpt) => gpt.partitions(),
            None => used(&self.mbr).map(|entry| extent(entry, 0, MBR_SECTOR)).collect(),
        }
    }

    /// The last whole MiBs that the table can address, short of the MiB that holds the backup GPT.
    pub(crate) fn place_config_drive(
        &self,
        image_bytes: u64,
        disk_bytes: u64,
    ) -> Result<Range<u64>, TableError> {
        let reach = if self.gpt.is_some() { u64::MAX } else { u64::from(u32::MAX) * MBR_SECTOR };
        let end = disk_bytes.saturating_sub(MIB).min(reach) / MIB * MIB;
        let start = end.checked_sub(config_drive::BYTES).filter(|&start| start >= image_bytes);
        Ok(start.ok_or(TableError::NoRoom("an MBR cannot reach beyond 2 TiB; use a GPT image"))?..end)
    }

    /// Adds the config drive and fits the table to the disk, in `head`. Returns the backup GPT, if any,
    /// which goes at the disk's very end.
    pub(crate) fn install(
        mut self,
        head: &mut [u8],
        drive: Range<u64>,
        disk_bytes: u64,
    ) -> Result<Option<Buffer>, TableError> {
        let backup = match self.gpt.take() {
            Some(mut gpt) => {
                self.resize_protective(disk_bytes / gpt.sector_size);
                gpt.add(config_drive::LABEL, drive)?;
                Some(gpt.mend(head, disk_bytes)?)
            }
            None => {
                let slot = self.free_mbr_slot()?;
                // The highest CHS address tells readers to use the LBA.
                let by_lba = CHS::new(1023, 254, 63);
                self.mbr[slot] = MBRPartitionEntry {
                    boot: mbrman::BOOT_INACTIVE,
                    first_chs: by_lba,
                    sys: FAT12,
                    last_chs: by_lba,
                    starting_lba: (drive.start / MBR_SECTOR) as u32,
                    sectors: (config_drive::BYTES / MBR_SECTOR) as u32,
                };
                None
            }
        };
        self.mbr
            .write_into(&mut Cursor::new(head))
            .map_err(|error| TableError::Damaged(error.to_string()))?;
        Ok(backup)
    }

    /// A hybrid MBR stays as it is: its protective entry would grow over the others.
    fn resize_protective(&mut self, disk_sectors: u64) {
        if used(&self.mbr).all(|entry| entry.sys == PROTECTIVE) {
            for (_, entry) in self.mbr.iter_mut().filter(|(_, entry)| entry.sys == PROTECTIVE) {
                entry.sectors = u32::try_from(disk_sectors - 1).unwrap_or(u32::MAX);
                entry.last_chs = CHS::new(1023, 255, 63);
            }
        }
    }

    fn free_mbr_slot(&self) -> Result<usize, TableError> {
        let free = self.mbr.iter().find(|(_, entry)| entry.sectors == 0).map(|(slot, _)| slot);
        free.ok_or(TableError::NoRoom("all four primary partitions are in use; use at most three, or a GPT"))
    }
}

pub(crate) fn read_mbr(sector: &[u8]) -> Option<MBRHeader> {
    MBRHeader::read_from(&mut Cursor::new(sector)).ok()
}

/// Linux goes by an entry's length, not its type.
pub(crate) fn used(mbr: &MBRHeader) -> impl Iterator<Item = &MBRPartitionEntry> {
    mbr.iter().map(|(_, entry)| entry).filter(|entry| entry.sectors > 0)
}

/// The bytes of an entry that counts from `base`.
pub(crate) fn extent(entry: &MBRPartitionEntry, base: u64, sector_size: u64) -> Range<u64> {
    let start = base + u64::from(entry.starting_lba) * sector_size;
    start..start + u64::from(entry.sectors) * sector_size
}
