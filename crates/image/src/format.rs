//! Tells an image's format from its content.

use std::fmt;

use crate::Error;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Raw,
    Qcow2,
}

impl fmt::Display for Format {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Raw => "raw",
            Self::Qcow2 => "qcow2",
        })
    }
}

const FROM_VHD: &str = "qemu-img convert -f vpc -O qcow2 FILE image.qcow2";
const FROM_VMDK: &str = "qemu-img convert -f vmdk -O qcow2 FILE image.qcow2";
const VHD_MAGIC: &[u8] = b"conectix";

/// Offset, magic, name, and the command that converts it.
const UNSUPPORTED: &[(usize, &[u8], &str, &str)] = &[
    (0, b"\x1f\x8b\x08", "compressed with gzip", "gzip -dc FILE > image"),
    (0, b"\xfd7zXZ\0", "compressed with xz", "xz -dc FILE > image"),
    (0, b"\x28\xb5\x2f\xfd", "compressed with zstd", "zstd -dc FILE > image"),
    (0, b"BZh", "compressed with bzip2", "bzip2 -dc FILE > image"),
    (0, b"PK\x03\x04", "a zip archive", "unzip FILE"),
    (257, b"ustar", "a tar archive", "tar -xf FILE"),
    (0, b"KDMV", "a VMDK", FROM_VMDK),
    (0, b"# Disk DescriptorFile", "a VMDK descriptor", FROM_VMDK),
    (0, VHD_MAGIC, "a VHD", FROM_VHD),
    (0, b"vhdxfile", "a VHDX", "qemu-img convert -f vhdx -O qcow2 FILE image.qcow2"),
    (64, b"\x7f\x10\xda\xbe", "a VDI", "qemu-img convert -f vdi -O qcow2 FILE image.qcow2"),
    (0, b"QED\0", "a QED file", "qemu-img convert -f qed -O qcow2 FILE image.qcow2"),
    (0, b"QFI\xfb\0\0\0\x01", "a version 1 qcow", "qemu-img convert -f qcow -O qcow2 FILE image.qcow2"),
];

/// Decides from a file's first and last 512 bytes.
pub(crate) fn detect(first: &[u8], last: &[u8]) -> Result<Format, Error> {
    for &(offset, magic, what, command) in UNSUPPORTED {
        if first.get(offset..).is_some_and(|rest| rest.starts_with(magic)) {
            return Err(Error::Unsupported { what, command });
        }
    }
    if first.starts_with(b"QFI\xfb") {
        Ok(Format::Qcow2)
    } else if last.starts_with(VHD_MAGIC) {
        Err(Error::Unsupported { what: "a fixed VHD", command: FROM_VHD })
    } else {
        Ok(Format::Raw)
    }
}
