//! Why a task fails, and whether the node is to blame.

use undercroft_model::{BadSpare, Cause, Fault, NoRootDisk};

#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error(transparent)]
    Agent(#[from] crate::Error),
    #[error(transparent)]
    Choice(#[from] NoRootDisk),
    #[error(transparent)]
    Spare(#[from] BadSpare),
    #[error(transparent)]
    Disk(#[from] undercroft_disk::Error),
    #[error("the agent found no disks; the ramdisk may lack the controller's driver")]
    NoDisks,
    #[error(
        "the root device hints choose {0}, which does not hold the ephemeral partition to preserve, so nothing \
         was written; mend the hints, or rebuild without preserving"
    )]
    AnotherDisk(String),
    #[error(
        "cannot tell which of {0} the last deploy wrote to, so nothing was written; take the others out, or \
         undeploy the node"
    )]
    Twins(String),
    #[error(
        "{0} holds {1}, which other machines may be using, so it was not written; to use it all the same, \
         name it in a root device hint by its serial, wwn or by_path"
    )]
    SharedRoot(String, &'static str),
    #[error(
        "{0} holds {1}, which other machines may be using, so the cleaning has stopped; spare it in \
         properties.skip_block_devices, or set properties.erase_shared_filesystems=true"
    )]
    Shared(String, &'static str),
    #[error(
        "this machine boots by UEFI, but the image has no EFI system partition, so nothing was written; use an \
         image built for UEFI, or boot the node by BIOS"
    )]
    NoEsp,
    #[error("the image's EFI system partition holds no loader for x86-64, such as EFI/BOOT/BOOTX64.EFI")]
    NoLoader,
    #[error("not every disk was wiped: {}", .0.join("; "))]
    Wipe(Vec<String>),
}

impl Failure {
    /// An image that is too large or laid out for other sectors would fail on the next node too.
    pub(super) fn fault(&self) -> Option<Fault> {
        matches!(
            self,
            Self::Disk(undercroft_disk::Error::Io { .. })
                | Self::Choice(NoRootDisk::NotOne { .. } | NoRootDisk::Gone { .. })
                | Self::NoDisks
                | Self::Twins(_)
                | Self::SharedRoot(..)
                | Self::Wipe(_)
        )
        .then_some(Fault::Disk)
    }

    pub(super) fn cause(&self) -> Option<Cause> {
        match self {
            Self::Choice(_)
            | Self::NoDisks
            | Self::AnotherDisk(_)
            | Self::Twins(_)
            | Self::SharedRoot(..) => Some(Cause::NoDisk),
            Self::Disk(undercroft_disk::Error::Io { .. }) | Self::Wipe(_) => Some(Cause::WriteFailed),
            _ => None,
        }
    }

    /// Whether a disk that is yet to appear could mend it.
    pub(super) fn lacks_a_disk(&self) -> bool {
        use NoRootDisk::{Gone, NoneFits, NotOne};
        matches!(
            self,
            Self::NoDisks
                | Self::Choice(NotOne { count: 0, .. } | Gone { .. } | NoneFits { .. })
                | Self::Spare(BadSpare::NoMatch { .. })
        )
    }
}
