//! The config drive: a small FAT file system, made and read in memory.

use std::collections::BTreeMap;
use std::error::Error as StdError;
use std::fs::File;
use std::io::{Cursor, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;

use hadris_fat::format::{FatFormatOptions, FatTypeSelection, FatVolumeFormatter, SectorSize};
use hadris_fat::{FatVolume, FatVolumeReadExt, FatVolumeWriteExt};
use uuid::Uuid;

use crate::device::{BLOCK, Buffer};
use crate::partition::Partition;
use crate::table::Table;
use crate::{Error, MIB};

pub(crate) const LABEL: &str = "config-2";
pub(crate) const BYTES: u64 = 8 * MIB;

const PADDED_LABEL: &[u8; 11] = b"config-2   ";
const LABEL_IN_BOOT_SECTOR: std::ops::Range<usize> = 43..54;
/// Ends the walk through a damaged drive whose directories form a cycle.
const MAX_ENTRIES: usize = 1000;

type Cause = Box<dyn StdError>;

/// The file system up to its last block that is not zero. The rest of its [`BYTES`] must be zeroed.
pub(crate) fn build(files: &BTreeMap<String, String>, sector_size: u64) -> Result<Buffer, Error> {
    let mut image = vec![0; BYTES as usize];
    format(&mut image, files, sector_size).map_err(|cause| Error::MakeConfigDrive(cause.to_string()))?;
    let blocks = image.chunks(BLOCK).rposition(|block| block != [0; BLOCK]).map_or(0, |last| last + 1);
    Ok(Buffer::copy_of(&image[..blocks * BLOCK]))
}

fn format(image: &mut [u8], files: &BTreeMap<String, String>, sector_size: u64) -> Result<(), Cause> {
    let options = FatFormatOptions::new(BYTES)
        .volume_label(LABEL)
        .volume_id(Uuid::new_v4().as_fields().0)
        .fat_type(FatTypeSelection::Fat12)
        .sector_size(SectorSize::try_from(sector_size as usize).map_err(|()| "FAT has no such sector size")?)
        .sectors_per_cluster((BLOCK as u64 / sector_size) as u8);
    let volume = FatVolumeFormatter::format(Cursor::new(&mut *image), options)?;
    for (path, content) in files {
        add(&volume, path, content).map_err(|cause| format!("{path:?}: {cause}"))?;
    }
    // The formatter puts labels in upper case, but some readers look only for the lower-case one.
    volume.set_root_label(PADDED_LABEL)?;
    volume.sync()?;
    drop(volume);
    image[LABEL_IN_BOOT_SECTOR].copy_from_slice(PADDED_LABEL);
    Ok(())
}

fn add(volume: &FatVolume<Cursor<&mut [u8]>>, path: &str, content: &str) -> Result<(), Cause> {
    if path.split('/').any(|part| matches!(part, "" | "." | "..")) {
        return Err("it is not a plain relative path".into());
    }
    let mut parts = path.split('/');
    let name = parts.next_back().unwrap_or(path);
    let mut dir = volume.root_dir();
    for part in parts {
        dir = match dir.find(part)? {
            Some(entry) => volume.open_dir_entry(&entry)?,
            None => volume.create_dir(&dir, part)?,
        };
    }
    let mut writer = volume.write_file(&volume.create_file(&dir, name)?)?;
    if writer.write(content.as_bytes())? != content.len() {
        return Err("it does not fit".into());
    }
    Ok(writer.finish()?)
}

/// The files of the config drive on a whole disk or disk file, by path.
pub fn read_config_drive(disk: &Path) -> Result<BTreeMap<String, String>, Error> {
    find(disk)
        .and_then(read)
        .map_err(|cause| Error::NoConfigDrive { disk: disk.display().to_string(), cause: cause.to_string() })
}

/// Ours is the last on the disk, should an image have brought one of its own.
fn find(disk: &Path) -> Result<Partition, Cause> {
    let file = File::open(disk)?;
    // Nearly all of the drive is empty, and reading ahead would be most of a simulated machine's work.
    let _ = rustix::fs::fadvise(&file, 0, None, rustix::fs::Advice::Random);
    let mut head = Vec::with_capacity(MIB as usize);
    (&file).take(MIB).read_to_end(&mut head)?;
    let table = Table::read(&head).map_err(|_| "it has no valid partition table")?;
    let mut starts: Vec<_> = table.partitions().iter().map(|partition| partition.start).collect();
    starts.sort_unstable();
    let labelled = |&start: &u64| {
        let mut sector = [0; 512];
        file.read_exact_at(&mut sector, start).is_ok() && sector[LABEL_IN_BOOT_SECTOR] == *PADDED_LABEL
    };
    let start = starts.into_iter().rfind(labelled).ok_or("no partition is labelled config-2")?;
    Ok(Partition::open(file, start..start.saturating_add(BYTES))?)
}

fn read(partition: Partition) -> Result<BTreeMap<String, String>, Cause> {
    let volume = FatVolume::open(partition)?;
    let mut files = BTreeMap::new();
    let mut pending = vec![(String::new(), volume.root_dir())];
    let (mut entries, mut bytes) = (0, 0);
    while let Some((prefix, dir)) = pending.pop() {
        for entry in dir.entries() {
            let entry = entry?;
            let Some(entry) = entry.as_entry().filter(|entry| !matches!(&*entry.name(), "." | "..")) else {
                continue;
            };
            (entries, bytes) = (entries + 1, bytes + entry.len());
            if entries > MAX_ENTRIES || bytes > BYTES {
                return Err("its file system is damaged".into());
            }
            let path = format!("{prefix}{}", entry.name());
            if entry.is_directory() {
                pending.push((format!("{path}/"), volume.open_dir_entry(entry)?));
            } else {
                files.insert(path, String::from_utf8(volume.read_file(entry)?.read_to_vec()?)?);
            }
        }
    }
    Ok(files)
}
