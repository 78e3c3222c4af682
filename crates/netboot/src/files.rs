//! The boot directory. Files are opened when asked for, so it may be filled while the server runs.

use std::io;
use std::path::Path;

use undercroft_model::boot_files;
pub(crate) use undercroft_model::boot_files::{BIOS_LOADER, INITRAMFS, KERNEL, UEFI_LOADER};

/// The files that a boot needs and `boot_dir` lacks. An empty file counts as missing.
pub fn missing_boot_files(boot_dir: &Path) -> Vec<&'static str> {
    let present = |name| boot_dir.join(name).metadata().is_ok_and(|file| file.is_file() && file.len() > 0);
    boot_files::ALL.into_iter().filter(|name| !present(*name)).collect()
}

/// The timeline's line for a boot file that could not be opened.
pub(crate) fn unreadable(path: &Path, error: &io::Error) -> String {
    format!("cannot read {}: {error}; run `undercroft ramdisk build`", path.display())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn absent_and_empty_files_are_missing() {
        let dir = tempfile::tempdir().unwrap();
        std::fs::write(dir.path().join(KERNEL), "kernel").unwrap();
        std::fs::write(dir.path().join(INITRAMFS), "").unwrap();
        assert_eq!(missing_boot_files(dir.path()), [INITRAMFS, BIOS_LOADER, UEFI_LOADER]);
    }
}
