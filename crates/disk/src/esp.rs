//! The EFI system partition of a written disk, and the loader in it.

use std::error::Error as StdError;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::Path;

use hadris_fat::{FatDir, FatVolume, FatVolumeReadExt, FileEntry};

use crate::Error;
use crate::device::blocking;
use crate::partition::Partition;

/// Ends the walk through a damaged directory.
const MAX_ENTRIES: usize = 1000;
const MAX_CSV_BYTES: u64 = 4096;

type Cause = Box<dyn StdError>;

#[derive(Clone, Debug)]
pub struct Esp {
    pub(crate) number: u32,
    pub(crate) range: Range<u64>,
    pub(crate) sector_size: u64,
    pub(crate) signature: Signature,
}

#[derive(Clone, Debug)]
pub(crate) enum Signature {
    Mbr([u8; 4]),
    Gpt([u8; 16]),
}

#[derive(Debug, PartialEq, Eq)]
pub struct Loader {
    /// As firmware writes it, such as `\EFI\debian\shimx64.efi`.
    pub path: String,
    /// Whether there is also, or only, the loader that firmware finds without a boot entry.
    pub has_fallback: bool,
}

impl Esp {
    /// The body of the hard drive node by which a boot entry names this partition (UEFI 2.10 §10.3.5.1).
    pub fn device_path(&self) -> Vec<u8> {
        let (signature, kind) = match self.signature {
            Signature::Mbr(id) => (u128::from(u32::from_le_bytes(id)).to_le_bytes(), 1),
            Signature::Gpt(id) => (id, 2),
        };
        let [start, length] = [self.range.start, self.range.end.saturating_sub(self.range.start)]
            .map(|bytes| (bytes / self.sector_size).to_le_bytes());
        [&self.number.to_le_bytes()[..], &start, &length, &signature, &[kind, kind]].concat()
    }

    /// The loader that a vendor's `BOOT.CSV` names, or else the fallback, or else a vendor's shim or GRUB.
    pub async fn loader(&self, disk: &Path) -> Result<Option<Loader>, Error> {
        let (path, range) = (disk.to_owned(), self.range.clone());
        let found = blocking(move || {
            let partition = Partition::open(File::open(path)?, range)?;
            find_loader(partition).map_err(|cause| io::Error::other(cause.to_string()))
        });
        let action = "read the EFI system partition of";
        found.await.map_err(|cause| Error::Io { action, disk: disk.display().to_string(), cause })
    }
}

fn find_loader(partition: Partition) -> Result<Option<Loader>, Cause> {
    let volume = FatVolume::open(partition)?;
    let top = list(&volume.root_dir())?;
    let Some(efi) = named(&top, "EFI") else { return Ok(None) };
    let (mut listed, mut fallback, mut usual) = (None, None, None);
    for vendor in list(&volume.open_dir_entry(efi)?)?.iter().filter(|entry| entry.is_directory()) {
        let files = list(&volume.open_dir_entry(vendor)?)?;
        let path = |name: &str| Some(format!(r"\EFI\{}\{}", vendor.name(), named(&files, name)?.name()));
        if vendor.name().eq_ignore_ascii_case("BOOT") {
            fallback = path("BOOTX64.EFI");
            continue;
        }
        let csv = named(&files, "BOOTX64.CSV").or_else(|| named(&files, "BOOT.CSV"));
        if let Some(csv) = csv.filter(|csv| csv.len() <= MAX_CSV_BYTES) {
            listed = listed.or(path(&first_field(&volume.read_file(csv)?.read_to_vec()?)));
        }
        usual = usual.or_else(|| path("shimx64.efi")).or_else(|| path("grubx64.efi"));
    }
    let has_fallback = fallback.is_some();
    Ok(listed.or(fallback).or(usual).map(|path| Loader { path, has_fallback }))
}

fn list(dir: &FatDir<'_, Partition>) -> Result<Vec<FileEntry>, Cause> {
    let mut files = Vec::new();
    for entry in dir.entries().take(MAX_ENTRIES) {
        files.extend(entry?.as_entry().filter(|entry| !matches!(&*entry.name(), "." | "..")).cloned());
    }
    Ok(files)
}

fn named<'a>(files: &'a [FileEntry], name: &str) -> Option<&'a FileEntry> {
    files.iter().find(|file| file.name().eq_ignore_ascii_case(name))
}

/// shim defines the file as UTF-16, with or without a byte order mark.
fn first_field(csv: &[u8]) -> String {
    let units: Vec<_> = csv.as_chunks().0.iter().copied().map(u16::from_le_bytes).collect();
    let text = String::from_utf16_lossy(&units);
    text.trim_start_matches('\u{feff}').split(',').next().unwrap_or_default().to_owned()
}

#[cfg(feature = "fuzzing")]
pub fn fuzz(file: File, bytes: u64) {
    if let Ok(Ok(Some(loader))) = Partition::open(file, 0..bytes).map(find_loader) {
        assert!(loader.path.starts_with(r"\EFI\"));
    }
}
