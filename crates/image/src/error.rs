//! Why an import fails.

use std::io;
use std::path::{Path, PathBuf};

use undercroft_disk::{MAX_IMAGE_BYTES, TableError};
use undercroft_model::Digest;

use crate::{Format, boot};

/// Each message is complete by itself. None names the image's file, which is an upload.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("the image is empty; copy or download it again")]
    Empty,
    #[error("the image is {what}, which cannot be read; convert it first with `{command}`")]
    Unsupported { what: &'static str, command: &'static str },
    #[error("the image is declared to be {declared}, but its content is {found}; check where it came from")]
    NotAsDeclared { declared: Format, found: Format },
    #[error(
        "cannot unpack the image ({cause}); copy or download it again, or try `{program} -dc FILE > image`"
    )]
    Unpack { program: &'static str, cause: io::Error },
    #[error(
        "the image unpacks to more than the limit of {0} bytes; if that is right, raise it with --max-gib"
    )]
    UnpacksTooLarge(u64),
    #[error("the image is still compressed; import the unpacked file")]
    CompressedTwice,
    #[error("once unpacked, as by `{program} -dc`, {cause}")]
    Inside { program: &'static str, cause: Box<Error> },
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
    #[error(
        "the image is a whole disk, which brings its own kernel; import it without --kernel and --initrd"
    )]
    NotAPartition,
    #[error("the image holds no ext2, ext3, ext4, XFS or Btrfs file system, so it is no root partition")]
    NoFileSystem,
    #[error("the image's file system has no UUID; give it one, as with `tune2fs -U random` on the raw image")]
    NoUuid,
    #[error(
        "the image is truncated: it has {has} bytes, but its file system reaches to byte {reaches}; \
         copy or download it again"
    )]
    FileSystemTruncated { has: u64, reaches: u64 },
    #[error(transparent)]
    Boot(#[from] boot::Error),
    #[error(transparent)]
    Table(#[from] TableError),
    #[error(transparent)]
    Manifest(#[from] undercroft_disk::Error),
    #[error("cannot read the image: {0}")]
    Read(io::Error),
    #[error("cannot write to the chunk store at {}: {cause}", path.display())]
    Store { path: PathBuf, cause: io::Error },
    #[error("cannot read {} in the chunk store: {cause}", path.display())]
    ReadStore { path: PathBuf, cause: io::Error },
    #[error("{0:?} is neither a chunk nor a manifest")]
    StrayFile(String),
    #[error(
        "{} belongs with another database than this one; check `database`, put the site's database back, or restore \
         a backup. A new site needs an empty data directory",
        .0.display()
    )]
    AnotherSite(PathBuf),
    #[error("the manifest of the image {0} is damaged, so its chunks are unknown; import that image again")]
    UnreadableManifest(Digest),
    #[error("cannot write a temporary file in {}: {cause}", dir.display())]
    Scratch { dir: PathBuf, cause: io::Error },
}

impl Error {
    /// Whether the file is at fault, rather than the server.
    pub fn is_bad_image(&self) -> bool {
        match self {
            Self::Inside { cause, .. } => cause.is_bad_image(),
            Self::Read(_) | Self::Store { .. } | Self::Scratch { .. } | Self::Boot(_) => false,
            Self::ReadStore { .. }
            | Self::StrayFile(_)
            | Self::AnotherSite(_)
            | Self::UnreadableManifest(_) => false,
            _ => true,
        }
    }

    pub(crate) fn scratch(dir: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| Self::Scratch { dir: dir.to_owned(), cause }
    }
}
