//! A demo image's layout: a GPT, a boot partition if it is for real firmware, and a partition that holds the
//! image's name.

use std::fs::File;
use std::io::{Cursor, Read, Seek, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use gptman::GPT;
use undercroft_image::boot::{BootPartition, DataPartition, LINUX_DATA, lay_out};
use uuid::{Uuid, uuid};

const SECTOR: u64 = 512;
pub(super) const MIB: u64 = 1 << 20;

/// Our own partition type. Its first sector holds [`MARKER`], the image's name and a line feed.
const NAME_PARTITION: Uuid = uuid!("7d0f5c1e-63b4-4a52-9c0d-1e8a44f7b2d9");
const MARKER: &str = "undercroft demo image ";

/// Writes the demo image called `name` on an empty `disk`, padded to `least_bytes`.
pub(crate) fn write(
    mut disk: impl Read + Write + Seek,
    name: &str,
    loader: Option<&BootPartition>,
    least_bytes: u64,
) -> Result<()> {
    let marker = format!("{MARKER}{name}\n");
    let partition = DataPartition { label: "name", kind: NAME_PARTITION, bytes: MIB };
    lay_out(&mut disk, loader, &partition, least_bytes)?;
    Ok(disk.write_all(marker.as_bytes())?)
}

/// As [`write`], but the only partition is empty.
pub(crate) fn write_unbootable(mut disk: impl Read + Write + Seek, least_bytes: u64) -> Result<()> {
    lay_out(&mut disk, None, &DataPartition { label: "empty", kind: LINUX_DATA, bytes: MIB }, least_bytes)?;
    Ok(())
}

pub(crate) fn build(name: &str, loader: Option<&BootPartition>) -> Result<Vec<u8>> {
    let mut disk = Cursor::new(Vec::new());
    write(&mut disk, name, loader, 0)?;
    Ok(disk.into_inner())
}

/// The name of the demo image that is on `disk`.
pub(crate) fn image_name(disk: &Path) -> Result<String> {
    let mut file = File::open(disk)?;
    let mut sector = [0; SECTOR as usize];
    file.read_exact_at(&mut sector, 0)?;
    ensure!(sector.ends_with(&[0x55, 0xaa]), "it has no partition table");
    let table = GPT::read_from(&mut file, SECTOR).ok().context("it has no valid GPT")?;
    let ours = table.iter().find(|(_, entry)| entry.partition_type_guid == NAME_PARTITION.to_bytes_le());
    let offset = ours.and_then(|(_, entry)| entry.starting_lba.checked_mul(SECTOR));
    file.read_exact_at(&mut sector, offset.context("it holds no demo image")?)?;
    let text = String::from_utf8_lossy(&sector);
    let name = text.strip_prefix(MARKER).and_then(|rest| rest.split_once('\n'));
    Ok(name.context("its demo image is damaged")?.0.to_owned())
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    fn file(bytes: &[u8]) -> tempfile::NamedTempFile {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        file.write_all(bytes).unwrap();
        file
    }

    #[test]
    fn sgdisk_accepts_an_image_and_its_name_reads_back() {
        let loader = BootPartition { boot_code: vec![0x90; 440], content: vec![7; 3 << 20] };
        let image = file(&build("overcloud-control", Some(&loader)).unwrap());
        assert_eq!(image_name(image.path()).unwrap(), "overcloud-control");

        let mut sgdisk = Command::new(crate::programs::find("sgdisk").expect("the package gdisk"));
        let report = sgdisk.args(["--verify", "--info=1"]).arg(image.path()).output().unwrap().stdout;
        let report = String::from_utf8(report).unwrap();
        for expected in ["No problems found", "EFI system partition", "Attribute flags: 0000000000000004"] {
            assert!(report.contains(expected), "{report}");
        }
    }

    #[test]
    fn a_table_without_the_data_or_data_without_a_table_has_no_name() {
        for (erased, reason) in [(0..1 << 20, "no partition table"), (1 << 20..2 << 20, "damaged")] {
            let mut image = build("overcloud-compute", None).unwrap();
            image[erased].fill(0);
            assert!(image_name(file(&image).path()).unwrap_err().to_string().contains(reason));
        }
    }
}
