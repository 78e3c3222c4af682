//! The two calls that no safe wrapper covers.
#![allow(unsafe_code)]

use std::ffi::CStr;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

const BLKRRPART: libc::Ioctl = 0x125f;

pub(super) fn reread_table(disk: &File) -> io::Result<()> {
    // SAFETY: the request takes no argument.
    checked(unsafe { libc::ioctl(disk.as_raw_fd(), BLKRRPART) }.into())
}

/// Under Secure Boot, the running kernel checks the new one's signature.
pub(super) fn load(kernel: &File, initrd: Option<&File>, cmdline: &CStr) -> io::Result<()> {
    let flags = if initrd.is_some() { 0 } else { libc::KEXEC_FILE_NO_INITRAMFS } as libc::c_ulong;
    let (initrd, cmdline) = (initrd.map_or(-1, File::as_raw_fd), cmdline.to_bytes_with_nul());
    // SAFETY: the kernel only reads `cmdline`, whose true length it is given.
    checked(unsafe {
        libc::syscall(
            libc::SYS_kexec_file_load,
            kernel.as_raw_fd(),
            initrd,
            cmdline.len(),
            cmdline.as_ptr(),
            flags,
        )
    })
}

fn checked(result: libc::c_long) -> io::Result<()> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}
