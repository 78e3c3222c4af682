//! The backup file: a tar archive that begins with a label, and then a line with the BLAKE3 hash of it all.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use undercroft_store::FORMAT;
use uuid::Uuid;

const LABEL: &str = "undercroft-backup.json";
pub(super) const SITE_KEY: &str = "site-key";
pub(super) const ADMIN_TOKEN: &str = "admin-token";
/// The folder of the tables' pages.
pub(super) const DATABASE: &str = "database";
pub(super) const IMAGES: &str = "images";

/// 64 hex digits and a line break.
const HASH_LINE: u64 = 65;
const LONGEST_LABEL: u64 = 4096;

/// Every later format keeps these fields, so that an older release can say why it refuses.
#[derive(Serialize, Deserialize)]
pub(super) struct Label {
    pub(super) format: u32,
    pub(super) release: String,
    pub(super) made_at: Timestamp,
    pub(super) site: Uuid,
}

pub(super) struct Packer<'f> {
    tar: tar::Builder<BufWriter<&'f File>>,
    made_at: u64,
}

impl<'f> Packer<'f> {
    pub(super) fn new(file: &'f File, label: &Label) -> Result<Self> {
        let made_at = label.made_at.as_second().try_into().unwrap_or_default();
        let mut packer = Self { tar: tar::Builder::new(BufWriter::new(file)), made_at };
        packer.add(LABEL, &serde_json::to_vec(label)?).map(|()| packer)
    }

    pub(super) fn add(&mut self, name: &str, content: &[u8]) -> Result<()> {
        let mut header = tar::Header::new_ustar();
        header.set_entry_type(tar::EntryType::Regular);
        header.set_size(content.len() as u64);
        header.set_mode(0o600);
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(self.made_at);
        Ok(self.tar.append_data(&mut header, name, content)?)
    }

    /// Makes the file durable, and returns its size.
    pub(super) fn finish(self) -> Result<u64> {
        let mut file = self.tar.into_inner()?.into_inner().map_err(io::IntoInnerError::into_error)?;
        let bytes = file.stream_position()?;
        let line = hash_line(file, bytes)?;
        file.write_all(line.as_bytes())?;
        file.sync_all()?;
        Ok(bytes + HASH_LINE)
    }
}

/// Of the file's first `bytes`, after which it leaves the file's position.
fn hash_line(mut file: &File, bytes: u64) -> Result<String> {
    file.rewind()?;
    Ok(format!("{}\n", blake3::Hasher::new().update_reader(file.take(bytes))?.finalize()))
}

pub(super) fn open(mut file: &File) -> Result<tar::Archive<BufReader<&File>>> {
    file.rewind()?;
    Ok(tar::Archive::new(BufReader::new(file)))
}

/// `None` if the file does not begin as a backup does.
pub(super) fn label(file: &File) -> Option<Label> {
    let mut archive = open(file).ok()?;
    let first = archive.entries().ok()?.raw(true).next()?.ok()?;
    let first = Some(first).filter(|entry| *entry.path_bytes() == *LABEL.as_bytes())?;
    serde_json::from_reader(first.take(LONGEST_LABEL)).ok()
}

/// Reads the whole file, and refuses it unless it is an unchanged backup that this release can restore.
pub(super) fn verify(mut file: &File) -> Result<Label> {
    ensure!(file.metadata()?.is_file(), "it is read twice, so it must be a regular file");
    let label = label(file).context(
        "it is not a backup that `undercroft backup` made; it may be compressed, encrypted or damaged",
    )?;
    let Label { format, release, .. } = &label;
    ensure!(
        *format <= FORMAT,
        "it has format {format}, and this release reads up to {FORMAT}; use release {release} or a newer one"
    );
    let expected = hash_line(file, file.metadata()?.len().saturating_sub(HASH_LINE))?;
    let mut found = Vec::new();
    file.read_to_end(&mut found)?;
    ensure!(
        found == expected.as_bytes(),
        "it is truncated or altered, since its checksum is wrong; copy it again"
    );
    Ok(label)
}

/// The name and the content of each file after the label.
pub(super) fn files<R: Read>(
    archive: &mut tar::Archive<R>,
) -> Result<impl Iterator<Item = Result<(String, Vec<u8>)>>> {
    Ok(archive.entries()?.raw(true).skip(1).map(|entry| {
        let (mut entry, mut content) = (entry?, Vec::new());
        entry.read_to_end(&mut content)?;
        Ok((String::from_utf8(entry.path_bytes().into_owned())?, content))
    }))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::FileExt;

    use super::*;

    fn backup(format: u32) -> File {
        let file = tempfile::tempfile().unwrap();
        let label =
            Label { format, release: "9.9".into(), made_at: Timestamp::UNIX_EPOCH, site: Uuid::nil() };
        let mut packer = Packer::new(&file, &label).unwrap();
        packer.add("a/b", b"content").unwrap();
        assert_eq!(packer.finish().unwrap(), file.metadata().unwrap().len());
        file
    }

    #[test]
    fn any_changed_or_missing_byte_is_noticed() {
        let file = backup(FORMAT);
        verify(&file).unwrap();
        let mut archive = open(&file).unwrap();
        let found = files(&mut archive).unwrap().collect::<Result<Vec<_>>>().unwrap();
        assert_eq!(found, [("a/b".to_owned(), b"content".to_vec())]);

        for offset in (0..file.metadata().unwrap().len()).rev() {
            let mut byte = [0];
            file.read_exact_at(&mut byte, offset).unwrap();
            file.write_all_at(&[byte[0] ^ 1], offset).unwrap();
            assert!(verify(&file).is_err(), "changed at {offset}");
            file.write_all_at(&byte, offset).unwrap();
        }
        for length in (0..file.metadata().unwrap().len()).rev() {
            file.set_len(length).unwrap();
            assert!(verify(&file).is_err(), "cut to {length}");
        }
    }

    #[test]
    fn a_newer_format_names_its_release() {
        let error = verify(&backup(FORMAT + 1)).err().unwrap().to_string();
        assert!(error.contains("use release 9.9"), "{error}");
    }
}
