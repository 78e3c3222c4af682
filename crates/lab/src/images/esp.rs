//! The demo images' boot partition: one FAT file system that BIOS boots through syslinux and UEFI through
//! systemd-boot. It is made without mounting anything.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use super::disk::{FIRST_SECTOR, Loader, MIB, SECTOR};
use super::{INITRAMFS, KERNEL, KERNEL_ARGS};
use crate::programs::{find, installed, run};

const PARTITION: &str = "esp.img";
const BOOT_CODE: &str = "gptmbr.bin";

pub(super) struct Tools {
    mformat: PathBuf,
    mcopy: PathBuf,
    syslinux: PathBuf,
    boot_code: &'static Path,
    systemd_boot: &'static Path,
}

impl Tools {
    pub(super) fn find() -> Result<Self> {
        Ok(Self {
            mformat: find("mformat", "mtools")?,
            mcopy: find("mcopy", "mtools")?,
            syslinux: find("syslinux", "syslinux")?,
            boot_code: installed("/usr/lib/syslinux/mbr/gptmbr.bin", "syslinux-common")?,
            systemd_boot: installed("/usr/lib/systemd/boot/efi/systemd-bootx64.efi", "systemd-boot-efi")?,
        })
    }

    /// Leaves in `dir` what [`read`] wants.
    pub(super) fn build(&self, dir: &Path, kernel: &Path, initramfs: Vec<u8>) -> Result<()> {
        let args = KERNEL_ARGS.join(" ");
        let syslinux =
            format!("DEFAULT demo\nLABEL demo\nLINUX /{KERNEL}\nINITRD /{INITRAMFS}\nAPPEND {args}\n");
        let entry = format!("title Undercroft demo\nlinux /{KERNEL}\ninitrd /{INITRAMFS}\noptions {args}\n");
        let files = [
            (KERNEL, fs::read(kernel)?),
            (INITRAMFS, initramfs),
            ("syslinux.cfg", syslinux.into_bytes()),
            ("EFI/BOOT/BOOTX64.EFI", fs::read(self.systemd_boot)?),
            ("loader/entries/demo.conf", entry.into_bytes()),
        ];
        let tree = tempfile::tempdir_in(dir)?;
        for (name, content) in &files {
            let path = tree.path().join(name);
            fs::create_dir_all(path.parent().unwrap_or(tree.path()))?;
            fs::write(path, content)?;
        }
        let top_level = fs::read_dir(tree.path())?.map(|entry| entry.map(|entry| entry.path()));
        let top_level = top_level.collect::<Result<Vec<_>, _>>()?;

        // One spare mebibyte holds the tables, the directories and syslinux itself.
        let content: u64 = files.iter().map(|(_, content)| content.len() as u64).sum();
        let sectors = (content.next_multiple_of(MIB) + MIB) / SECTOR;
        let geometry = format!("-T {sectors} -H {FIRST_SECTOR} -h 64 -s 32");
        let tool = |program: &Path| {
            let mut command = Command::new(program);
            command.current_dir(dir);
            command
        };
        run(tool(&self.mformat).args(["-C", "-i", PARTITION]).args(geometry.split(' ')).arg("::"))?;
        run(tool(&self.mcopy).args(["-s", "-i", PARTITION]).args(top_level).arg("::"))?;
        run(tool(&self.syslinux).args(["--install", PARTITION]))?;
        fs::copy(self.boot_code, dir.join(BOOT_CODE))?;
        Ok(())
    }
}

pub(super) fn read(dir: &Path) -> Result<Loader> {
    let read =
        |name| fs::read(dir.join(name)).with_context(|| format!("cannot read {name} in {}", dir.display()));
    Ok(Loader { boot_code: read(BOOT_CODE)?, partition: read(PARTITION)? })
}
