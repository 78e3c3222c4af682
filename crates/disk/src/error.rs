//! What can go wrong with an image or a disk. Each message is complete by itself.

use std::io;

use undercroft_model::Digest;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("cannot {action} {disk}: {cause}")]
    Io { action: &'static str, disk: String, cause: io::Error },
    #[error(
        "the image's manifest has format version {0}, which is newer than this program; \
         upgrade Undercroft, then run `undercroft ramdisk build`"
    )]
    NewerManifest(u64),
    #[error("the image's manifest is not valid: {0}")]
    BadManifest(String),
    #[error("the image holds more data than a manifest can list; deploy a smaller one")]
    TooMuchData,
    #[error("cannot fetch {what} {digest}: {cause}; if the server's copy is damaged, import the image again")]
    Fetch { what: &'static str, digest: Digest, cause: io::Error },
    #[error("{disk} has {has} bytes, but the image, its volumes and its config drive need {needs}")]
    TooSmall { disk: String, has: u64, needs: u64 },
    #[error("{disk} has {has} bytes, and the image {needs}; nothing was written")]
    Shorter { disk: String, has: u64, needs: u64 },
    #[error(
        "{disk} has {disk_sector}-byte sectors, but the image is laid out for {image_sector}-byte sectors \
         and would not boot; use an image built for that sector size, or another disk"
    )]
    SectorSize { disk: String, disk_sector: u64, image_sector: u64 },
    #[error("the image {digest} has {needs} bytes, and its volume only {has}")]
    VolumeTooSmall { digest: Digest, has: u64, needs: u64 },
    #[error(transparent)]
    Table(#[from] TableError),
    #[error("cannot make the config drive, which holds just under 8 MiB: {0}")]
    MakeConfigDrive(String),
    #[error("{disk} still holds data at byte {at} after it was overwritten; replace it")]
    NotErased { disk: String, at: u64 },
    #[error("found no config drive on {disk}: {cause}")]
    NoConfigDrive { disk: String, cause: String },
}

/// Why an image's partition table makes it unfit to deploy, or cannot be made to hold what is asked.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum TableError {
    #[error(
        "the image has no partition table, or no partition in it; only whole-disk images can be booted \
         (with diskimage-builder, add the `vm` element, or import with --kernel and --initrd)"
    )]
    Missing,
    #[error("the image's GPT is damaged ({0}); `sgdisk -v` on the raw image tells more")]
    Damaged(String),
    #[error(
        "the image is truncated: it has {has} bytes, but its partition table reaches to byte {reaches}; \
         copy or download it again"
    )]
    Truncated { has: u64, reaches: u64 },
    #[error(
        "the image's partition table has room for {free} more partition(s), but the config drive and the \
         volumes need {needed}; {advice}"
    )]
    NoEntries { free: usize, needed: usize, advice: &'static str },
    #[error("the image has an MBR, which cannot reach partitions beyond 2 TiB; use a GPT image")]
    OutOfReach,
    #[error(
        "the image would overlap the preserved ephemeral partition: with its config drive and other volumes it \
         needs {needs} bytes, and the partition starts at byte {starts}; use a smaller image, or rebuild \
         without preserving"
    )]
    Overlap { needs: u64, starts: u64 },
    #[error(
        "the ephemeral partitions cannot be preserved: they have {has:?} MiB, and {asked:?} MiB are asked for; \
         keep their sizes, or rebuild without preserving"
    )]
    Resized { has: Vec<u64>, asked: Vec<u64> },
}
