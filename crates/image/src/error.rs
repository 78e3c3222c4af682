//! Why an import fails.

use std::io;
use std::path::PathBuf;

use undercroft_disk::{MAX_IMAGE_BYTES, TableError};

/// Each message is complete by itself. None names the image's file, which is an upload.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("the image is empty; copy or download it again")]
    Empty,
    #[error("the image is {what}, which cannot be read; convert it first with `{command}`")]
    Unsupported { what: &'static str, command: &'static str },
    #[error(
        "the qcow2 image names {0}, which is never opened; if you trust the image, make a standalone copy \
         with `qemu-img convert -O qcow2 FILE image.qcow2`"
    )]
    NamesAnotherFile(&'static str),
    #[error(
        "the qcow2 image is encrypted; decrypt it with `qemu-img convert --object secret,id=key,file=KEY-FILE \
         --image-opts driver=qcow2,file.filename=FILE,encrypt.key-secret=key -O qcow2 image.qcow2`"
    )]
    Encrypted,
    #[error(
        "the qcow2 image is truncated: it has {has} bytes, but {what} reaches to byte {reaches}; \
         copy or download it again"
    )]
    Truncated { what: &'static str, has: u64, reaches: u64 },
    #[error("the qcow2 image is damaged ({0}); `qemu-img check` tells more")]
    Damaged(String),
    #[error("the image is a disk of {0} bytes, and the limit is {MAX_IMAGE_BYTES}")]
    TooLarge(u64),
    #[error(transparent)]
    Table(#[from] TableError),
    #[error(transparent)]
    Manifest(#[from] undercroft_disk::Error),
    #[error("cannot read the image: {0}")]
    Read(io::Error),
    #[error("cannot write to the chunk store at {}: {cause}", path.display())]
    Store { path: PathBuf, cause: io::Error },
}

impl Error {
    /// Whether the file is at fault, rather than the server.
    pub fn is_bad_image(&self) -> bool {
        !matches!(self, Self::Read(_) | Self::Store { .. })
    }
}
