//! The files in a server's boot directory.

pub const KERNEL: &str = "vmlinuz";
pub const INITRAMFS: &str = "initramfs";
pub const BIOS_LOADER: &str = "undionly.kpxe";
pub const UEFI_LOADER: &str = "snponly.efi";
pub const ALL: [&str; 4] = [KERNEL, INITRAMFS, BIOS_LOADER, UEFI_LOADER];
