//! The demo images' boot partition, as the cache keeps it.

use std::fs;
use std::io::Cursor;
use std::path::Path;

use anyhow::{Context, Result};
use hadris_fat::FatVolumeWriteExt;
use hadris_fat::format::{FatFormatOptions, FatVolumeFormatter};
use undercroft_image::boot::{BootPartition, Loaders};
use undercroft_model::boot_files::{GRUB_CD, SHIM};

use super::KERNEL_ARGS;

const PARTITION: &str = "esp.img";
const BOOT_CODE: &str = "gptmbr.bin";

/// Leaves in `dir` what [`read`] wants. If the signed shim and GRUB are there, UEFI boots through them.
pub(super) fn build(loaders: &Loaders, dir: &Path, kernel: &Path, initramfs: &[u8]) -> Result<()> {
    let args = KERNEL_ARGS.join(" ");
    let script = format!("linux /vmlinuz {args}\ninitrd /initrd\nboot\n");
    let signed = fs::read(dir.join(SHIM)).ok().zip(fs::read(dir.join(GRUB_CD)).ok());
    let files = signed.iter().flat_map(|(shim, grub)| {
        [
            ("EFI/BOOT/BOOTX64.EFI", &shim[..]),
            ("EFI/BOOT/grubx64.efi", &grub[..]),
            ("boot/grub/grub.cfg", script.as_bytes()),
        ]
    });
    let boot = loaders.partition(&fs::read(kernel)?, initramfs, &args.parse()?, &Vec::from_iter(files))?;
    fs::write(dir.join(BOOT_CODE), boot.boot_code)?;
    Ok(fs::write(dir.join(PARTITION), boot.content)?)
}

pub(super) fn read(dir: &Path) -> Result<BootPartition> {
    let read =
        |name| fs::read(dir.join(name)).with_context(|| format!("cannot read {name} in {}", dir.display()));
    Ok(BootPartition { boot_code: read(BOOT_CODE)?, content: read(PARTITION)? })
}

/// For sim machines. It has no fallback loader, and only shim's CSV file names its own.
pub(super) fn stand_in() -> Result<BootPartition> {
    const BYTES: u64 = 8 << 20;
    let csv = Vec::from_iter("\u{feff}demo.efi,demo,,\n".encode_utf16().flat_map(u16::to_le_bytes));
    let mut content = vec![0; BYTES as usize];
    let volume = FatVolumeFormatter::format(Cursor::new(&mut content[..]), FatFormatOptions::new(BYTES))?;
    let vendor = volume.create_dir(&volume.create_dir(&volume.root_dir(), "EFI")?, "demo")?;
    for (name, bytes) in [("BOOTX64.CSV", csv), ("demo.efi", super::stand_in("demo.efi"))] {
        let mut writer = volume.write_file(&volume.create_file(&vendor, name)?)?;
        writer.write(&bytes)?;
        writer.finish()?;
    }
    volume.sync()?;
    drop(volume);
    Ok(BootPartition { boot_code: Vec::new(), content })
}
